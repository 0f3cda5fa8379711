#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "scheduler/core/resource_treap.h"
#include "scheduler/placement/fit/fit.h"
#include "scheduler/placement/gpu/gpu_grade.h"

namespace berth {

// What an instance is sorted by.
struct SortKey {
  auto operator<=>(const SortKey&) const = default;

  std::array<int32_t, 4> terms{};
  uint32_t tie = 0;  // This is unique within a tree.
};

// Returns an instance's value for a preference that depends on that instance alone.
int32_t AmountOf(Preference::Kind kind, const Shape& shape, const Site& site);

// Returns the least room that the reservation can be placed in. Having it is necessary, but not
// sufficient.
Resources RoomNeeded(const Reservation& reservation);

// Returns what is free at the site. For GPUs, that is the most that is free in one piece.
Resources RoomAt(const Site& site);

// The instances of a cluster that take work, sorted in the order that some shapes prefer them. The
// index catches up with changes only when it is used.
//
// A general index serves every shape with its order key. It counts no cohort's tasks, so an
// instance's sort key is only a lower bound, and a search has to look past instances that run tasks
// of the cohort. A filtered index serves the shapes with its filter key. It counts their cohort,
// and leaves out the instances that they cannot use whatever their size.
class InstanceIndex {
 public:
  // What the instances in one tree have in common.
  struct Bucket {
    auto operator<=>(const Bucket&) const = default;

    GpuGrade grade;  // This is set only if the shape is packed.
    // These are the values of the attributes that the shape spreads over.
    std::vector<std::string> values;
  };
  using Buckets = absl::btree_map<Bucket, Slot>;  // Each maps to the root of its tree.

  InstanceIndex(std::shared_ptr<const Shape> shape, bool filtered, size_t slots, const GpuMix& mix);

  bool filtered() const { return filtered_; }
  const Buckets& buckets() const { return buckets_; }
  const ResourceTreap<SortKey>& treap() const { return treap_; }

  void MarkStale(Slot slot);
  // Marks the instances whose grade has changed because the GPU mix now tracks other constraints.
  void Regrade(std::span<const Instance* const> instances);

  // Catches up with the stale slots. `instances` is indexed by slot, and is null where a slot is
  // free. Returns how many there were.
  size_t Refresh(std::span<const Instance* const> instances, const Subnets& subnets);

  uint64_t last_used = 0;

 private:
  struct Entry {
    bool stale = false;
    bool listed = false;
    uint64_t attribute_class = 0;
    Bucket bucket;
  };

  void RefreshSlot(Slot slot, const Instance* instance, const Subnets& subnets);
  bool Admits(const Site& site) const;
  SortKey KeyOf(const Site& site) const;

  const std::shared_ptr<const Shape> shape_;
  const bool filtered_;
  const GpuMix& mix_;
  Buckets buckets_;
  ResourceTreap<SortKey> treap_;
  std::vector<Entry> entries_;
  std::vector<Slot> stale_;
};

}  // namespace berth
