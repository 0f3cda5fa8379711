#include "scheduler/placement/fit/diagnosis.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/listing.h"
#include "base/text.h"
#include "scheduler/placement/fit/free_gpus.h"

namespace berth {
namespace {

using absl::StrAppend;
using absl::StrCat;

// How far a site is from fitting a shape. The members are compared in order, and less is nearer.
struct Distance {
  auto operator<=>(const Distance&) const = default;

  int permanent_failures = 0;
  bool closed = false;  // An operator closed it, so this is the least likely to end soon.
  bool agent_away = false;
  bool lacks_room = false;
  int failures = 0;
  double missing_fraction = 0;
};

Verdict VerdictAt(const Distance& distance) {
  if (distance.permanent_failures > 0) return Verdict::kNeverFits;
  if (distance.failures == 0) return Verdict::kFits;
  return distance.lacks_room && !distance.agent_away && !distance.closed ? Verdict::kFull
                                                                         : Verdict::kHeld;
}

// The free amounts of one resource, on the instances that lack nothing but room.
struct FreeAmounts {
  void Add(int64_t free, int64_t in_one_piece) {
    total += free;
    most = std::max(most, in_one_piece);
  }
  bool IsFragmentedFor(int64_t need) const { return total >= need && most < need; }

  int64_t total = 0;
  int64_t most = 0;
};

// Finds the resources of which the cluster has enough in total, but no instance has enough.
class Fragmentation {
 public:
  explicit Fragmentation(const Reservation& need)
      : need_(need), one_share_(need.gpus.size() == 1 && need.gpus[0].request.share_milli > 0) {}

  void Add(const Site& site, const std::optional<FreeGpus>& room) {
    cpu_.Add(site.free_cpu(), site.free_cpu());
    memory_.Add(site.free_memory_mib(), site.free_memory_mib());
    if (!room) return;
    const int64_t whole = int64_t{room->whole_devices()} * kWholeGpu;
    gpu_.Add(one_share_ ? room->total_milli() : whole,
             one_share_ ? room->largest_share_milli() : whole);
  }

  std::vector<std::string> Describe() const {
    std::vector<std::string> lines;
    if (gpu_.IsFragmentedFor(need_.GpuMilli())) {
      lines.push_back(StrCat(GpuAmount(gpu_.total), " free, at most ",
                             static_cast<double>(gpu_.most) / kWholeGpu,
                             one_share_ ? " on one device" : " on one host"));
    }
    const auto add = [&](const FreeAmounts& amounts, int64_t need, absl::string_view noun) {
      if (!amounts.IsFragmentedFor(need)) return;
      lines.push_back(StrCat(WithCommas(amounts.total), noun, " free, at most ",
                             WithCommas(amounts.most), " on one host"));
    };
    add(cpu_, need_.cpu, " CPU units");
    add(memory_, need_.memory_mib, " MiB of memory");
    return lines;
  }

 private:
  const Reservation& need_;
  const bool one_share_;
  FreeAmounts cpu_;
  FreeAmounts memory_;
  FreeAmounts gpu_;
};

double MissingFractionWith(const std::optional<FreeGpus>& gpus, const Shape& shape,
                           const Site& site) {
  const auto missing = [](int32_t need, int32_t free) {
    return need > free ? static_cast<double>(need - free) / need : 0.0;
  };
  const Reservation& need = shape.reservation;
  const double sum =
      missing(need.cpu, site.free_cpu()) + missing(need.memory_mib, site.free_memory_mib());
  return gpus ? sum + missing(need.GpuMilli(), gpus->total_milli()) : sum;
}

std::optional<FreeGpus> GpusFor(const Shape& shape, const Site& site) {
  if (shape.reservation.gpus.empty()) return std::nullopt;
  return std::make_optional<FreeGpus>(site.instance, site.usage);
}

// Returns a check's name for use in a sentence: "GPU", "memory" or "distinct instance".
std::string Label(Check check) {
  const absl::string_view name = NameOf(check);
  if (name.size() == 3) return std::string(name);
  return absl::AsciiStrToLower(absl::StrReplaceAll(name, {{"_", " "}}));
}

std::string RemedyFor(const Diagnosis& diagnosis) {
  const std::string& host = diagnosis.nearest->host_id;
  std::vector<std::string> differences;
  std::vector<std::string> to_free;
  std::string actions;
  bool lacks_address = false;
  for (const Shortfall& shortfall : diagnosis.nearest->shortfalls) {
    lacks_address |= shortfall.check == Check::kAddress;
    if (shortfall.permanent) {
      differences.push_back(shortfall.wanted);
    } else if (kActionChecks.Has(shortfall.check)) {
      StrAppend(&actions, actions.empty() ? "" : " ", shortfall.wanted, ".");
    } else {
      to_free.push_back(shortfall.wanted);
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
  if (diagnosis.verdict == Verdict::kHeld) {
    return StrCat("Wait for that task to start, queue this one with a higher priority, or add an ",
                  "instance like ", host, ".");
  }
  return StrCat("Free ", Listed(to_free, kCheckCount), " on ", host,
                " by stopping tasks or letting them end; or add an instance like it.");
}

// Describes why the existing instances do not fit, without the remedy.
std::string DescribeInstances(const Diagnosis& diagnosis) {
  const bool permanent = std::ranges::any_of(diagnosis.nearest->shortfalls, &Shortfall::permanent);
  std::string summary = permanent ? "No instance could hold it, even when empty"
                        : diagnosis.verdict == Verdict::kHeld
                            ? "The instances that could hold it are not taking it now"
                            : "No instance has room for it now";
  if (diagnosis.instances > 1) {
    std::vector<std::string> counts;
    for (int index = 0; index < kCheckCount; ++index) {
      if (diagnosis.failing[index] == 0) continue;
      counts.push_back(
          StrCat(Label(static_cast<Check>(index)), " on ", WithCommas(diagnosis.failing[index])));
    }
    StrAppend(&summary, " (of ", Counted(diagnosis.instances, "instance"), ", it fails for ",
              Listed(counts, kCheckCount), ")");
  }
  StrAppend(&summary, ". The nearest, ", diagnosis.nearest->host_id, ", fails for ",
            Describe(diagnosis.nearest->shortfalls), ". ");
  for (const std::string& line : diagnosis.fragmentation) StrAppend(&summary, line, ". ");
  return summary;
}

// Returns the first failure that stopping tasks would not cure, or else the first failure.
const Shortfall* MainShortfall(const Diagnosis& diagnosis) {
  if (!diagnosis.nearest) return nullptr;
  const std::vector<Shortfall>& shortfalls = diagnosis.nearest->shortfalls;
  const auto permanent = std::ranges::find_if(shortfalls, &Shortfall::permanent);
  return permanent != shortfalls.end() ? &*permanent : &shortfalls.front();
}

}  // namespace

absl::string_view NameOf(Verdict verdict) {
  constexpr std::array kNames{"FITS", "HELD", "FULL", "NEVER_FITS", "CAPACITY_COMING"};
  return kNames[static_cast<size_t>(verdict)];
}

absl::string_view Diagnosis::Cause() const {
  if (!groups.empty() && groups.front().verdict == verdict) return groups.front().cause;
  if (const Shortfall* shortfall = MainShortfall(*this)) return NameOf(shortfall->check);
  return instances == 0 ? "NO_INSTANCES" : "";
}

absl::string_view Diagnosis::EcsReason() const {
  if (!groups.empty() && groups.front().verdict == verdict) {
    const std::vector<Shortfall>& shortfalls = groups.front().shortfalls;
    return shortfalls.empty() ? "CAPACITY" : shortfalls.front().ecs_reason;
  }
  if (const Shortfall* shortfall = MainShortfall(*this)) return shortfall->ecs_reason;
  return instances == 0 ? "NO ACTIVE INSTANCES" : "";
}

std::string Describe(const std::vector<Shortfall>& shortfalls) {
  std::vector<std::string> details;
  for (const Shortfall& shortfall : shortfalls) {
    details.push_back(StrCat(Label(shortfall.check), " (", shortfall.detail, ")"));
  }
  return Listed(details, kCheckCount);
}

double MissingFraction(const Shape& shape, const Site& site) {
  return MissingFractionWith(GpusFor(shape, site), shape, site);
}

Diagnosis Diagnose(const Shape& shape, std::span<const Site> sites) {
  Diagnosis diagnosis{.instances = static_cast<int32_t>(sites.size())};
  Fragmentation fragmentation(shape.reservation);
  const Site* nearest = nullptr;
  Distance least;
  for (const Site& site : sites) {
    const Checks failed = Fit(shape, site);
    for (int index = 0; index < kCheckCount; ++index) {
      diagnosis.failing[index] += failed.Has(static_cast<Check>(index)) ? 1 : 0;
    }

    Distance distance{
        .closed = failed.Has(Check::kCordon),
        .agent_away = failed.Has(Check::kAgent),
        .lacks_room = !(failed - kClosedChecks - Checks{Check::kReservedRoom}).empty(),
        .failures = failed.size()};
    // The costly terms only add to the distance, so most sites are ruled out without them.
    const auto could_be_nearest = [&] { return nearest == nullptr || distance < least; };
    const bool lacks_only_room = (failed - kRoomChecks).empty();
    if (!lacks_only_room && !could_be_nearest()) continue;
    const std::optional<FreeGpus> gpus = GpusFor(shape, site);
    if (lacks_only_room) fragmentation.Add(site, gpus);
    distance.missing_fraction = MissingFractionWith(gpus, shape, site);
    if (!could_be_nearest()) continue;
    distance.permanent_failures = PermanentFailures(shape, site, failed).size();
    if (could_be_nearest()) std::tie(nearest, least) = std::pair(&site, distance);
  }
  if (nearest == nullptr) {
    diagnosis.remedy = "Start `berth agent` on a host, with this cluster's name.";
    diagnosis.summary = "The cluster has no instances. " + diagnosis.remedy;
    return diagnosis;
  }
  diagnosis.verdict = VerdictAt(least);
  if (diagnosis.verdict == Verdict::kFits) {
    diagnosis.summary = "It fits now.";
    return diagnosis;
  }
  diagnosis.nearest = {nearest->instance.id, nearest->instance.host_id,
                       Shortfalls(shape, *nearest)};
  diagnosis.fragmentation = fragmentation.Describe();
  diagnosis.remedy = RemedyFor(diagnosis);
  diagnosis.summary = DescribeInstances(diagnosis) + diagnosis.remedy;
  return diagnosis;
}

void SummarizeWithGroups(Diagnosis& diagnosis) {
  const bool coming = diagnosis.verdict == Verdict::kCapacityComing;
  const GroupFinding& first = diagnosis.groups.front();
  std::string summary = coming ? "Capacity is coming. "
                        : first.verdict == Verdict::kNeverFits
                            ? "Nothing is launched for it. "
                            : "No machine can be launched for it now. ";
  for (const GroupFinding& finding : diagnosis.groups) {
    StrAppend(&summary, "Group ", finding.group, " (", finding.state, "): ", finding.detail, ". ");
  }
  if (diagnosis.nearest && !coming) summary += DescribeInstances(diagnosis);
  // If no launch could help but an existing instance could, that instance's remedy stays.
  if (first.verdict != Verdict::kNeverFits || diagnosis.verdict == Verdict::kNeverFits) {
    diagnosis.remedy = first.remedy;
  }
  diagnosis.summary = std::string(absl::StripTrailingAsciiWhitespace(summary + diagnosis.remedy));
}

}  // namespace berth
