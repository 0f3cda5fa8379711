#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <vector>

#include "absl/functional/function_ref.h"
#include "model/resources.h"

namespace berth {

// An instance's small, reusable number within its cluster's index.
using Slot = uint32_t;
inline constexpr Slot kNoSlot = std::numeric_limits<Slot>::max();

// What an instance is sorted by.
struct SortKey {
  auto operator<=>(const SortKey&) const = default;

  std::array<int32_t, 4> terms{};
  uint32_t tie = 0;  // This is unique within a tree.
};

// A set of sorted trees of instances. Each node also knows the most that any instance below it has
// free of each resource, so a search for the first instance with enough room skips whole subtrees
// that have too little of something.
//
// The trees are treaps whose priorities are a hash of the slot, so their form does not depend on
// the order of past changes. A slot is in at most one tree, and the caller keeps the roots.
class ResourceTreap {
 public:
  void Insert(Slot& root, Slot slot, const SortKey& key, const Resources& room);
  void Erase(Slot& root, Slot slot);

  bool Unchanged(Slot slot, const SortKey& key, const Resources& room) const {
    return nodes_[slot].key == key && nodes_[slot].room == room;
  }

  // Visits in order the instances from `from` on that have at least `need`, until `visit` returns
  // false. Returns whether it reached the end.
  bool Walk(Slot root, const SortKey& from, const Resources& need,
            absl::FunctionRef<bool(Slot, const SortKey&)> visit) const;

 private:
  struct Node {
    SortKey key;
    Resources room;
    Resources most;
    Slot left = kNoSlot;
    Slot right = kNoSlot;
  };

  void Link(Slot& root, Slot slot);
  void Split(Slot root, const SortKey& key, Slot& before, Slot& after);
  Slot Join(Slot before, Slot after);
  void Summarize(Slot slot);

  std::vector<Node> nodes_;
};

}  // namespace berth
