#pragma once

#include <string>
#include <utility>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "berth/store/v1/trust.pb.h"
#include "model/transaction.h"
#include "storage/store.h"

namespace berth {

// Which host each instance is, on the engine's thread. A signed credential cannot be taken back, so
// a deregistered instance stays on record for as long as one could last.
class HostRecords final : public StateObserver {
 public:
  using Record = store::v1::HostRecord;

  HostRecords(Transaction& transaction, absl::Duration credential_lifetime)
      : transaction_(transaction), credential_lifetime_(credential_lifetime) {}

  absl::Status Load(const StoreReader& store);

  const Record* Find(InstanceId id) const;
  // Whether a registered instance other than `id` has joined as this machine.
  bool IsTakenFrom(InstanceId id, const std::string& machine) const;
  void Put(InstanceId id, Record record);

  void OnInstanceChanged(const Instance& instance) override;

 private:
  void Keep(InstanceId id, Record record);
  void ForgetSome();

  Transaction& transaction_;
  const absl::Duration credential_lifetime_;
  absl::node_hash_map<InstanceId, Record> records_;
  absl::flat_hash_map<std::string, InstanceId> machines_;
  absl::btree_set<std::pair<int64_t, InstanceId>> deregistered_;  // By time.
};

}  // namespace berth
