// `berth definition`.

#include "absl/strings/str_join.h"
#include "cli/client/api_client.h"
#include "cli/commands/commands.h"
#include "cli/flags/common_flags.h"
#include "cli/output/format.h"
#include "cli/output/terminal.h"
#include "codec/document.h"
#include "server/modules/definitions/definition_notes.h"
#include "server/modules/definitions/definition_rules.h"
#include "server/rpc/field_rules.h"

namespace berth::cli {
namespace {

CommandResult RegisterDefinition(const Arguments& arguments) {
  ASSIGN_OR_RETURN(auto request, ReadDefinition(arguments.Text("FILE")));
  SetClientToken(arguments, request);
  ASSIGN_OR_RETURN(const auto response,
                   ApiClient(arguments).Call<v1::RegisterTaskDefinitionResponse>(request));
  PrintError(RenderNotes(response.notes()));
  if (!PrintIfJson(arguments, response)) {
    PrintLine(NameFromArn(response.task_definition().task_definition_arn()));
  }
  return kSuccess;
}

CommandResult CheckDefinition(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const auto request, ReadDefinition(arguments.Text("FILE")));
  RETURN_IF_ERROR(CheckStrings(request));
  v1::RegisterTaskDefinitionResponse result;
  ASSIGN_OR_RETURN(*result.mutable_task_definition(), definitions::NormalizeDefinition(request));
  *result.mutable_tags() = request.tags();
  for (const v1::DefinitionNote& note : definitions::NotesOn(result.task_definition())) {
    *result.add_notes() = note;
  }
  const bool runnable = definitions::CheckRunnable(result.task_definition()).ok();
  const int exit_code = runnable ? kSuccess : kFailure;
  if (PrintIfJson(arguments, result)) return exit_code;

  if (result.notes().empty()) {
    PrintLine(request.family(), " is valid, and every field acts as it does in ECS.");
    return kSuccess;
  }
  if (runnable) {
    PrintLine(request.family(), " is valid, with ", Counted(result.notes_size(), "difference"),
              " from ECS.");
  } else {
    PrintLine(request.family(), " cannot run until what is REFUSED is removed.");
  }
  for (const v1::DefinitionNote& note : result.notes()) {
    Print(absl::StrCat("\n  ", Printable(note.field()), " (", note.treatment(), ")\n    ",
                       Wrapped(Printable(note.effect()), 4), "\n"));
  }
  return exit_code;
}

CommandResult ListDefinitions(const Arguments& arguments) {
  v1::ListTaskDefinitionsRequest request;
  request.set_family_prefix(arguments.Text("FAMILY"));
  request.set_status(arguments.Has("--inactive") ? "INACTIVE" : "ACTIVE");
  ASSIGN_OR_RETURN(
      const auto arns,
      ApiClient(arguments).List(request, &v1::ListTaskDefinitionsResponse::task_definition_arns));
  v1::ListTaskDefinitionsResponse all;
  all.mutable_task_definition_arns()->Assign(arns.begin(), arns.end());
  if (PrintIfJson(arguments, all)) return kSuccess;
  Table table({"DEFINITION", "STATUS", "ARN"});
  for (const std::string& arn : arns) table.Add({NameFromArn(arn), request.status(), arn});
  Print(table.Render());
  return kSuccess;
}

std::string RenderDefinitionContainers(const v1::TaskDefinition& definition) {
  Table table({"CONTAINER", "IMAGE", "ESSENTIAL", "CPU", "MEMORY", "GPUS", "COMMAND"});
  for (const v1::ContainerDefinition& container : definition.container_definitions()) {
    const int32_t memory_mib =
        container.has_memory() ? container.memory() : container.memory_reservation();
    std::string gpus;
    for (const v1::ResourceRequirement& requirement : container.resource_requirements()) {
      if (requirement.type() == "GPU") gpus = requirement.value();
    }
    table.Add({container.name(), container.image(), container.essential() ? "yes" : "no",
               container.cpu() > 0 ? absl::StrCat(container.cpu()) : "",
               memory_mib > 0 ? absl::StrCat(memory_mib) : "", gpus,
               absl::StrJoin(container.command(), " ")});
  }
  return table.Render();
}

CommandResult ShowDefinition(const Arguments& arguments) {
  v1::DescribeTaskDefinitionRequest request;
  request.set_task_definition(arguments.Text("DEFINITION"));
  request.add_include("TAGS");
  ASSIGN_OR_RETURN(const auto response,
                   ApiClient(arguments).Call<v1::DescribeTaskDefinitionResponse>(request));
  if (PrintIfJson(arguments, response)) return kSuccess;
  const v1::TaskDefinition& definition = response.task_definition();
  Table fields;
  fields.AddField("Definition", NameFromArn(definition.task_definition_arn()));
  fields.AddField("ARN", definition.task_definition_arn());
  fields.AddField("Status", definition.status());
  fields.AddField("Registered", LocalTime(definition.registered_at()));
  fields.AddField("Deregistered", LocalTime(definition.deregistered_at()));
  fields.AddField("Network",
                  definition.network_mode().empty() ? "bridge" : definition.network_mode());
  fields.AddField("CPU", definition.cpu().empty() ? "" : definition.cpu() + " units");
  fields.AddField("Memory", definition.memory().empty() ? "" : definition.memory() + " MiB");
  for (const v1::PlacementConstraint& constraint : definition.placement_constraints()) {
    fields.AddField("Constraint", constraint.expression());
  }
  for (const v1::Volume& volume : definition.volumes()) fields.AddField("Volume", volume.name());
  fields.AddField("Tags", FormatTags(response.tags()));
  Print(fields.Render() + "\n" + RenderDefinitionContainers(definition));
  return kSuccess;
}

CommandResult DeregisterDefinition(const Arguments& arguments) {
  v1::DeregisterTaskDefinitionRequest request;
  request.set_task_definition(arguments.Text("REVISION"));
  ASSIGN_OR_RETURN(const auto response,
                   ApiClient(arguments).Call<v1::DeregisterTaskDefinitionResponse>(request));
  if (!PrintIfJson(arguments, response)) {
    PrintLine("Deregistered ", NameFromArn(response.task_definition().task_definition_arn()), ".");
  }
  return kSuccess;
}

CommandResult DeleteDefinition(const Arguments& arguments) {
  ASSIGN_OR_RETURN(
      const auto response,
      ApiClient(arguments).CallForAll<v1::DeleteTaskDefinitionsResponse>(
          v1::DeleteTaskDefinitionsRequest(),
          &v1::DeleteTaskDefinitionsRequest::mutable_task_definitions, arguments.List("REVISION")));
  if (!PrintIfJson(arguments, response)) {
    for (const v1::TaskDefinition& definition : response.task_definitions()) {
      PrintLine("Deleted ", NameFromArn(definition.task_definition_arn()), ".");
    }
  }
  return ReportFailures(response.failures());
}

}  // namespace

Command DefinitionCommands() {
  const Parameter file{
      .name = "FILE", .help = "JSON or YAML, or - for standard input", .required = true};
  const Parameter revision{
      .name = "REVISION", .help = "FAMILY:REVISION or an ARN", .required = true};
  Parameter revisions = revision;
  revisions.repeated = true;
  return {
      .name = "definition",
      .summary = "Register, check and list task definitions",
      .subcommands = {
          {.name = "register",
           .summary = "Register the next revision of a family, and print its name",
           .details = "It takes what `aws ecs register-task-definition` takes, what "
                      "describe-task-definition prints, and CloudFormation's spelling. Each field "
                      "that does not act as in ECS gets a warning on standard error.",
           .parameters = ClientParameters({file, ClientTokenFlag()}),
           .examples = {"berth definition register examples/hello.json",
                        "aws ecs describe-task-definition --task-definition web | "
                        "berth definition register -"},
           .run = RegisterDefinition},
          {.name = "check",
           .summary = "Check a file without a server, and list what differs from ECS",
           .details = "A field is MAPPED to something self-hosted, stored with NO_EFFECT, or "
                      "REFUSED when the task is run. The exit code is 1 if the file has a mistake "
                      "or a refused field.",
           .parameters = ClientParameters({file}),
           .examples = {"berth definition check web.json"},
           .run = CheckDefinition},
          {.name = "list",
           .summary = "List revisions",
           .parameters = ClientParameters(
               {{.name = "FAMILY", .help = "Only this family"},
                {.name = "--inactive", .help = "List the deregistered ones instead"}}),
           .examples = {"berth definition list", "berth definition list web --inactive"},
           .run = ListDefinitions},
          {.name = "describe",
           .summary = "Show a revision; its JSON can be registered again",
           .parameters = ClientParameters({{.name = "DEFINITION",
                                            .help = "FAMILY, FAMILY:REVISION or an ARN",
                                            .required = true}}),
           .examples = {"berth definition describe web:3 --output json"},
           .run = ShowDefinition},
          {.name = "deregister",
           .summary = "Stop new tasks from using a revision; running tasks continue",
           .parameters = ClientParameters({revision}),
           .examples = {"berth definition deregister web:3"},
           .run = DeregisterDefinition},
          {.name = "delete",
           .summary = "Delete deregistered revisions, once their last task has stopped",
           .parameters = ClientParameters({revisions}),
           .examples = {"berth definition delete web:2 web:3"},
           .run = DeleteDefinition}}};
}

}  // namespace berth::cli
