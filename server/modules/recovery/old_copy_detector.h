#pragma once

#include <cstdint>

#include "absl/container/flat_hash_set.h"
#include "absl/time/time.h"
#include "server/modules/recovery/inventory_reconciler.h"
#include "server/modules/recovery/restore_controller.h"
#include "storage/store.h"

namespace berth::recovery {

// Notices that the data folder is an old copy, such as a disk's snapshot that was put back, and has
// the server treat it as a restored backup. It runs on the engine's thread.
//
// Every message to an agent names a commit that is on disk. So a host that has seen a commit which
// the store did not have when it was opened has had it from another copy of the store.
//
// If that host has seen a later epoch too, the other copy's server may still be running. The server
// then pauses but keeps its epoch, so that it takes no host away, until an operator resumes it.
//
// A host's word cannot be checked. So it counts once in a term, and only while hosts are still
// coming back; a lie then costs one short pause. A host that shows a later epoch after that time
// changes nothing, and stays refused until an operator confirms its claim. With etcd the log
// decides who is current, and nothing that a host says counts.
class OldCopyDetector final : public Component {
 public:
  OldCopyDetector(Transaction& transaction, const StoreReader& store, const CommitLog& log,
                  const Settings& settings, agents::AgentHub& hub, InventoryReconciler& inventories,
                  RestoreController& restore);

  absl::Status Start() override;

  // Call this when an operator says that no later server still runs. If a host has seen a later
  // epoch, it takes a higher one, pauses scheduling while the hosts report, and returns true.
  bool TakeOverIfOutranked();

 private:
  void OnGreeting(const agent::v1::Hello& hello);
  void OnConnected(const Instance& instance, const agent::v1::Hello& hello);
  bool IsFromLostHistory(const agent::v1::Hello& hello) const;
  void NoteLateClaim(const agent::v1::Hello& hello);
  void Believe(uint64_t seen_epoch);
  void TreatAsRestored();
  void DropStaleIntentions();

  Transaction& transaction_;
  const State& state_;
  InventoryReconciler& inventories_;
  RestoreController& restore_;
  const uint64_t opening_commit_;
  const bool is_replicated_;
  const absl::Duration listening_time_;
  uint64_t opening_ordinal_ = 0;  // The last that a job or a task had when the store was opened.
  absl::Time listens_until_ = absl::InfiniteFuture();
  absl::flat_hash_set<InstanceId> welcomed_;  // In this term, until `listens_until_`.
  bool has_detected_ = false;
  // The highest epoch shown after `listens_until_`. It is not stored, because a host that is
  // refused keeps dialling.
  uint64_t late_epoch_ = 0;
};

}  // namespace berth::recovery
