#include "scheduler/placement/explain/diagnosis.h"

#include <algorithm>
#include <tuple>

#include "scheduler/placement/fit/free_gpus.h"

namespace berth {
namespace {

// How far a site is from fitting a shape. The members are compared in order, and less is nearer.
struct Distance {
  auto operator<=>(const Distance&) const = default;

  int permanent_failures = 0;
  bool closed = false;  // An operator closed it, so this is the least likely to end soon.
  bool agent_away = false;
  bool lacks_room = false;
  int failures = 0;
  double missing_fraction = 0;
  uint32_t ordinal = 0;
};

Verdict VerdictAt(const Distance& distance) {
  if (distance.permanent_failures > 0) return Verdict::kNeverFits;
  if (distance.failures == 0) return Verdict::kFits;
  return distance.lacks_room && !distance.agent_away && !distance.closed ? Verdict::kFull
                                                                         : Verdict::kHeld;
}

// Without `gpus`, which cost more to find, no GPU counts as free.
Resources FreeAt(const Site& site, const std::optional<FreeGpus>& gpus) {
  Resources free = site.FreeScalars();
  if (gpus) free[Resource::kGpu] = gpus->total_milli();
  return free;
}

// Sums what is free on the instances that lack nothing but room.
class FragmentationFinder {
 public:
  explicit FragmentationFinder(const Reservation& need)
      : need_(need.resources),
        one_share_(need.gpus.size() == 1 && need.gpus[0].request.share_milli > 0) {}

  void Add(const Site& site, const std::optional<FreeGpus>& gpus, int32_t count) {
    Resources free = FreeAt(site, gpus);
    if (gpus && !one_share_) free[Resource::kGpu] = gpus->whole_devices() * kWholeGpu;
    total_.Add(free, count);
    if (gpus && one_share_) free[Resource::kGpu] = gpus->largest_share_milli();
    most_.RaiseTo(free);
  }

  std::vector<Fragmentation> Find() const {
    std::vector<Fragmentation> found;
    const auto check = [&](Resource resource, bool per_device) {
      if (InfoOf(resource).measures_size && total_[resource] >= need_[resource] &&
          most_[resource] < need_[resource]) {
        found.push_back({resource, total_[resource], most_[resource], per_device});
      }
    };
    check(Resource::kGpu, one_share_);
    for (const Resource resource : kScalarResources) check(resource, /*per_device=*/false);
    return found;
  }

 private:
  const Resources need_;
  const bool one_share_;
  ResourceTotals total_;
  Resources most_;
};

double MissingFractionWith(const std::optional<FreeGpus>& gpus, const Shape& shape,
                           const Site& site) {
  const Resources& need = shape.reservation.resources;
  const Resources free = FreeAt(site, gpus);
  double sum = 0;
#pragma GCC unroll 8
  for (const Resource resource : kAllResources) {
    if (!InfoOf(resource).measures_size || need[resource] <= free[resource]) continue;
    sum += static_cast<double>(need[resource] - free[resource]) / need[resource];
  }
  return sum;
}

std::optional<FreeGpus> GpusFor(const Shape& shape, const Site& site) {
  if (shape.reservation.gpus.empty()) return std::nullopt;
  return std::make_optional<FreeGpus>(site.instance, site.usage);
}

}  // namespace

Verdict VerdictOf(const GroupFinding& finding) {
  const outlook::Reason& reason = finding.reason;
  if (std::holds_alternative<outlook::MachineComing>(reason) ||
      std::holds_alternative<outlook::LaunchDue>(reason)) {
    return Verdict::kCapacityComing;
  }
  const auto* misfit = std::get_if<outlook::TaskMisfit>(&reason);
  const bool may_pass = std::holds_alternative<outlook::LaunchFailed>(reason) ||
                        std::holds_alternative<outlook::AtLimit>(reason) ||
                        (misfit != nullptr && misfit->lacks_only_address());
  return may_pass ? Verdict::kFull : Verdict::kNeverFits;
}

const GroupFinding* Diagnosis::DecidingGroup() const {
  return !groups.empty() && VerdictOf(groups.front()) == verdict ? &groups.front() : nullptr;
}

const Shortfall* Diagnosis::MainShortfall() const {
  if (const GroupFinding* group = DecidingGroup()) {
    return group->shortfalls().empty() ? nullptr : &group->shortfalls().front();
  }
  if (!nearest) return nullptr;
  // A failure that stopping tasks would not cure matters more than the others.
  const auto permanent = std::ranges::find_if(nearest->shortfalls, &Shortfall::permanent);
  return permanent != nearest->shortfalls.end() ? &*permanent : &nearest->shortfalls.front();
}

double MissingFraction(const Shape& shape, const Site& site) {
  return MissingFractionWith(GpusFor(shape, site), shape, site);
}

Diagnosis Diagnose(const Shape& shape, std::span<const AlikeSites> sites) {
  Diagnosis diagnosis;
  FragmentationFinder fragmentation(shape.reservation);
  const Site* nearest = nullptr;
  Distance least;
  for (const AlikeSites& alike : sites) {
    const Site& site = alike.site;
    diagnosis.instances += alike.count;
    const Checks failed = Fit(shape, site);
    for (int index = 0; index < kCheckCount; ++index) {
      diagnosis.failing[index] += failed.Has(static_cast<Check>(index)) ? alike.count : 0;
    }

    Distance distance{
        .closed = failed.Has(Check::kCordon),
        .agent_away = failed.Has(Check::kAgent),
        .lacks_room = !(failed - kClosedChecks - Checks{Check::kReservedRoom}).empty(),
        .failures = failed.size(),
        .ordinal = site.instance.ordinal};
    // The costly terms only add to the distance, so most sites are ruled out without them.
    const auto could_be_nearest = [&] { return nearest == nullptr || distance < least; };
    const bool lacks_only_room = (failed - kRoomChecks).empty();
    if (!lacks_only_room && !could_be_nearest()) continue;
    const std::optional<FreeGpus> gpus = GpusFor(shape, site);
    if (lacks_only_room) fragmentation.Add(site, gpus, alike.count);
    distance.missing_fraction = MissingFractionWith(gpus, shape, site);
    if (!could_be_nearest()) continue;
    distance.permanent_failures = PermanentFailures(shape, site, failed).size();
    if (could_be_nearest()) std::tie(nearest, least) = std::pair(&site, distance);
  }
  if (nearest == nullptr) return diagnosis;
  diagnosis.verdict = VerdictAt(least);
  if (diagnosis.verdict == Verdict::kFits) return diagnosis;
  diagnosis.nearest = {nearest->instance.id, nearest->instance.host_id,
                       Shortfalls(shape, *nearest)};
  diagnosis.fragmentation = fragmentation.Find();
  return diagnosis;
}

}  // namespace berth
