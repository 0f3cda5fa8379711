// These members of FeasibilityChecker explain to a person what scaling will do.

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "scheduler/scaling/feasibility.h"
#include "scheduler/scaling/machine_lifecycle.h"

namespace berth {
namespace {

using absl::StrAppend;
using absl::StrCat;

// These are the failures that another type of machine could cure.
constexpr Checks kSizeChecks{Check::kGpu, Check::kCpu, Check::kMemory, Check::kEni,
                             Check::kPlatform};

std::string NameOf(const MachineType& type) {
  return type.name.empty()
             ? StrCat(WithCommas(type.cpu), " CPU units and ", WithCommas(type.memory_mib), " MiB")
             : type.name;
}

// Returns text like "m5.large, 0 of 10 running".
std::string StateOf(const ProviderPool& pool) {
  const std::vector<MachineType>& types = pool.spec().types;
  std::string state =
      StrCat(types.size() == 1 ? NameOf(types[0]) : Counted(std::ssize(types), "type"), ", ",
             WithCommas(pool.count(MachineRole::kBusy) + pool.count(MachineRole::kIdle)), " of ",
             WithCommas(pool.max), " running");
  for (const auto& [role, word] : {std::pair(MachineRole::kComing, " coming"),
                                   {MachineRole::kLeaving, " leaving"},
                                   {MachineRole::kUnavailable, " lost or cordoned"}}) {
    if (pool.count(role) > 0) StrAppend(&state, ", ", WithCommas(pool.count(role)), word);
  }
  return state;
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

std::string ProgressOf(const State& state, const Machine& machine, absl::Time now) {
  std::vector<std::string> facts;
  if (!machine.type().empty()) facts.push_back(machine.type());
  if (!machine.zone().empty()) facts.push_back("zone " + machine.zone());
  const std::string name = StrCat(
      "machine ", machine.id(), facts.empty() ? "" : StrCat(" (", absl::StrJoin(facts, ", "), ")"));
  if (machine.phase() == Machine::PHASE_PLANNED) return name + " is about to be launched";
  const Instance* instance = state.InstanceOf(machine);
  if (instance != nullptr && !instance->connected)
    return name + " has room, and its agent is expected back";
  if (instance != nullptr && instance->short_of_disk()) return name + " is short of disk";
  return StrCat(name, " was launched ",
                ShortDuration(now - absl::FromUnixMicros(machine.launched_at())), " ago, and ",
                instance != nullptr ? StrCat("waits for daemon ", instance->claims.gate_for)
                : machine.phase() == Machine::PHASE_LAUNCHING ? "the driver has yet to confirm it"
                                                              : "its agent has yet to join");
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

std::string DescribeFailure(const LaunchBackoff& backoff, absl::Time now) {
  return StrCat(
      backoff.rounds() > 1 ? StrCat(backoff.rounds(), " launches in a row have failed, the last ")
                           : "a launch failed ",
      ShortDuration(now - absl::FromUnixMicros(backoff.at())), " ago: ", backoff.reason());
}

// Returns the offering that comes nearest to hosting the shape. In a group that picks its own
// machines, it returns the one that is furthest from it.
const Offering& OfferingToExplain(const ProviderPool& pool, const std::vector<Offering>& offerings,
                                  const Shape& shape, const Subnets& subnets) {
  const auto distance = [&](const Offering& offering) {
    const Site site{offering.instance, offering.instance.usage, subnets};
    return std::tuple(!offering.obstacle.empty(), Fit(shape, site).size(),
                      MissingFraction(shape, site));
  };
  return pool.spec().picks_machines ? *std::ranges::max_element(offerings, {}, distance)
                                    : *std::ranges::min_element(offerings, {}, distance);
}

// Fit's words are for an instance that exists, and for tasks that might end.
void Reword(const ProviderPool& pool, Shortfall& shortfall) {
  if (shortfall.check == Check::kSubnet) {
    const std::string zones =
        StrCat("the group launches only in ", absl::StrJoin(pool.spec().zones, ", "));
    const size_t instance = shortfall.detail.rfind("the instance ");
    if (!pool.spec().zones.empty() && !pool.spec().picks_machines) {
      shortfall.detail.replace(instance, std::string::npos, zones);
    }
  } else if (!shortfall.permanent && shortfall.check != Check::kAddress) {
    StrAppend(&shortfall.detail, " once its daemons run");
  }
  shortfall.detail = absl::StrReplaceAll(shortfall.detail, {{"; it ", "; this type "}});
}

bool IsSmallerThanDeclared(const Offering& offering) {
  const Instance& real = offering.instance;
  const MachineType& declared = *offering.type;
  return real.cpu < declared.cpu || real.memory_mib < declared.memory_mib ||
         std::ssize(real.gpus) < declared.gpus || real.enis < declared.enis;
}

Verdict Combined(Verdict instances, Verdict groups) {
  if (groups == Verdict::kCapacityComing || instances == Verdict::kNeverFits) return groups;
  return instances;
}

}  // namespace

void FeasibilityChecker::ExplainMisfit(const ProviderPool& pool, const Shape& shape,
                                       GroupFinding& finding) {
  const Subnets& subnets = state_.subnets();
  const Offering& offering = OfferingToExplain(pool, offerings_.Of(pool), shape, subnets);
  finding.shortfalls = Shortfalls(shape, {offering.instance, offering.instance.usage, subnets});
  if (finding.shortfalls.empty()) {
    finding.cause = berth::NameOf(Check::kDaemonGate);
    finding.detail = StrCat("its machines would never take work: ", offering.obstacle);
    finding.remedy =
        "Make that daemon smaller, constrain it to other instances, or use a larger type.";
    return;
  }
  std::vector<std::string> remedies;
  bool too_small = false;
  for (Shortfall& shortfall : finding.shortfalls) {
    Reword(pool, shortfall);
    too_small |= kSizeChecks.Has(shortfall.check);
    if (shortfall.check == Check::kSubnet) {
      remedies.push_back(StrCat("let it launch ", shortfall.wanted,
                                ", or give the task a subnet in ",
                                offering.zone.empty() ? "its zone" : offering.zone));
    }
  }
  if (too_small) {
    const auto known = KnownMachineTypes();
    const auto fitting = std::ranges::find_if(known, [&](const MachineType& type) {
      const Instance instance = offerings_.WithType(pool, offering, type);
      return (type.architecture == offering.type->architecture || !shape.architecture.empty()) &&
             (Fit(shape, {instance, instance.usage, subnets}) & kSizeChecks).empty();
    });
    remedies.insert(remedies.begin(), fitting == known.end() ? "give it a larger type"
                                                             : StrCat("give it another type (",
                                                                      fitting->name, " fits)"));
  }
  const Shortfall& first = finding.shortfalls.front();
  const bool lacks_address_only = finding.shortfalls.size() == 1 && first.check == Check::kAddress;
  finding.cause = berth::NameOf(first.check);
  finding.verdict = lacks_address_only ? Verdict::kFull : Verdict::kNeverFits;
  finding.detail =
      StrCat(pool.spec().types.size() == 1
                 ? "its machines"
                 : StrCat(pool.spec().picks_machines ? "it might pick " : "its nearest type is ",
                          NameOf(*offering.type), ", which"),
             " would fail for ", Describe(finding.shortfalls));
  finding.remedy = lacks_address_only ? first.wanted + "."
                   : remedies.empty() ? "Change the task, or the group in the server's config."
                                      : StrCat("In the config of group ", finding.group, ", ",
                                               absl::StrJoin(remedies, "; and "), ".");
  if (!lacks_address_only &&
      (offering.corrected || std::ranges::any_of(offerings_.Of(pool), IsSmallerThanDeclared))) {
    StrAppend(&finding.detail,
              ", going by what the last machine of each type registered (`berth group reset ",
              finding.group, "` forgets that)");
  }
}

void FeasibilityChecker::ExplainDelay(const ProviderPool& pool, const Shape& shape,
                                      GroupFinding& finding) {
  const absl::Time now = transaction_.now();
  const LaunchBackoff* backoff = BackoffFor(pool, offerings_.Of(pool), shape, state_.subnets());
  if (Of(pool, shape) == Feasibility::kOpen) {
    finding.verdict = Verdict::kCapacityComing;
    finding.cause = "LAUNCHING";
    finding.detail = pool.LaunchesAllowed(now) > 0
                         ? "a machine is about to be launched"

                         : StrCat("its machine is next, as maximumScalingStepSize lets only ",
                                  WithCommas(pool.provider->max_step()), " warm up at once");
    if (backoff != nullptr) StrAppend(&finding.detail, "; ", DescribeFailure(*backoff, now));
    return;
  }
  finding.verdict = Verdict::kFull;
  if (backoff != nullptr && (RetryTime(*backoff) > now || pool.headroom > 0)) {
    finding.cause = "LAUNCH_FAILED";
    finding.detail = StrCat(DescribeFailure(*backoff, now),
                            RetryTime(*backoff) > now
                                ? "; it tries again in " + ShortDuration(RetryTime(*backoff) - now)
                                : "; it launches one machine at a time until one comes up");
    finding.remedy =
        StrCat("Mend the cause; `berth group reset ", finding.group, "` then retries at once.");
    return;
  }
  const bool cpu_bound = pool.cpu_headroom && *pool.cpu_headroom <= 0;
  finding.cause = "GROUP_AT_MAX";
  finding.detail = cpu_bound
                       ? "its machines have all the vCPUs that their compute environment allows"
                       : StrCat("it is at its maximum of ", Counted(pool.max, "machine"));
  if (backoff != nullptr) StrAppend(&finding.detail, "; ", DescribeFailure(*backoff, now));
  finding.remedy =
      StrCat("Wait for other work to end, ",
             pool.count(MachineRole::kUnavailable) > 0
                 ? "bring back or deregister its lost and cordoned machines, "
                 : "",
             "or raise ", cpu_bound ? "maxvCpus." : StrCat("`max` of group ", finding.group, "."));
}

GroupFinding FeasibilityChecker::FindingFor(const Provider& provider,
                                            const TaskTemplate& task_template, const Shape& shape,
                                            int32_t& ahead) {
  GroupFinding finding{
      .provider = provider.name(), .group = provider.group(), .cause = "NOT_SCALED"};
  const std::optional<ProviderPool> pool = ProviderPool::Of(state_, provider);
  if (!pool || offerings_.Of(*pool).empty()) {
    finding.state = "not in use";
    const bool attached = provider.active() && state_.ClusterOf(provider) != nullptr;
    finding.detail = attached ? "the server's config no longer has it, or its types"
                              : "its provider has been detached";
    finding.remedy = StrCat(attached ? "Put it back in the config" : "Attach that again",
                            ", or use another capacity provider.");
    return finding;
  }
  finding.state = StateOf(*pool);
  if (const Machine* machine = MachineFor(*pool, task_template.shape_id, ahead)) {
    finding.verdict = Verdict::kCapacityComing;
    finding.cause = "LAUNCHING";
    finding.detail = ProgressOf(state_, *machine, transaction_.now());
    if (const LaunchBackoff* backoff = BackoffOf(*pool->group, machine->type(), machine->zone())) {
      StrAppend(&finding.detail, "; ", DescribeFailure(*backoff, transaction_.now()));
    }
  } else if (!provider.managed_scaling() || pool->max == 0) {
    finding.detail = provider.managed_scaling() ? "its maximum is 0" : "managed scaling is off";
    finding.remedy = provider.managed_scaling()
                         ? StrCat("Raise `max` of group ", finding.group, ".")
                         : StrCat("Add a machine to it, or enable managed scaling on provider ",
                                  provider.name(), ".");
  } else if (!CanHost(*pool, offerings_.Of(*pool), shape, state_.subnets())) {
    ExplainMisfit(*pool, shape, finding);
  } else {
    ExplainDelay(*pool, shape, finding);
  }
  return finding;
}

void FeasibilityChecker::ExplainScaling(const TaskTemplate& task_template, const Shape& shape,
                                        int32_t ahead, Diagnosis& diagnosis) {
  if (diagnosis.verdict == Verdict::kFits) return;
  if (!task_template.scales()) {
    if (ProvidersOf(state_, *state_.FindCluster(task_template.record.cluster())).empty()) return;
    StrAppend(&diagnosis.summary,
              " It names no capacity provider, so no machine is launched for it.");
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
        !ShouldLeave(rank(Combined(diagnosis.verdict, diagnosis.groups[best].verdict)), shape))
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
    if (rank(diagnosis.groups.back().verdict) > rank(diagnosis.groups[best].verdict)) {
      best = diagnosis.groups.size() - 1;
    }
  }
  if (diagnosis.groups.empty()) return;
  std::rotate(diagnosis.groups.begin(),
              diagnosis.groups.begin() + static_cast<std::ptrdiff_t>(best),
              diagnosis.groups.begin() + static_cast<std::ptrdiff_t>(best) + 1);
  diagnosis.verdict = Combined(diagnosis.verdict, diagnosis.groups.front().verdict);
  SummarizeWithGroups(diagnosis);
}

}  // namespace berth
