// `berth run`.

#include "cli/client/api_client.h"
#include "cli/commands/commands.h"
#include "cli/flags/common_flags.h"
#include "cli/flags/override_flags.h"
#include "cli/flags/placement_flags.h"
#include "cli/flags/provider_flags.h"
#include "cli/output/format.h"
#include "cli/output/terminal.h"
#include "cli/wait/task_wait.h"
#include "protocol/error_cause.h"

namespace berth::cli {
namespace {

constexpr int32_t kMaxCount = 10'000;
constexpr int32_t kMaxPriority = 1'000'000;

// Returns a request with the fields that RunTask and StartTask share.
template <typename Request>
Request BaseTaskRequest(const Arguments& arguments, const v1::TaskOverride& overrides) {
  Request request;
  request.set_task_definition(arguments.Text("DEFINITION"));
  if (overrides.ByteSizeLong() > 0) *request.mutable_overrides() = overrides;
  AddNetwork(arguments, request);
  request.set_enable_execute_command(!arguments.Has("--no-exec"));
  request.set_group(arguments.Text("--group"));
  request.set_started_by(arguments.Text("--started-by"));
  AddTags(arguments, "--tag", *request.mutable_tags());
  SetClientToken(arguments, request);
  return request;
}

absl::StatusOr<v1::RunTaskResponse> RunTasks(const Arguments& arguments, ApiClient& client,
                                             const v1::TaskOverride& overrides) {
  auto request = BaseTaskRequest<v1::RunTaskRequest>(arguments, overrides);
  AddPlacement(arguments, request);
  RETURN_IF_ERROR(
      AddProviders(arguments, "--provider", *request.mutable_capacity_provider_strategy()));
  request.set_ordered_strategy(arguments.Has("--ordered"));
  if (arguments.Has("--queue")) {
    request.mutable_wait()->set_priority(arguments.Integer("--priority"));
    request.mutable_wait()->set_deadline_seconds(arguments.Seconds("--deadline"));
  }
  request.set_count(arguments.Integer("--count"));
  request.set_max_run_seconds(arguments.Seconds("--max-run-time"));
  request.set_dry_run(arguments.Has("--dry-run"));
  return client.CallThroughOutage<v1::RunTaskResponse>(request,
                                                       request.dry_run() ? "" : "the tasks");
}

absl::StatusOr<v1::RunTaskResponse> StartOnInstances(const Arguments& arguments, ApiClient& client,
                                                     const v1::TaskOverride& overrides) {
  auto request = BaseTaskRequest<v1::StartTaskRequest>(arguments, overrides);
  ASSIGN_OR_RETURN(const auto arns, client.ResolveInstances(arguments.List("--instance")));
  request.mutable_container_instances()->Assign(arns.begin(), arns.end());
  ASSIGN_OR_RETURN(const auto started,
                   client.CallThroughOutage<v1::StartTaskResponse>(request, "the tasks"));
  v1::RunTaskResponse response;
  *response.mutable_tasks() = started.tasks();
  *response.mutable_failures() = started.failures();
  for (const v1::Task& task : started.tasks()) response.add_task_ids(NameFromArn(task.task_arn()));
  return response;
}

// ECS answers with an error when a cluster has no instances. This turns that error into a placement
// failure, so that scripts get the same exit code as for a full cluster.
absl::StatusOr<v1::RunTaskResponse> EmptyClusterAsFailure(
    const Arguments& arguments, absl::StatusOr<v1::RunTaskResponse> response) {
  if (!HasErrorCause(response.status(), kEmptyClusterCause)) return response;
  v1::RunTaskResponse none;
  v1::Failure& failure = *none.add_failures();
  failure.set_reason("NO ACTIVE INSTANCES");
  failure.set_detail(std::string(response.status().message()));
  failure.set_count(arguments.Integer("--count"));
  return none;
}

void ExplainShortfall(const v1::RunTaskResponse& response) {
  int64_t failed = 0;
  for (const v1::Failure& failure : response.failures()) failed += std::max(failure.count(), 1);
  if (response.task_ids().empty()) {
    PrintNote("Nothing was started.");
  } else if (failed > 0) {
    PrintNote("Started ", WithCommas(response.task_ids_size()), " of ",
              Counted(response.task_ids_size() + failed, "task"), ".");
  } else if (response.has_explanation()) {
    PrintNote(response.task_ids_size() == 1 ? "The task is queued."
                                            : "The tasks that do not fit are queued.");
  }
  if (response.has_explanation()) {
    PrintError(RenderExplanation(response.explanation()));
  } else {
    ReportFailures(response.failures());
  }
}

CommandResult Run(const Arguments& arguments) {
  ApiClient client(arguments);
  v1::DescribeTaskDefinitionRequest describe;
  describe.set_task_definition(arguments.Text("DEFINITION"));
  describe.set_cluster(client.cluster_or_default());
  ASSIGN_OR_RETURN(const auto described, client.Call<v1::DescribeTaskDefinitionResponse>(describe));
  ASSIGN_OR_RETURN(const auto overrides, OverridesFrom(arguments, described.task_definition()));
  const auto launch = arguments.Has("--instance") ? StartOnInstances : RunTasks;
  ASSIGN_OR_RETURN(const v1::RunTaskResponse response,
                   EmptyClusterAsFailure(arguments, launch(arguments, client, overrides)));

  if (arguments.Has("--dry-run")) {
    const v1::Explanation& explanation = response.explanation();
    if (!PrintIfJson(arguments, explanation)) Print(RenderExplanation(explanation));
    const std::string& verdict = explanation.verdict();
    if (verdict == "CAPACITY_COMING")
      PrintNote("That is what a real run would get. This one launched nothing.");
    return verdict == "FITS" || verdict == "CAPACITY_COMING" ? kSuccess : kNotPlaced;
  }
  ExplainShortfall(response);
  const std::vector<std::string> ids(response.task_ids().begin(), response.task_ids().end());
  const bool complete = response.failures().empty();
  if (arguments.Has("--wait") && !ids.empty()) {
    ASSIGN_OR_RETURN(const int code,
                     WaitForTasks(arguments, client, ids, arguments.Text("--container"),
                                  response.explanation()));
    return code == kSuccess && !complete ? kNoContainerCode : code;
  }
  if (!PrintIfJson(arguments, response)) {
    for (const std::string& id : ids) PrintLine(id);
  }
  return complete ? kSuccess : arguments.Has("--wait") ? kNoContainerCode : kNotPlaced;
}

std::vector<Parameter> LaunchParameters() {
  return {{.name = "DEFINITION", .help = "FAMILY, FAMILY:REVISION or an ARN", .required = true},
          {.name = "--wait",
           .help = "Show progress and output until it stops, and exit with its code",
           .excludes = {"--dry-run"},
           .forwards_exit_code = true},
          {.name = "--dry-run", .help = "Start nothing, and say whether it would fit"},
          {.name = "--count",
           .value = "N",
           .help = "How many tasks",
           .kind = ValueKind::kInteger,
           .min = 1,
           .max = kMaxCount,
           .default_value = "1"},
          {.name = "--max-run-time",
           .value = "TIME",
           .help = "Stop each task when it has run this long",
           .kind = ValueKind::kDuration},
          TagFlag("tasks"),
          {.name = "--started-by", .value = "TEXT", .help = "A label to list and stop them by"},
          ClientTokenFlag()};
}

std::vector<Parameter> PlacementParameters() {
  return {{.name = "--queue", .help = "If there is no room, wait for some instead of failing"},
          {.name = "--priority",
           .value = "N",
           .help = "With --queue: higher goes first",
           .kind = ValueKind::kInteger,
           .min = -kMaxPriority,
           .max = kMaxPriority,
           .default_value = "0",
           .needs = "--queue"},
          {.name = "--deadline",
           .value = "TIME",
           .help = "With --queue: give up after this long, such as 90s or 2h",
           .kind = ValueKind::kDuration,
           .needs = "--queue"},
          ProviderFlag(),
          OrderedFlag(),
          ConstraintFlag(),
          StrategyFlag(),
          {.name = "--group",
           .value = "NAME",
           .help = "The task group within which spread and distinctInstance apply"},
          SubnetFlag(),
          SecurityGroupFlag(),
          NoExecFlag(),
          {.name = "--instance",
           .value = "INSTANCE",
           .help = "Start one task on this instance, bypassing placement",
           .repeated = true,
           .excludes = {"--count", "--queue", "--constraint", "--strategy", "--max-run-time",
                        "--dry-run", "--provider", "--ordered"}}};
}

}  // namespace

Command RunCommand() {
  std::vector<Parameter> parameters;
  for (const auto& group : {LaunchParameters(), OverrideParameters(), PlacementParameters()}) {
    parameters.insert(parameters.end(), group.begin(), group.end());
  }
  return {.name = "run",
          .summary = "Start tasks from a definition",
          .details =
              "It prints the new tasks' ids, and on standard error why any could not be placed "
              "(exit code 5) or must wait. With --wait it exits with the essential container's "
              "code, or 125 if there is none to give; Ctrl-C then leaves the task running.",
          .parameters = ClientParameters(std::move(parameters)),
          .trailing_args = "COMMAND",
          .examples = {"berth run hello --wait",
                       "berth run train --gpus 2 --queue --env EPOCHS=3 -- python train.py",
                       "berth run web --count 6 --strategy spread:attribute:ecs.availability-zone",
                       "berth run train --provider spot --provider fixed --ordered",
                       "berth run train --gpus 8 --dry-run"},
          .run = Run};
}

}  // namespace berth::cli
