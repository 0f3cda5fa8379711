#include "scheduler/scaling/packer.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <tuple>

#include "scheduler/placement/fit/free_gpus.h"

namespace berth {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// In a group with more than twice this many types, only this many of the cheapest and this many of
// the best value are tried for each machine.
constexpr size_t kTypesOfEachKind = 5;

// Two prices that are closer than this count as equal.
constexpr double kTolerance = 1e-6;

// Returns the largest fraction of any one resource in `room` that `need` takes.
double ShareOf(const BasicResources<double>& need, const BasicResources<double>& room) {
  double share = 0;
  for (const Resource resource : kAllResources) {
    if (need[resource] > 0) share = std::max(share, need[resource] / room[resource]);
  }
  return share;
}

int64_t TasksIn(const Bin& bin) {
  int64_t tasks = 0;
  for (const Bin::Item& item : bin.load) tasks += item.count;
  return tasks;
}

}  // namespace

// The state of one call of Pack.
class Packer::Run {
 public:
  Run(Packer& packer, const Indexes& demands, Order order)
      : packer_(packer), order_(std::move(order)), worth_(packer.demand_.size(), kInfinity) {
    for (const Offering* offering : order_.offerings) rooms_.push_back(RoomOf(Bin(*offering)));
    for (const size_t demand : demands) {
      for (size_t index = 0; index < rooms_.size(); ++index) {
        if (Hosts(index, demand)) worth_[demand] = std::min(worth_[demand], CostOn(index, demand));
      }
      if (worth_[demand] < kInfinity) seeds_.push_back(demand);
    }
    std::ranges::stable_sort(seeds_, {}, [&](size_t demand) {
      return std::pair(packer.demand_[demand].position.negated_priority,
                       order_.in_queue_order ? 0 : -worth_[demand]);
    });
  }

  std::vector<Bin> Pack() && {
    while (HasRoom()) {
      std::erase_if(seeds_, [&](size_t demand) { return packer_.left(demand) == 0; });
      if (seeds_.empty()) break;
      const std::optional<Bin> best = BestFor(seeds_.front());
      // The seed's subnets have run out of addresses.
      if (!best) {
        seeds_.erase(seeds_.begin());
        continue;
      }
      Repeat(*best);
    }
    if (ending_ && (ending_->cost < spent_ - kTolerance || packer_.Left(seeds_) > 0)) EndEarly();
    return std::move(bins_);
  }

 private:
  // A way to finish the plan: one machine that takes all the work that the first `after` machines
  // leave.
  struct Ending {
    size_t after;
    Bin bin;
    double cost;
  };

  bool HasRoom() const { return std::ssize(bins_) < order_.limit; }

  bool Hosts(size_t offering, size_t demand) const {
    return CanHost(*order_.offerings[offering], *packer_.demand_[demand].shape, packer_.subnets_);
  }

  double CostOn(size_t offering, size_t demand) const {
    return order_.offerings[offering]->price * ShareOf(packer_.needs_[demand], rooms_[offering]);
  }

  bool IsEmptier(const Offering& one, const Offering& other) {
    return order_.zones[one.zone] < order_.zones[other.zone];
  }

  // Returns, for each type that can take the seed, its offering in the emptiest zone that can.
  Indexes CandidatesFor(size_t seed) {
    Indexes candidates;
    for (size_t index = 0; index < order_.offerings.size(); ++index) {
      const Offering& offering = *order_.offerings[index];
      const Offering* last = candidates.empty() ? nullptr : order_.offerings[candidates.back()];
      if (last == nullptr || last->type != offering.type) {
        if (Hosts(index, seed)) candidates.push_back(index);
      } else if (IsEmptier(offering, *last) && Hosts(index, seed)) {
        candidates.back() = index;
      }
    }
    if (candidates.size() <= 2 * kTypesOfEachKind) return candidates;
    const auto price = [&](size_t index) { return order_.offerings[index]->price; };
    std::ranges::stable_sort(candidates, {}, price);
    std::stable_sort(candidates.begin() + kTypesOfEachKind, candidates.end(),
                     [&](size_t a, size_t b) {
                       return order_.fewest ? price(a) > price(b)
                                            : CostOn(a, seed) < CostOn(b, seed) - kTolerance;
                     });
    candidates.resize(2 * kTypesOfEachKind);
    return candidates;
  }

  std::optional<Bin> BestFor(size_t seed) {
    const int64_t left = packer_.Left(seeds_);
    std::optional<Bin> best;
    double best_yield = 0;
    for (const size_t index : CandidatesFor(seed)) {
      Bin bin(*order_.offerings[index]);
      packer_.TryAssign(bin, {seed, 1}, /*take_addresses=*/false);
      packer_.TryFill(bin, seeds_);
      const double price = bin.offering->price;
      if (TasksIn(bin) == left && (!ending_ || spent_ + price < ending_->cost)) {
        ending_ = {bins_.size(), bin, spent_ + price};
      }
      double worth = 0;
      for (const Bin::Item& item : bin.load) worth += worth_[item.demand] * item.count;
      const double yield = order_.fewest ? worth : worth / price;
      const bool tied = best && std::abs(yield - best_yield) <= kTolerance * best_yield;
      if (tied ? TasksIn(bin) > TasksIn(*best) : !best || yield > best_yield) {
        best = std::move(bin);
        best_yield = yield;
      }
    }
    return best;
  }

  // Returns the offering of the pattern's type in the emptiest zone where all of its load can go.
  const Offering& ZoneFor(const Bin& pattern) {
    const Offering* best = pattern.offering;
    for (size_t index = 0; index < order_.offerings.size(); ++index) {
      const Offering& offering = *order_.offerings[index];
      if (offering.type != best->type || !IsEmptier(offering, *best)) continue;
      const auto hosted = [&](const Bin::Item& item) { return Hosts(index, item.demand); };
      if (std::ranges::all_of(pattern.load, hosted)) best = &offering;
    }
    return *best;
  }

  // The last few machines are chosen one by one, since a smaller or a larger type may end better.
  void Repeat(const Bin& pattern) {
    absl::btree_map<size_t, int32_t> totals;
    for (const Bin::Item& item : pattern.load) totals[item.demand] += item.count;
    const auto lasts = [&](const auto& total) { return packer_.left(total.first) >= total.second; };
    const int64_t tasks = TasksIn(pattern);
    int64_t left = packer_.Left(seeds_);
    for (bool whole = true; whole && HasRoom();) {
      Bin bin(ZoneFor(pattern));
      for (const Bin::Item& item : pattern.load) whole &= packer_.Assign(bin, item);
      if (bin.load.empty()) return;
      ++order_.zones[bin.offering->zone];
      spent_ += bin.offering->price;
      bins_.push_back(std::move(bin));
      left -= tasks;
      whole &= left >= 4 * tasks && std::ranges::all_of(totals, lasts);
    }
  }

  void EndEarly() {
    const auto undone = bins_.begin() + static_cast<std::ptrdiff_t>(ending_->after);
    // A trial takes no addresses, so it may have counted on more than there were.
    const auto lacks_addresses = [&](const Bin::Item& item) {
      return packer_.left(item.demand) > 0 && !packer_.demand_[item.demand].shape->subnets.empty();
    };
    if (std::ranges::any_of(ending_->bin.load, lacks_addresses)) return;
    std::for_each(undone, bins_.end(), [&](const Bin& bin) { packer_.Unload(bin); });
    bins_.erase(undone, bins_.end());
    for (const Bin::Item& item : ending_->bin.load) packer_.left_[item.demand] -= item.count;
    bins_.push_back(std::move(ending_->bin));
  }

  Packer& packer_;
  Order order_;
  std::vector<Amounts> rooms_;  // By offering.
  std::vector<double> worth_;   // By demand: the least that one task's share of a machine costs.
  Indexes seeds_;
  std::vector<Bin> bins_;
  double spent_ = 0;
  std::optional<Ending> ending_;
};

Packer::Packer(std::span<const Demand> demand, const Subnets& subnets) : demand_(demand) {
  bool needs_addresses = false;
  for (const Demand& each : demand) {
    needs_.emplace_back().Add(each.shape->reservation.resources);
    left_.push_back(each.count);
    needs_addresses |= !each.shape->subnets.empty();
  }
  if (needs_addresses) subnets_ = subnets;
}

int64_t Packer::Left(const Indexes& demands) const {
  int64_t tasks = 0;
  for (const size_t demand : demands) tasks += left_[demand];
  return tasks;
}

Packer::Amounts Packer::RoomOf(const Bin& bin) {
  const Instance& instance = *bin.instance;
  Amounts room;
  room.Add(instance.capacity).Add(bin.usage.resources, -1);
  room[Resource::kGpu] = instance.gpus.empty() ? 0 : FreeGpus(instance, bin.usage).total_milli();
  return room;
}

int32_t Packer::TryAssign(Bin& bin, Bin::Item item, bool take_addresses) {
  const Demand& demand = demand_[item.demand];
  const Site site{*bin.instance, bin.usage, subnets_};
  int32_t assigned = 0;
  for (; assigned < item.count && Fit(*demand.shape, site).empty(); ++assigned) {
    const Placement placement = Grant(*demand.shape, site);
    bin.usage.Add(*demand.task_template, placement);
    if (take_addresses && placement.interface) subnets_.Take(placement.interface->address);
  }
  if (assigned == 0) return 0;
  if (bin.load.empty() || bin.load.back().demand != item.demand) bin.load.push_back({item.demand});
  bin.load.back().count += assigned;
  return assigned;
}

bool Packer::Assign(Bin& bin, Bin::Item item) {
  const int32_t assigned = TryAssign(bin, {item.demand, std::min(item.count, left_[item.demand])},
                                     /*take_addresses=*/true);
  left_[item.demand] -= assigned;
  return assigned == item.count;
}

void Packer::Unload(const Bin& bin) {
  for (const Bin::Item& item : bin.load) left_[item.demand] += item.count;
}

void Packer::TryFill(Bin& bin, const Indexes& demands) {
  std::vector<Bin::Item> open;
  for (const size_t demand : demands) open.push_back({demand, left_[demand]});
  for (const Bin::Item& item : bin.load) {
    const auto same = std::ranges::find(open, item.demand, &Bin::Item::demand);
    if (same != open.end()) same->count -= item.count;
  }
  const Amounts size = RoomOf(Bin(*bin.instance));
  while (true) {
    const Amounts room = RoomOf(bin);
    std::erase_if(open, [&](const Bin::Item& item) {
      return item.count <= 0 || !room.Covers(needs_[item.demand]);
    });
    if (open.empty()) return;
    Amounts weights{};
    for (const Resource resource : kAllResources) {
      if (size[resource] > 0) weights[resource] = room[resource] / size[resource] / size[resource];
    }
    const auto appeal = [&](const Bin::Item& item) {
      const Amounts& need = needs_[item.demand];
      double match = 0;
#pragma GCC unroll 8
      for (const Resource resource : kAllResources) match += need[resource] * weights[resource];
      return std::tuple(-demand_[item.demand].position.negated_priority, need.gpu_milli() > 0,
                        match);
    };
    Bin::Item* best = nullptr;
    decltype(appeal(open[0])) most;
    for (Bin::Item& item : open) {
      const auto each = appeal(item);
      if (best == nullptr || each > most) std::tie(best, most) = std::pair(&item, each);
    }
    // Small tasks are added several at once, up to a quarter of the room.
    const double handful = 0.25 / ShareOf(needs_[best->demand], room);
    const auto count = static_cast<int32_t>(std::clamp(handful, 1.0, 1.0 * best->count));
    const bool all = TryAssign(bin, {best->demand, count}, /*take_addresses=*/false) == count;
    best->count = all ? best->count - count : 0;
  }
}

void Packer::Fill(Bin& bin, const Indexes& demands) {
  Bin trial = bin;
  trial.load.clear();
  TryFill(trial, demands);
  for (const Bin::Item& item : trial.load) Assign(bin, item);
}

std::vector<Bin> Packer::Pack(const Indexes& demands, Order order) {
  return Run(*this, demands, std::move(order)).Pack();
}

int32_t Packer::LowerBound(const Indexes& demands,
                           std::span<const Offering* const> offerings) const {
  Amounts total;
  for (const size_t demand : demands) total.Add(needs_[demand], left_[demand]);
  Amounts most;
  for (const Offering* offering : offerings) most.RaiseTo(RoomOf(Bin(*offering)));
  return static_cast<int32_t>(std::min(std::ceil(ShareOf(total, most) - kTolerance), 1e9));
}

}  // namespace berth
