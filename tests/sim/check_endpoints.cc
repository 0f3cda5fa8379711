#include <algorithm>

#include "server/modules/discovery/endpoint_directory.h"
#include "tests/sim/checks.h"

namespace berth::sim {
namespace {

// This allows for the probes that have to fail, and for two delays that break no series of
// heartbeats.
constexpr absl::Duration kTimeToWithdrawTask = absl::Seconds(20);
constexpr absl::Duration kTimeToWithdrawHost = absl::Seconds(15);

// Returns whether the server has had the time to learn that the task no longer answers.
bool IsKnownToBeMute(SimCluster& sim, const Execution& execution) {
  const absl::Duration since = sim.context.elapsed() - kTimeToWithdrawTask;
  return execution.answers_until <= since && sim.server.prompt_since() <= since &&
         execution.host->always_sound() && execution.host->instance() == execution.instance &&
         execution.host->history.InTouchSince(since);
}

// Returns whether the host has been silent for too long, while the server heard all the others.
bool IsSilentAlone(SimCluster& sim, const Execution& execution) {
  const absl::Duration last_heard = execution.host->history.last_heard();
  const absl::Duration before = last_heard - kTimeToWithdrawHost;
  const auto& instances = sim.server.state().instances();
  if (std::max(last_heard, execution.host->history.last_delivered()) + kTimeToWithdrawHost >=
          sim.context.elapsed() ||
      instances.size() < 2 || sim.server.prompt_since() > before) {
    return false;
  }
  // An outage outlasts the instances that went away in it, so every host that there has been
  // counts.
  const Instance* instance = sim.server.state().FindInstance(execution.instance);
  const auto is_away = [&](const Host& host) {
    return &host != execution.host && !host.history.InTouchSince(before);
  };
  if (instance != nullptr && instance->in_outage && std::ranges::any_of(sim.fleet.all(), is_away))
    return false;
  return std::ranges::all_of(instances, [&](const auto& entry) {
    const Host& host = *sim.fleet.Find(entry.second->host_id);
    return entry.first == execution.instance
               ? &host == execution.host
               : host.instance() == entry.first && host.history.InTouchSince(before);
  });
}

void CheckTask(SimCluster& sim, const Execution& execution, bool is_endpoint) {
  Context& context = sim.context;
  const auto expect_none = [&](CoveragePoint point, absl::string_view why) {
    if (!is_endpoint) return context.Cover(point);
    context.Fail(Invariant::kEndpoints, "task ", execution.task.Short(), " is an endpoint, but ",
                 why);
  };
  if (is_endpoint) context.Cover(CoveragePoint::kEndpointChecked);
  if (is_endpoint &&
      execution.answers_from > std::min(context.elapsed(), execution.answers_until)) {
    expect_none(CoveragePoint::kEndpointChecked, "it has never answered");
  } else if (IsKnownToBeMute(sim, execution)) {
    expect_none(CoveragePoint::kMuteTaskWithdrawn, "it has stopped answering");
  } else if (IsSilentAlone(sim, execution)) {
    expect_none(CoveragePoint::kSilentHostWithdrawn, "its host is silent");
  }
}

}  // namespace

void CheckEndpoints(SimCluster& sim) {
  const State& state = sim.server.state();
  auto& directory = sim.server.engine().Get<discovery::EndpointDirectory>();
  for (const auto& [version, entry] :
       directory.JournalOf(*state.FindCluster("default")).entries()) {
    const Task* task = state.FindTask(entry.task);
    if (entry.removed && task == nullptr) continue;
    for (const Execution* execution : sim.fleet.ExecutionsOf(entry.task)) {
      // A task that has also run elsewhere, which is check 6's concern, is an endpoint only on the
      // host where the store has it.
      const bool is_elsewhere = task != nullptr && task->placement &&
                                task->placement->instance != execution->instance &&
                                task->placement->host->host_id != execution->host->name();
      if (execution->takes_traffic && !is_elsewhere) CheckTask(sim, *execution, !entry.removed);
    }
  }
}

}  // namespace berth::sim
