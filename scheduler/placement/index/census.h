#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <map>
#include <vector>

#include "model/state.h"
#include "scheduler/placement/fit/fit.h"

namespace berth {

// Groups a cluster's instances into those that Fit cannot tell apart. A question about the whole
// fleet, such as why nothing fits, is then asked of one instance in each group, and its answer is
// still exact. A full fleet of a few types has few groups, however many instances it has.
class Census {
 public:
  struct Group {
    const Instance* first = nullptr;  // The oldest of them.
    int32_t size = 0;
  };
  using Instances = absl::flat_hash_set<const Instance*>;

  explicit Census(const Cluster& cluster) : cluster_(cluster) {}

  // Call it when the instance or its tasks have changed. The groups catch up when they are used.
  void MarkStale(const Instance& instance);

  // Returns the groups for this shape, in no order. Each instance in `apart` is a group of its own.
  // The caller must put those there that bar the shape or have room reserved, if it minds either.
  std::vector<Group> GroupsFor(const Shape& shape, const Instances& apart = {});

 private:
  struct Grouping {
    absl::flat_hash_map<size_t, absl::btree_map<uint32_t, const Instance*>> members;  // By hash.
    absl::flat_hash_map<uint32_t, size_t> hashes;                                     // By ordinal.
    absl::flat_hash_set<uint32_t> stale;
  };

  const Grouping& CatchUp(FitInputs inputs);

  const Cluster& cluster_;
  std::map<FitInputs, Grouping> groupings_;
};

}  // namespace berth
