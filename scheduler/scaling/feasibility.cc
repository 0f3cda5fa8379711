#include "scheduler/scaling/feasibility.h"

#include <algorithm>

#include "scheduler/scaling/launch_backoff.h"

namespace berth {
namespace {

// The last machine may take a cluster past its limit on CPU.
int32_t MostMachines(const ProviderPool& pool, const std::vector<Offering>& offerings,
                     const Shape& shape, const Subnets& subnets) {
  const int64_t limit = pool.cluster->record.max_cpu();
  if (limit == 0) return pool.max;
  int64_t most = 0;
  for (const Offering& offering : offerings) {
    if (CanHost(offering, shape, subnets))
      most = std::max(most, (limit - 1) / offering.type->capacity.cpu() + 1);
  }
  return static_cast<int32_t>(std::min<int64_t>(most, pool.max));
}

}  // namespace

std::vector<const Offering*> OpenOfferings(const ProviderPool& pool,
                                           const std::vector<Offering>& offerings, absl::Time now) {
  std::vector<const Offering*> open;
  for (const Offering& offering : offerings) {
    const LaunchBackoff* backoff = BackoffOf(*pool.group, offering.type->name, offering.zone);
    if (!offering.daemon_misfit && (backoff == nullptr || RetryTime(*backoff) <= now)) {
      open.push_back(&offering);
    }
  }
  if (open.empty() || !pool.spec().picks_machines) return open;
  return {*std::ranges::min_element(open, {}, [](const Offering* offering) {
    const Instance& instance = offering->instance;
    return std::tuple(instance.gpus.size(), instance.capacity);
  })};
}

Feasibility FeasibilityChecker::Of(const ProviderPool& pool, const Shape& shape) {
  const Subnets& subnets = state_.subnets();
  const std::vector<Offering>& offerings = offerings_.Of(pool);
  if (pool.provider->managed_scaling() && pool.max > 0 &&
      CanHost(pool, offerings, shape, subnets)) {
    const auto hosts = [&](const Offering* offering) { return CanHost(*offering, shape, subnets); };
    const bool probing =
        LaunchesOneAtATime(*pool.group) && pool.LaunchesAllowed(transaction_.now()) == 0;
    return pool.headroom > 0 && !probing &&
                   std::ranges::any_of(OpenOfferings(pool, offerings, transaction_.now()), hosts)
               ? Feasibility::kOpen
               : Feasibility::kBlocked;
  }
  const auto could_hold = [&](const Instance& bare) {
    return (Fit(shape, {bare, bare.usage, subnets}) - Checks{Check::kAddress}).empty();
  };
  return std::ranges::any_of(offerings_.DistinctInstancesIn(pool), could_hold)
             ? Feasibility::kBlocked
             : Feasibility::kNever;
}

std::vector<const Provider*> FeasibilityChecker::Candidates(const TaskTemplate& task_template,
                                                            const Shape& shape) const {
  if (shape.provider.empty()) {
    return ProvidersOf(state_, *state_.FindCluster(task_template.record.cluster()));
  }
  std::vector<const Provider*> providers{state_.FindProvider(shape.provider)};
  for (const std::string& name : shape.providers) {
    if (name != shape.provider) providers.push_back(state_.FindProvider(name));
  }
  std::erase(providers, nullptr);
  return providers;
}

int32_t FeasibilityChecker::MostMachinesFor(const TaskTemplate& task_template, const Shape& shape) {
  int32_t machines = 0;
  for (const Provider* provider : Candidates(task_template, shape)) {
    const std::optional<ProviderPool> pool = ProviderPool::Of(state_, *provider);
    if (pool && provider->managed_scaling() &&
        CanHost(*pool, offerings_.Of(*pool), shape, state_.subnets())) {
      machines += MostMachines(*pool, offerings_.Of(*pool), shape, state_.subnets());
    }
  }
  return machines;
}

}  // namespace berth
