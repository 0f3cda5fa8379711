#include "scheduler/scheduler.h"
#include "tests/sim/checks.h"
#include "tests/support/audit.h"

namespace berth::sim {

BookCheck::BookCheck(Cast& cast) : cast_(cast), stage_(cast.stage) {
  cast.fleet.on_start = [this](TaskId task) {
    stage_.See(Sight::kContainerStarted);
    if (!started_.insert(task).second)
      stage_.Breach(Promise::kDurability, "task ", task.Short(), " was started twice");
  };
}

void BookCheck::OnCommit(const State& state, absl::Time now) {
  if (std::ranges::none_of(state.tasks(),
                           [&](const auto& entry) { return entry.second->placed_at == now; })) {
    return;
  }
  if (const absl::Status status = CheckBookings(state); !status.ok())
    stage_.Breach(Promise::kBookings, status.message());
}

void BookCheck::Audit(Call& call) {
  const State& state = call.state;
  for (Host* host : cast_.fleet.Present()) {
    for (const auto& [id, container] : host->Running()) {
      const Task* task = state.FindTask(id);
      if (!HasTask(call, id)) {
        stage_.Breach(Promise::kDurability, host->name(), " runs task ", id.Short(),
                      ", which the store has lost");
      } else if (state.FindInstance(container.instance) != nullptr &&
                 (!task || !task->placement || task->placement->instance != container.instance)) {
        stage_.Breach(Promise::kBookings, host->name(), " runs task ", id.Short(),
                      ", whose resources count as free");
      }
    }
  }
  if (const absl::Status status = CheckIndexes(state, cast_.server.settings(), cast_.server.disk());
      !status.ok()) {
    stage_.Breach(Promise::kBookings, status.message());
  }
  for (const auto& [name, service] : state.FindCluster("default")->services)
    AuditRoster(call, *service);
}

void BookCheck::AuditRoster(Call& call, const Service& service) {
  // After a step back, a task that had settled is still taken to have.
  if (stage_.result.coverage.times(Fault::kClockBack) > 0) return;
  const Roster& kept = call.scheduler.rosters().Of(service);
  Roster rebuilt(service);
  for (const auto& [id, task] : call.state.tasks()) {
    if (task->launch->record.service() != service.name()) continue;
    rebuilt.Update(*task,
                   task->placement ? call.state.FindInstance(task->placement->instance) : nullptr,
                   call.now());
  }
  bool same = kept.ready() == rebuilt.ready();
  for (int index = 0; index <= static_cast<int>(Standing::kStranded); ++index) {
    const auto standing = static_cast<Standing>(index);
    same &= kept.exposed(standing) == rebuilt.exposed(standing) &&
            kept.shielded(standing) == rebuilt.shielded(standing);
  }
  if (!same) stage_.Breach(Promise::kBookings, "the roster of ", service.name(), " is stale");
}

}  // namespace berth::sim
