// Each check is a pair of functions. One says whether it fails, and the other gathers the facts.

#include "scheduler/placement/fit/fit.h"

#include <absl/container/inlined_vector.h>
#include <absl/hash/hash.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "base/check.h"
#include "scheduler/placement/fit/free_gpus.h"
#include "scheduler/placement/fit/service_priority.h"
#include "scheduler/placement/fit/unreported_ports.h"

namespace berth {
namespace {

using misfit::Facts;

bool IsAccountedFor(const Instance& instance) {
  return instance.connected && !instance.silent && instance.IsAccountedFor();
}

bool AgentAway(const Shape&, const Site& site) { return !IsAccountedFor(site.instance); }

Facts ExplainAgent(const Shape&, const Site& site) {
  const Instance& instance = site.instance;
  if (!instance.connected || instance.silent)
    return misfit::Agent{instance.lost() ? misfit::Agent::kLost : misfit::Agent::kAway};
  if (instance.unaccounted) return misfit::Agent{misfit::Agent::kAwaitingInventory};
  return misfit::Agent{misfit::Agent::kRunsUnknownTasks, std::ssize(instance.unknown_tasks)};
}

bool Cordoned(const Shape& shape, const Site& site) {
  return site.instance.closed() && !shape.daemon;
}

Facts ExplainCordon(const Shape&, const Site& site) {
  return misfit::Cordon{site.instance.drain.has_value()};
}

bool Gated(const Shape& shape, const Site& site) { return site.instance.gated && !shape.daemon; }

Facts ExplainGate(const Shape&, const Site& site) {
  return misfit::DaemonGate{site.instance.claims.gate_for};
}

// Daemons are still placed, since they watch the host and ship its logs away.
bool ShortOfDisk(const Shape& shape, const Site& site) {
  return site.instance.short_of_disk() && !shape.daemon;
}

Facts ExplainDisk(const Shape&, const Site& site) {
  return misfit::Disk{site.instance.disk_shortage};
}

bool AwaitsTrialTask(const Instance& instance) {
  return IsOnTrial(instance) && std::ranges::none_of(instance.tasks, [](const auto& entry) {
           const Task& task = *entry.second;
           return task.status == TaskStatus::kPending && !task.task_template->daemon();
         });
}

bool IsKeptFromWork(const Instance& instance) {
  return !instance.engine_problem.empty() || (instance.set_aside && !AwaitsTrialTask(instance));
}

// A daemon has no other host to go to, so it is placed wherever the engine answers.
bool IsSetAside(const Shape& shape, const Site& site) {
  return shape.daemon ? !site.instance.engine_problem.empty() : IsKeptFromWork(site.instance);
}

Facts ExplainSetAside(const Shape&, const Site& site) {
  const Instance& instance = site.instance;
  const bool hangs = !instance.engine_problem.empty();
  return misfit::SetAside{
      hangs, hangs || !instance.set_aside ? instance.engine_problem : instance.set_aside->reason()};
}

// An instance that is set aside has a check of its own, which says more.
bool IsBarred(const Shape& shape, const Site& site) {
  return shape.barred != nullptr && shape.barred->reasons.contains(site.instance.id) &&
         !IsKeptFromWork(site.instance);
}

Facts ExplainBar(const Shape& shape, const Site& site) {
  return misfit::FailedStart{shape.barred->reasons.at(site.instance.id)};
}

bool WrongProvider(const Shape& shape, const Site& site) {
  return !shape.provider.empty() && shape.provider != site.instance.provider;
}

Facts ExplainProvider(const Shape& shape, const Site&) {
  return misfit::CapacityProvider{shape.provider};
}

bool WrongPlatform(const Shape& shape, const Site& site) {
  return !shape.architecture.empty() && shape.architecture != site.instance.facts->architecture;
}

Facts ExplainPlatform(const Shape& shape, const Site& site) {
  return misfit::Architecture{shape.architecture, site.instance.facts->architecture};
}

auto MissingFeature(const Shape& shape, const Instance& instance) {
  return std::ranges::find_if(shape.features, [&](const std::string& feature) {
    return std::ranges::count(instance.features, feature) == 0;
  });
}

bool LacksFeature(const Shape& shape, const Site& site) {
  return MissingFeature(shape, site.instance) != shape.features.end();
}

Facts ExplainFeature(const Shape& shape, const Site& site) {
  return misfit::AgentFeature{*MissingFeature(shape, site.instance)};
}

const agent::v1::VolumeState* StateOfVolume(const Instance& instance, const std::string& name) {
  const auto found = std::ranges::find(instance.volumes, name, &agent::v1::VolumeState::name);
  return found == instance.volumes.end() ? nullptr : &*found;
}

auto MissingVolume(const Shape& shape, const Instance& instance) {
  return std::ranges::find_if(shape.volumes, [&](const std::string& name) {
    const agent::v1::VolumeState* state = StateOfVolume(instance, name);
    return state == nullptr ? !instance.planned : !state->problem().empty();
  });
}

bool LacksVolume(const Shape& shape, const Site& site) {
  return MissingVolume(shape, site.instance) != shape.volumes.end();
}

Facts ExplainVolume(const Shape& shape, const Site& site) {
  const std::string& name = *MissingVolume(shape, site.instance);
  const agent::v1::VolumeState* state = StateOfVolume(site.instance, name);
  return misfit::Volume{name, state == nullptr ? "" : state->problem()};
}

// Returns the declared subnet that the instance can use and that has the most addresses left.
const Subnet* BestSubnet(const Shape& shape, const Site& site) {
  const Subnet* best = nullptr;
  for (const std::string& id : shape.subnets) {
    const Subnet* subnet = site.subnets.Find(id);
    if (subnet == nullptr) continue;
    if (!subnet->zone.empty() && subnet->zone != site.instance.facts->zone) continue;
    if (best == nullptr || subnet->addresses.free() > best->addresses.free()) best = subnet;
  }
  return best;
}

// Returns null if the task needs no address, or the instance is in none of its subnets.
const AddressPool* AddressesFor(const Shape& shape, const Site& site) {
  if (shape.subnets.empty()) return nullptr;
  if (site.subnets.all().empty()) return &site.usage.local_addresses;
  const Subnet* subnet = BestSubnet(shape, site);
  return subnet == nullptr ? nullptr : &subnet->addresses;
}

bool OutsideSubnets(const Shape& shape, const Site& site) {
  return !shape.subnets.empty() && AddressesFor(shape, site) == nullptr;
}

Facts ExplainSubnet(const Shape& shape, const Site& site) {
  misfit::Zone facts{.actual = site.instance.facts->zone};
  for (const std::string& id : shape.subnets) {
    const Subnet* subnet = site.subnets.Find(id);
    facts.needed.push_back({id, subnet ? std::optional(subnet->zone) : std::nullopt});
  }
  return facts;
}

bool BreaksConstraint(const Shape& shape, const Site& site) {
  return !std::ranges::all_of(shape.constraints, [&](const Constraint& constraint) {
    return constraint.Matches(site.instance, site.usage);
  });
}

Facts ExplainConstraint(const Shape& shape, const Site& site) {
  misfit::Constraints facts;
  for (const Constraint& constraint : shape.constraints) {
    if (!constraint.Matches(site.instance, site.usage)) facts.unmet.push_back(constraint.query());
  }
  return facts;
}

bool SharesWithGroup(const Shape& shape, const Site& site) {
  return shape.distinct_instance && site.usage.TasksOfGroup(shape.group) > 0;
}

Facts ExplainDistinct(const Shape& shape, const Site&) {
  return misfit::DistinctInstance{shape.group};
}

bool LacksGpus(const Shape& shape, const Site& site) {
  return !shape.reservation.gpus.empty() &&
         !FreeGpus(site.instance, site.usage).Take(shape.reservation.gpus);
}

Facts ExplainGpus(const Shape& shape, const Site& site) {
  const GpuRequest& largest = shape.reservation.gpus.front().request;
  const FreeGpus free(site.instance, site.usage);
  const int32_t in_service = site.instance.GpusInService();
  const bool share = largest.share_milli > 0;
  return misfit::Gpus{
      .needed_milli = largest.all ? std::max(in_service, 1) * kWholeGpu
                                  : shape.reservation.resources.gpu_milli(),
      .free_milli = share ? free.largest_share_milli() : free.whole_devices() * kWholeGpu,
      .share = share,
      .in_service = in_service,
      .out_of_service = static_cast<int32_t>(site.instance.gpus.size()) - in_service};
}

bool LacksScalar(Resource resource, const Shape& shape, const Site& site) {
  return shape.reservation.resources[resource] > site.Free(resource);
}

Facts ExplainScalar(Resource resource, const Shape& shape, const Site& site) {
  return misfit::Scalar{resource, shape.reservation.resources[resource],
                        site.usage.resources[resource], site.instance.capacity[resource]};
}

bool LacksAddress(const Shape& shape, const Site& site) {
  const AddressPool* addresses = AddressesFor(shape, site);
  return addresses != nullptr && addresses->free() == 0;
}

Facts ExplainAddress(const Shape& shape, const Site& site) {
  const Subnet* subnet = BestSubnet(shape, site);
  return misfit::Address{subnet ? subnet->id : "", AddressesFor(shape, site)->range().usable()};
}

bool IsReserved(HostPort port, const Site& site) {
  return std::ranges::binary_search(site.instance.reserved_ports, port);
}

bool PortTaken(const Shape& shape, const Site& site) {
  if (shape.reservation.ports.empty()) return false;
  const auto is_taken = [&](HostPort port) {
    return site.usage.HasPort(port) || IsReserved(port, site);
  };
  // A plan, which supposes another usage, looks past the tasks that are starting now.
  const bool is_present = &site.usage == &site.instance.usage;
  return std::ranges::any_of(shape.reservation.ports, is_taken) ||
         (is_present && MayLosePortOn(site.instance, shape.reservation));
}

Facts ExplainPorts(const Shape& shape, const Site& site) {
  const auto reserved = [&](HostPort port) { return IsReserved(port, site); };
  const bool permanent = std::ranges::any_of(shape.reservation.ports, reserved);
  misfit::Ports facts;
  for (const HostPort port : shape.reservation.ports) {
    if (permanent ? reserved(port) : site.usage.HasPort(port)) facts.taken.push_back(port);
    if (facts.taken.size() > misfit::Ports::kMaxNamed) break;
  }
  return facts;
}

// A task may use an instance where room is reserved, as long as it leaves enough of each resource
// that it takes. Returns the first check that it would make the room's owner fail, if there is one.
std::optional<Check> CrowdedCheck(const Shape& shape, const Site& site,
                                  const Reservation& reserved) {
  const Reservation& mine = shape.reservation;
  if (!mine.gpus.empty()) {
    FreeGpus free(site.instance, site.usage);
    if (free.Take(mine.gpus) && !free.Take(reserved.gpus)) return Check::kGpu;
  }
  for (const Resource resource : kScalarResources) {
    const int64_t need = mine.resources[resource];
    const int64_t free = site.Free(resource);
    if (need > 0 && need <= free && need + reserved.resources[resource] > free)
      return CheckOf(resource);
  }
  if (mine.SharesPortWith(reserved)) return Check::kPort;
  // The owner waits for every such start, so an endless series of them would keep it out for ever.
  if (shape.dynamic_ports && HasPortToLose(reserved, site.usage)) return Check::kPort;
  return std::nullopt;
}

bool KeptForDaemon(const Shape& shape, const Site& site) {
  const DaemonClaims& claims = site.instance.claims;
  return !claims.room_for.empty() && !shape.daemon &&
         CrowdedCheck(shape, site, claims.room).has_value();
}

Facts ExplainDaemonRoom(const Shape&, const Site& site) {
  return misfit::RoomForDaemons{site.instance.claims.room_for};
}

bool IsSampleTask(const Task& task) { return task.ordinal == 0; }

bool RoomIsReserved(const Shape& shape, const Site& site) {
  if (site.reserved_for == nullptr) return false;
  const TaskTemplate& owner = *site.reserved_for->task_template;
  const bool takes_its_place = IsSampleTask(*site.reserved_for) && shape.distinct_instance &&
                               shape.group == owner.record.shape().group();
  return takes_its_place || CrowdedCheck(shape, site, owner.reservation).has_value();
}

Facts ExplainReservedRoom(const Shape&, const Site& site) {
  const Task& owner = *site.reserved_for;
  return misfit::RoomForQueue{owner.id, IsSampleTask(owner), PriorityOf(*owner.task_template)};
}

struct Rule {
  Check check;
  bool (*fails)(const Shape&, const Site&);
  Facts (*explain)(const Shape&, const Site&);
};

// There is a rule for every check but those of the scalar resources.
constexpr std::array kRules{
    Rule{Check::kAgent, AgentAway, ExplainAgent},
    Rule{Check::kCordon, Cordoned, ExplainCordon},
    Rule{Check::kDaemonGate, Gated, ExplainGate},
    Rule{Check::kDisk, ShortOfDisk, ExplainDisk},
    Rule{Check::kSetAside, IsSetAside, ExplainSetAside},
    Rule{Check::kFailedStart, IsBarred, ExplainBar},
    Rule{Check::kProvider, WrongProvider, ExplainProvider},
    Rule{Check::kPlatform, WrongPlatform, ExplainPlatform},
    Rule{Check::kAgentFeature, LacksFeature, ExplainFeature},
    Rule{Check::kVolume, LacksVolume, ExplainVolume},
    Rule{Check::kSubnet, OutsideSubnets, ExplainSubnet},
    Rule{Check::kConstraint, BreaksConstraint, ExplainConstraint},
    Rule{Check::kDistinctInstance, SharesWithGroup, ExplainDistinct},
    Rule{Check::kGpu, LacksGpus, ExplainGpus},
    Rule{Check::kAddress, LacksAddress, ExplainAddress},
    Rule{Check::kPort, PortTaken, ExplainPorts},
    Rule{Check::kDaemonRoom, KeptForDaemon, ExplainDaemonRoom},
    Rule{Check::kReservedRoom, RoomIsReserved, ExplainReservedRoom},
};
static_assert(kRules.size() + kScalarResources.size() == kCheckCount);

Shortfall ShortfallOf(Check check, const Shape& shape, const Site& site) {
  const auto* rule = std::ranges::find(kRules, check, &Rule::check);
  Shortfall shortfall{check, rule != kRules.end()
                                 ? rule->explain(shape, site)
                                 : ExplainScalar(ResourceOf(check).value(), shape, site)};
  if (kReservedChecks.Has(check)) {
    shortfall.crowded =
        CrowdedCheck(shape, site,
                     check == Check::kDaemonRoom ? site.instance.claims.room
                                                 : site.reserved_for->task_template->reservation);
  }
  return shortfall;
}

}  // namespace

bool TakesWork(const Instance& instance) {
  return IsAccountedFor(instance) && !instance.closed() && !instance.gated &&
         !instance.short_of_disk() && !IsKeptFromWork(instance);
}

Checks Fit(const Shape& shape, const Site& site) {
  Checks failed;
// Unrolling turns the table into direct calls, which the compiler inlines.
#pragma GCC unroll 32
  for (size_t index = 0; index < kRules.size(); ++index) {
    if (kRules[index].fails(shape, site)) failed.Add(kRules[index].check);
  }
#pragma GCC unroll 8
  for (size_t index = 0; index < kScalarResources.size(); ++index) {
    const Resource resource = kScalarResources[index];
    if (LacksScalar(resource, shape, site)) failed.Add(CheckOf(resource));
  }
  return failed;
}

Checks PermanentFailures(const Shape& shape, const Site& site, Checks failed) {
  static const Usage& no_tasks = *new Usage;
  // Tasks on other instances give their addresses back too.
  Checks permanent = (failed & Fit(shape, {site.instance, no_tasks, site.subnets})) -
                     kClosedChecks - kReservedChecks - Checks{Check::kAddress};
  // A constraint on an instance's tasks can be met by starting some.
  const auto never_met = [&](const Constraint& constraint) {
    return !constraint.query().ReadsTasks() && !constraint.Matches(site.instance, no_tasks);
  };
  if (permanent.Has(Check::kConstraint) && std::ranges::none_of(shape.constraints, never_met)) {
    permanent = permanent - Checks{Check::kConstraint};
  }
  return permanent;
}

Resources UnreservedRoom(const Site& site) {
  Resources kept;
  if (!site.instance.claims.room_for.empty()) kept = site.instance.claims.room.resources;
  if (site.reserved_for != nullptr)
    kept.RaiseTo(site.reserved_for->task_template->reservation.resources);
  Resources room = site.FreeScalars();
  room[Resource::kGpu] = site.Free(Resource::kGpu);
  return room.Add(kept, -1);
}

std::optional<FitInputs> FitInputs::Of(const Shape& shape) {
  for (const Constraint& constraint : shape.constraints) {
    if (!constraint.query().ReadsOnlyAttributes()) return std::nullopt;
  }
  return FitInputs{.attributes = !shape.constraints.empty(),
                   .tasks = shape.distinct_instance || !shape.reservation.ports.empty()};
}

size_t FitInputs::HashOf(const Instance& instance) const {
  const auto has_dynamic_ports = [](const auto& entry) {
    return HasDynamicPorts(*entry.second->task_template->definition);
  };
  // These are rare, or differ on every instance, so such an instance is like no other.
  if (instance.set_aside || !instance.unknown_tasks.empty() || !instance.claims.room_for.empty() ||
      (tasks && std::ranges::any_of(instance.tasks, has_dynamic_ports))) {
    return absl::HashOf(instance.ordinal);
  }

  const Usage& usage = instance.usage;
  absl::InlinedVector<int32_t, 16> gpus;
  for (const Gpu& gpu : instance.gpus)
    gpus.push_back(gpu.in_service() ? usage.GpuMilli(gpu.id) : -1);
  std::ranges::sort(gpus);
  size_t hash =
      absl::HashOf(IsAccountedFor(instance), instance.closed(), instance.gated,
                   instance.short_of_disk(), IsKeptFromWork(instance), instance.provider,
                   instance.facts->zone, instance.facts->architecture, instance.features,
                   instance.capacity, usage.resources, usage.of_services, usage.of_daemons, gpus,
                   usage.local_addresses.free() == 0, attributes ? instance.attributes->id : 0);
  for (const agent::v1::VolumeState& volume : instance.volumes)
    hash = absl::HashOf(hash, volume.name(), volume.problem().empty());
  if (!tasks) return hash;
  for (const auto& [group, count] : usage.groups) hash = absl::HashOf(hash, group);
  for (const HostPort port : usage.ports) hash = absl::HashOf(hash, port);
  return absl::HashOf(hash, instance.reserved_ports);
}

Placement Grant(const Shape& shape, const Site& site) {
  Placement placement{.instance = site.instance.id, .host = site.instance.facts};
  if (!shape.reservation.gpus.empty()) {
    BERTH_CHECK(FreeGpus(site.instance, site.usage).Take(shape.reservation.gpus, &placement.gpus));
  }
  if (const AddressPool* addresses = AddressesFor(shape, site)) {
    const Subnet* subnet = BestSubnet(shape, site);
    placement.interface = {.subnet_id = subnet ? subnet->id : shape.subnets.front(),
                           .address = addresses->Next(),
                           .prefix_length = addresses->range().prefix_length,
                           .host_local = subnet == nullptr};
  }
  return placement;
}

std::vector<Shortfall> Shortfalls(const Shape& shape, const Site& site) {
  const Checks failed = Fit(shape, site);
  const Checks permanent = PermanentFailures(shape, site, failed);
  std::vector<Shortfall> shortfalls;
  for (int index = 0; index < kCheckCount; ++index) {
    const auto check = static_cast<Check>(index);
    if (!failed.Has(check)) continue;
    shortfalls.emplace_back(ShortfallOf(check, shape, site)).permanent = permanent.Has(check);
  }
  return shortfalls;
}

}  // namespace berth
