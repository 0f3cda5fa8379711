#include "scheduler/scaling/provider_pool.h"

#include <algorithm>

#include "scheduler/scaling/launch_backoff.h"

namespace berth {
namespace {

int64_t CpuOfMachines(const State& state, const Cluster& cluster) {
  int64_t cpu = 0;
  for (const auto& [id, machine] : state.machines()) {
    if (machine.cluster() != cluster.name()) continue;
    const std::optional<GroupSpec>& spec = state.FindGroup(machine.group())->spec;
    if (const MachineType* type = spec ? spec->FindType(machine.type()) : nullptr)
      cpu += type->capacity.cpu();
  }
  return cpu;
}

}  // namespace

MachineRole RoleOf(const State& state, const Machine& machine) {
  if (machine.phase() >= Machine::PHASE_RETIRING) return MachineRole::kLeaving;
  const bool ready = machine.phase() == Machine::PHASE_READY;
  const Instance* instance = state.InstanceOf(machine);
  if (instance == nullptr)
    return machine.instance().empty() ? MachineRole::kComing : MachineRole::kLeaving;
  if (instance->drain) return MachineRole::kLeaving;
  if (instance->cordoned || instance->lost() || !instance->IsAccountedFor() ||
      (ready && (instance->gated || instance->short_of_disk() || instance->impaired()))) {
    return MachineRole::kUnavailable;
  }
  if (!ready || !instance->connected || instance->silent) return MachineRole::kComing;
  return instance->HasWork() ? MachineRole::kBusy : MachineRole::kIdle;
}

std::optional<ProviderPool> ProviderPool::Of(const State& state, const Provider& provider) {
  ProviderPool pool{&provider, state.FindGroup(provider.group()), state.ClusterOf(provider)};
  if (!provider.active() || !pool.cluster || !pool.group || !pool.group->spec) return std::nullopt;
  const store::v1::Group& learned = pool.group->record;
  pool.max = learned.has_own_max() ? std::min(pool.spec().max, learned.own_max()) : pool.spec().max;
  pool.min = std::min(std::max(pool.spec().min, learned.own_min()), pool.max);
  pool.headroom = std::max(pool.max - static_cast<int32_t>(pool.group->machines.size()), 0);
  absl::Time first_notice = absl::InfiniteFuture();
  for (const auto& [id, machine] : pool.group->machines) {
    const MachineRole role = RoleOf(state, *machine);
    const bool supplies = role != MachineRole::kLeaving && role != MachineRole::kUnavailable;
    if (machine->provider() != provider.name() || machine->cluster() != pool.cluster->name()) {
      if (supplies && pool.min > 0 && !machine->provider().empty()) --pool.min;
      continue;
    }
    pool.by_role[static_cast<size_t>(role)].push_back(machine);
    const Instance* instance = role == MachineRole::kIdle ? nullptr : state.InstanceOf(*machine);
    const bool has_work = instance != nullptr && instance->HasWork();
    if (supplies && (has_work || !machine->manifest().empty())) ++pool.in_use;
    if (has_work && instance->drain && instance->drain->interrupted) {
      ++pool.to_replace;
      first_notice = std::min(first_notice, instance->drain->started_at);
    }
  }
  if (pool.to_replace > 0) {
    const auto newer =
        std::ranges::count_if(pool.machines(MachineRole::kBusy), [&](const Machine* machine) {
          return absl::FromUnixMicros(machine->created_at()) >= first_notice;
        });
    pool.stand_ins = std::max(pool.to_replace - static_cast<int32_t>(newer), 0);
    pool.to_replace = std::max(pool.stand_ins - pool.unused(), 0);
  }
  if (const int64_t limit = pool.cluster->record.max_cpu(); limit > 0) {
    pool.cpu_headroom = limit - CpuOfMachines(state, *pool.cluster);
    if (pool.cpu_headroom <= 0) pool.headroom = 0;
  }
  return pool;
}

std::vector<const Machine*> OldestFirst(std::vector<const Machine*> machines) {
  std::ranges::stable_sort(machines, {}, [](const Machine* machine) {
    return std::pair(-machine->phase(), machine->created_at());
  });
  return machines;
}

absl::Time ProviderPool::WarmAt(const Machine& machine) const {
  if (machine.phase() == Machine::PHASE_PLANNED) return absl::InfiniteFuture();
  if (machine.phase() == Machine::PHASE_READY) return absl::InfinitePast();
  return absl::FromUnixMicros(machine.launched_at()) + absl::Seconds(provider->warmup_seconds());
}

int32_t ProviderPool::LaunchesAllowed(absl::Time now) const {
  const bool one_at_a_time = LaunchesOneAtATime(*group);
  const auto warming =
      std::ranges::count_if(machines(MachineRole::kComing), [&](const Machine* machine) {
        return one_at_a_time ? machine->phase() != Machine::PHASE_READY : WarmAt(*machine) > now;
      });
  return std::max((one_at_a_time ? 1 : provider->max_step()) - static_cast<int32_t>(warming), 0);
}

int32_t ProviderPool::SupplyFor(int32_t needed) const {
  const int64_t target = std::max(provider->target_capacity(), 1);
  const int64_t with_spares = (100 * int64_t{needed} + target - 1) / target;
  return static_cast<int32_t>(std::clamp<int64_t>(with_spares, min, max));
}

std::vector<const Provider*> ProvidersOf(const State& state, const Cluster& cluster) {
  std::vector<const Provider*> providers;
  const auto add = [&](const std::string& name) {
    const Provider* provider = state.FindProvider(name);
    if (provider && std::ranges::count(providers, provider) == 0) providers.push_back(provider);
  };
  for (const auto& item : cluster.record.default_strategy()) add(item.capacity_provider());
  for (const std::string& name : cluster.record.capacity_providers()) add(name);
  return providers;
}

std::vector<const Provider*> ProvidersOf(const State& state, const Group& group) {
  std::vector<const Provider*> providers;
  for (const auto& [name, provider] : state.providers()) {
    if (provider.active() && provider.group() == group.name() && state.ClusterOf(provider)) {
      providers.push_back(&provider);
    }
  }
  return providers;
}

}  // namespace berth
