#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstddef>
#include <deque>
#include <utility>

namespace berth {

// A queue whose items belong to flows. Each flow keeps its order, and the flows take turns, so an
// item of a quiet flow waits for one item of each other flow and not for all of them.
template <typename Item>
class FairQueue {
 public:
  bool empty() const { return turns_.empty(); }

  void Push(size_t flow, Item item) {
    const auto [entry, is_new] = flows_.try_emplace(flow);
    if (is_new) turns_.push_back(flow);
    entry->second.push_back(std::move(item));
  }

  // Requires that the queue is not empty.
  Item Pop() {
    const auto flow = flows_.find(turns_.front());
    turns_.pop_front();
    Item item = std::move(flow->second.front());
    flow->second.pop_front();
    if (flow->second.empty()) {
      flows_.erase(flow);
    } else {
      turns_.push_back(flow->first);
    }
    return item;
  }

  // Returns null if the flow has no item.
  const Item* FirstOf(size_t flow) const {
    const auto found = flows_.find(flow);
    return found == flows_.end() ? nullptr : &found->second.front();
  }

 private:
  absl::flat_hash_map<size_t, std::deque<Item>> flows_;  // None is empty.
  std::deque<size_t> turns_;
};

}  // namespace berth
