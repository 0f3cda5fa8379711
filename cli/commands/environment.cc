// `berth environment`.

#include "absl/strings/str_join.h"
#include "cli/client/batch_resources.h"
#include "cli/commands/commands.h"
#include "cli/flags/common_flags.h"
#include "cli/flags/environment_flags.h"
#include "cli/output/format.h"
#include "cli/output/job_format.h"
#include "cli/output/terminal.h"
#include "codec/document.h"

namespace berth::cli {
namespace {

CommandResult CreateEnvironment(const Arguments& arguments) {
  v1::CreateComputeEnvironmentRequest request;
  if (arguments.Has("--file")) RETURN_IF_ERROR(ReadDocument(arguments.Text("--file"), request));
  if (arguments.Has("NAME")) request.set_compute_environment_name(arguments.Text("NAME"));
  SetComputeResources(arguments, request);
  SetPairs(arguments, "--tag", *request.mutable_tags());
  ApiClient client(arguments);
  ASSIGN_OR_RETURN(const auto response, client.Call<v1::CreateComputeEnvironmentResponse>(request));
  if (PrintIfJson(arguments, response)) return kSuccess;
  const std::string& name = response.compute_environment_name();
  ASSIGN_OR_RETURN(const auto environment, DescribeEnvironment(client, name));
  PrintLine("Created environment ", name, ", on ", FormatMachines(environment), ".");
  return kSuccess;
}

CommandResult ListEnvironments(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const auto response,
                   ApiClient(arguments).AllPages<v1::DescribeComputeEnvironmentsResponse>(
                       v1::DescribeComputeEnvironmentsRequest()));
  if (PrintIfJson(arguments, response)) return kSuccess;
  Table table({"NAME", "TYPE", "STATE", "STATUS", "CLUSTER", "GROUPS"});
  for (const v1::ComputeEnvironmentDetail& one : response.compute_environments()) {
    table.Add({one.compute_environment_name(), one.type(), one.state(), one.status(),
               NameFromArn(one.ecs_cluster_arn()), absl::StrJoin(one.instance_groups(), ",")});
  }
  Print(table.Render());
  return kSuccess;
}

CommandResult ShowEnvironment(const Arguments& arguments) {
  ApiClient client(arguments);
  ASSIGN_OR_RETURN(const auto environment, DescribeEnvironment(client, arguments.Text("NAME")));
  if (PrintIfJson(arguments, environment)) return kSuccess;
  Table fields;
  fields.AddField("Environment", environment.compute_environment_name());
  fields.AddField("ARN", environment.compute_environment_arn());
  fields.AddField("Type", environment.type());
  fields.AddField("State", environment.state());
  fields.AddField("Status", environment.status());
  fields.AddField("Reason", environment.status() == "VALID" ? "" : environment.status_reason());
  fields.AddField("Cluster", NameFromArn(environment.ecs_cluster_arn()));
  fields.AddField("Runs on", FormatMachines(environment));
  fields.AddField("Types", absl::StrJoin(environment.compute_resources().instance_types(), ", "));
  fields.AddField("Tags", FormatPairs(environment.tags()));
  Print(fields.RenderWrapped());
  return kSuccess;
}

CommandResult UpdateEnvironment(const Arguments& arguments) {
  v1::UpdateComputeEnvironmentRequest request;
  request.set_compute_environment(arguments.Text("NAME"));
  request.set_state(StateIn(arguments));
  if (arguments.Has("--max-vcpus")) {
    request.mutable_compute_resources()->set_maxv_cpus(arguments.Integer("--max-vcpus"));
  }
  ASSIGN_OR_RETURN(const auto response,
                   ApiClient(arguments).Call<v1::UpdateComputeEnvironmentResponse>(request));
  if (!PrintIfJson(arguments, response)) {
    PrintLine("Updated environment ", response.compute_environment_name(), ".");
  }
  return kSuccess;
}

// Batch deletes only a disabled environment. This checks first that no queue uses it, so that a
// refused deletion does not leave it disabled.
CommandResult RemoveEnvironment(const Arguments& arguments) {
  ApiClient client(arguments);
  ASSIGN_OR_RETURN(const auto environment, DescribeEnvironment(client, arguments.Text("NAME")));
  const std::string& name = environment.compute_environment_name();
  ASSIGN_OR_RETURN(const auto summaries,
                   client.Call<v1::SummarizeJobQueuesResponse>(v1::SummarizeJobQueuesRequest()));
  for (const v1::JobQueueSummary& queue : summaries.job_queues()) {
    if (std::ranges::count(queue.compute_environments(), name) == 0) continue;
    return absl::FailedPreconditionError(
        absl::StrCat("queue ", queue.job_queue_name(), " uses environment ", name,
                     "; delete the queue, or give it other environments"));
  }
  ASSIGN_OR_RETURN(const auto response, DeleteEnvironment(client, name));
  if (!PrintIfJson(arguments, response)) PrintLine("Deleting environment ", name, ".");
  return kSuccess;
}

}  // namespace

Command EnvironmentCommands() {
  const Parameter name{.name = "NAME", .help = "An environment's name or ARN", .required = true};
  std::vector<Parameter> create = ComputeResourceFlags();
  create.insert(create.begin(), {{.name = "NAME", .help = "The environment's name"},
                                 BatchFileFlag("create-compute-environment"),
                                 TagFlag("environment")});
  return {.name = "environment",
          .summary = "Manage compute environments, which say where a queue's jobs run",
          .subcommands = {
              {.name = "create",
               .summary = "Create an environment on the hosts of --cluster, or on instance groups",
               .parameters = ClientParameters(std::move(create)),
               .examples = {"berth environment create racks --cluster default",
                            "berth environment create burst --group spot --max-vcpus 512"},
               .run = CreateEnvironment},
              {.name = "list",
               .summary = "List the environments",
               .parameters = ClientParameters(),
               .examples = {"berth environment list"},
               .run = ListEnvironments},
              {.name = "describe",
               .summary = "Show an environment",
               .parameters = ClientParameters({name}),
               .examples = {"berth environment describe burst"},
               .run = ShowEnvironment},
              {.name = "update",
               .summary = "Change the settings that are given",
               .parameters = ClientParameters(
                   {name, StateFlag("A disabled one starts no more jobs"), MaxVcpusFlag()}),
               .examples = {"berth environment update burst --max-vcpus 1024"},
               .run = UpdateEnvironment},
              {.name = "delete",
               .summary = "Disable and delete an environment that no queue uses",
               .parameters = ClientParameters({name}),
               .examples = {"berth environment delete burst"},
               .run = RemoveEnvironment}}};
}

}  // namespace berth::cli
