#include "server/modules/recovery/restore_controller.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "model/held_work.h"
#include "model/restore.h"
#include "scheduler/jobs/job_controller.h"
#include "scheduler/scheduler.h"

namespace berth::recovery {
namespace {

using store::v1::Recovery;

constexpr absl::Duration kCheckInterval = absl::Milliseconds(500);
// The store cannot name the hosts that joined after the backup, so they get this long to connect.
constexpr absl::Duration kShortestGathering = AdmissionQueue::kReconnectGrace;

bool EveryHostHasReported(const State& state) {
  return std::ranges::all_of(state.instances(), [](const auto& entry) {
    const Instance& instance = *entry.second;
    return !instance.unaccounted || !instance.active || (instance.lost() && !instance.connected);
  });
}

bool HalfHaveReported(const Cluster& cluster) {
  return 2 * int64_t{cluster.totals.unaccounted_instances} <= std::ssize(cluster.instances);
}

// Returns whether a sweep that ends held work was cut short by a restart.
bool HasHeldWorkToEnd(const State& state, const Cluster& cluster) {
  const auto is_held_for_service = [&](const auto& entry) {
    return entry.second->task_template->in_service() && IsHeld(state, *entry.second);
  };
  return cluster.record.recovery().decision() == Recovery::DECISION_CANCEL ||
         std::ranges::any_of(cluster.wanted_tasks, is_held_for_service);
}

void UpdateRecovery(Transaction& transaction, const Cluster& cluster,
                    absl::FunctionRef<void(Recovery&)> change) {
  transaction.UpdateCluster(
      cluster, [&](store::v1::Cluster& record) { change(*record.mutable_recovery()); });
}

}  // namespace

RestoreController::RestoreController(Transaction& transaction, Scheduler& scheduler,
                                     const Settings& settings, HostAccounts& accounts,
                                     JobAdoption& adoption)
    : transaction_(transaction),
      state_(transaction.state()),
      scheduler_(scheduler),
      accounts_(accounts),
      adoption_(adoption),
      longest_gathering_(settings.agent_lost_after) {}

bool RestoreController::IsRecovering(const Cluster& cluster) const {
  return cluster.record.recovery().epoch() == state_.meta().restore().epoch();
}

// This runs before the scheduler starts, so the scheduler never sees the backup's work unheld.
absl::Status RestoreController::Start() {
  if (!state_.meta().has_restore()) return absl::OkStatus();
  was_paused_ = state_.scheduling_paused();
  bool has_begun = false;
  bool is_open = was_paused_ || accounts_.awaits_any();
  for (const auto& [name, cluster] : state_.clusters()) {
    const Recovery& recovery = cluster->record.recovery();
    has_begun |= IsRecovering(*cluster);
    is_open |= recovery.held_through() != 0 || recovery.endpoints_unknown();
    if (HasHeldWorkToEnd(state_, *cluster)) sweep_.Restart();
  }
  if (was_paused_ && !has_begun) {
    transaction_.UpdateMeta([](store::v1::Meta& meta) {
      meta.mutable_restore()->set_last_task_ordinal(meta.last_task_ordinal());
    });
    BeginRecoveries();
    is_first_turn_of_restore_ = true;
  }
  if (is_open) Gather();
  return absl::OkStatus();
}

void RestoreController::BeginRecoveries() {
  const store::v1::Restore& restore = state_.meta().restore();
  for (const auto& [name, cluster] : state_.clusters()) {
    // A cluster that is recovering from this very restore keeps what its hosts have shown.
    Recovery begun = cluster->record.recovery();
    if (!IsRecovering(*cluster)) {
      begun.Clear();
      begun.set_epoch(restore.epoch());
      begun.set_epoch_before(cluster->record.recovery().epoch());
      begun.set_held_before(cluster->record.recovery().held_through());
      begun.set_joined_before(cluster->record.hosts_joined());
    }
    begun.clear_decision();
    begun.set_held_through(restore.last_task_ordinal());
    begun.set_endpoints_unknown(true);
    UpdateRecovery(transaction_, *cluster, [&](Recovery& recovery) { recovery = begun; });
  }
}

void RestoreController::BeginInPlace() {
  BeginRecoveries();
  transaction_.changes().capacity.Emit();
  accounts_.BeginRestore();
  sweep_.Restart();
  Gather();
}

void RestoreController::TakeNewEpoch() {
  const uint64_t former = state_.meta().restore().epoch();
  transaction_.UpdateMeta([&](store::v1::Meta& meta) {
    SkipLostNumbers(transaction_.wall_time(), meta);
    meta.mutable_restore()->set_holding(true);
  });
  for (const auto& [name, cluster] : state_.clusters()) {
    if (cluster->record.recovery().epoch() != former) continue;
    UpdateRecovery(transaction_, *cluster,
                   [&](Recovery& recovery) { recovery.set_epoch(state_.meta().epoch()); });
  }
  sweep_.Restart();
  Gather();
}

void RestoreController::Gather() {
  gathering_ = true;
  gathering_since_ = check_at_ = transaction_.now();
}

bool RestoreController::is_collecting() const {
  return adoption_.has_work() || !may_adopt() ||
         transaction_.now() < gathering_since_ + kShortestGathering;
}

void RestoreController::Decide(const Cluster& cluster, Recovery::Decision decision) {
  UpdateRecovery(transaction_, cluster,
                 [&](Recovery& recovery) { recovery.set_decision(decision); });
  sweep_.Restart();
  ReviewClusters();
}

absl::Time RestoreController::next_due() const {
  const bool adopts = may_adopt() && (adoption_.has_work() || accounts_.has_reports());
  if (adopts || accounts_.changed() || sweep_.has_work() || finishing_) return absl::InfinitePast();
  return check_at_;
}

void RestoreController::BeforeScheduling() {
  if (std::exchange(is_first_turn_of_restore_, false)) accounts_.BeginRestore();
  const bool is_due = check_at_ <= transaction_.now();
  if (is_due) CheckGathering();
  const bool adopts = may_adopt() && adoption_.has_work();
  if (adopts) adoption_.Advance();
  if (may_adopt() && !adoption_.has_work()) accounts_.Settle();
  if (accounts_.TakeChanged() || is_due || adopts) ReviewClusters();
  sweep_.Advance();
  if (finishing_ && !sweep_.has_work() && !scheduler_.jobs().has_reviews()) Finish();
  if (std::exchange(was_paused_, state_.scheduling_paused()) && !was_paused_) {
    Log(LogLevel::kInfo, "scheduling resumes after the restore");
    // The jobs whose outcomes are still not known fail now.
    sweep_.Restart();
    ReviewClusters();
  }
}

void RestoreController::CheckGathering() {
  const absl::Duration elapsed = transaction_.now() - gathering_since_;
  gathering_ = elapsed < kShortestGathering ||
               (elapsed < longest_gathering_ && !EveryHostHasReported(state_));
  check_at_ = gathering_ ? transaction_.now() + kCheckInterval : absl::InfiniteFuture();
}

uint64_t RestoreController::HeldThrough(const Cluster& cluster) const {
  const Recovery& recovery = cluster.record.recovery();
  if (recovery.decision() == Recovery::DECISION_RELEASE) return 0;
  if (accounts_.Awaits(cluster) || HasUnaccountedHistory(cluster)) {
    return state_.meta().restore().last_task_ordinal();
  }
  // A job's attempts may have been found in another of its queue's clusters.
  return is_collecting() ? recovery.held_through() : recovery.held_before();
}

bool RestoreController::AreEndpointsKnown(const Cluster& cluster) const {
  if (IsOutranked(state_) && state_.scheduling_paused()) return false;
  if (!gathering_) return true;
  const Recovery& recovery = cluster.record.recovery();
  const bool has_every_host = recovery.has_witness() &&
                              recovery.rejoined() == recovery.joined_since() &&
                              cluster.totals.unaccounted_instances == 0;
  return has_every_host ||
         (transaction_.now() >= gathering_since_ + kEndpointsWait && HalfHaveReported(cluster));
}

void RestoreController::ReviewClusters() {
  bool holds_changed = false;
  bool endpoints_changed = false;
  for (const auto& [name, cluster] : state_.clusters()) {
    if (!IsRecovering(*cluster)) continue;
    if (const uint64_t through = HeldThrough(*cluster);
        through != cluster->record.recovery().held_through()) {
      UpdateRecovery(transaction_, *cluster,
                     [&](Recovery& recovery) { recovery.set_held_through(through); });
      holds_changed = true;
    }
    if (cluster->record.recovery().endpoints_unknown() && AreEndpointsKnown(*cluster)) {
      UpdateRecovery(transaction_, *cluster,
                     [](Recovery& recovery) { recovery.clear_endpoints_unknown(); });
      endpoints_changed = true;
    }
  }
  if (holds_changed) sweep_.Restart();
  if (endpoints_changed) transaction_.changes().capacity.Emit();
  finishing_ = true;
}

void RestoreController::Finish() {
  finishing_ = false;
  for (const auto& [name, cluster] : state_.clusters()) {
    if (cluster->record.recovery().decision() != Recovery::DECISION_CANCEL) continue;
    UpdateRecovery(transaction_, *cluster, [](Recovery& recovery) { recovery.clear_decision(); });
  }
  if (state_.scheduling_paused() && MayResume()) transaction_.ResumeScheduling();
}

// One host's word that there is a later server does not stop a server that the others accept.
bool RestoreController::MayResume() const {
  if (state_.meta().restore().manual() || is_collecting() || accounts_.has_reports()) return false;
  int64_t unreported = 0;
  for (const auto& [name, cluster] : state_.clusters()) {
    unreported += cluster->totals.unaccounted_instances;
  }
  return !IsOutranked(state_) || 2 * unreported < std::ssize(state_.instances());
}

}  // namespace berth::recovery
