#include "scheduler/placement/index/instance_selector.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/container/inlined_vector.h"

namespace berth {
namespace {

// An index takes about 100 bytes for each instance, so large clusters get fewer indexes.
constexpr size_t kMaxIndexEntries = 2'000'000;
constexpr size_t kFewestIndexes = 8;
constexpr size_t kMostIndexes = 128;
constexpr size_t kMaxWasteCounters = 4096;
// Adding an instance to an index costs about as much as stepping over this many.
constexpr size_t kChecksPerEntry = 4;

}  // namespace

// One search for a shape that names strategies. It finds the best instance of each bucket, and the
// best of those.
class InstanceSelector::Search {
 public:
  Search(InstanceSelector& selector, const InstanceIndex& index, const Shape& shape, FitTest fits)
      : selector_(selector),
        index_(index),
        shape_(shape),
        fits_(fits),
        need_(RoomNeeded(shape.reservation)) {}

  const Instance* Run(Random& random) {
    absl::InlinedVector<Bucket, 8> buckets;
    for (const auto& [bucket, root] : index_.buckets())
      buckets.push_back({root, BucketRank(bucket.values)});
    // The emptiest bucket comes first, so that it usually rules out the rest.
    if (shape_.random && buckets.size() > 1) {
      std::rotate(buckets.begin(), buckets.begin() + random() % buckets.size(), buckets.end());
    }
    if (!buckets.empty())
      std::iter_swap(buckets.begin(), std::ranges::min_element(buckets, {}, &Bucket::rank));
    for (const Bucket& bucket : buckets) {
      if (best_.instance == nullptr || bucket.rank < best_.rank) SearchBucket(bucket);
    }
    if (best_.instance != nullptr && shape_.random) DrawAmongEquals(random);
    return best_.instance;
  }

  size_t wasted_steps() const { return steps_ > 0 ? steps_ - 1 : 0; }

 private:
  // A rank is an instance's amount of each of the shape's preferences. The lowest rank is the best.
  using Rank = std::array<int32_t, 8>;

  struct Bucket {
    Slot root = kNoSlot;
    Rank rank{};  // Terms that vary within the bucket are 0, so no member has a lower rank.
  };

  struct Candidate {
    const Instance* instance = nullptr;
    Rank rank{};
    SortKey key;
    Bucket bucket;
  };

  Rank BucketRank(const std::vector<std::string>& values) {
    Rank rank{};
    auto value = values.begin();
    for (size_t term = 0; term < shape_.preferences.size(); ++term) {
      const Preference& preference = shape_.preferences[term];
      if (preference.kind != Preference::kCohortOnAttribute) continue;
      const auto& counts = selector_.spread_counts_.Of(shape_.cohort, preference.attribute);
      const auto count = counts.find(*value++);
      rank.at(term) = count == counts.end() ? 0 : count->second;
    }
    return rank;
  }

  // Returns the lower bound on an instance's rank that its sort key gives.
  Rank LeastRank(const Bucket& bucket, const SortKey& key) const {
    Rank rank = bucket.rank;
    auto amount = key.terms.begin();
    for (size_t term = 0; term < shape_.preferences.size(); ++term) {
      if (shape_.preferences[term].kind != Preference::kCohortOnAttribute) rank[term] = *amount++;
    }
    return rank;
  }

  // Returns the instance's true rank if the shape fits on it.
  std::optional<Rank> Try(Slot slot, Rank least) const {
    const std::optional<Site> site = fits_(slot);
    if (!site) return std::nullopt;
    for (size_t term = 0; term < shape_.preferences.size(); ++term) {
      if (shape_.preferences[term].kind != Preference::kCohortOnInstance) continue;
      least[term] = AmountOf(Preference::kCohortOnInstance, shape_, *site);
    }
    return least;
  }

  void SearchBucket(const Bucket& bucket) {
    index_.treap().Walk(bucket.root, {}, need_, [&](Slot slot, const SortKey& key) {
      const Rank least = LeastRank(bucket, key);
      if (best_.instance != nullptr && least >= best_.rank) return false;
      ++steps_;
      const Instance* instance = selector_.instances_[slot];
      const std::optional<Rank> rank = Try(slot, least);
      if (rank && (best_.instance == nullptr || *rank < best_.rank)) {
        best_ = {instance, *rank, key, bucket};
      }
      return rank != least;
    });
  }

  // Takes the first instance after a random point that is as good as the best. If there is none,
  // the search wraps round to the best itself.
  void DrawAmongEquals(Random& random) {
    const SortKey from{best_.key.terms, static_cast<uint32_t>(random())};
    index_.treap().Walk(best_.bucket.root, from, need_, [&](Slot slot, const SortKey& key) {
      if (key.terms != from.terms) return false;
      const Instance* instance = selector_.instances_[slot];
      if (Try(slot, LeastRank(best_.bucket, key)) != best_.rank) return true;
      best_.instance = instance;
      return false;
    });
  }

  InstanceSelector& selector_;
  const InstanceIndex& index_;
  const Shape& shape_;
  const FitTest fits_;
  const Resources need_;
  Candidate best_;
  size_t steps_ = 0;
};

InstanceSelector::InstanceSelector(const Cluster& cluster, const Subnets& subnets)
    : subnets_(subnets), spread_counts_(cluster) {
  for (const auto& [ordinal, instance] : cluster.instances) OnInstanceChanged(*instance);
}

void InstanceSelector::OnInstanceChanged(const Instance& instance) {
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

void InstanceSelector::OnTasksChanged(const Instance& instance, const std::string& cohort,
                                      int32_t change) {
  MarkStale(slots_.at(instance.ordinal));
  if (change != 0) spread_counts_.OnCohortChanged(cohort, instance, change);
}

void InstanceSelector::MarkStale(Slot slot) {
  for (auto& [key, index] : indexes_) index->MarkStale(slot);
}

const Instance* InstanceSelector::Choose(const std::shared_ptr<const Shape>& shape,
                                         ReservedForLookup reserved_for, const Aversion& aversion,
                                         Random& random) {
  const bool needs_gpus = !shape->reservation.gpus.empty();
  if (needs_gpus) TrackConstraints(*shape);
  const Instance* instance = nullptr;
  // A search that finds nothing has seen every instance that fits, so a second one accepts the
  // least disliked of those.
  std::optional<Aversion::Level> least_refused = Aversion::kNone;
  while (instance == nullptr && least_refused) {
    const Aversion::Level accepted = *std::exchange(least_refused, std::nullopt);
    const auto fits = [&](Slot slot) -> std::optional<Site> {
      const Instance& candidate = *instances_[slot];
      const Site site{candidate, candidate.usage, subnets_, reserved_for(candidate)};
      if (!Fit(*shape, site).empty()) return std::nullopt;
      const Aversion::Level level = aversion.LevelOf(candidate);
      if (level <= accepted) return site;
      least_refused = std::min(least_refused.value_or(level), level);
      return std::nullopt;
    };
    instance = ChooseAmong(shape, fits, random);
  }
  if (needs_gpus) mix_.Observe(shape, /*refused=*/instance == nullptr);
  return instance;
}

const Instance* InstanceSelector::ChooseAmong(const std::shared_ptr<const Shape>& shape,
                                              FitTest fits, Random& random) {
  InstanceIndex& index = IndexFor(shape);
  index.last_used = ++searches_;
  // Refreshing one entry is part of every placement.
  checks_ += kChecksPerEntry * (std::max<size_t>(index.Refresh(instances_, subnets_), 1) - 1);
  const Instance* instance = nullptr;
  size_t wasted_steps = 0;
  if (shape->packed) {
    instance = ChooseByGpuPacking(*shape, index, mix_, [&](Slot slot) {
      std::optional<Site> site = fits(slot);
      if (!site) ++wasted_steps;
      return site;
    });
  } else {
    Search search(*this, index, *shape, fits);
    instance = search.Run(random);
    wasted_steps = search.wasted_steps();
  }
  checks_ += wasted_steps;
  if (!index.filtered() && wasted_steps > 0) CountWaste(shape, wasted_steps);
  return instance;
}

Resources InstanceSelector::MostRoom() {
  Resources most;
  for (const auto& [key, index] : indexes_) {
    if (index->filtered()) continue;
    checks_ += kChecksPerEntry * index->Refresh(instances_, subnets_);
    for (const auto& [bucket, root] : index->buckets()) most.RaiseTo(index->treap().MostIn(root));
    return most;
  }
  most.amounts.fill(INT32_MAX);
  return most;
}

void InstanceSelector::LearnGpuRequest(const std::shared_ptr<const Shape>& shape) {
  TrackConstraints(*shape);
  mix_.Observe(shape, /*refused=*/false);
}

void InstanceSelector::TrackConstraints(const Shape& shape) {
  if (!mix_.Track(shape, slots_.size())) return;
  for (auto& [key, index] : indexes_) index->Regrade(instances_);
}

void InstanceSelector::CountWaste(const std::shared_ptr<const Shape>& shape, size_t steps) {
  if (wasted_steps_.size() >= kMaxWasteCounters) wasted_steps_.clear();
  if ((wasted_steps_[shape->filter_key] += steps) > kChecksPerEntry * slots_.size()) {
    wasted_steps_.erase(shape->filter_key);
    Build(shape->filter_key, shape, /*filtered=*/true);
  }
}

InstanceIndex& InstanceSelector::IndexFor(const std::shared_ptr<const Shape>& shape) {
  auto index = indexes_.find(shape->filter_key);
  if (index == indexes_.end()) index = indexes_.find(shape->order_key);
  return index != indexes_.end() ? *index->second
                                 : Build(shape->order_key, shape, /*filtered=*/false);
}

InstanceIndex& InstanceSelector::Build(const std::string& key,
                                       const std::shared_ptr<const Shape>& shape, bool filtered) {
  const size_t limit =
      std::clamp(kMaxIndexEntries / (instances_.size() + 1), kFewestIndexes, kMostIndexes);
  while (indexes_.size() >= limit) {
    indexes_.erase(std::min_element(
        indexes_.begin(), indexes_.end(),
        [](const auto& a, const auto& b) { return a.second->last_used < b.second->last_used; }));
  }
  InstanceIndex& index =
      *(indexes_[key] = std::make_unique<InstanceIndex>(shape, filtered, instances_.size(), mix_));
  index.last_used = ++searches_;
  return index;
}

}  // namespace berth
