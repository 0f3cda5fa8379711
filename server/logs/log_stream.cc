#include "server/logs/log_stream.h"

#include <algorithm>
#include <utility>

namespace berth {
namespace {

using BlockIterator = std::vector<LogBlock>::const_iterator;

uint64_t EndOfBlockBefore(const LogStream& stream, BlockIterator block) {
  return block == stream.blocks.begin() ? 0 : std::prev(block)->end_line();
}

// Returns the block that stands for the lines which are missing just before `next`, if any are.
std::optional<LogBlock> GapBefore(const LogStream& stream, BlockIterator next) {
  const bool is_last = next == stream.blocks.end();
  const uint64_t begin = EndOfBlockBefore(stream, next);
  const uint64_t end = is_last ? stream.position.next_line() : next->first_line;
  if (begin >= end) return std::nullopt;
  const int64_t time = is_last ? stream.position.last_time() : next->first_time;
  return LogBlock{.first_line = end - 1,
                  .lines = 1,
                  .first_time = time,
                  .last_time = time,
                  .received_at = is_last ? stream.changed_at : next->received_at,
                  .removed_lines = end - begin};
}

}  // namespace

std::optional<LogBlock> LogStream::BlockFrom(uint64_t line) const {
  const auto next = std::ranges::upper_bound(blocks, line, {}, &LogBlock::end_line);
  if (std::optional<LogBlock> gap = GapBefore(*this, next); gap && line < gap->end_line())
    return gap;
  return next == blocks.end() ? std::nullopt : std::optional(*next);
}

std::optional<LogBlock> LogStream::BlockBefore(uint64_t line) const {
  const auto next = std::ranges::lower_bound(blocks, line, {}, &LogBlock::first_line);
  if (std::optional<LogBlock> gap = GapBefore(*this, next); gap && gap->first_line < line)
    return gap;
  return next == blocks.begin() ? std::nullopt : std::optional(*std::prev(next));
}

uint64_t LogStream::LineFrom(int64_t time) const {
  return EndOfBlockBefore(*this, std::ranges::lower_bound(blocks, time, {}, &LogBlock::last_time));
}

uint64_t LogStream::LineUntil(int64_t time) const {
  const auto next = std::ranges::lower_bound(blocks, time, {}, &LogBlock::first_time);
  return next == blocks.end() ? position.next_line() : next->first_line;
}

std::span<const LogBlock> LogStream::unsealed() const {
  const auto is_sealed = [](const LogBlock& block) { return block.data == nullptr; };
  return {std::ranges::partition_point(blocks, is_sealed), blocks.end()};
}

void LogStream::Add(LogBlock block) {
  if (block.end_line() <= EndOfBlockBefore(*this, blocks.end())) return;
  while (!blocks.empty() && blocks.back().first_line >= block.first_line) blocks.pop_back();
  blocks.push_back(std::move(block));
}

}  // namespace berth
