#include "scheduler/jobs/job_demand.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "scheduler/scaling/pool.h"

namespace berth {
namespace {

// This is more than any plan launches machines for. It keeps the sums of counts from overflowing.
constexpr int64_t kMaxDemandPerShape = 1'000'000;

Venue* PostedIn(Lane& lane, const std::string& cluster) {
  for (Venue& venue : lane.venues) {
    if (venue.posted && venue.terms.cluster == cluster) return &venue;
  }
  return nullptr;
}

uint64_t ShapeIdOf(const Bid& bid, size_t part) { return bid.stand_ins[part].launch->shape_id; }

}  // namespace

int32_t MostSeatsFor(const Cluster& cluster, const Bid& bid, Placers& placers, Scaler& scaler) {
  const Seating seating = placers.For(cluster.name()).SeatIfEmpty(bid);
  int32_t machines = 0;  // The chosen instances that the scaler launched.
  int32_t more = 0;
  int32_t most = 0;
  for (size_t part = 0; part < bid.parts.size(); ++part) {
    const std::vector<const Instance*>& seats = seating.instances[part];
    const auto launched = static_cast<int32_t>(
        std::ranges::count_if(seats, [](const Instance* seat) { return !seat->machine.empty(); }));
    const int32_t limit =
        scaler.MostMachinesFor(*bid.stand_ins[part].launch, *bid.parts[part].shape);
    const int32_t missing = bid.parts[part].count - static_cast<int32_t>(seats.size());
    more += std::clamp(limit - launched, 0, missing);
    machines += launched;
    most += limit;
  }
  // A group that serves several parts is counted once for each, so the result may be too high.
  return seating.seated + std::clamp(most - machines, 0, more);
}

bool JobDemand::CanGrowFor(const Venue& venue) {
  const Cluster& cluster = *state_.FindCluster(venue.terms.cluster);
  const int32_t tasks = TasksIn(venue.bid.parts);
  return venue.posted && !ProvidersOf(state_, cluster).empty() &&
         (tasks == 1 || MostSeatsFor(cluster, venue.bid, placers_, scaler_) == tasks);
}

int64_t JobDemand::PiecesFor(const Lane& lane, const Venue& venue) {
  if (!CanGrowFor(venue)) return 0;
  int64_t pieces = lane.pieces;
  const JobQueue& queue = *state_.jobs().FindQueue(lane.needs->record.queue());
  if (const std::optional<int64_t> cpu = UnreservedCpu(state_.jobs(), queue)) {
    pieces = std::clamp<int64_t>((*cpu + lane.needs->cpu - 1) / lane.needs->cpu, 1, pieces);
  }
  for (const Venue* earlier = lane.venues.data(); earlier != &venue; ++earlier) {
    if (CanGrowFor(*earlier)) pieces = std::min(pieces, earlier->unserved);
  }
  return pieces;
}

void JobDemand::AddDemand(const Cluster& cluster, std::vector<Demand>& demand) {
  absl::flat_hash_map<uint64_t, int64_t> totals;  // By shape.
  for (auto& [key, lane] : lanes_.all()) {
    const Venue* venue = PostedIn(lane, cluster.name());
    const int64_t pieces = venue ? PiecesFor(lane, *venue) : 0;
    if (pieces <= 0) continue;
    const Bid& bid = venue->bid;
    Seating seating;
    if (TasksIn(bid.parts) > 1)
      seating = placers_.For(cluster.name()).SeatNow(bid, transaction_.now());
    seating.instances.resize(bid.parts.size());
    for (size_t part = 0; part < bid.parts.size(); ++part) {
      int64_t& total = totals[ShapeIdOf(bid, part)];
      const int64_t count =
          std::min(pieces * bid.parts[part].count - std::ssize(seating.instances[part]),
                   kMaxDemandPerShape - total);
      if (count <= 0) continue;
      total += count;
      demand.push_back({bid.stand_ins[part].launch, bid.parts[part].shape,
                        static_cast<int32_t>(count), bid.turn});
    }
  }
}

// Places single-task jobs only. The nodes of a multi-node job must start together, so the new
// machine is reserved for that job instead.
int32_t JobDemand::PlaceOn(const Instance& instance, const Demand& demand, int32_t count) {
  std::vector<std::shared_ptr<const JobNeeds>> candidates;
  for (auto& [key, lane] : lanes_.all()) {
    const Venue* venue = PostedIn(lane, instance.cluster);
    if (venue && TasksIn(venue->bid.parts) == 1 &&
        ShapeIdOf(venue->bid, 0) == demand.launch->shape_id) {
      candidates.push_back(lane.needs);
    }
  }
  const Site site{instance, instance.usage, state_.subnets()};
  int32_t placed = 0;
  for (; placed < count && Fit(*demand.shape, site).empty(); ++placed) {
    const Lane* first = nullptr;
    const Venue* its_venue = nullptr;
    for (const auto& needs : candidates) {
      Lane* lane = lanes_.Find(*needs);
      const Venue* venue = lane ? PostedIn(*lane, instance.cluster) : nullptr;
      if (venue == nullptr || (first != nullptr && its_venue->bid.turn < venue->bid.turn)) continue;
      std::tie(first, its_venue) = std::pair(lane, venue);
    }
    if (first == nullptr) break;
    lanes_.Accept(*first, *its_venue, {Grant(*demand.shape, site)});
  }
  return placed;
}

void JobDemand::OnPlanned(const Cluster& cluster, const std::vector<Demand>& demand,
                          const std::vector<Unserved>& unserved) {
  struct Tally {
    int64_t asked = 0;
    int64_t unserved = 0;
    int64_t unclaimed = 0;  // The part of `unserved` not yet assigned to a class.
  };
  absl::flat_hash_map<uint64_t, Tally> tallies;  // By shape.
  for (const Demand& each : demand) tallies[each.launch->shape_id].asked = each.count;
  for (const Unserved& each : unserved) {
    Tally& tally = tallies[demand[each.demand].launch->shape_id];
    tally.unserved = tally.unclaimed = each.count;
  }
  // Classes whose requests have the same key share a queue in the wait list, and some of them may
  // have asked for nothing in this cluster.
  absl::btree_map<absl::string_view, std::pair<const Bid*, bool>> scaled;
  for (auto& [key, lane] : lanes_.all()) {
    Venue* venue = PostedIn(lane, cluster.name());
    if (venue == nullptr) continue;
    const Bid& bid = venue->bid;
    const int64_t asked = PiecesFor(lane, *venue);
    int64_t pieces = 0;
    bool all_served = asked > 0;
    bool some_served = false;
    for (size_t part = 0; part < bid.parts.size(); ++part) {
      Tally& tally = tallies[ShapeIdOf(bid, part)];
      const int64_t count = bid.parts[part].count;
      const int64_t tasks = std::min(tally.unclaimed, asked * count);
      tally.unclaimed -= tasks;
      pieces = std::max(pieces, (tasks + count - 1) / count);
      all_served = all_served && tally.unserved == 0;
      some_served = some_served || (asked > 0 && tally.unserved < tally.asked);
    }
    bool& verdict = scaled.try_emplace(bid.key, &bid, false).first->second.second;
    verdict = verdict || (TasksIn(bid.parts) > 1 ? some_served : all_served);
    if (std::exchange(venue->unserved, pieces) == pieces) continue;
    for (const Venue& other : lane.venues) {
      if (&other > venue) scaler_.MarkDemand(other.terms.cluster);
    }
  }
  for (const auto& [key, entry] : scaled)
    placers_.SetScaled(cluster.name(), *entry.first, entry.second);
}

}  // namespace berth
