#include "agent/runtime/docker/log_decoder.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/time/time.h>

#include <utility>

#include "base/status.h"

namespace berth::agent {
namespace {

constexpr size_t kHeaderBytes = 8;
constexpr char kStdoutStream = 1;
// Docker splits a longer line into records of exactly this size.
constexpr size_t kLogRecordBytes = 16 << 10;

size_t LengthInHeader(absl::string_view header) {
  size_t length = 0;
  for (const char byte : header.substr(4, 4))
    length = length << 8 | static_cast<unsigned char>(byte);
  return length;
}

// A terminal's records have no frames. Returns the size of the first, or 0 if it is not all there.
size_t SizeOfTerminalRecord(absl::string_view bytes) {
  const size_t space = bytes.find(' ');
  if (space == absl::string_view::npos) return 0;
  const size_t longest = space + 1 + kLogRecordBytes;
  const size_t newline = bytes.substr(0, longest).find('\n');
  if (newline != absl::string_view::npos) return newline + 1;
  return bytes.size() >= longest ? longest : 0;
}

}  // namespace

void LogDecoder::Decode(absl::string_view bytes, std::vector<OutputChunk>& chunks) {
  while (!bytes.empty()) {
    if (has_terminal_) frame_left_ = bytes.size();
    const absl::string_view piece =
        bytes.substr(0, frame_left_ > 0 ? frame_left_ : kHeaderBytes - header_.size());
    bytes.remove_prefix(piece.size());
    if (frame_left_ > 0) {
      if (chunks.empty() || chunks.back().is_stderr != is_stderr_) chunks.push_back({is_stderr_});
      absl::StrAppend(&chunks.back().data, piece);
      frame_left_ -= piece.size();
      continue;
    }
    absl::StrAppend(&header_, piece);
    if (header_.size() < kHeaderBytes) continue;
    is_stderr_ = header_[0] != kStdoutStream;
    frame_left_ = LengthInHeader(header_);
    header_.clear();
  }
}

absl::Status LogRecordDecoder::Pass(bool is_stderr, absl::string_view bytes, OnRecord on_record) {
  const size_t space = bytes.find(' ');
  absl::Time time;
  if (space == absl::string_view::npos ||
      !absl::ParseTime(absl::RFC3339_full, bytes.substr(0, space), &time, nullptr))
    return absl::UnknownError(bytes);
  const absl::string_view text = bytes.substr(space + 1);
  const bool is_ended = absl::EndsWith(text, "\n");
  const bool goes_on = !is_ended && text.size() == kLogRecordBytes;
  const bool is_last_piece =
      std::exchange(is_in_long_line_[is_stderr ? 1 : 0], goes_on) && !goes_on;
  if (is_last_piece && !is_ended && ends_long_lines_) {
    on_record({is_stderr, absl::ToUnixNanos(time), absl::StrCat(text, "\n")});
  } else {
    on_record({is_stderr, absl::ToUnixNanos(time), text, goes_on});
  }
  return absl::OkStatus();
}

absl::Status LogRecordDecoder::Decode(absl::string_view bytes, OnRecord on_record) {
  absl::StrAppend(&unread_, bytes);
  absl::string_view rest = unread_;
  const size_t header = has_terminal_ ? 0 : kHeaderBytes;
  while (rest.size() > header) {
    const size_t size = has_terminal_ ? SizeOfTerminalRecord(rest) : header + LengthInHeader(rest);
    if (size == 0 || size > rest.size()) break;
    if (size > header) {
      RETURN_IF_ERROR(Pass(!has_terminal_ && rest[0] != kStdoutStream,
                           rest.substr(header, size - header), on_record));
    }
    rest.remove_prefix(size);
  }
  unread_.erase(0, unread_.size() - rest.size());
  return absl::OkStatus();
}

absl::Status LogRecordDecoder::Finish(OnRecord on_record) {
  return has_terminal_ && !unread_.empty() ? Pass(/*is_stderr=*/false, unread_, on_record)
                                           : absl::OkStatus();
}

}  // namespace berth::agent
