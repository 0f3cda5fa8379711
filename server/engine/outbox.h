#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"

namespace berth {

// Holds back everything that would reveal the state, such as replies and orders to agents, until
// the state that it was made from is durable. Effects run in the order in which they were added.
class Outbox {
 public:
  using Effect = absl::AnyInvocable<void()>;

  void Add(Effect effect) { open_.push_back(std::move(effect)); }
  bool has_unsealed() const { return !open_.empty(); }

  // Marks the effects that have been added so far as depending on the commits up to `sequence`.
  void Seal(uint64_t sequence) {
    if (!open_.empty()) sealed_.push_back({sequence, std::exchange(open_, {})});
  }

  // Returns the number of the latest commit that is known to be durable. For an effect that is
  // running, that includes the commit which it waited for.
  uint64_t durable_sequence() const { return durable_sequence_; }

  // `wait` runs before effects are released, and may block until something else is durable too.
  void BeforeRelease(std::function<void()> wait) { before_release_ = std::move(wait); }

  void Release(uint64_t durable_sequence) {
    durable_sequence_ = durable_sequence;
    if (before_release_ && !sealed_.empty()) before_release_();
    for (; !sealed_.empty() && sealed_.front().sequence <= durable_sequence; sealed_.pop_front()) {
      for (Effect& effect : sealed_.front().effects) effect();
    }
  }

 private:
  struct Sealed {
    uint64_t sequence;
    std::vector<Effect> effects;
  };

  std::vector<Effect> open_;
  std::deque<Sealed> sealed_;
  uint64_t durable_sequence_ = 0;
  std::function<void()> before_release_;
};

}  // namespace berth
