// These members of FeasibilityChecker add to a diagnosis what scaling will do.

#include <algorithm>

#include "scheduler/scaling/feasibility.h"
#include "scheduler/scaling/machine_lifecycle.h"

namespace berth {
namespace {

GroupFinding::Pool CountsOf(const ProviderPool& pool) {
  return {.first_type = pool.spec().types.front(),
          .types = std::ssize(pool.spec().types),
          .picks_machines = pool.spec().picks_machines,
          .max = pool.max,
          .running = pool.count(MachineRole::kBusy) + pool.count(MachineRole::kIdle),
          .coming = pool.count(MachineRole::kComing),
          .leaving = pool.count(MachineRole::kLeaving),
          .unavailable = pool.count(MachineRole::kUnavailable)};
}

// Returns the machine that is planned for the task with `ahead` others before it, or null.
const Machine* MachineFor(const ProviderPool& pool, uint64_t shape_id, int32_t& ahead) {
  for (const Machine* machine : OldestFirst(pool.machines(MachineRole::kComing))) {
    for (const PlannedTasks& tasks : machine->manifest()) {
      if (tasks.shape() != shape_id) continue;
      if (ahead < tasks.count()) return machine;
      ahead -= tasks.count();
    }
  }
  return nullptr;
}

outlook::MachineComing::Stage StageOf(const Machine& machine, const Instance* instance) {
  using enum outlook::MachineComing::Stage;
  if (machine.phase() == Machine::PHASE_PLANNED) return kPlanned;
  if (instance == nullptr)
    return machine.phase() == Machine::PHASE_LAUNCHING ? kAwaitingDriver : kAwaitingAgent;
  if (!instance->connected || instance->silent) return kAgentAway;
  if (!instance->engine_problem.empty()) return kEngineHangs;
  return instance->short_of_disk() ? kShortOfDisk : kAwaitingDaemons;
}

outlook::MachineComing ProgressOf(const State& state, const Machine& machine, absl::Time now) {
  const Instance* instance = state.InstanceOf(machine);
  return {.stage = StageOf(machine, instance),
          .id = machine.id(),
          .type = machine.type(),
          .zone = machine.zone(),
          .age = now - absl::FromUnixMicros(machine.launched_at()),
          .daemons = instance != nullptr ? instance->claims.gate_for : ""};
}

// Returns the backoff that ends first, among the offerings that could host the shape.
const LaunchBackoff* BackoffFor(const ProviderPool& pool, const std::vector<Offering>& offerings,
                                const Shape& shape, const Subnets& subnets) {
  const LaunchBackoff* first = nullptr;
  for (const Offering& offering : offerings) {
    const LaunchBackoff* backoff = BackoffOf(*pool.group, offering.type->name, offering.zone);
    if (backoff == nullptr || !CanHost(offering, shape, subnets)) continue;
    if (first == nullptr || RetryTime(*backoff) < RetryTime(*first)) first = backoff;
  }
  return first;
}

std::optional<GroupFinding::Failure> FailureBehind(const LaunchBackoff* backoff, absl::Time now) {
  if (backoff == nullptr) return std::nullopt;
  return {{backoff->rounds(), now - absl::FromUnixMicros(backoff->at()), backoff->reason()}};
}

// Returns the offering that comes nearest to hosting the shape. In a group that picks its own
// machines, it returns the one that is furthest from it.
const Offering& OfferingToExplain(const ProviderPool& pool, const std::vector<Offering>& offerings,
                                  const Shape& shape, const Subnets& subnets) {
  const auto distance = [&](const Offering& offering) {
    const Site site{offering.instance, offering.instance.usage, subnets};
    return std::tuple(offering.daemon_misfit.has_value(), Fit(shape, site).size(),
                      MissingFraction(shape, site));
  };
  return pool.spec().picks_machines ? *std::ranges::max_element(offerings, {}, distance)
                                    : *std::ranges::min_element(offerings, {}, distance);
}

bool IsSmallerThanDeclared(const Offering& offering) {
  return !offering.instance.capacity.Covers(offering.type->capacity);
}

Verdict Combined(Verdict instances, Verdict groups) {
  if (groups == Verdict::kCapacityComing || instances == Verdict::kNeverFits) return groups;
  return instances;
}

}  // namespace

outlook::Reason FeasibilityChecker::ExplainMisfit(const ProviderPool& pool, const Shape& shape) {
  const Subnets& subnets = state_.subnets();
  const std::vector<Offering>& offerings = offerings_.Of(pool);
  const Offering& offering = OfferingToExplain(pool, offerings, shape, subnets);
  outlook::TaskMisfit misfit{
      .type = *offering.type,
      .zone = offering.zone,
      .shortfalls = Shortfalls(shape, {offering.instance, offering.instance.usage, subnets}),
      .corrected = offering.corrected || std::ranges::any_of(offerings, IsSmallerThanDeclared)};
  if (misfit.shortfalls.empty()) return offering.daemon_misfit.value_or(outlook::DaemonMisfit());
  for (Shortfall& shortfall : misfit.shortfalls) {
    shortfall.of_machine_type = true;
    auto* zone = std::get_if<misfit::Zone>(&shortfall.facts);
    if (zone != nullptr && !pool.spec().picks_machines) zone->launch_zones = pool.spec().zones;
  }
  if (!misfit.needs_another_type()) return misfit;
  for (const MachineType& type : KnownMachineTypes()) {
    if (type.architecture != offering.type->architecture && shape.architecture.empty()) continue;
    const Instance instance = offerings_.WithType(pool, offering, type);
    if ((Fit(shape, {instance, instance.usage, subnets}) & kMachineTypeChecks).empty()) {
      misfit.fitting_type = type.name;
      break;
    }
  }
  return misfit;
}

void FeasibilityChecker::ExplainDelay(const ProviderPool& pool, const Shape& shape,
                                      GroupFinding& finding) {
  const absl::Time now = transaction_.now();
  const LaunchBackoff* backoff = BackoffFor(pool, offerings_.Of(pool), shape, state_.subnets());
  finding.failure = FailureBehind(backoff, now);
  if (Of(pool, shape) == Feasibility::kOpen) {
    outlook::LaunchDue due;
    if (pool.LaunchesAllowed(now) == 0) due.full_step = pool.provider->max_step();
    finding.reason = due;
  } else if (backoff != nullptr && (RetryTime(*backoff) > now || pool.headroom > 0)) {
    finding.reason = outlook::LaunchFailed{RetryTime(*backoff) - now};
  } else {
    finding.reason = pool.cpu_headroom && *pool.cpu_headroom <= 0 ? outlook::AtLimit::kVcpus
                                                                  : outlook::AtLimit::kMachines;
  }
}

GroupFinding FeasibilityChecker::FindingFor(const Provider& provider,
                                            const TaskTemplate& task_template, const Shape& shape,
                                            int32_t& ahead) {
  GroupFinding finding{.provider = provider.name(), .group = provider.group()};
  const std::optional<ProviderPool> pool = ProviderPool::Of(state_, provider);
  if (!pool || offerings_.Of(*pool).empty()) {
    const bool attached = provider.active() && state_.ClusterOf(provider) != nullptr;
    finding.reason = attached ? outlook::NotScaled::kNotInConfig : outlook::NotScaled::kDetached;
    return finding;
  }
  finding.pool = CountsOf(*pool);
  if (const Machine* machine = MachineFor(*pool, task_template.shape_id, ahead)) {
    const absl::Time now = transaction_.now();
    finding.reason = ProgressOf(state_, *machine, now);
    finding.failure = FailureBehind(BackoffOf(*pool->group, machine->type(), machine->zone()), now);
  } else if (!provider.managed_scaling() || pool->max == 0) {
    finding.reason = provider.managed_scaling() ? outlook::NotScaled::kMaxIsZero
                                                : outlook::NotScaled::kManagedScalingOff;
  } else if (!CanHost(*pool, offerings_.Of(*pool), shape, state_.subnets())) {
    finding.reason = ExplainMisfit(*pool, shape);
  } else {
    ExplainDelay(*pool, shape, finding);
  }
  return finding;
}

void FeasibilityChecker::ExplainScaling(const TaskTemplate& task_template, const Shape& shape,
                                        int32_t ahead, Diagnosis& diagnosis) {
  if (diagnosis.verdict == Verdict::kFits) return;
  if (!task_template.scales()) {
    diagnosis.names_no_provider =
        !ProvidersOf(state_, *state_.FindCluster(task_template.record.cluster())).empty();
    return;
  }
  // The deciding finding is that of the task's own provider, or of a better one that it may use.
  size_t best = 0;
  const auto rank = [](Verdict verdict) {
    return verdict == Verdict::kCapacityComing ? Feasibility::kOpen
           : verdict == Verdict::kNeverFits    ? Feasibility::kNever
                                               : Feasibility::kBlocked;
  };
  for (const Provider* provider : Candidates(task_template, shape)) {
    const bool moved = !shape.provider.empty() && provider->name() != shape.provider;
    if (moved &&
        !ShouldLeave(rank(Combined(diagnosis.verdict, VerdictOf(diagnosis.groups[best]))), shape))
      break;
    if (moved) {
      const std::shared_ptr<const TaskTemplate> there =
          OnProvider(state_, task_template, provider->name());
      int32_t behind_all = INT32_MAX;
      diagnosis.groups.push_back(
          FindingFor(*provider, *there, *placers_.ShapeOf(*there), behind_all));
    } else {
      diagnosis.groups.push_back(FindingFor(*provider, task_template, shape, ahead));
    }
    if (rank(VerdictOf(diagnosis.groups.back())) > rank(VerdictOf(diagnosis.groups[best]))) {
      best = diagnosis.groups.size() - 1;
    }
  }
  if (diagnosis.groups.empty()) return;
  std::rotate(diagnosis.groups.begin(),
              diagnosis.groups.begin() + static_cast<std::ptrdiff_t>(best),
              diagnosis.groups.begin() + static_cast<std::ptrdiff_t>(best) + 1);
  diagnosis.verdict = Combined(diagnosis.verdict, VerdictOf(diagnosis.groups.front()));
}

}  // namespace berth
