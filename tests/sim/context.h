#pragma once

#include <bitset>
#include <functional>
#include <string>

#include "absl/strings/str_cat.h"
#include "agent/core/timer_queue.h"
#include "tests/sim/simulation.h"
#include "tests/support/seeded_random.h"

namespace berth::sim {

// What all parts of a run share: the time, the random source, the trace and the result.
class Context {
 public:
  explicit Context(const Options& options);

  absl::Duration elapsed() const { return elapsed_; }
  agent::TimerId After(absl::Duration delay, std::function<void()> action) {
    return timers_.Add(elapsed_ + std::max(delay, absl::ZeroDuration()), std::move(action));
  }
  void Cancel(agent::TimerId id) { timers_.Cancel(id); }
  // Runs the timers that are due within `duration`, and stops early at a violation.
  void Advance(absl::Duration duration);

  // Each seed allows only some of the faults, so that common ones do not always mask a rare one.
  bool Allows(Fault fault) const { return faults_enabled && allowed_[static_cast<size_t>(fault)]; }
  // Decides whether the fault hits `victim` now. If it does, it is counted and traced.
  bool Inject(Fault fault, absl::string_view victim, size_t one_in = 1);
  void Cover(CoveragePoint point) { result.coverage.Count(point); }

  bool tracing() const { return options.trace != nullptr; }
  template <typename... Words>
  void Note(absl::string_view who, const Words&... words) {
    if (tracing()) Trace(who, absl::StrCat(words...));
  }

  template <typename... Words>
  void Fail(Invariant invariant, const Words&... words) {
    if (options.only.value_or(invariant) == invariant) Abandon(invariant, absl::StrCat(words...));
  }
  // Reports a violation after which the run cannot go on. Options::only never hides it.
  void Abandon(Invariant invariant, const std::string& text);
  bool failed() const { return !result.violation.empty(); }

  const Options& options;
  const bool replicated;  // Whether the run has three servers on etcd.
  SeededRandom rng;
  bool faults_enabled = false;
  Result result;

 private:
  void Trace(absl::string_view who, const std::string& text);

  absl::Duration elapsed_;
  agent::TimerQueue timers_;
  std::bitset<kFaults> allowed_;
};

// One machine's wall clock, which can be stepped. A step does not affect timers.
class WallClock final : public agent::Clock {
 public:
  explicit WallClock(Context& context) : context_(context) {}

  // Returns whole microseconds, as the server's own clock does.
  absl::Time Now() const override {
    return absl::FromUnixMicros(absl::ToUnixMicros(origin_ + context_.elapsed()));
  }
  agent::TimerId Schedule(absl::Duration delay, std::function<void()> callback) override {
    return context_.After(delay, std::move(callback));
  }
  void Cancel(agent::TimerId id) override { context_.Cancel(id); }

  void Step(absl::Duration by) { origin_ += by; }

 private:
  Context& context_;
  absl::Time origin_ = absl::FromUnixSeconds(1'800'000'000);
};

}  // namespace berth::sim
