#include "agent/runtime/simulated/simulated_output.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <utility>

namespace berth::agent {
namespace {

// The cursor is the number of pieces that have been read, of which the text is the first.
class SimulatedReader final : public OutputReader {
 public:
  SimulatedReader(Clock& clock, SimulatedOutput output, const OutputRequest& request,
                  std::function<void()> on_ready)
      : clock_(clock),
        text_(std::move(output.text)),
        pieces_(1 + output.lines),
        lines_per_second_(request.follow ? output.lines_per_second : 0),
        on_ready_(std::move(on_ready)),
        last_time_(request.last_time),
        pause_(clock) {
    if (!absl::SimpleAtoi(request.cursor, &next_)) next_ = 0;
  }

  State state() const override { return is_paused_ ? State::kEmpty : State::kFullOrEnded; }

  Batch Take() override {
    Batch batch{LogLines(last_time_)};
    const int64_t now = clock_.NowMicros();
    std::string line;
    const uint64_t end =
        lines_per_second_ > 0 ? std::min(pieces_, next_ + lines_per_second_) : pieces_;
    for (; next_ < end && !batch.lines.full(); ++next_) {
      const uint64_t noise = next_ * 0x9E3779B97F4A7C15;
      line.clear();
      absl::StrAppend(&line, "level=info step=", absl::Dec(next_, absl::kZeroPad12), " loss=0.",
                      absl::Dec((noise >> 40) % 1'000'000, absl::kZeroPad6),
                      " batch=", absl::Hex(noise >> 8 & 0xFFFF'FFFF, absl::kZeroPad8),
                      " msg=\"the optimizer has finished one step\"\n");
      batch.lines.AddText(LineKind::kStdout, now, next_ == 0 ? text_ : line);
    }
    last_time_ = batch.lines.last_time();
    batch.cursor = absl::StrCat(next_);
    if (next_ >= pieces_) batch.end = absl::OkStatus();
    if (lines_per_second_ > 0) {
      next_batch_at_ += absl::Seconds(batch.lines.size()) / lines_per_second_;
      pause_.Set(next_batch_at_ - clock_.Now(), [this] {
        is_paused_ = false;
        on_ready_();
      });
      is_paused_ = next_batch_at_ > clock_.Now();
    }
    return batch;
  }

  void StopFollowing() override {
    lines_per_second_ = 0;
    is_paused_ = false;
  }

 private:
  Clock& clock_;
  const std::string text_;
  const uint64_t pieces_;
  uint64_t lines_per_second_;
  const std::function<void()> on_ready_;
  uint64_t next_ = 0;
  int64_t last_time_;
  absl::Time next_batch_at_ = clock_.Now();
  bool is_paused_ = false;
  Timer pause_;
};

}  // namespace

std::unique_ptr<OutputReader> ReadSimulatedOutput(Clock& clock, SimulatedOutput output,
                                                  const OutputRequest& request,
                                                  std::function<void()> on_ready) {
  return std::make_unique<SimulatedReader>(clock, std::move(output), request, std::move(on_ready));
}

}  // namespace berth::agent
