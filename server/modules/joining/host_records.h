#pragma once

#include <string>
#include <utility>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "berth/store/v1/trust.pb.h"
#include "model/table.h"
#include "model/transaction.h"

namespace berth::joining {

// A host's record is keyed by the id of its instance.
inline constexpr Table<store::v1::HostRecord> kHostCredentialTable({.id = 'l',
                                                                    .name = "host credential",
                                                                    .needs_key_files = true});

// Records which host's key each instance is bound to. A signed credential cannot be revoked, so a
// deregistered instance stays on record for as long as its credential could be valid. The object
// belongs to the engine's thread.
class HostRecords {
 public:
  using Record = store::v1::HostRecord;

  HostRecords(Transaction& transaction, absl::Duration credential_lifetime)
      : transaction_(transaction), credential_lifetime_(credential_lifetime) {
    transaction.changes().instance.Connect(this, &HostRecords::OnInstanceChanged);
  }

  absl::Status Load(absl::string_view key, Record record);

  const Record* Find(InstanceId id) const;
  // Whether a registered instance other than `id` has joined as this machine.
  bool IsClaimedByOther(InstanceId id, const std::string& machine) const;
  void Put(InstanceId id, Record record);

  void OnInstanceChanged(const Instance& instance);

 private:
  void Cache(InstanceId id, Record record);
  void PruneExpired();

  Transaction& transaction_;
  const absl::Duration credential_lifetime_;
  absl::node_hash_map<InstanceId, Record> records_;
  absl::flat_hash_map<std::string, InstanceId> machines_;
  // Ordered by the time of deregistration.
  absl::btree_set<std::pair<int64_t, InstanceId>> deregistered_;
};

}  // namespace berth::joining
