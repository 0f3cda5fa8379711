#include <algorithm>
#include <iterator>
#include <variant>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/listing.h"
#include "base/text.h"
#include "scheduler/placement/explain/impairment_wording.h"
#include "scheduler/placement/explain/wording.h"
#include "scheduler/placement/fit/service_priority.h"

namespace berth {
namespace {

using absl::StrAppend;
using absl::StrCat;

constexpr size_t kMaxExpressionBytes = 200;

struct CheckNames {
  Check check;
  const char* name;
  const char* ecs_reason;
};

// The resources have their names in kResourceTable.
constexpr CheckNames kCheckNames[] = {
    {Check::kAgent, "AGENT", "AGENT"},
    {Check::kCordon, "CORDON", "DRAINING"},
    {Check::kDaemonGate, "DAEMON_GATE", "DAEMON"},
    {Check::kDisk, "DISK", "RESOURCE:DISK"},
    {Check::kSetAside, "SET_ASIDE", "AGENT"},
    {Check::kFailedStart, "FAILED_START", "AGENT"},
    {Check::kProvider, "PROVIDER", "ATTRIBUTE"},
    {Check::kPlatform, "PLATFORM", "ATTRIBUTE"},
    {Check::kAgentFeature, "AGENT_FEATURE", "ATTRIBUTE"},
    {Check::kVolume, "VOLUME", "ATTRIBUTE"},
    {Check::kSubnet, "SUBNET", "ATTRIBUTE"},
    {Check::kConstraint, "CONSTRAINT", "MemberOf placement constraint unsatisfied."},
    {Check::kDistinctInstance, "DISTINCT_INSTANCE",
     "DistinctInstance placement constraint unsatisfied."},
    {Check::kAddress, "ADDRESS", "RESOURCE:ENI"},
    {Check::kPort, "PORT", "RESOURCE:PORTS"},
    {Check::kDaemonRoom, "DAEMON_ROOM", ""},
    {Check::kReservedRoom, "HELD", ""},
};
static_assert(std::size(kCheckNames) + kResourceCount == kCheckCount);

const CheckNames& NamesOf(Check check) {
  return *std::ranges::find(kCheckNames, check, &CheckNames::check);
}

struct ShortfallWriter {
  ShortfallText operator()(const misfit::Agent& facts) const {
    if (facts.state == misfit::Agent::kAwaitingInventory) {
      return {"its agent has not yet reported its running tasks",
              StrCat("Wait for the agent on ", host)};
    }
    if (facts.state == misfit::Agent::kRunsUnknownTasks) {
      return {StrCat("it runs ", Counted(facts.unknown_tasks, "task"),
                     " that the server has no record of, and its agent cannot report their sizes"),
              StrCat("Let those tasks end, or use `berth instance stop-unknown ", host, " --all`")};
    }
    return {facts.state == misfit::Agent::kLost ? "its agent has been declared lost"
                                                : "its agent is disconnected or silent",
            StrCat("Bring back the agent on ", host)};
  }

  ShortfallText operator()(const misfit::Cordon& facts) const {
    return {facts.draining ? "it is draining" : "it is cordoned",
            StrCat("Make ", host, " active again")};
  }

  ShortfallText operator()(const misfit::DaemonGate& facts) const {
    return {StrCat("it waits for daemon ", facts.daemons),
            StrCat("Let daemon ", facts.daemons, " come up on ", host, " (`berth explain ", host,
                   "` says why it has not)")};
  }

  ShortfallText operator()(const misfit::Disk& facts) const {
    return {facts.agent_message, StrCat("Free some disk space on ", host)};
  }

  ShortfallText operator()(const misfit::SetAside& facts) const {
    return {CauseOfImpairment(facts.engine_hangs, facts.reason),
            RemedyOfImpairment(facts.engine_hangs, host)};
  }

  ShortfallText operator()(const misfit::FailedStart& facts) const {
    return {StrCat("the same work has failed to start there: ", facts.reason),
            StrCat("Wait for room on another instance, or for ", host, " to be tried again")};
  }

  ShortfallText operator()(const misfit::CapacityProvider& facts) const {
    return {StrCat("it does not belong to capacity provider ", facts.needed),
            StrCat("of capacity provider ", facts.needed)};
  }

  ShortfallText operator()(const misfit::Architecture& facts) const {
    return {StrCat("needs ", facts.needed, "; ", subject, " is ",
                   facts.actual.empty() ? "unknown" : facts.actual),
            StrCat("with an ", facts.needed, " CPU")};
  }

  ShortfallText operator()(const misfit::AgentFeature& facts) const {
    return {StrCat("its agent does not enforce ", facts.needed),
            StrCat("with an agent that enforces ", facts.needed)};
  }

  ShortfallText operator()(const misfit::Volume& facts) const {
    return {StrCat("needs the volume ", facts.needed, "; ",
                   facts.problem.empty()
                       ? "its agent has not reported it, or the server's config no longer has it"
                       : facts.problem),
            StrCat("with the volume ", facts.needed, " mounted")};
  }

  ShortfallText operator()(const misfit::Zone& facts) const {
    std::vector<std::string> places;
    std::string remedy = "in a subnet that the server's config declares";
    for (const auto& [subnet, zone] : facts.needed) {
      places.push_back(zone ? StrCat(subnet, " is in zone ", *zone) : subnet + " is not declared");
      if (zone) remedy = StrCat("in zone ", *zone);
    }
    const std::string actual =
        !facts.launch_zones.empty()
            ? StrCat("the group launches only in ", absl::StrJoin(facts.launch_zones, ", "))
        : facts.actual.empty() ? "the instance has no zone"
                               : StrCat("the instance is in zone ", facts.actual);
    return {StrCat(absl::StrJoin(places, ", "), "; ", actual), remedy};
  }

  ShortfallText operator()(const misfit::Constraints& facts) const {
    const std::string expressions =
        absl::StrJoin(facts.unmet, " and ", [](std::string* out, const Query& query) {
          StrAppend(out, "`", Excerpt(query.text(), kMaxExpressionBytes), "`");
        });
    return {StrCat("it does not match ", expressions),
            permanent
                ? StrCat("matching ", expressions)
                : StrCat("Start or stop tasks on ", host, " so that it matches ", expressions)};
  }

  ShortfallText operator()(const misfit::DistinctInstance& facts) const {
    return {StrCat("it already has a task of group ", Quote(facts.group)),
            StrCat("its place in group ", Quote(facts.group))};
  }

  ShortfallText operator()(const misfit::Gpus& facts) const {
    const double needed = static_cast<double>(facts.needed_milli) / kWholeGpu;
    const double free = static_cast<double>(facts.free_milli) / kWholeGpu;
    const std::string has = permanent     ? HasOnly(facts.in_service)
                            : facts.share ? StrCat("at most ", free, " free on one device")
                                          : StrCat(free, " of ", facts.in_service, " free");
    return {
        StrCat("needs ", needed, "; ", has,
               facts.out_of_service > 0 ? StrCat(", with ", facts.out_of_service, " out of service")
                                        : ""),
        permanent ? StrCat("with ", GpuAmount(facts.needed_milli))
                  : GpuAmount(facts.needed_milli - facts.free_milli),
        needed, free};
  }

  ShortfallText operator()(const misfit::Scalar& facts) const {
    const ResourceInfo& info = InfoOf(facts.resource);
    const int32_t free = std::max(facts.capacity - facts.used, 0);
    const int64_t missing = int64_t{facts.needed} + facts.used - facts.capacity;
    return {
        StrCat("needs ", WithCommas(facts.needed), " ", info.unit, "; ",
               permanent ? HasOnly(facts.capacity)
                         : StrCat(WithCommas(free), " of ", WithCommas(facts.capacity), " free")),
        permanent ? StrCat("with ", WithCommas(facts.needed), " ", info.noun)
                  : StrCat(WithCommas(missing), " ", info.noun),
        facts.needed, free};
  }

  ShortfallText operator()(const misfit::Address& facts) const {
    const std::string network = facts.subnet.empty() ? "the host's own network" : facts.subnet;
    return {StrCat("all ", WithCommas(facts.addresses), " addresses of ", network, " are taken"),
            StrCat("Free an address in ", network, ", or name a subnet that has room"), 1, 0};
  }

  ShortfallText operator()(const misfit::Ports& facts) const {
    if (facts.taken.empty()) {
      return {"a task that is starting may be given a port that it needs",
              "the ports that a starting task may be given"};
    }
    std::vector<std::string> names;
    for (const HostPort port : facts.taken) {
      names.push_back(names.size() < misfit::Ports::kMaxNamed ? PortName(port) : "...");
    }
    const std::string ports =
        StrCat(names.size() == 1 ? "port " : "ports ", absl::StrJoin(names, ", "));
    if (permanent) return {"the host reserves " + ports, "that does not reserve " + ports};
    return {"another task holds " + ports, ports};
  }

  ShortfallText operator()(const misfit::RoomForDaemons& facts) const {
    return {StrCat("its free capacity is reserved for daemon ", facts.daemons),
            StrCat("the room that daemon ", facts.daemons, " needs")};
  }

  ShortfallText operator()(const misfit::RoomForQueue& facts) const {
    const std::string name = StrCat(facts.is_job ? "job " : "task ", facts.owner.Short());
    const std::string why = facts.priority == kServicePriority
                                ? "because it belongs to a service"
                                : StrCat("with priority ", facts.priority);
    return {StrCat("its free capacity is reserved for ", name, ", which is ahead ", why),
            StrCat("the room that is kept for ", name)};
  }

  std::string HasOnly(int32_t amount) const {
    return amount == 0 ? StrCat(subject, " has none")
                       : StrCat(subject, " has only ", WithCommas(amount));
  }

  absl::string_view host;
  absl::string_view subject;
  bool permanent;
};

}  // namespace

absl::string_view NameOf(Check check) {
  const std::optional<Resource> resource = ResourceOf(check);
  return resource ? InfoOf(*resource).name : NamesOf(check).name;
}

std::string LabelOf(Check check) {
  const absl::string_view name = NameOf(check);
  if (name.size() == 3) return std::string(name);
  return absl::AsciiStrToLower(absl::StrReplaceAll(name, {{"_", " "}}));
}

std::string EcsReasonOf(const Shortfall& shortfall) {
  const Check check = shortfall.crowded.value_or(shortfall.check);
  return kResourceChecks.Has(check) ? StrCat("RESOURCE:", NameOf(check))
                                    : NamesOf(check).ecs_reason;
}

std::string GpuAmount(int64_t milli) {
  if (milli % kWholeGpu == 0) return Counted(milli / kWholeGpu, "GPU");
  return StrCat(static_cast<double>(milli) / kWholeGpu, milli < kWholeGpu ? " of a GPU" : " GPUs");
}

ShortfallText Describe(const Shortfall& shortfall, absl::string_view host) {
  const ShortfallWriter writer{host, shortfall.of_machine_type ? "this type" : "it",
                               shortfall.permanent};
  ShortfallText text = std::visit(writer, shortfall.facts);
  // Daemons are the only tasks on a machine that does not exist yet.
  if (shortfall.of_machine_type && !shortfall.permanent && shortfall.check != Check::kSubnet &&
      shortfall.check != Check::kAddress) {
    StrAppend(&text.detail, " once its daemons run");
  }
  return text;
}

std::string Describe(std::span<const Shortfall> shortfalls) {
  std::vector<std::string> details;
  for (const Shortfall& shortfall : shortfalls) {
    details.push_back(StrCat(LabelOf(shortfall.check), " (", Describe(shortfall).detail, ")"));
  }
  return Listed(details, kCheckCount);
}

}  // namespace berth
