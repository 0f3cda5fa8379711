#include <algorithm>
#include <array>
#include <variant>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/listing.h"
#include "base/text.h"
#include "scheduler/placement/explain/wording.h"
#include "scheduler/placement/fit/service_priority.h"

namespace berth {
namespace {

using absl::StrAppend;
using absl::StrCat;

bool IsKeptForService(const Shortfall& shortfall) {
  const auto* room = std::get_if<misfit::RoomForQueue>(&shortfall.facts);
  return room != nullptr && room->priority == kServicePriority;
}

bool AwaitsDynamicPort(const Shortfall& shortfall) {
  const auto* ports = std::get_if<misfit::Ports>(&shortfall.facts);
  return ports != nullptr && ports->taken.empty();
}

std::string RemedyOnInstance(const NearestMiss& nearest, Verdict verdict) {
  const std::string& host = nearest.host_id;
  if (nearest.shortfalls.size() == 1 && AwaitsDynamicPort(nearest.shortfalls.front()))
    return StrCat("Wait until the tasks on ", host, " have started, or use a port below 32768.");
  std::vector<std::string> differences;
  std::vector<std::string> to_free;
  std::string actions;
  bool lacks_address = false;
  for (const Shortfall& shortfall : nearest.shortfalls) {
    lacks_address |= shortfall.check == Check::kAddress;
    const std::string remedy = Describe(shortfall, host).remedy;
    if (shortfall.permanent) {
      differences.push_back(remedy);
    } else if (kActionChecks.Has(shortfall.check)) {
      StrAppend(&actions, actions.empty() ? "" : " ", remedy, ".");
    } else {
      to_free.push_back(remedy);
    }
  }
  if (!differences.empty()) {
    return StrCat("Add an instance like ", host, " but ", Listed(differences, kCheckCount),
                  lacks_address ? ", and free an address" : "", "; or change the task.");
  }
  if (!actions.empty()) {
    return to_free.empty()
               ? actions
               : StrCat(actions, " Also free ", Listed(to_free, kCheckCount), " on ", host, ".");
  }
  if (verdict == Verdict::kHeld) {
    if (std::ranges::any_of(nearest.shortfalls, IsKeptForService))
      return StrCat("Wait for that task to start, or add an instance like ", host, ".");
    return StrCat("Wait for that task to start, queue this one with a higher priority, or add an ",
                  "instance like ", host, ".");
  }
  return StrCat("Free ", Listed(to_free, kCheckCount), " on ", host,
                " by stopping tasks or letting them end; or add an instance like it.");
}

// The two headlines have no full stop, since the details may continue the sentence.
const char* InstancesHeadline(const Diagnosis& diagnosis, const NearestMiss& nearest) {
  const bool permanent = std::ranges::any_of(nearest.shortfalls, &Shortfall::permanent);
  return permanent ? "No instance could hold it, even when empty"
         : diagnosis.verdict == Verdict::kHeld
             ? "The instances that could hold it are not taking new tasks now"
             : "No instance has room for it now";
}

const char* GroupsHeadline(const Diagnosis& diagnosis) {
  if (diagnosis.verdict == Verdict::kCapacityComing) return "Capacity is coming";
  return VerdictOf(diagnosis.groups.front()) == Verdict::kNeverFits
             ? "Nothing is launched for it"
             : "No machine can be launched for it now";
}

// Describes why the existing instances do not fit, without the remedy.
std::string DescribeInstances(const Diagnosis& diagnosis, const NearestMiss& nearest) {
  std::string summary = InstancesHeadline(diagnosis, nearest);
  if (diagnosis.instances > 1) {
    std::vector<std::string> counts;
    for (int index = 0; index < kCheckCount; ++index) {
      if (diagnosis.failing[index] == 0) continue;
      counts.push_back(
          StrCat(LabelOf(static_cast<Check>(index)), " on ", WithCommas(diagnosis.failing[index])));
    }
    StrAppend(&summary, " (of ", Counted(diagnosis.instances, "instance"), ", it fails for ",
              Listed(counts, kCheckCount), ")");
  }
  StrAppend(&summary, ". The nearest, ", nearest.host_id, ", fails for ",
            Describe(nearest.shortfalls), ". ");
  for (const Fragmentation& each : diagnosis.fragmentation)
    StrAppend(&summary, Describe(each), ". ");
  return summary;
}

// Describes what the instance groups will do, without the remedy.
std::string DescribeGroups(const Diagnosis& diagnosis) {
  std::string summary = StrCat(GroupsHeadline(diagnosis), ". ");
  for (const GroupFinding& finding : diagnosis.groups) {
    const GroupText text = Describe(finding);
    StrAppend(&summary, "Group ", finding.group, " (", text.state, "): ", text.detail, ". ");
  }
  return summary;
}

}  // namespace

absl::string_view NameOf(Verdict verdict) {
  constexpr std::array kNames{"FITS", "HELD", "FULL", "NEVER_FITS", "CAPACITY_COMING"};
  return kNames[static_cast<size_t>(verdict)];
}

std::string Describe(const Fragmentation& fragmentation) {
  const auto& [resource, total, most, per_device] = fragmentation;
  const char* piece = per_device ? " on one device" : " on one host";
  if (resource == Resource::kGpu) {
    return StrCat(GpuAmount(total), " free, at most ", static_cast<double>(most) / kWholeGpu,
                  piece);
  }
  return StrCat(WithCommas(total), " ", InfoOf(resource).noun, " free, at most ", WithCommas(most),
                piece);
}

absl::string_view CauseOf(const Diagnosis& diagnosis) {
  if (const GroupFinding* group = diagnosis.DecidingGroup()) return CauseOf(*group);
  if (const Shortfall* shortfall = diagnosis.MainShortfall()) return NameOf(shortfall->check);
  return diagnosis.instances == 0 ? "NO_INSTANCES" : "";
}

std::string EcsReasonOf(const Diagnosis& diagnosis) {
  if (const Shortfall* shortfall = diagnosis.MainShortfall()) return EcsReasonOf(*shortfall);
  if (diagnosis.DecidingGroup() != nullptr) return "CAPACITY";
  return diagnosis.instances == 0 ? "NO ACTIVE INSTANCES" : "";
}

std::string RemedyOf(const Diagnosis& diagnosis) {
  if (diagnosis.verdict == Verdict::kFits) return "";
  // If no launch could help but an existing instance could, the remedy is on that instance.
  if (!diagnosis.groups.empty() && (VerdictOf(diagnosis.groups.front()) != Verdict::kNeverFits ||
                                    diagnosis.verdict == Verdict::kNeverFits)) {
    return Describe(diagnosis.groups.front()).remedy;
  }
  return diagnosis.nearest ? RemedyOnInstance(*diagnosis.nearest, diagnosis.verdict)
                           : "Start `berth agent` on a host, with this cluster's name.";
}

absl::string_view DetailsIn(absl::string_view summary, const Diagnosis& diagnosis) {
  if (diagnosis.verdict == Verdict::kFits) return "";
  if (!diagnosis.groups.empty()) return absl::StripPrefix(summary, GroupsHeadline(diagnosis));
  if (!diagnosis.nearest) return "";
  return absl::StripPrefix(summary, InstancesHeadline(diagnosis, *diagnosis.nearest));
}

std::string SummaryOf(const Diagnosis& diagnosis) {
  std::string summary = diagnosis.verdict == Verdict::kFits ? "It fits now."
                        : !diagnosis.groups.empty()         ? DescribeGroups(diagnosis)
                        : !diagnosis.nearest                ? "The cluster has no instances. "
                                                            : "";
  if (diagnosis.nearest && diagnosis.verdict != Verdict::kCapacityComing) {
    summary += DescribeInstances(diagnosis, *diagnosis.nearest);
  }
  summary += RemedyOf(diagnosis);
  absl::StripTrailingAsciiWhitespace(&summary);
  if (diagnosis.names_no_provider) {
    summary += " It names no capacity provider, so no machine is launched for it.";
  }
  if (diagnosis.tasks_ahead > 0) {
    StrAppend(&summary, " It is behind ", Counted(diagnosis.tasks_ahead, "task"),
              " with the same needs.");
  }
  return summary;
}

}  // namespace berth
