#pragma once

#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"

namespace berth {

// Lets equal immutable values share one copy for as long as anybody uses it.
template <typename T>
class Interner {
 public:
  std::shared_ptr<const T> Find(absl::string_view key) const {
    const auto found = values_.find(key);
    return found == values_.end() ? nullptr : found->second.lock();
  }

  std::shared_ptr<const T> Add(absl::string_view key, T value) {
    if (values_.size() >= sweep_at_) {
      absl::erase_if(values_, [](const auto& entry) { return entry.second.expired(); });
      sweep_at_ = 2 * values_.size() + kFirstSweep;
    }
    auto shared = std::make_shared<const T>(std::move(value));
    values_[key] = shared;
    return shared;
  }

  // Visits the values that are in use, in no particular order.
  template <typename Visit>
  void ForEach(Visit visit) const {
    for (const auto& [key, weak] : values_) {
      if (const std::shared_ptr<const T> value = weak.lock()) visit(*value);
    }
  }

 private:
  static constexpr size_t kFirstSweep = 64;

  absl::flat_hash_map<std::string, std::weak_ptr<const T>> values_;
  size_t sweep_at_ = kFirstSweep;
};

}  // namespace berth
