#include "server/modules/joining/host_records.h"

namespace berth::joining {
namespace {

// Each deregistration adds one record and removes up to this many, so a backlog shrinks.
constexpr int kMaxForgottenAtOnce = 4;

}  // namespace

absl::Status HostRecords::Load(absl::string_view key, Record record) {
  const std::optional<InstanceId> id = InstanceId::FromBytes(key);
  if (!id) return absl::DataLossError("the key is not an instance's id");
  Cache(*id, std::move(record));
  return absl::OkStatus();
}

const HostRecords::Record* HostRecords::Find(InstanceId id) const {
  const auto found = records_.find(id);
  return found == records_.end() ? nullptr : &found->second;
}

bool HostRecords::IsClaimedByOther(InstanceId id, const std::string& machine) const {
  const auto found = machines_.find(machine);
  return found != machines_.end() && found->second != id;
}

void HostRecords::Put(InstanceId id, Record record) {
  transaction_.Put(kHostCredentialTable, id.ToBytes(), record);
  Cache(id, std::move(record));
}

void HostRecords::Cache(InstanceId id, Record record) {
  Record& kept = records_[id];
  if (!IsClaimedByOther(id, kept.machine())) machines_.erase(kept.machine());
  kept = std::move(record);
  if (kept.deregistered_at() != 0) {
    deregistered_.insert({kept.deregistered_at(), id});
  } else if (!kept.machine().empty()) {
    machines_[kept.machine()] = id;
  }
}

void HostRecords::OnInstanceChanged(const Instance& instance) {
  const Record* record = instance.active ? nullptr : Find(instance.id);
  if (record == nullptr || record->deregistered_at() != 0) return;
  Record ended = *record;
  ended.set_deregistered_at(absl::ToUnixMicros(transaction_.now()));
  Put(instance.id, std::move(ended));
  PruneExpired();
}

void HostRecords::PruneExpired() {
  const int64_t horizon = absl::ToUnixMicros(transaction_.now() - credential_lifetime_);
  for (int count = 0; count < kMaxForgottenAtOnce && !deregistered_.empty(); ++count) {
    const auto [time, id] = *deregistered_.begin();
    if (time >= horizon) return;
    deregistered_.erase(deregistered_.begin());
    records_.erase(id);
    transaction_.Erase(kHostCredentialTable, id.ToBytes());
  }
}

}  // namespace berth::joining
