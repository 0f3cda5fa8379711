#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "server/rpc/call.h"
#include "server/rpc/steps.h"

namespace berth {

// The items of a request that one step has yet to handle.
class StepItems {
 public:
  // What one step may cost, in the units of scheduler/core/budget.h.
  static constexpr int32_t kBudget = 128;

  StepItems(int first, int count) : next_(first), count_(count) {}

  // Returns the next item's index, which costs one unit, or nothing once the step is over.
  std::optional<int> Take() {
    return next_ < count_ && budget_-- > 0 ? std::optional(next_++) : std::nullopt;
  }
  void Charge(int32_t cost) { budget_ -= cost; }
  int next() const { return next_; }

 private:
  int next_;
  const int count_;
  int32_t budget_ = kBudget;
};

// Returns the step that answers a call which names `count` items, a step's worth of them at a time.
//
// In each step, `handle` is called with the Call, the StepItems and a response, to whose lists it
// adds. It must be safe to repeat: if the history that a step needs is not cached, what the step
// has added is thrown away, and its items are handled again.
template <typename Response, typename Handle>
Steps::Step AnswerInSteps(Call& call, int count, Reply reply, Handle handle) {
  return [call, count, reply = std::move(reply), handle = std::move(handle),
          response = std::unique_ptr<Response>(), next = 0]() mutable {
    Overlay& history = call.steps.history();
    history.GatherMisses();
    auto part = std::make_unique<Response>();
    StepItems items(next, count);
    absl::Status status = handle(call, items, *part);
    if (history.has_missed()) return Steps::kMore;
    if (!status.ok()) {
      reply(std::move(status));
      return Steps::kDone;
    }
    if (response == nullptr) {
      response = std::move(part);
    } else {
      response->MergeFrom(*part);
    }
    next = items.next();
    if (next < count) return Steps::kMore;
    reply(std::move(response));
    return Steps::kDone;
  };
}

}  // namespace berth
