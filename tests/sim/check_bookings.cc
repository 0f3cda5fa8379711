#include "scheduler/scheduler.h"
#include "tests/sim/checks.h"
#include "tests/support/audit.h"

namespace berth::sim {

BookingCheck::BookingCheck(SimCluster& sim) : sim_(sim), context_(sim.context) {
  sim.fleet.on_start = [this](TaskId task) {
    context_.Cover(CoveragePoint::kContainerStarted);
    if (!started_.insert(task).second)
      context_.Fail(Invariant::kDurability, "task ", task.Short(), " was started twice");
  };
}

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
    for (const auto& [id, container] : host->Running()) {
      const Task* task = state.FindTask(id);
      if (!HasTask(call, id)) {
        context_.Fail(Invariant::kDurability, host->name(), " runs task ", id.Short(),
                      ", which the store has lost");
      } else if (state.FindInstance(container.instance) != nullptr &&
                 (!task || !task->placement || task->placement->instance != container.instance)) {
        context_.Fail(Invariant::kBookings, host->name(), " runs task ", id.Short(),
                      ", whose resources count as free");
      }
    }
  }
  if (const absl::Status status = CheckIndexes(state, sim_.server.settings(), sim_.server.disk());
      !status.ok()) {
    context_.Fail(Invariant::kBookings, status.message());
  }
  for (const auto& [name, service] : state.FindCluster("default")->services)
    AuditServiceTasks(call, *service);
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
