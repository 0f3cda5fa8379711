#include "scheduler/placement/placer.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "scheduler/placement/gpu_packing.h"

namespace berth {
namespace {

// An index takes about 100 bytes for each instance, so large clusters get fewer indexes.
constexpr size_t kMaxEntriesInViews = 2'000'000;
constexpr size_t kFewestViews = 8;
constexpr size_t kMostViews = 128;
constexpr size_t kMaxWasteCounters = 4096;

}  // namespace

// One search for a shape that names strategies. It finds the best instance of each bucket, and the
// best of those.
class Placer::Search {
 public:
  Search(Placer& placer, const View& view, const Shape& shape, HoldLookup held_for)
      : placer_(placer),
        view_(view),
        shape_(shape),
        held_for_(held_for),
        need_(RoomNeeded(shape.reservation)) {}

  const Instance* Run(Random& random) {
    absl::InlinedVector<Cell, 8> cells;
    for (const auto& [cell, root] : view_.cells()) cells.push_back({root, CellRank(cell.values)});
    // The emptiest cell comes first, so that it usually rules out the rest.
    if (shape_.random && cells.size() > 1) {
      std::rotate(cells.begin(), cells.begin() + random() % cells.size(), cells.end());
    }
    if (!cells.empty())
      std::iter_swap(cells.begin(), std::ranges::min_element(cells, {}, &Cell::rank));
    for (const Cell& cell : cells) {
      if (best_.instance == nullptr || cell.rank < best_.rank) SearchCell(cell);
    }
    if (best_.instance != nullptr && shape_.random) DrawAmongEquals(random);
    return best_.instance;
  }

  size_t wasted_steps() const { return steps_ > 0 ? steps_ - 1 : 0; }

 private:
  // A rank is an instance's amount of each of the shape's preferences. The lowest rank is the best.
  using Rank = std::array<int32_t, 8>;

  struct Cell {
    Slot root = kNoSlot;
    Rank rank{};  // Terms that vary within the bucket are 0, so no member has a lower rank.
  };

  struct Candidate {
    const Instance* instance = nullptr;
    Rank rank{};
    SortKey key;
    Cell cell;
  };

  Rank CellRank(const std::vector<std::string>& values) {
    Rank rank{};
    auto value = values.begin();
    for (size_t term = 0; term < shape_.preferences.size(); ++term) {
      const Preference& preference = shape_.preferences[term];
      if (preference.kind != Preference::kCohortOnAttribute) continue;
      const auto& counts = placer_.spread_counts_.Of(shape_.cohort, preference.attribute);
      const auto count = counts.find(*value++);
      rank.at(term) = count == counts.end() ? 0 : count->second;
    }
    return rank;
  }

  // Returns the lower bound on an instance's rank that its sort key gives.
  Rank LeastRank(const Cell& cell, const SortKey& key) const {
    Rank rank = cell.rank;
    auto amount = key.terms.begin();
    for (size_t term = 0; term < shape_.preferences.size(); ++term) {
      if (shape_.preferences[term].kind != Preference::kCohortOnAttribute) rank[term] = *amount++;
    }
    return rank;
  }

  // Returns the instance's true rank if the shape fits on it.
  std::optional<Rank> Try(const Instance& instance, Rank least) const {
    const Site site = placer_.SiteOf(instance, held_for_);
    if (!Fit(shape_, site).empty()) return std::nullopt;
    for (size_t term = 0; term < shape_.preferences.size(); ++term) {
      if (shape_.preferences[term].kind != Preference::kCohortOnInstance) continue;
      least[term] = AmountOf(Preference::kCohortOnInstance, shape_, site);
    }
    return least;
  }

  void SearchCell(const Cell& cell) {
    view_.forest().Walk(cell.root, {}, need_, [&](Slot slot, const SortKey& key) {
      const Rank least = LeastRank(cell, key);
      if (best_.instance != nullptr && least >= best_.rank) return false;
      ++steps_;
      const Instance* instance = placer_.instances_[slot];
      const std::optional<Rank> rank = Try(*instance, least);
      if (rank && (best_.instance == nullptr || *rank < best_.rank)) {
        best_ = {instance, *rank, key, cell};
      }
      return rank != least;
    });
  }

  // Takes the first instance after a random point that is as good as the best. If there is none,
  // the search wraps round to the best itself.
  void DrawAmongEquals(Random& random) {
    const SortKey from{best_.key.terms, static_cast<uint32_t>(random())};
    view_.forest().Walk(best_.cell.root, from, need_, [&](Slot slot, const SortKey& key) {
      if (key.terms != from.terms) return false;
      const Instance* instance = placer_.instances_[slot];
      if (Try(*instance, LeastRank(best_.cell, key)) != best_.rank) return true;
      best_.instance = instance;
      return false;
    });
  }

  Placer& placer_;
  const View& view_;
  const Shape& shape_;
  const HoldLookup held_for_;
  const Room need_;
  Candidate best_;
  size_t steps_ = 0;
};

Placer::Placer(const Cluster& cluster, const Subnets& subnets)
    : subnets_(subnets), spread_counts_(cluster) {
  for (const auto& [ordinal, instance] : cluster.instances) OnInstanceChanged(*instance);
}

void Placer::OnInstanceChanged(const Instance& instance) {
  const auto [entry, is_new] = slots_.try_emplace(instance.ordinal);
  if (is_new && free_slots_.empty()) {
    entry->second = static_cast<Slot>(instances_.size());
    instances_.emplace_back();
  } else if (is_new) {
    entry->second = free_slots_.back();
    free_slots_.pop_back();
  }
  const Slot slot = entry->second;
  instances_[slot] = instance.active ? &instance : nullptr;
  MarkStale(slot);
  spread_counts_.OnAttributesChanged(instance);
  if (!instance.active) {
    free_slots_.push_back(slot);
    slots_.erase(entry);
  }
}

void Placer::OnTasksChanged(const Instance& instance, const std::string& cohort, int32_t change) {
  MarkStale(slots_.at(instance.ordinal));
  if (change != 0) spread_counts_.OnBooking(cohort, instance, change);
}

void Placer::MarkStale(Slot slot) {
  for (auto& [key, view] : views_) view->MarkStale(slot);
}

const Instance* Placer::Choose(const std::shared_ptr<const Shape>& shape, HoldLookup held_for,
                               Random& random) {
  const bool needs_gpus = !shape->reservation.gpus.empty();
  if (needs_gpus) FollowConstraints(*shape);
  View& view = ViewFor(shape);
  view.last_used = ++searches_;
  view.Refresh(instances_, subnets_);
  const Instance* instance = nullptr;
  size_t wasted_steps = 0;
  if (shape->packed) {
    instance = Pack(*shape, view, mix_, [&](Slot slot) -> std::optional<Site> {
      const Site site = SiteOf(*instances_[slot], held_for);
      if (Fit(*shape, site).empty()) return site;
      ++wasted_steps;
      return std::nullopt;
    });
  } else {
    Search search(*this, view, *shape, held_for);
    instance = search.Run(random);
    wasted_steps = search.wasted_steps();
  }
  if (!view.filtered() && wasted_steps > 0) CountWaste(shape, wasted_steps);
  if (needs_gpus) mix_.Observe(shape, /*refused=*/instance == nullptr);
  return instance;
}

void Placer::Recall(const std::shared_ptr<const Shape>& shape) {
  FollowConstraints(*shape);
  mix_.Observe(shape, /*refused=*/false);
}

void Placer::FollowConstraints(const Shape& shape) {
  if (!mix_.Follow(shape, slots_.size())) return;
  for (auto& [key, view] : views_) view->Regrade(instances_);
}

Site Placer::SiteOf(const Instance& instance, HoldLookup held_for) const {
  return {instance, instance.usage, subnets_, held_for(instance)};
}

void Placer::CountWaste(const std::shared_ptr<const Shape>& shape, size_t steps) {
  if (wasted_steps_.size() >= kMaxWasteCounters) wasted_steps_.clear();
  // Adding an instance to a view costs about as much as stepping over four.
  if ((wasted_steps_[shape->filter_key] += steps) > 4 * slots_.size()) {
    wasted_steps_.erase(shape->filter_key);
    Build(shape->filter_key, shape, /*filtered=*/true);
  }
}

View& Placer::ViewFor(const std::shared_ptr<const Shape>& shape) {
  auto view = views_.find(shape->filter_key);
  if (view == views_.end()) view = views_.find(shape->order_key);
  return view != views_.end() ? *view->second : Build(shape->order_key, shape, /*filtered=*/false);
}

View& Placer::Build(const std::string& key, const std::shared_ptr<const Shape>& shape,
                    bool filtered) {
  const size_t limit =
      std::clamp(kMaxEntriesInViews / (instances_.size() + 1), kFewestViews, kMostViews);
  while (views_.size() >= limit) {
    views_.erase(std::min_element(views_.begin(), views_.end(), [](const auto& a, const auto& b) {
      return a.second->last_used < b.second->last_used;
    }));
  }
  View& view = *(views_[key] = std::make_unique<View>(shape, filtered, instances_.size(), mix_));
  view.last_used = ++searches_;
  return view;
}

}  // namespace berth
