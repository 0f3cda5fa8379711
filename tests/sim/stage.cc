#include "tests/sim/stage.h"

#include "absl/strings/str_format.h"

namespace berth::sim {

Stage::Stage(const Options& options)
    : options(options),
      replicated(options.seed % 4 == 0 && !options.one_server),
      dice(options.seed) {
  const int percent = dice.OneOf({15, 30, 50, 90});
  size_t fault = 0;
  for (; fault < static_cast<size_t>(Fault::kLeaderDeposed); ++fault)
    allowed_[fault] = dice.Below(100) < percent;
  for (; fault < kFaults && replicated; ++fault) allowed_[fault] = !dice.OneIn(3);
  if (!dice.OneIn(3)) allowed_.set(static_cast<size_t>(Fault::kServerCrash));
}

void Stage::Advance(absl::Duration duration) {
  const absl::Duration end = elapsed_ + duration;
  for (absl::Duration due = timers_.NextDue(); due <= end; due = timers_.NextDue()) {
    if (breached()) return;
    elapsed_ = due;
    timers_.RunOne(due);
  }
  elapsed_ = end;
}

bool Stage::Strikes(Fault fault, absl::string_view victim, size_t one_in) {
  if (!Allows(fault) || !dice.OneIn(one_in)) return false;
  result.coverage.Count(fault);
  Note("FAULT", victim, ": ", NameOfFault(fault));
  return true;
}

void Stage::Trace(absl::string_view who, const std::string& text) {
  options.trace(absl::StrFormat("%9.4f  %-10s %s", absl::ToDoubleSeconds(elapsed_), who, text));
}

void Stage::Abandon(Promise promise, const std::string& text) {
  if (breached()) return;
  result.breach = absl::StrCat("check ", static_cast<int>(promise), ": ", text);
  Note("BREACH", result.breach);
}

}  // namespace berth::sim
