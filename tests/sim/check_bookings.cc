#include "scheduler/scheduler.h"
#include "tests/sim/checks.h"
#include "tests/support/audit.h"

namespace berth::sim {

void BookingCheck::OnCommit(const State& state, absl::Time now) {
  if (std::ranges::none_of(state.tasks(),
                           [&](const auto& entry) { return entry.second->placed_at == now; })) {
    return;
  }
  if (const absl::Status status = CheckBookings(state); !status.ok())
    context_.Fail(Invariant::kBookings, status.message());
}

void BookingCheck::Audit(Call& call) {
  const State& state = call.state;
  for (Host* host : sim_.fleet.Present()) {
    for (const auto& [id, container] : host->Running())
      AuditContainer(call, *host->history.Find(id));
  }
  if (const absl::Status status = CheckIndexes(state, sim_.server.settings(), sim_.server.disk());
      !status.ok()) {
    context_.Fail(Invariant::kBookings, status.message());
  }
  // Tasks do not settle while scheduling is paused.
  if (state.scheduling_paused()) return;
  for (const auto& [name, service] : state.FindCluster("default")->services)
    AuditServiceTasks(call, *service);
}

void BookingCheck::AuditContainer(Call& call, const Execution& execution) {
  const TaskId id = execution.task;
  const Task* task = call.state.FindTask(id);
  const Instance* instance = call.state.FindInstance(execution.instance);
  const auto violation = [&](Invariant invariant, absl::string_view what) {
    context_.Fail(invariant, execution.host->name(), " runs task ", id.Short(), ", ", what);
  };
  if (!execution.forgotten && !HasTask(call, id))
    return violation(Invariant::kDurability, "which the store has lost");
  // A host whose instance a copy has taken reports its containers once it has a new instance.
  const bool usurped = sim_.fleet.WasUsurped(execution.instance);
  if (usurped && execution.host->instance() == execution.instance) return;
  if (usurped) instance = call.state.FindInstance(execution.host->instance());
  if (instance == nullptr) return;
  if (task != nullptr && task->placement && task->placement->instance == instance->id) {
    if (execution.forgotten) context_.Cover(CoveragePoint::kForgottenWorkFound);
    return;
  }
  if (execution.forgotten || usurped) {
    // The server learns of such a task from its host, which takes no work until then.
    if (!instance->connected || instance->unaccounted) return;
    if (instance->unknown_tasks.contains(id))
      return context_.Cover(CoveragePoint::kForgottenTaskBooked);
  }
  violation(Invariant::kBookings, "whose resources count as free");
}

void BookingCheck::AuditServiceTasks(Call& call, const Service& service) {
  const ServiceTasks& kept = call.scheduler.service_tracker().Of(service);
  ServiceTasks rebuilt(service);
  for (const auto& [id, task] : call.state.tasks()) {
    if (task->task_template->record.service() != service.name()) continue;
    rebuilt.Update(*task,
                   task->placement ? call.state.FindInstance(task->placement->instance) : nullptr,
                   call.now());
  }
  bool same = kept.ready() == rebuilt.ready();
  for (int index = 0; index <= static_cast<int>(TaskCategory::kStranded); ++index) {
    const auto category = static_cast<TaskCategory>(index);
    same &= kept.unprotected(category) == rebuilt.unprotected(category) &&
            kept.protected_tasks(category) == rebuilt.protected_tasks(category);
  }
  if (!same) context_.Fail(Invariant::kBookings, "the task list of ", service.name(), " is stale");
}

}  // namespace berth::sim
