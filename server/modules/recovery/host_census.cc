#include "server/modules/recovery/host_census.h"

#include <algorithm>
#include <utility>

namespace berth::recovery {
namespace {

// A store numbers its instances with 32 bits, so no true count is higher.
constexpr uint64_t kMaxHostsJoined = UINT32_MAX;

}  // namespace

// Release 0.1.0 kept no count.
void HostCensus::Start() {
  last_counted_ = state_.meta().last_instance_ordinal();
  for (const auto& [name, cluster] : state_.clusters()) {
    const uint64_t registered = cluster->instances.size();
    if (cluster->record.hosts_joined() >= registered) continue;
    transaction_.UpdateCluster(
        *cluster, [&](store::v1::Cluster& record) { record.set_hosts_joined(registered); });
  }
}

// A backup can itself come from a restored store. A host that has been away since before that
// earlier restore is none of those that joined after the backup, and knows nothing of them.
bool HostCensus::IsFromEarlierLoss(const Cluster& cluster,
                                   const agent::v1::StorePosition& seen) const {
  return seen.store_id() == state_.meta().store_id() &&
         seen.epoch() < cluster.record.recovery().epoch_before();
}

HostCensus::Arrival HostCensus::Count(const Instance& instance, const agent::v1::Hello& hello) {
  const store::v1::Meta& meta = state_.meta();
  const Cluster& cluster = *state_.FindCluster(instance.cluster);
  const agent::v1::StorePosition& seen = hello.last_seen();
  const bool knows_store =
      seen.store_id() == meta.store_id() || hello.store_id() == meta.store_id();
  Arrival arrival = Arrival::kKnown;
  if (instance.ordinal > last_counted_) {
    last_counted_ = instance.ordinal;
    arrival = knows_store && meta.has_restore() ? Arrival::kRejoined : Arrival::kNew;
  }
  if (arrival == Arrival::kNew ||
      (arrival == Arrival::kRejoined && IsFromEarlierLoss(cluster, seen))) {
    transaction_.UpdateCluster(cluster, [](store::v1::Cluster& record) {
      record.set_hosts_joined(record.hosts_joined() + 1);
    });
    grown_.insert(cluster.name());
  } else if (arrival == Arrival::kRejoined || instance.owes_outcomes) {
    const bool is_from_before = knows_store && seen.epoch() < meta.restore().epoch();
    NoteTestimony(cluster, is_from_before ? std::min(seen.hosts_joined(), kMaxHostsJoined) : 0,
                  arrival == Arrival::kRejoined);
  }
  if (!knows_store || seen.hosts_joined() < cluster.record.hosts_joined()) Tell(cluster, instance);
  return arrival;
}

void HostCensus::NoteTestimony(const Cluster& cluster, uint64_t hosts_joined, bool rejoined) {
  transaction_.UpdateCluster(cluster, [&](store::v1::Cluster& record) {
    store::v1::Recovery& recovery = *record.mutable_recovery();
    if (hosts_joined > 0) recovery.set_has_witness(true);
    if (rejoined) recovery.set_rejoined(recovery.rejoined() + 1);
    const uint64_t claimed = hosts_joined - std::min(hosts_joined, recovery.joined_before());
    const uint64_t since = std::max({recovery.joined_since(), recovery.rejoined(), claimed});
    if (since > recovery.joined_since()) grown_.insert(cluster.name());
    record.set_hosts_joined(record.hosts_joined() + since - recovery.joined_since());
    recovery.set_joined_since(since);
  });
}

void HostCensus::TellWitnesses() {
  for (const std::string& name : std::exchange(grown_, {})) {
    const Cluster& cluster = *state_.FindCluster(name);
    int told = 0;
    for (const auto& [ordinal, instance] : cluster.instances) {
      if (hub_.GenerationOf(instance->id) == 0) continue;
      Tell(cluster, *instance);
      if (++told == kWitnesses) break;
    }
  }
}

void HostCensus::Tell(const Cluster& cluster, const Instance& instance) {
  agent::v1::ServerMessage message;
  message.set_hosts_joined(cluster.record.hosts_joined());
  hub_.Send(instance.id, std::move(message));
}

}  // namespace berth::recovery
