// Each check is a pair of functions: whether it fails, and what to say when it does.

#include "scheduler/placement/fit/fit.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/check.h"
#include "base/text.h"
#include "model/agent_needs.h"
#include "scheduler/placement/fit/free_gpus.h"

namespace berth {
namespace {

using absl::StrCat;

constexpr size_t kMaxExpressionBytes = 200;

bool IsAccountedFor(const Instance& instance) {
  return instance.connected && instance.IsAccountedFor();
}

bool AgentAway(const Shape&, const Site& site) { return !IsAccountedFor(site.instance); }

void ExplainAgent(const Shape&, const Site& site, Shortfall& out) {
  if (site.instance.connected && site.instance.unaccounted) {
    out.detail = "its agent has yet to say what it runs";
    out.wanted = StrCat("Wait for the agent on ", site.instance.host_id);
    return;
  }
  if (site.instance.connected) {
    out.detail = StrCat("it runs ", Counted(std::ssize(site.instance.unknown_tasks), "task"),
                        " that the store does not know, and its agent cannot say what they hold");
    out.wanted = StrCat("Let those tasks end, or use `berth instance stop-unknown ",
                        site.instance.host_id, " --all`");
    return;
  }
  out.detail = site.instance.lost() ? "its agent has been declared lost" : "its agent is away";
  out.wanted = StrCat("Bring back the agent on ", site.instance.host_id);
}

bool Cordoned(const Shape& shape, const Site& site) {
  return site.instance.closed() && !shape.daemon;
}

void ExplainCordon(const Shape&, const Site& site, Shortfall& out) {
  out.detail = site.instance.drain ? "it is draining" : "it is cordoned";
  out.wanted = StrCat("Make ", site.instance.host_id, " active again");
}

bool Gated(const Shape& shape, const Site& site) { return site.instance.gated && !shape.daemon; }

void ExplainGate(const Shape&, const Site& site, Shortfall& out) {
  const Instance& instance = site.instance;
  out.detail = StrCat("it waits for daemon ", instance.claims.gate_for);
  out.wanted = StrCat("Let daemon ", instance.claims.gate_for, " come up on ", instance.host_id,
                      " (`berth explain ", instance.host_id, "` says why it has not)");
}

// Daemons are still placed, since they watch the host and ship its logs away.
bool ShortOfDisk(const Shape& shape, const Site& site) {
  return site.instance.short_of_disk() && !shape.daemon;
}

void ExplainDisk(const Shape&, const Site& site, Shortfall& out) {
  out.detail = site.instance.disk_shortage;
  out.wanted = StrCat("Free some disk space on ", site.instance.host_id);
}

bool WrongProvider(const Shape& shape, const Site& site) {
  return !shape.provider.empty() && shape.provider != site.instance.provider;
}

void ExplainProvider(const Shape& shape, const Site&, Shortfall& out) {
  out.detail = StrCat("it is not of capacity provider ", shape.provider);
  out.wanted = StrCat("of capacity provider ", shape.provider);
}

bool WrongPlatform(const Shape& shape, const Site& site) {
  return (!shape.architecture.empty() && shape.architecture != site.instance.facts->architecture) ||
         !FirstLacking(site.instance, shape.agent_features).empty();
}

void ExplainPlatform(const Shape& shape, const Site& site, Shortfall& out) {
  if (const absl::string_view feature = FirstLacking(site.instance, shape.agent_features);
      !feature.empty()) {
    out.detail = StrCat("needs ", feature, "; its agent is too old for that");
    out.wanted = "with an agent as new as the server";
    return;
  }
  const std::string& actual = site.instance.facts->architecture;
  out.detail =
      StrCat("needs ", shape.architecture, "; it is ", actual.empty() ? "unknown" : actual);
  out.wanted = StrCat("with an ", shape.architecture, " CPU");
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

void ExplainSubnet(const Shape& shape, const Site& site, Shortfall& out) {
  std::vector<std::string> places;
  out.wanted = "in a subnet that the server's config declares";
  for (const std::string& id : shape.subnets) {
    const Subnet* subnet = site.subnets.Find(id);
    places.push_back(subnet ? StrCat(id, " is in zone ", subnet->zone) : id + " is not declared");
    if (subnet != nullptr) out.wanted = StrCat("in zone ", subnet->zone);
  }
  const std::string& zone = site.instance.facts->zone;
  out.detail = StrCat(absl::StrJoin(places, ", "), "; the instance ",
                      zone.empty() ? "has no zone" : StrCat("is in zone ", zone));
}

bool BreaksConstraint(const Shape& shape, const Site& site) {
  return !std::ranges::all_of(shape.constraints, [&](const Constraint& constraint) {
    return constraint.Matches(site.instance, site.usage);
  });
}

void ExplainConstraint(const Shape& shape, const Site& site, Shortfall& out) {
  std::vector<std::string> broken;
  for (const Constraint& constraint : shape.constraints) {
    if (constraint.Matches(site.instance, site.usage)) continue;
    broken.push_back(StrCat("`", Excerpt(constraint.query().text(), kMaxExpressionBytes), "`"));
  }
  const std::string expressions = absl::StrJoin(broken, " and ");
  out.detail = StrCat("it does not match ", expressions);
  out.wanted = out.permanent ? StrCat("matching ", expressions)
                             : StrCat("Start or stop tasks on ", site.instance.host_id,
                                      " so that it matches ", expressions);
}

bool SharesWithGroup(const Shape& shape, const Site& site) {
  return shape.distinct_instance && site.usage.TasksOfGroup(shape.group) > 0;
}

void ExplainDistinct(const Shape& shape, const Site&, Shortfall& out) {
  out.detail = StrCat("it already has a task of group ", Quote(shape.group));
  out.wanted = StrCat("its place in group ", Quote(shape.group));
}

bool LacksGpus(const Shape& shape, const Site& site) {
  return !shape.reservation.gpus.empty() &&
         !FreeGpus(site.instance, site.usage).Take(shape.reservation.gpus);
}

void ExplainGpus(const Shape& shape, const Site& site, Shortfall& out) {
  const GpuRequest& largest = shape.reservation.gpus.front().request;
  const FreeGpus room(site.instance, site.usage);
  const int32_t in_service = site.instance.GpusInService();
  const int32_t failed = static_cast<int32_t>(site.instance.gpus.size()) - in_service;
  const int32_t needed =
      largest.all ? std::max(in_service, 1) * kWholeGpu : shape.reservation.GpuMilli();
  const bool shares_only = largest.share_milli > 0;
  const int32_t free = shares_only ? room.largest_share_milli() : room.whole_devices() * kWholeGpu;
  out.needed = static_cast<double>(needed) / kWholeGpu;
  out.free = static_cast<double>(free) / kWholeGpu;
  std::string has = StrCat(*out.free, " of ", in_service, " free");
  if (shares_only) has = StrCat("at most ", *out.free, " free on one device");
  if (out.permanent) has = in_service == 0 ? "it has none" : StrCat("it has only ", in_service);
  out.detail = StrCat("needs ", *out.needed, "; ", has,
                      failed > 0 ? StrCat(", with ", failed, " out of service") : "");
  out.wanted = out.permanent ? StrCat("with ", GpuAmount(needed)) : GpuAmount(needed - free);
}

// `unit` follows a number in the detail, and `noun` in the remedy.
void ExplainAmount(int32_t needed, int32_t used, int32_t total, absl::string_view unit,
                   absl::string_view noun, Shortfall& out) {
  const int32_t free = std::max(total - used, 0);
  out.needed = needed;
  out.free = free;
  out.detail = StrCat("needs ", WithCommas(needed), unit, "; ",
                      !out.permanent ? StrCat(WithCommas(free), " of ", WithCommas(total), " free")
                      : total == 0   ? "it has none"
                                     : StrCat("it has only ", WithCommas(total)));
  out.wanted = out.permanent ? StrCat("with ", WithCommas(needed), noun)
                             : StrCat(WithCommas(int64_t{needed} + used - total), noun);
}

bool LacksCpu(const Shape& shape, const Site& site) {
  return shape.reservation.cpu > site.free_cpu();
}

void ExplainCpu(const Shape& shape, const Site& site, Shortfall& out) {
  ExplainAmount(shape.reservation.cpu, site.usage.cpu, site.instance.cpu, " units", " CPU units",
                out);
}

bool LacksMemory(const Shape& shape, const Site& site) {
  return shape.reservation.memory_mib > site.free_memory_mib();
}

void ExplainMemory(const Shape& shape, const Site& site, Shortfall& out) {
  ExplainAmount(shape.reservation.memory_mib, site.usage.memory_mib, site.instance.memory_mib,
                " MiB", " MiB of memory", out);
}

bool LacksEnis(const Shape& shape, const Site& site) {
  return shape.reservation.enis > site.free_enis();
}

void ExplainEnis(const Shape& shape, const Site& site, Shortfall& out) {
  ExplainAmount(shape.reservation.enis, site.usage.enis, site.instance.enis, " slot", " ENI slot",
                out);
}

bool LacksAddress(const Shape& shape, const Site& site) {
  const AddressPool* addresses = AddressesFor(shape, site);
  return addresses != nullptr && addresses->free() == 0;
}

void ExplainAddress(const Shape& shape, const Site& site, Shortfall& out) {
  const Subnet* subnet = BestSubnet(shape, site);
  const std::string network = subnet ? subnet->id : "the host's own network";
  out.needed = 1;
  out.free = 0;
  out.detail = StrCat("all ", WithCommas(AddressesFor(shape, site)->range().usable()),
                      " addresses of ", network, " are taken");
  out.wanted = StrCat("Free an address in ", network, ", or name a subnet that has room");
}

bool IsReserved(HostPort port, const Site& site) {
  return std::ranges::binary_search(site.instance.reserved_ports, port);
}

bool PortTaken(const Shape& shape, const Site& site) {
  return std::ranges::any_of(shape.reservation.ports, [&](HostPort port) {
    return site.usage.ports.contains(port) || IsReserved(port, site);
  });
}

void ExplainPorts(const Shape& shape, const Site& site, Shortfall& out) {
  constexpr size_t kMaxNamed = 5;
  std::vector<std::string> names;
  for (const HostPort port : shape.reservation.ports) {
    if (out.permanent ? !IsReserved(port, site) : !site.usage.ports.contains(port)) continue;
    if (names.size() <= kMaxNamed)
      names.push_back(names.size() < kMaxNamed ? PortName(port) : "...");
  }
  const std::string ports =
      StrCat(names.size() == 1 ? "port " : "ports ", absl::StrJoin(names, ", "));
  out.detail = StrCat(out.permanent ? "the host reserves " : "another task holds ", ports);
  out.wanted = out.permanent ? StrCat("that does not reserve ", ports) : ports;
}

// A task may use an instance where room is reserved, as long as it leaves enough of each resource
// that it takes. Returns ECS's reason for the first resource that would run short, or nothing.
absl::string_view CrowdedResource(const Shape& shape, const Site& site,
                                  const Reservation& reserved) {
  const Reservation& mine = shape.reservation;
  const auto crowds = [](int64_t need, int64_t owner_need, int64_t free) {
    return need > 0 && need <= free && need + owner_need > free;
  };
  if (!mine.gpus.empty()) {
    FreeGpus room(site.instance, site.usage);
    if (room.Take(mine.gpus) && !room.Take(reserved.gpus)) return "RESOURCE:GPU";
  }
  if (crowds(mine.cpu, reserved.cpu, site.free_cpu())) return "RESOURCE:CPU";
  if (crowds(mine.memory_mib, reserved.memory_mib, site.free_memory_mib()))
    return "RESOURCE:MEMORY";
  if (crowds(mine.enis, reserved.enis, site.free_enis())) return "RESOURCE:ENI";
  return mine.SharesPortWith(reserved) ? "RESOURCE:PORTS" : "";
}

bool KeptForDaemon(const Shape& shape, const Site& site) {
  const DaemonClaims& claims = site.instance.claims;
  return !claims.room_for.empty() && !shape.daemon &&
         !CrowdedResource(shape, site, claims.room).empty();
}

void ExplainDaemonRoom(const Shape& shape, const Site& site, Shortfall& out) {
  const DaemonClaims& claims = site.instance.claims;
  out.ecs_reason = CrowdedResource(shape, site, claims.room);
  out.detail = StrCat("its free room is kept for daemon ", claims.room_for);
  out.wanted = StrCat("the room that daemon ", claims.room_for, " needs");
}

bool IsSampleTask(const Task& task) { return task.ordinal == 0; }

bool RoomIsReserved(const Shape& shape, const Site& site) {
  if (site.reserved_for == nullptr) return false;
  const TaskTemplate& owner = *site.reserved_for->task_template;
  const bool takes_its_place = IsSampleTask(*site.reserved_for) && shape.distinct_instance &&
                               shape.group == owner.record.shape().group();
  return takes_its_place || !CrowdedResource(shape, site, owner.reservation).empty();
}

void ExplainReservedRoom(const Shape& shape, const Site& site, Shortfall& out) {
  const Task& owner = *site.reserved_for;
  const std::string name = StrCat(IsSampleTask(owner) ? "job " : "task ", owner.id.Short());
  out.ecs_reason = CrowdedResource(shape, site, owner.task_template->reservation);
  out.detail = StrCat("its free room is kept for ", name, ", which is ahead with priority ",
                      owner.task_template->record.priority());
  out.wanted = StrCat("the room that is kept for ", name);
}

struct Rule {
  const char* name;
  const char* ecs_reason;
  bool (*fails)(const Shape&, const Site&);
  void (*explain)(const Shape&, const Site&, Shortfall&);
};

// The rules are in the order of Check.
constexpr std::array<Rule, kCheckCount> kRules{{
    {"AGENT", "AGENT", AgentAway, ExplainAgent},
    {"CORDON", "DRAINING", Cordoned, ExplainCordon},
    {"DAEMON_GATE", "DAEMON", Gated, ExplainGate},
    {"DISK", "RESOURCE:DISK", ShortOfDisk, ExplainDisk},
    {"PROVIDER", "ATTRIBUTE", WrongProvider, ExplainProvider},
    {"PLATFORM", "ATTRIBUTE", WrongPlatform, ExplainPlatform},
    {"SUBNET", "ATTRIBUTE", OutsideSubnets, ExplainSubnet},
    {"CONSTRAINT", "MemberOf placement constraint unsatisfied.", BreaksConstraint,
     ExplainConstraint},
    {"DISTINCT_INSTANCE", "DistinctInstance placement constraint unsatisfied.", SharesWithGroup,
     ExplainDistinct},
    {"GPU", "RESOURCE:GPU", LacksGpus, ExplainGpus},
    {"CPU", "RESOURCE:CPU", LacksCpu, ExplainCpu},
    {"MEMORY", "RESOURCE:MEMORY", LacksMemory, ExplainMemory},
    {"ENI", "RESOURCE:ENI", LacksEnis, ExplainEnis},
    {"ADDRESS", "RESOURCE:ENI", LacksAddress, ExplainAddress},
    {"PORT", "RESOURCE:PORTS", PortTaken, ExplainPorts},
    {"DAEMON_ROOM", "", KeptForDaemon, ExplainDaemonRoom},
    {"HELD", "", RoomIsReserved, ExplainReservedRoom},
}};

}  // namespace

absl::string_view NameOf(Check check) { return kRules[static_cast<size_t>(check)].name; }

bool TakesWork(const Instance& instance) {
  return IsAccountedFor(instance) && !instance.closed() && !instance.gated &&
         !instance.short_of_disk();
}

Checks Fit(const Shape& shape, const Site& site) {
  Checks failed;
#pragma GCC unroll 17
  for (size_t index = 0; index < kRules.size(); ++index) {
    if (kRules[index].fails(shape, site)) failed.Add(static_cast<Check>(index));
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
  for (size_t index = 0; index < kRules.size(); ++index) {
    const auto check = static_cast<Check>(index);
    if (!failed.Has(check)) continue;
    shortfalls.push_back({check, permanent.Has(check), kRules[index].ecs_reason});
    kRules[index].explain(shape, site, shortfalls.back());
  }
  return shortfalls;
}

std::string GpuAmount(int64_t milli) {
  if (milli % kWholeGpu == 0) return Counted(milli / kWholeGpu, "GPU");
  return StrCat(static_cast<double>(milli) / kWholeGpu, milli < kWholeGpu ? " of a GPU" : " GPUs");
}

}  // namespace berth
