#include "server/modules/recovery/address_conflicts.h"

#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "model/restore.h"

namespace berth::recovery {
namespace {

// A search reads every task, so hosts that return together share one.
constexpr absl::Duration kAddressSearchInterval = absl::Seconds(1);

bool HasSubnetAddress(const Task& task) {
  return task.holds_resources() && task.placement->interface &&
         !task.placement->interface->host_local;
}

bool IsOnlyInBackup(const State& state, const Task& task) {
  return state.FindInstance(task.placement->instance)->unaccounted &&
         WasPlacedBeforeRestore(state, task);
}

// The lowest rank keeps the address: a task that is known to run, then one that nothing would
// replace, then the older.
auto RankForAddress(const State& state, const Task& task) {
  return std::tuple(IsOnlyInBackup(state, task), task.task_template->in_service(), task.placed_at,
                    task.ordinal);
}

}  // namespace

AddressConflicts::AddressConflicts(Transaction& transaction)
    : transaction_(transaction), state_(transaction.state()) {
  transaction.changes().task.Connect(this, &AddressConflicts::OnTaskChanged);
}

absl::Status AddressConflicts::Start() {
  may_have_conflicts_ = state_.meta().has_restore();
  return absl::OkStatus();
}

void AddressConflicts::OnTaskChanged(const Task& task, std::optional<TaskLifecycle> before) {
  if ((before && before->status != TaskStatus::kProvisioning) || !HasSubnetAddress(task)) return;
  may_have_conflicts_ |= state_.FindInstance(task.placement->instance)->owes_outcomes;
}

absl::Time AddressConflicts::next_due() const {
  return may_have_conflicts_ && !state_.scheduling_paused() ? next_search_at_
                                                            : absl::InfiniteFuture();
}

void AddressConflicts::BeforeScheduling() {
  if (next_due() > transaction_.now()) return;
  may_have_conflicts_ = false;
  next_search_at_ = transaction_.now() + kAddressSearchInterval;
  absl::flat_hash_map<Ipv4, const Task*> holders;
  std::vector<const Task*> displaced;
  for (const auto& [id, instance] : state_.instances()) {
    for (const auto& [ordinal, task] : instance->tasks) {
      if (!task->wanted() || !HasSubnetAddress(*task)) continue;
      const auto [holder, is_first] =
          holders.try_emplace(task->placement->interface->address, task);
      if (is_first) continue;
      const bool displaces =
          RankForAddress(state_, *task) < RankForAddress(state_, *holder->second);
      displaced.push_back(displaces ? std::exchange(holder->second, task) : task);
    }
  }
  for (const Task* task : displaced) {
    if (!task->task_template->in_service()) continue;
    const Ipv4 address = task->placement->interface->address;
    transaction_.StopTask(*task,
                          {StopCause::kOtherSchedulerStop,
                           absl::StrCat("After a restore, task ", holders.at(address)->id.Short(),
                                        " turned out to have its address, ", FormatIpv4(address))});
  }
}

}  // namespace berth::recovery
