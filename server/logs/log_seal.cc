#include "server/logs/log_seal.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "base/status.h"
#include "protocol/log_lines.h"

namespace berth {
namespace {

using store::v1::LogIndex;

constexpr int64_t kLargestSegmentBytes = int64_t{8} << 20;
constexpr int64_t kSegmentsPerCap = 8;
// A block this large is copied as it is, so that a flood is compressed only once.
constexpr uint32_t kLargeBlockBytes = 8 << 10;

// Returns one block with the lines of as many small blocks as fill it, and removes those from
// `blocks`. A first block that is large or damaged is returned as it is.
LogBlock TakeMerged(std::span<const LogBlock>& blocks) {
  LogBlock merged = blocks.front();
  LogLines lines;
  size_t taken = 0;
  for (; blocks.size() > 1 && taken < blocks.size() && !lines.full(); ++taken) {
    const LogBlock& block = blocks[taken];
    if (block.size >= kLargeBlockBytes || block.first_line != merged.first_line + lines.size())
      break;
    const absl::StatusOr<LogLines> more = LogLines::Decode(*block.data);
    if (!more.ok() || more->size() != block.lines || more->full()) break;
    for (size_t index = 0; index < more->size(); ++index) lines.Add((*more)[index]);
  }
  if (taken > 1) {
    merged.data = std::make_shared<const std::string>(lines.Encode());
    merged.size = static_cast<uint32_t>(merged.data->size());
    merged.lines = static_cast<uint32_t>(lines.size());
    merged.last_time = blocks[taken - 1].last_time;
    merged.received_at = blocks[taken - 1].received_at;
  }
  blocks = blocks.subspan(std::max<size_t>(taken, 1));
  return merged;
}

// One block of a stream, or no block for a stream that has changed without new lines.
struct SealedPiece {
  LogIndex::Stream* stream;
  LogBlock block;
  int64_t weight;
};

std::map<LogPartition, std::vector<SealedPiece>> PiecesOf(const std::vector<LogStream>& streams,
                                                          LogIndex& index) {
  std::map<LogPartition, std::vector<SealedPiece>> partitions;
  for (const LogStream& stream : streams) {
    LogIndex::Stream& entry = *index.add_streams();
    *entry.mutable_origin() = stream.origin;
    *entry.mutable_position() = stream.position;
    entry.set_changed_at(stream.changed_at);
    std::vector<SealedPiece>& pieces = partitions[LogPartition::Of(stream.origin)];
    if (stream.blocks.empty()) pieces.push_back({&entry, {.received_at = stream.changed_at}, 0});
    for (std::span<const LogBlock> rest = stream.blocks; !rest.empty();) {
      LogBlock block = TakeMerged(rest);
      const int64_t weight = std::max<int64_t>(block.size, LogCatalog::kLeastBlockWeight);
      pieces.push_back({&entry, std::move(block), weight});
    }
    if (stream.last_segment == nullptr) pieces.back().weight += LogCatalog::kStreamWeight;
  }
  return partitions;
}

void AddToSegment(const SealedPiece& piece, uint32_t segment, std::string& bytes) {
  piece.stream->set_last_segment(segment);
  const LogBlock& block = piece.block;
  if (block.data == nullptr) return;
  LogIndex::Block& entry = *piece.stream->add_blocks();
  entry.set_segment(segment);
  entry.set_offset(static_cast<uint32_t>(bytes.size()));
  entry.set_size(block.size);
  entry.set_first_line(block.first_line);
  entry.set_lines(block.lines);
  entry.set_first_time(block.first_time);
  entry.set_last_time(block.last_time);
  entry.set_received_at(block.received_at);
  bytes += *block.data;
}

}  // namespace

std::vector<LogStream> CopyUnsealed(const LogCatalog& catalog) {
  std::vector<LogStream> streams;
  for (const auto& [key, stream] : catalog.unsealed()) {
    streams.push_back({.origin = stream->origin,
                       .position = stream->position,
                       .changed_at = stream->changed_at,
                       .blocks = {stream->unsealed().begin(), stream->unsealed().end()},
                       .last_segment = stream->last_segment});
  }
  return streams;
}

absl::StatusOr<LogIndex> WriteSegments(const std::vector<LogStream>& streams,
                                       const LogPolicy& policy,
                                       absl::FunctionRef<absl::Status(uint32_t, std::string)> put) {
  LogIndex index;
  uint32_t segment = 0;
  for (auto& [partition, pieces] : PiecesOf(streams, index)) {
    const int64_t cap = std::min(policy.Of(partition.group, partition.cluster).max_bytes,
                                 policy.clusters.Of(partition.cluster).max_bytes);
    const int64_t full_weight = std::min(cap / kSegmentsPerCap, kLargestSegmentBytes);
    std::ranges::stable_sort(pieces, {},
                             [](const SealedPiece& piece) { return piece.block.received_at; });
    for (auto piece = pieces.begin(); piece != pieces.end(); ++segment) {
      // No object is empty, which some stores treat as a folder.
      std::string bytes = "berth log segment\n";
      for (int64_t weight = 0; piece != pieces.end() && weight < full_weight; ++piece) {
        AddToSegment(*piece, segment, bytes);
        weight += piece->weight;
      }
      RETURN_IF_ERROR(put(segment, std::move(bytes)));
    }
  }
  return index;
}

}  // namespace berth
