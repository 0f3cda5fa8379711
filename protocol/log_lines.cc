#include "protocol/log_lines.h"

#include <algorithm>
#include <utility>

#include "base/compression.h"
#include "base/status.h"

namespace berth {
namespace {

constexpr int kLineKindBits = 2;
// A block that was full has at most a few more lines, so this only stops a damaged one.
constexpr size_t kLargestDecodedBytes = size_t{8} << 20;

}  // namespace

absl::StatusOr<LogLines> LogLines::Decode(absl::string_view data) {
  ASSIGN_OR_RETURN(const std::string bytes, Decompress(data, kLargestDecodedBytes));
  agent::v1::LogLines stored;
  const auto damaged = [] { return absl::DataLossError("its lines are not valid"); };
  if (!stored.ParseFromString(bytes) || stored.sizes_size() != stored.time_steps_size())
    return damaged();
  LogLines lines;
  lines.text_ = std::move(*stored.mutable_text());
  lines.entries_.reserve(stored.sizes_size());
  uint64_t time = 0;
  uint64_t end = 0;
  for (int index = 0; index < stored.sizes_size(); ++index) {
    const uint32_t size = stored.sizes(index);
    const auto kind = static_cast<LineKind>(size % (1 << kLineKindBits));
    time += stored.time_steps(index);
    end += size >> kLineKindBits;
    if (kind > LineKind::kNotice) return damaged();
    lines.entries_.push_back({static_cast<int64_t>(time), static_cast<uint32_t>(end), kind});
  }
  if (end != lines.text_.size()) return damaged();
  return lines;
}

std::string LogLines::Encode() const {
  agent::v1::LogLines stored;
  stored.set_text(text_);
  Entry previous{};
  for (const Entry& entry : entries_) {
    stored.add_sizes((entry.end - previous.end) << kLineKindBits |
                     static_cast<uint32_t>(entry.kind));
    stored.add_time_steps(entry.time - previous.time);
    previous = entry;
  }
  return Compress(stored.SerializeAsString());
}

void LogLines::EncodeTo(agent::v1::LogChunk& chunk) const {
  chunk.set_last_time(last_time());
  if (empty()) return;
  chunk.set_lines(static_cast<uint32_t>(size()));
  chunk.set_text_bytes(static_cast<uint32_t>(text_.size()));
  chunk.set_first_time(entries_.front().time);
  chunk.set_data(Encode());
}

void LogLines::Add(const LogLine& line) {
  text_.append(line.text.data(), line.text.size());
  entries_.push_back(
      {std::max(line.time, last_time()), static_cast<uint32_t>(text_.size()), line.kind});
}

void LogLines::AddPiece(const LogLine& piece) {
  if (empty()) return Add(piece);
  const LogLine last = (*this)[size() - 1];
  if (last.is_ended() || last.kind != piece.kind ||
      last.text.size() + piece.text.size() > kMaxLogLineBytes) {
    return Add(piece);
  }
  text_.append(piece.text.data(), piece.text.size());
  entries_.back().end = static_cast<uint32_t>(text_.size());
}

void LogLines::AddText(LineKind kind, int64_t time, absl::string_view text) {
  while (!text.empty()) {
    const size_t size = std::min({text.find('\n'), text.size() - 1, kMaxLogLineBytes - 1}) + 1;
    AddPiece({kind, time, text.substr(0, size)});
    text.remove_prefix(size);
  }
}

size_t LogLines::IndexAt(size_t offset) const {
  return std::ranges::upper_bound(entries_, offset, {}, &Entry::end) - entries_.begin();
}

size_t LogLines::IndexFrom(int64_t time) const {
  return std::ranges::lower_bound(entries_, time, {}, &Entry::time) - entries_.begin();
}

}  // namespace berth
