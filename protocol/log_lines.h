#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "berth/agent/v1/output.pb.h"

// Containers' output, in the form in which agents send it and the log store keeps it.
namespace berth {

// A longer line is split. This is also the size of CloudWatch's largest event.
inline constexpr size_t kMaxLogLineBytes = size_t{256} << 10;

// The runtime id of a simulated container begins with this. Most have no output, and no stream.
inline constexpr absl::string_view kSimulatedContainerPrefix = "simulated-";

// The numbers are stored.
enum class LineKind : uint8_t { kStdout = 0, kStderr = 1, kNotice = 2 };

struct LogLine {
  bool is_ended() const { return !text.empty() && text.back() == '\n'; }
  absl::string_view without_newline() const {
    return text.substr(0, text.size() - (is_ended() ? 1 : 0));
  }

  LineKind kind = LineKind::kStdout;
  int64_t time = 0;        // In microseconds since 1970.
  absl::string_view text;  // It has no newline if it was split, or was never ended.
};

// Consecutive lines of one container, whose times never go back.
class LogLines {
 public:
  // A writer begins another block at this size, so that a reader never decodes much that it skips.
  static constexpr size_t kFullBytes = size_t{256} << 10;

  LogLines() = default;
  // No line gets a time before `earliest`.
  explicit LogLines(int64_t earliest) : earliest_(earliest) {}

  // Returns DATA_LOSS unless `data` is a result of Encode.
  static absl::StatusOr<LogLines> Decode(absl::string_view data);
  std::string Encode() const;
  // Sets the chunk's data, and the fields that describe it.
  void EncodeTo(agent::v1::LogChunk& chunk) const;

  // Adds a line of up to kMaxLogLineBytes.
  void Add(const LogLine& line);
  // Adds a piece of a line, which goes on with the last one if that is not ended and has room.
  void AddPiece(const LogLine& piece);
  // Adds any bytes, as one piece for each line in them.
  void AddText(LineKind kind, int64_t time, absl::string_view text);

  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  bool full() const { return text_.size() + entries_.size() * sizeof(Entry) >= kFullBytes; }
  LogLine operator[](size_t index) const {
    const uint32_t begin = index == 0 ? 0 : entries_[index - 1].end;
    const Entry& entry = entries_[index];
    return {entry.kind, entry.time, {text_.data() + begin, entry.end - begin}};
  }
  int64_t last_time() const { return empty() ? earliest_ : entries_.back().time; }

  // The text of all lines, for a search that skips those in which it finds nothing.
  absl::string_view text() const { return text_; }
  // Returns the index of the line that has this byte of the text, or size() if it is past the end.
  size_t IndexAt(size_t offset) const;
  // Returns the index of the first line with this time or a later one, or size() if there is none.
  size_t IndexFrom(int64_t time) const;

 private:
  struct Entry {
    int64_t time;
    uint32_t end;
    LineKind kind;
  };

  int64_t earliest_ = 0;
  std::string text_;
  std::vector<Entry> entries_;
};

}  // namespace berth
