// `berth instance drain`, `activate`, `cordon` and `uncordon`.

#include "absl/strings/ascii.h"
#include "cli/commands/commands.h"
#include "cli/format.h"
#include "cli/progress.h"
#include "cli/resources.h"
#include "cli/session.h"
#include "cli/terminal.h"

namespace berth::cli {
namespace {

using Instance = v1::ContainerInstance;
using StateRequest = v1::UpdateContainerInstancesStateRequest;
using StateResponse = v1::UpdateContainerInstancesStateResponse;

template <typename Response, typename Request>
absl::StatusOr<Response> Change(const Arguments& arguments, Session& session,
                                const Request& request) {
  ASSIGN_OR_RETURN(const auto arns, session.ResolveInstances(arguments.List("INSTANCE")));
  return session.CallForAll<Response>(request, &Request::mutable_container_instances, arns);
}

// Returns the state that the user asked for, even if the instance's agent is disconnected.
std::string IntentOf(Instance instance) {
  instance.set_agent_connected(true);
  return absl::AsciiStrToLower(StateOf(instance));
}

template <typename Response>
Outcome Report(const Arguments& arguments, const absl::StatusOr<Response>& response) {
  RETURN_IF_ERROR(response.status());
  if (!PrintedJson(arguments, *response)) {
    for (const Instance& instance : response->container_instances()) {
      Say(Title(instance), " is ", IntentOf(instance), ".");
    }
  }
  return ReportFailures(response->failures());
}

bool IsDraining(const Instance& instance) {
  return instance.status() == "DRAINING" && !instance.drain().has_completed_at();
}

std::string EndOfDrain(const Instance& instance) {
  if (instance.drain().has_completed_at()) return Title(instance) + " is drained.";
  return absl::StrCat(Title(instance), " was not drained, and is ", IntentOf(instance), ". ",
                      instance.status_reason());
}

// Follows the drains of several instances. It stops watching an instance as soon as its drain ends,
// so that later changes to the instance are not reported as the result of this drain.
class Drains {
 public:
  explicit Drains(const Repeated<Instance>& instances) {
    for (const Instance& instance : instances)
      pending_.push_back(instance.container_instance_arn());
  }

  absl::StatusOr<Progress> Check(Session& session, const std::stop_token& stop) {
    ASSIGN_OR_RETURN(
        const auto response,
        session.CallForAll<v1::DescribeContainerInstancesResponse>(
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
      Note(EndOfDrain(instance));
      failed_ = failed_ || !instance.drain().has_completed_at();
      *ended_.add_container_instances() = instance;
    }
    if (pending_.empty()) return Progress{.exit_code = failed_ ? kFailure : kSuccess};
    return Progress{.line = absl::StrCat("Draining ", Counted(std::ssize(pending_), "instance"),
                                         ", with ", Counted(tasks, "task"), " still running"),
                    .to_explain = pending_};
  }

  const v1::DescribeContainerInstancesResponse& ended() const { return ended_; }

 private:
  std::vector<std::string> pending_;
  v1::DescribeContainerInstancesResponse ended_;
  bool failed_ = false;
};

Outcome Drain(const Arguments& arguments) {
  Session session(arguments);
  StateRequest request;
  request.set_status("DRAINING");
  request.set_deadline_seconds(arguments.Seconds("--deadline"));
  request.set_on_deadline(arguments.Text("--on-deadline"));
  const auto response = Change<StateResponse>(arguments, session, request);
  if (!response.ok() || !arguments.Has("--wait")) return Report(arguments, response);

  const int refused = ReportFailures(response->failures());
  Drains drains(response->container_instances());
  ASSIGN_OR_RETURN(
      const int code,
      Follow(
          session, [&](const std::stop_token& stop) { return drains.Check(session, stop); },
          "No longer waiting, but the drain goes on. `berth instance activate` cancels it."));
  if (code != kInterrupted) PrintedJson(arguments, drains.ended());
  return code == kSuccess ? refused : code;
}

Outcome Activate(const Arguments& arguments) {
  Session session(arguments);
  StateRequest request;
  request.set_status("ACTIVE");
  return Report(arguments, Change<StateResponse>(arguments, session, request));
}

template <bool kLift>
Outcome Cordon(const Arguments& arguments) {
  Session session(arguments);
  v1::CordonContainerInstancesRequest request;
  request.set_lift(kLift);
  return Report(arguments,
                Change<v1::CordonContainerInstancesResponse>(arguments, session, request));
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
           {.name = "--wait", .help = "Show progress and what blocks it, until it is over"},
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
          .summary = "Put instances back to work, ending any drain or cordon",
          .parameters = ClientParameters({Instances()}),
          .examples = {"berth instance activate gpu-host-3"},
          .run = Activate};
}

Command CordonCommand() {
  return {.name = "cordon",
          .summary = "Keep new work off instances, and move nothing",
          .parameters = ClientParameters({Instances()}),
          .examples = {"berth instance cordon gpu-host-3"},
          .run = Cordon<false>};
}

Command UncordonCommand() {
  return {.name = "uncordon",
          .summary = "Lift a cordon; a drain goes on",
          .parameters = ClientParameters({Instances()}),
          .examples = {"berth instance uncordon gpu-host-3"},
          .run = Cordon<true>};
}

}  // namespace berth::cli
