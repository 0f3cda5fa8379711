#include "agent/runtime/simulated/simulated_output.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <utility>

namespace berth::agent {
namespace {

// The cursor is the number of pieces that have been read, of which the text is the first.
class SimulatedOutput final : public OutputReader {
 public:
  SimulatedOutput(const Clock& clock, std::string text, uint64_t lines,
                  const OutputRequest& request)
      : clock_(clock), text_(std::move(text)), pieces_(1 + lines), last_time_(request.last_time) {
    if (!absl::SimpleAtoi(request.cursor, &next_)) next_ = 0;
  }

  State state() const override { return State::kFullOrEnded; }

  Batch Take() override {
    Batch batch{LogLines(last_time_)};
    const int64_t now = clock_.NowMicros();
    std::string line;
    for (; next_ < pieces_ && !batch.lines.full(); ++next_) {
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
    return batch;
  }

 private:
  const Clock& clock_;
  const std::string text_;
  const uint64_t pieces_;
  uint64_t next_ = 0;
  int64_t last_time_;
};

}  // namespace

std::unique_ptr<OutputReader> ReadSimulatedOutput(const Clock& clock, std::string text,
                                                  uint64_t lines, const OutputRequest& request) {
  return std::make_unique<SimulatedOutput>(clock, std::move(text), lines, request);
}

}  // namespace berth::agent
