#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <absl/strings/string_view.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

// Decoders of Docker's stream of output, which may be split at any byte. Without a terminal, each
// frame has a header of eight bytes: the stream, three zeros, and the big-endian length.
namespace berth::agent {

struct OutputChunk {
  bool is_stderr = false;
  std::string data;
};

// Gives the bytes as soon as they arrive.
class LogDecoder {
 public:
  explicit LogDecoder(bool has_terminal) : has_terminal_(has_terminal) {}

  void Decode(absl::string_view bytes, std::vector<OutputChunk>& chunks);

 private:
  const bool has_terminal_;
  std::string header_;
  size_t frame_left_ = 0;
  bool is_stderr_ = false;
};

// A line of a container's log, or a piece of a long one.
struct LogRecord {
  bool is_stderr = false;
  int64_t time = 0;  // In nanoseconds since 1970.
  absl::string_view text;
  bool goes_on = false;  // It is a piece of a long line, and not the last.
};

// Gives whole records, from a log that was asked for with timestamps.
class LogRecordDecoder {
 public:
  using OnRecord = absl::FunctionRef<void(const LogRecord&)>;

  // With `ends_long_lines`, the last piece of a long line gets a newline if it has none.
  explicit LogRecordDecoder(bool has_terminal, bool ends_long_lines = false)
      : has_terminal_(has_terminal), ends_long_lines_(ends_long_lines) {}

  // Both fail with the engine's own words, if it has written an error in place of a record.
  absl::Status Decode(absl::string_view bytes, OnRecord on_record);
  // Call it when the stream has ended properly.
  absl::Status Finish(OnRecord on_record);

 private:
  absl::Status Pass(bool is_stderr, absl::string_view bytes, OnRecord on_record);

  const bool has_terminal_;
  const bool ends_long_lines_;
  std::string unread_;
  std::array<bool, 2> is_in_long_line_{};  // For standard output and error.
};

}  // namespace berth::agent
