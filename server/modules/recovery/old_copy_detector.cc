#include "server/modules/recovery/old_copy_detector.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/log.h"
#include "base/text.h"
#include "model/restore.h"

namespace berth::recovery {
namespace {

// An epoch is at most a time in milliseconds, so a claim beyond this is nonsense.
constexpr uint64_t kMaxEpoch = uint64_t{1} << 48;
constexpr size_t kMaxHostIdBytes = 255;

}  // namespace

OldCopyDetector::OldCopyDetector(Transaction& transaction, const StoreReader& store,
                                 const CommitLog& log, const Settings& settings,
                                 agents::AgentHub& hub, InventoryReconciler& inventories,
                                 RestoreController& restore)
    : transaction_(transaction),
      state_(transaction.state()),
      inventories_(inventories),
      restore_(restore),
      opening_commit_(store.opening_sequence()),
      is_replicated_(log.shared()),
      listening_time_(settings.agent_lost_after) {
  hub.changes().greeting.Connect(this, &OldCopyDetector::OnGreeting);
  hub.changes().connected.Connect(this, &OldCopyDetector::OnConnected);
}

// A copy may be started several times before a host reaches it. The commits of those starts must
// not hide the ones that it has lost, so the first opening stands.
absl::Status OldCopyDetector::Start() {
  opening_ordinal_ = state_.meta().last_task_ordinal();
  transaction_.UpdateMeta([&](store::v1::Meta& meta) {
    store::v1::Opening& opening = *meta.mutable_opening();
    if (opening.epoch() > meta.restore().epoch() && !opening.has_welcomed()) return;
    opening.Clear();
    opening.set_epoch(meta.epoch());
    opening.set_commit(opening_commit_);
    opening.set_written_at(meta.written_at());
  });
  return absl::OkStatus();
}

void OldCopyDetector::OnConnected(const Instance& instance, const agent::v1::Hello& /*hello*/) {
  if (!state_.meta().opening().has_welcomed()) {
    transaction_.UpdateMeta(
        [](store::v1::Meta& meta) { meta.mutable_opening()->set_has_welcomed(true); });
    listens_until_ = transaction_.now() + listening_time_;
  }
  if (transaction_.now() < listens_until_) welcomed_.insert(instance.id);
}

bool OldCopyDetector::IsFromLostHistory(const agent::v1::Hello& hello) const {
  const store::v1::Meta& meta = state_.meta();
  const agent::v1::StorePosition& seen = hello.last_seen();
  // A server of release 0.1.0 names no commit, and a restore has dealt with all that preceded it.
  if (seen.store_id() != meta.store_id() || seen.commit() == 0 || seen.epoch() > kMaxEpoch ||
      seen.epoch() < meta.restore().epoch()) {
    return false;
  }
  if (seen.epoch() < meta.opening().epoch()) return seen.commit() > meta.opening().commit();
  // This server has told nobody of a later epoch, not even a twin that has the host's instance.
  if (seen.epoch() > meta.epoch()) return true;
  // The other copy's server took the same epochs as this one.
  const std::optional<InstanceId> id = InstanceId::Parse(hello.instance_id());
  return id && !welcomed_.contains(*id);
}

void OldCopyDetector::OnGreeting(const agent::v1::Hello& hello) {
  if (is_replicated_ || !IsFromLostHistory(hello)) return;
  if (transaction_.now() >= listens_until_) return NoteLateClaim(hello);
  if (!has_detected_) {
    Log(LogLevel::kWarning,
        "a host has seen commits that the store lacks, so the data folder is an old copy; it is "
        "treated as a restored backup",
        {{"host", Excerpt(hello.host_id(), kMaxHostIdBytes)},
         {"epoch", hello.last_seen().epoch()},
         {"commit", hello.last_seen().commit()}});
  }
  Believe(hello.last_seen().epoch());
}

void OldCopyDetector::NoteLateClaim(const agent::v1::Hello& hello) {
  const uint64_t seen_epoch = hello.last_seen().epoch();
  if (seen_epoch <= std::max(late_epoch_, state_.meta().epoch())) return;
  late_epoch_ = seen_epoch;
  Log(LogLevel::kWarning,
      "a host has seen a later server than this one, and is refused; if the data folder is an old "
      "copy and that server is gone for good, `berth store resume` takes its hosts over",
      {{"host", Excerpt(hello.host_id(), kMaxHostIdBytes)}, {"epoch", seen_epoch}});
}

bool OldCopyDetector::TakeOverIfOutranked() {
  if (late_epoch_ > state_.meta().epoch()) Believe(late_epoch_);
  if (!IsOutranked(state_)) return false;
  transaction_.UpdateMeta([](store::v1::Meta& meta) { meta.mutable_restore()->clear_manual(); });
  restore_.TakeNewEpoch();
  return true;
}

void OldCopyDetector::Believe(uint64_t seen_epoch) {
  const bool is_outranked = seen_epoch > state_.meta().epoch();
  if (!std::exchange(has_detected_, true)) {
    TreatAsRestored();
    if (!is_outranked && !IsOutranked(state_)) restore_.TakeNewEpoch();
    for (const auto& [id, instance] : state_.instances()) {
      if (instance->connected) inventories_.AskForInventory(*instance);
    }
  }
  if (is_outranked && seen_epoch > state_.meta().restore().later_epoch()) {
    transaction_.UpdateMeta(
        [&](store::v1::Meta& meta) { meta.mutable_restore()->set_later_epoch(seen_epoch); });
  }
}

// A store that is still paused after a restore has done nothing since, so that restore goes on.
void OldCopyDetector::TreatAsRestored() {
  transaction_.UpdateMeta([&](store::v1::Meta& meta) {
    store::v1::Restore& restore = *meta.mutable_restore();
    if (restore.holding()) {
      // Work that was submitted during that pause may have run on the other copy too.
      restore.set_last_task_ordinal(opening_ordinal_);
      return;
    }
    restore.Clear();
    restore.set_at(absl::ToUnixMicros(transaction_.now()));
    restore.set_backup_at(meta.opening().written_at());
    restore.set_epoch(meta.epoch());
    restore.set_holding(true);
    restore.set_last_task_ordinal(opening_ordinal_);
    restore.set_detected(true);
  });
  DropStaleIntentions();
  restore_.BeginInPlace();
}

// This does to the live state what RestoreEditor does to a backup's rows, for the same reasons.
void OldCopyDetector::DropStaleIntentions() {
  for (const auto& [id, instance] : state_.instances()) {
    const std::optional<Drain>& drain = instance->drain;
    if (!instance->active || !drain || drain->completed() || drain->interrupted) continue;
    const Machine* machine = state_.FindMachine(instance->machine);
    const bool is_retiring = machine != nullptr && machine->phase() == Machine::PHASE_RETIRING;
    transaction_.UpdateInstance(*instance, [&](Instance& changed) {
      changed.EndDrain();
      changed.cordoned |= !is_retiring;
    });
  }
  for (const auto& [id, machine] : state_.machines()) {
    if (machine.phase() > Machine::PHASE_BOOTING || !machine.instance().empty()) continue;
    transaction_.UpdateMachine(machine, [](Machine& changed) { changed.set_adopted(true); });
  }
}

}  // namespace berth::recovery
