#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace berth::usage {

// Keeps the first few of any number of items, by the order of `Item::ComesBefore`.
template <typename Item>
class TopList {
 public:
  // Requires a size of at least 1.
  explicit TopList(size_t size) : size_(size) {}

  void Offer(Item item) {
    ++offered_;
    if (heap_.size() == size_) {
      if (!item.ComesBefore(heap_.front())) return;
      std::ranges::pop_heap(heap_, &Item::ComesBefore);
      heap_.pop_back();
    }
    heap_.push_back(std::move(item));
    std::ranges::push_heap(heap_, &Item::ComesBefore);
  }

  int64_t offered() const { return offered_; }

  // Returns the items in order, and leaves none.
  std::vector<Item> Take() {
    std::ranges::sort_heap(heap_, &Item::ComesBefore);
    return std::exchange(heap_, {});
  }

 private:
  size_t size_;
  int64_t offered_ = 0;
  std::vector<Item> heap_;  // The last in the order is at the front.
};

}  // namespace berth::usage
