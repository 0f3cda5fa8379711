// `berth environment`.

#include "absl/strings/str_join.h"
#include "cli/batch_resources.h"
#include "cli/commands/commands.h"
#include "cli/environment_flags.h"
#include "cli/format.h"
#include "cli/job_format.h"
#include "cli/terminal.h"
#include "codec/document.h"

namespace berth::cli {
namespace {

Outcome CreateEnvironment(const Arguments& arguments) {
  v1::CreateComputeEnvironmentRequest request;
  if (arguments.Has("--file")) RETURN_IF_ERROR(ReadDocument(arguments.Text("--file"), request));
  if (arguments.Has("NAME")) request.set_compute_environment_name(arguments.Text("NAME"));
  SetMachines(arguments, request);
  SetPairs(arguments, "--tag", *request.mutable_tags());
  Session session(arguments);
  ASSIGN_OR_RETURN(const auto response,
                   session.Call<v1::CreateComputeEnvironmentResponse>(request));
  if (PrintedJson(arguments, response)) return kSuccess;
  const std::string& name = response.compute_environment_name();
  ASSIGN_OR_RETURN(const auto environment, DescribeEnvironment(session, name));
  Say("Created environment ", name, ", on ", MachinesOf(environment), ".");
  return kSuccess;
}

Outcome ListEnvironments(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const auto response,
                   Session(arguments).AllPages<v1::DescribeComputeEnvironmentsResponse>(
                       v1::DescribeComputeEnvironmentsRequest()));
  if (PrintedJson(arguments, response)) return kSuccess;
  Table table({"NAME", "TYPE", "STATE", "STATUS", "CLUSTER", "GROUPS"});
  for (const v1::ComputeEnvironmentDetail& one : response.compute_environments()) {
    table.Add({one.compute_environment_name(), one.type(), one.state(), one.status(),
               NameIn(one.ecs_cluster_arn()), absl::StrJoin(one.instance_groups(), ",")});
  }
  Print(table.Render());
  return kSuccess;
}

Outcome ShowEnvironment(const Arguments& arguments) {
  Session session(arguments);
  ASSIGN_OR_RETURN(const auto environment, DescribeEnvironment(session, arguments.Text("NAME")));
  if (PrintedJson(arguments, environment)) return kSuccess;
  Table fields;
  fields.AddField("Environment", environment.compute_environment_name());
  fields.AddField("ARN", environment.compute_environment_arn());
  fields.AddField("Type", environment.type());
  fields.AddField("State", environment.state());
  fields.AddField("Status", environment.status());
  fields.AddField("Reason", environment.status() == "VALID" ? "" : environment.status_reason());
  fields.AddField("Cluster", NameIn(environment.ecs_cluster_arn()));
  fields.AddField("Runs on", MachinesOf(environment));
  fields.AddField("Types", absl::StrJoin(environment.compute_resources().instance_types(), ", "));
  fields.AddField("Tags", PairList(environment.tags()));
  Print(fields.RenderWrapped());
  return kSuccess;
}

Outcome UpdateEnvironment(const Arguments& arguments) {
  v1::UpdateComputeEnvironmentRequest request;
  request.set_compute_environment(arguments.Text("NAME"));
  request.set_state(StateIn(arguments));
  if (arguments.Has("--max-vcpus")) {
    request.mutable_compute_resources()->set_maxv_cpus(arguments.Integer("--max-vcpus"));
  }
  ASSIGN_OR_RETURN(const auto response,
                   Session(arguments).Call<v1::UpdateComputeEnvironmentResponse>(request));
  if (!PrintedJson(arguments, response)) {
    Say("Updated environment ", response.compute_environment_name(), ".");
  }
  return kSuccess;
}

// Batch deletes only a disabled environment. This checks first that no queue uses it, so that a
// refused deletion does not leave it disabled.
Outcome RemoveEnvironment(const Arguments& arguments) {
  Session session(arguments);
  ASSIGN_OR_RETURN(const auto environment, DescribeEnvironment(session, arguments.Text("NAME")));
  const std::string& name = environment.compute_environment_name();
  ASSIGN_OR_RETURN(const auto summaries,
                   session.Call<v1::SummarizeJobQueuesResponse>(v1::SummarizeJobQueuesRequest()));
  for (const v1::JobQueueSummary& queue : summaries.job_queues()) {
    if (std::ranges::count(queue.compute_environments(), name) == 0) continue;
    return absl::FailedPreconditionError(
        absl::StrCat("queue ", queue.job_queue_name(), " uses environment ", name,
                     "; delete the queue, or give it other environments"));
  }
  ASSIGN_OR_RETURN(const auto response, DeleteEnvironment(session, name));
  if (!PrintedJson(arguments, response)) Say("Deleting environment ", name, ".");
  return kSuccess;
}

}  // namespace

Command EnvironmentCommands() {
  const Parameter name{.name = "NAME", .help = "An environment's name or ARN", .required = true};
  std::vector<Parameter> create = MachineParameters();
  create.insert(create.begin(), {{.name = "NAME", .help = "The environment's name"},
                                 BatchFileFlag("create-compute-environment"),
                                 TagFlag("environment")});
  return {.name = "environment",
          .summary = "Say where queues run their jobs, with Batch's compute environments",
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
