// `berth instance drain`, `activate`, `cordon` and `uncordon`.

#include "absl/strings/ascii.h"
#include "cli/client/api_client.h"
#include "cli/client/resources.h"
#include "cli/commands/commands.h"
#include "cli/flags/common_flags.h"
#include "cli/output/format.h"
#include "cli/output/terminal.h"
#include "cli/wait/poll.h"

namespace berth::cli {
namespace {

using Instance = v1::ContainerInstance;
using StateRequest = v1::UpdateContainerInstancesStateRequest;
using StateResponse = v1::UpdateContainerInstancesStateResponse;

template <typename Response, typename Request>
absl::StatusOr<Response> UpdateInstances(const Arguments& arguments, ApiClient& client,
                                         const Request& request) {
  ASSIGN_OR_RETURN(const auto arns, client.ResolveInstances(arguments.List("INSTANCE")));
  return client.CallForAll<Response>(request, &Request::mutable_container_instances, arns);
}

// Returns the state that the user asked for, even if the instance's agent is disconnected.
std::string RequestedState(Instance instance) {
  instance.set_agent_connected(true);
  return absl::AsciiStrToLower(DisplayState(instance));
}

template <typename Response>
CommandResult PrintInstanceStates(const Arguments& arguments,
                                  const absl::StatusOr<Response>& response) {
  RETURN_IF_ERROR(response.status());
  if (!PrintIfJson(arguments, *response)) {
    for (const Instance& instance : response->container_instances()) {
      PrintLine(Title(instance), " is ", RequestedState(instance), ".");
    }
  }
  return ReportFailures(response->failures());
}

bool IsDraining(const Instance& instance) {
  return instance.status() == "DRAINING" && !instance.drain().has_completed_at();
}

std::string EndOfDrain(const Instance& instance) {
  if (instance.drain().has_completed_at()) return Title(instance) + " is drained.";
  return absl::StrCat(Title(instance), " was not drained, and is ", RequestedState(instance), ". ",
                      instance.status_reason());
}

// Follows the drains of several instances. It stops watching an instance as soon as its drain ends,
// so that later changes to the instance are not reported as the result of this drain.
class DrainTracker {
 public:
  explicit DrainTracker(const Repeated<Instance>& instances) {
    for (const Instance& instance : instances)
      pending_.push_back(instance.container_instance_arn());
  }

  absl::StatusOr<WaitProgress> Check(ApiClient& client, const std::stop_token& stop) {
    ASSIGN_OR_RETURN(
        const auto response,
        client.CallForAll<v1::DescribeContainerInstancesResponse>(
            v1::DescribeContainerInstancesRequest(),
            &v1::DescribeContainerInstancesRequest::mutable_container_instances, pending_, stop));
    failed_ = ReportFailures(response.failures()) != kSuccess || failed_;
    pending_.clear();
    int64_t tasks = 0;
    for (const Instance& instance : response.container_instances()) {
      if (IsDraining(instance)) {
        pending_.push_back(instance.container_instance_arn());
        tasks += instance.running_tasks_count() + instance.pending_tasks_count();
        continue;
      }
      PrintNote(EndOfDrain(instance));
      failed_ = failed_ || !instance.drain().has_completed_at();
      *ended_.add_container_instances() = instance;
    }
    if (pending_.empty()) return WaitProgress{.exit_code = failed_ ? kFailure : kSuccess};
    return WaitProgress{.line = absl::StrCat("Draining ", Counted(std::ssize(pending_), "instance"),
                                             ", with ", Counted(tasks, "task"), " still running"),
                        .to_explain = pending_};
  }

  const v1::DescribeContainerInstancesResponse& ended() const { return ended_; }

 private:
  std::vector<std::string> pending_;
  v1::DescribeContainerInstancesResponse ended_;
  bool failed_ = false;
};

CommandResult Drain(const Arguments& arguments) {
  ApiClient client(arguments);
  StateRequest request;
  request.set_status("DRAINING");
  request.set_deadline_seconds(arguments.Seconds("--deadline"));
  request.set_on_deadline(arguments.Text("--on-deadline"));
  const auto response = UpdateInstances<StateResponse>(arguments, client, request);
  if (!response.ok() || !arguments.Has("--wait")) return PrintInstanceStates(arguments, response);

  const int refused = ReportFailures(response->failures());
  DrainTracker drains(response->container_instances());
  ASSIGN_OR_RETURN(
      const int code,
      PollUntilDone(
          client, [&](const std::stop_token& stop) { return drains.Check(client, stop); },
          "No longer waiting; the drain continues. `berth instance activate` cancels it."));
  if (code != kInterrupted) PrintIfJson(arguments, drains.ended());
  return code == kSuccess ? refused : code;
}

CommandResult Activate(const Arguments& arguments) {
  ApiClient client(arguments);
  StateRequest request;
  request.set_status("ACTIVE");
  return PrintInstanceStates(arguments, UpdateInstances<StateResponse>(arguments, client, request));
}

template <bool kLift>
CommandResult Cordon(const Arguments& arguments) {
  ApiClient client(arguments);
  v1::CordonContainerInstancesRequest request;
  request.set_lift(kLift);
  const auto response =
      UpdateInstances<v1::CordonContainerInstancesResponse>(arguments, client, request);
  ASSIGN_OR_RETURN(const int code, PrintInstanceStates(arguments, response));
  for (const Instance& instance : response->container_instances()) {
    if (!kLift || instance.status() != "DRAINING") continue;
    PrintNote(instance.ec2_instance_id(), " takes no tasks until `berth instance activate ",
              ShortId(instance.container_instance_arn()), "` ends its drain.");
  }
  return code;
}

Parameter Instances() {
  Parameter instances = InstanceOperand();
  instances.repeated = true;
  return instances;
}

}  // namespace

Command DrainCommand() {
  return {
      .name = "drain",
      .summary = "Move services off instances, let other tasks finish, then stop the daemons",
      .details =
          "With --wait it exits with 0 when every drain has completed, and with 1 if any "
          "was abandoned or cancelled. Ctrl-C ends the wait, and not the drain.",
      .parameters = ClientParameters(
          {Instances(),
           {.name = "--wait", .help = "Show progress and what blocks it, until the drain ends"},
           {.name = "--deadline",
            .value = "TIME",
            .help = "How long it may take, such as 30m; for ever by default",
            .kind = ValueKind::kDuration},
           {.name = "--on-deadline",
            .value = "ACTION",
            .help = "Make the instance active again, which is the default, or stop what remains",
            .choices = {"abort", "force"},
            .needs = "--deadline"}}),
      .examples = {"berth instance drain gpu-host-3 --wait",
                   "berth instance drain gpu-host-3 --deadline 2h --on-deadline force"},
      .run = Drain};
}

Command ActivateCommand() {
  return {.name = "activate",
          .summary = "Let instances take tasks again, ending any drain or cordon",
          .parameters = ClientParameters({Instances()}),
          .examples = {"berth instance activate gpu-host-3"},
          .run = Activate};
}

Command CordonCommand() {
  return {.name = "cordon",
          .summary = "Keep new tasks off instances, without moving those that run there",
          .parameters = ClientParameters({Instances()}),
          .examples = {"berth instance cordon gpu-host-3"},
          .run = Cordon<false>};
}

Command UncordonCommand() {
  return {
      .name = "uncordon",
      .summary = "Let cordoned or set-aside instances take tasks again; a drain is not cancelled",
      .parameters = ClientParameters({Instances()}),
      .examples = {"berth instance uncordon gpu-host-3"},
      .run = Cordon<true>};
}

}  // namespace berth::cli
