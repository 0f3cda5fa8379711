#include "scheduler/services/replica_plan.h"

#include <algorithm>
#include <tuple>

#include "scheduler/services/health_monitor.h"

namespace berth {
namespace {

using enum TaskCategory;

int32_t CountUnprotected(const ServiceTasks& tasks, TaskCategory category) {
  return static_cast<int32_t>(tasks.unprotected(category).size());
}

// Returns how many more tasks each capacity provider has than the strategy gives it. The result is
// empty if there is one provider, or if protected tasks may make the split impossible.
ProviderCounts SurplusOf(const ServiceTasks& tasks) {
  const TaskTemplate& task_template = *tasks.service.task_template;
  if (!IsSplit(task_template) || !tasks.protected_tasks(kStarting).empty() ||
      !tasks.protected_tasks(kAway).empty() || !tasks.protected_tasks(kHealthy).empty())
    return {};
  ProviderCounts due = SplitOf(task_template, tasks.desired());
  ProviderCounts surplus = tasks.by_provider();
  for (auto& [provider, count] : surplus) count -= due[provider];
  return surplus;
}

// Returns from when an unhealthy task may be stopped to make way for its replacement. While no task
// serves, one is given up as a trial, and the others are kept in case they recover.
absl::Time WhenUnhealthyMayMakeWay(const ServiceTasks& tasks) {
  if (tasks.starting_unready() > 0) return absl::InfiniteFuture();
  const int32_t placed = tasks.present() - tasks.Count({kWaiting, kSuperseded});
  if (tasks.serving() > 0 || placed >= tasks.desired()) return absl::InfinitePast();
  return tasks.unprotected(kUnhealthy).rbegin()->second->unhealthy_at + kTimeToRecover;
}

// `stuck` counts the replacements that can start only if something stops.
int32_t OutgoingToStop(const ServiceTasks& tasks, int32_t stuck) {
  const int32_t desired = tasks.desired();
  // An aborted deployment leaves the old tasks as they are, unless the service is scaled in.
  if (tasks.service.primary().stopped_by_user())
    return tasks.Count({kOutgoingFresh, kOutgoingHealthy}) - desired;
  // An outgoing task that has not settled counts as serving only because it would be stopped first.
  // A protected one would not be, so it does not count.
  const int32_t serving =
      tasks.serving() - static_cast<int32_t>(tasks.protected_tasks(kOutgoingFresh).size());
  const int32_t spare = serving - tasks.service.MinHealthy(desired);
  return std::max(serving - desired, std::min(stuck, spare));
}

}  // namespace

// The rollout arithmetic. Deployments, drains and unhealthy tasks all use it, because each only
// moves tasks out of the "staying" categories, which leaves the service short of `desired`.
//
// The service starts the missing tasks first, as far as maximumPercent leaves room among the tasks
// that are present. While it can still start or scale in, it stops nothing else but lost tasks.
// After that, an unhealthy or outgoing task stops for one of two reasons. Either it is surplus,
// because `desired` tasks serve without it. Or a replacement is stuck, for lack of room or of
// maximumPercent, and no stop that is under way will free it. A stuck replacement costs an
// unhealthy task if there is one, and otherwise a serving one, but never below
// minimumHealthyPercent. A task whose host is away never counts as serving.
//
// For example, take 4 desired tasks with limits of 50% and 100%. No new task may start, so 4 are
// stuck and 2 old tasks are spare. Those 2 stop, 2 new ones start, and each new task that becomes
// healthy makes one more old task spare. With limits of 100% and 200%, all 4 new tasks start at
// once, and each that becomes healthy makes one old task surplus.
ReplicaPlan PlanReplicas(const ServiceTasks& tasks, absl::Time now) {
  const Service& service = tasks.service;
  const int32_t desired = tasks.desired();
  const int32_t waiting = tasks.Count({kWaiting});
  const int32_t missing = desired - tasks.staying() - tasks.Count({kLostInOutage});
  const bool backs_off = tasks.backoff.until() > now;
  const bool may_launch = !backs_off && service.primary().rollout() != Deployment::ROLLOUT_FAILED;
  ReplicaPlan plan;
  if (backs_off) plan.next = tasks.backoff.until();
  plan.scale_in = std::clamp(tasks.staying() - desired, 0,
                             CountUnprotected(tasks, kStarting) + CountUnprotected(tasks, kAway) +
                                 CountUnprotected(tasks, kHealthy));
  if (may_launch)
    plan.start = std::max(std::min(missing, service.MaxTasks(desired) - tasks.present()), 0);
  // A lost task may still be running, so it is stopped only once its replacement has been placed.
  plan.stop_lost = std::clamp(tasks.staying() - waiting + tasks.lost() - desired, 0, tasks.lost());
  if (plan.scale_in > 0 || plan.start > 0) return plan;

  // `stuck` counts the replacements that can start only if something stops, less the stops that are
  // already under way.
  const int32_t stopping = tasks.Count({kStopping, kOutgoingIdle});
  const int32_t stuck = (may_launch ? std::max(missing, 0) : 0) + waiting - stopping;
  const int32_t unhealthy = tasks.Count({kUnhealthy});
  plan.stop_unhealthy = std::clamp(tasks.serving() + unhealthy - desired, 0, unhealthy);
  if (unhealthy > 0 && plan.stop_unhealthy == 0 && stuck > 0 && stopping == 0) {
    const absl::Time from = WhenUnhealthyMayMakeWay(tasks);
    plan.stop_unhealthy = from <= now ? 1 : 0;
    if (from > now) plan.next = std::min(plan.next, from);
  }
  plan.stop_outgoing = std::clamp(
      OutgoingToStop(tasks, unhealthy > 0 ? 0 : stuck), 0,
      CountUnprotected(tasks, kOutgoingFresh) + CountUnprotected(tasks, kOutgoingHealthy));
  if (tasks.serving() >= desired) plan.stop_outgoing_away = CountUnprotected(tasks, kOutgoingAway);
  return plan;
}

const Task* NextToScaleIn(const ServiceTasks& tasks) {
  if (const auto& away = tasks.unprotected(kAway); !away.empty()) return away.begin()->second;
  const ProviderCounts surplus = SurplusOf(tasks);
  // A healthy task is never given up for one that has yet to prove itself.
  const bool has_spare = tasks.Count({kHealthy, kOutgoingHealthy}) > tasks.desired();
  return tasks.scale_in_order().First([&](const ScaleInOrder::Kind& kind) {
    const auto over = surplus.find(kind.provider);
    return (over == surplus.end() || over->second > 0) && (kind.is_starting || has_spare);
  });
}

}  // namespace berth
