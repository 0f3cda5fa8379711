#pragma once

#include <absl/container/flat_hash_map.h>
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
    if (values_.size() >= sweep_at_) {
      absl::erase_if(values_, [](const auto& entry) {
        return std::ranges::all_of(entry.second, &std::weak_ptr<const T>::expired);
      });
      sweep_at_ = 2 * values_.size() + kFirstSweep;
    }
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

  static constexpr size_t kFirstSweep = 64;

  absl::flat_hash_map<size_t, Alike> values_;
  size_t sweep_at_ = kFirstSweep;
};

}  // namespace berth
