#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/inlined_vector.h>
#include <absl/hash/hash.h>
#include <absl/strings/string_view.h>

#include <algorithm>
#include <memory>
#include <utility>

namespace berth {

// Lets equal immutable values share one copy for as long as anybody uses it. Two values are equal
// if their members `encoded` are. Only hashes of those are kept here, since they can be large.
template <typename T>
class Interner {
 public:
  std::shared_ptr<const T> Find(absl::string_view encoded) const {
    const auto found = values_.find(absl::HashOf(encoded));
    if (found == values_.end()) return nullptr;
    for (const std::weak_ptr<const T>& weak : found->second) {
      std::shared_ptr<const T> value = weak.lock();
      if (value != nullptr && value->encoded == encoded) return value;
    }
    return nullptr;
  }

  std::shared_ptr<const T> Add(T value) {
    Sweep();
    auto shared = std::make_shared<const T>(std::move(value));
    Alike& alike = values_[absl::HashOf(absl::string_view(shared->encoded))];
    const auto unused = std::ranges::find_if(alike, &std::weak_ptr<const T>::expired);
    (unused == alike.end() ? alike.emplace_back() : *unused) = shared;
    return shared;
  }

  // Visits the values that are in use, in no particular order.
  template <typename Visit>
  void ForEach(Visit visit) const {
    for (const auto& [hash, alike] : values_) {
      for (const std::weak_ptr<const T>& weak : alike) {
        if (const std::shared_ptr<const T> value = weak.lock()) visit(*value);
      }
    }
  }

 private:
  using Alike = absl::InlinedVector<std::weak_ptr<const T>, 1>;

  // Drops unused entries, a few for each new one, so that no call has to look at them all.
  void Sweep() {
    auto next = values_.upper_bound(swept_);
    for (int step = 0; step < 2 && next != values_.end(); ++step) {
      swept_ = next->first;
      const bool unused = std::ranges::all_of(next->second, &std::weak_ptr<const T>::expired);
      next = unused ? values_.erase(next) : std::next(next);
    }
    if (next == values_.end()) swept_ = 0;
  }

  absl::btree_map<size_t, Alike> values_;
  size_t swept_ = 0;  // The hash that the sweep has reached.
};

}  // namespace berth
