#include "scheduler/scaling/consolidation.h"

#include <algorithm>

#include "absl/container/node_hash_map.h"

namespace berth {
namespace {

// Each candidate costs a scan of the pool for each of its replicas.
constexpr size_t kMaxCandidates = 5;

constexpr absl::Duration kLongestDrain = absl::Minutes(30);
constexpr absl::Duration kRestAfterFailure = absl::Hours(1);

double LoadOf(const Instance& instance) {
  const auto load = [&](Resource resource) {
    return 1.0 * instance.usage.resources[resource] / std::max(instance.capacity[resource], 1);
  };
  return std::max(load(Resource::kCpu), load(Resource::kMemory));
}

bool CanMove(const Cluster& cluster, const Task& task, absl::Time now) {
  if (!task.task_template->in_service() || !task.ready() || task.protected_until > now)
    return false;
  const Service& service = *cluster.FindService(task.task_template->record.service());
  const int32_t desired = service.record.document().desired_count();
  return service.record.steady() && service.MaxTasks(desired) > desired;
}

bool CanEmpty(const Cluster& cluster, const Instance& instance, absl::Time now) {
  return !instance.MayHaveUnknownWork() && instance.drain_abandoned_at + kRestAfterFailure <= now &&
         std::ranges::all_of(instance.tasks, [&](const auto& entry) {
           return entry.second->task_template->daemon() || CanMove(cluster, *entry.second, now);
         });
}

// A replica that is spread over zones or racks stays in its own.
bool KeepsSpread(const Shape& shape, const Instance& from, const Instance& to) {
  return std::ranges::all_of(shape.preferences, [&](const Preference& preference) {
    return preference.kind != Preference::kCohortOnAttribute ||
           from.attributes->Find(preference.attribute) == to.attributes->Find(preference.attribute);
  });
}

// `hosts` are sorted by load, and the fullest that fits takes each replica.
bool FitsElsewhere(const Instance& from, const std::vector<const Instance*>& hosts,
                   const Subnets& subnets, Placers& placers) {
  absl::node_hash_map<uint32_t, Usage> planned;  // By ordinal.
  for (const auto& [ordinal, task] : from.tasks) {
    if (task->task_template->daemon()) continue;
    const std::shared_ptr<const Shape> shape = placers.ShapeOf(*task->task_template);
    const auto target = std::find_if(hosts.rbegin(), hosts.rend(), [&](const Instance* host) {
      const auto known = planned.find(host->ordinal);
      const Usage& usage = known == planned.end() ? host->usage : known->second;
      return host != &from && KeepsSpread(*shape, from, *host) &&
             Fit(*shape, {*host, usage, subnets}).empty();
    });
    if (target == hosts.rend()) return false;
    Usage& usage = planned.try_emplace((*target)->ordinal, (*target)->usage).first->second;
    usage.Add(*task->task_template, Grant(*shape, {**target, usage, subnets}));
  }
  return true;
}

}  // namespace

void Consolidate(const ProviderPool& pool, Transaction& transaction, Placers& placers,
                 MachineLifecycle& lifecycle) {
  const State& state = transaction.state();
  const absl::Time now = transaction.now();
  const int32_t busy = pool.count(MachineRole::kBusy);
  if (pool.supply() != busy || pool.count(MachineRole::kLeaving) > 0 ||
      pool.SupplyFor(busy - 1) >= busy)
    return;
  std::vector<const Instance*> hosts;
  for (const Machine* machine : pool.machines(MachineRole::kBusy))
    hosts.push_back(state.InstanceOf(*machine));
  std::ranges::stable_sort(hosts, {}, [](const Instance* host) { return LoadOf(*host); });
  size_t tried = 0;
  for (const Instance* host : hosts) {
    if (!CanEmpty(*pool.cluster, *host, now)) continue;
    if (FitsElsewhere(*host, hosts, state.subnets(), placers)) {
      return lifecycle.Retire(*state.FindMachine(host->machine),
                              "its replicas fit on other machines", now + kLongestDrain);
    }
    if (++tried == kMaxCandidates) return;
  }
}

}  // namespace berth
