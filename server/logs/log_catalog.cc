#include "server/logs/log_catalog.h"

#include <absl/strings/strip.h>

#include <algorithm>
#include <utility>

namespace berth {
namespace {

using agent::v1::LogPosition;
using store::v1::LogIndex;

bool IsAhead(const LogPosition& position, const LogPosition& other) {
  return std::pair(position.next_line(), position.end()) >
         std::pair(other.next_line(), other.end());
}

int64_t UnsealedBytesOf(const LogStream& stream) {
  int64_t bytes = 0;
  for (const LogBlock& block : stream.unsealed()) bytes += block.size;
  return bytes;
}

}  // namespace

LogPolicy::OfGroup LogPolicy::Of(const std::string& group, const std::string& cluster) const {
  const auto found = groups.find(group);
  if (found == groups.end()) return {};
  const OfGroup& own = found->second;
  if (own.only_for.empty() || std::ranges::count(own.only_for, cluster) > 0) return own;
  return {.cleared_at = own.cleared_at};
}

std::string LogSegmentName(absl::string_view index_name, uint32_t number) {
  return absl::StrCat("segments/", absl::StripPrefix(index_name, "index/"), ".", number);
}

const LogStream* LogCatalog::Find(const std::string& key) const {
  const auto found = streams_.find(key);
  return found == streams_.end() ? nullptr : found->second.get();
}

void LogCatalog::ScanKeys(const std::string& from, Visitor visit) const {
  for (auto next = streams_.lower_bound(from); next != streams_.end() && visit(*next->second);)
    ++next;
}

void LogCatalog::ScanNames(NameOrder group_and_name, Visitor visit) const {
  for (auto next = by_name_.lower_bound(group_and_name); next != by_name_.end() && visit(**next);)
    ++next;
}

void LogCatalog::ScanOwners(OwnerOrder owner_creation_task_and_container, Visitor visit) const {
  auto next = by_owner_.lower_bound(owner_creation_task_and_container);
  while (next != by_owner_.end() && visit(**next)) ++next;
}

int64_t LogCatalog::StoredBytesOf(const std::string& group,
                                  absl::FunctionRef<bool(const std::string&)> counts) const {
  int64_t bytes = 0;
  for (auto next = partitions_.lower_bound({.group = group});
       next != partitions_.end() && next->first.group == group; ++next) {
    if (counts(next->first.cluster)) bytes += next->second.bytes;
  }
  for (const auto& [key, stream] : unsealed_) {
    if (stream->origin.group() == group && counts(stream->origin.cluster()))
      bytes += UnsealedBytesOf(*stream);
  }
  return bytes;
}

std::shared_ptr<LogStream> LogCatalog::StreamFor(const LogOrigin& origin) {
  const std::string key = LogStreamKey(origin.task_id(), origin.container());
  if (const auto known = streams_.find(key); known != streams_.end()) {
    std::shared_ptr<LogStream> stream = known->second;
    if (stream->origin.group_cleared_at() == origin.group_cleared_at()) return stream;
    if (stream->origin.group_cleared_at() > origin.group_cleared_at()) return nullptr;
    Forget(*stream);
  }
  auto stream = std::make_shared<LogStream>(LogStream{.origin = origin});
  stream->position.set_is_open(true);
  by_name_.insert(stream.get());
  if (!origin.owner().empty()) by_owner_.insert(stream.get());
  return streams_[key] = stream;
}

void LogCatalog::Forget(const LogStream& stream) {
  const std::string key = stream.key();
  if (Find(key) != &stream) return;
  unsealed_bytes_ -= UnsealedBytesOf(stream);
  by_name_.erase(&stream);
  by_owner_.erase(&stream);
  unsealed_.erase(key);
  streams_.erase(key);
}

void LogCatalog::CountUnsealed() {
  unsealed_bytes_ = 0;
  for (const auto& [key, stream] : unsealed_) unsealed_bytes_ += UnsealedBytesOf(*stream);
}

void LogCatalog::Add(const LogOrigin& origin, agent::v1::LogChunk& chunk, int64_t received_at) {
  const std::shared_ptr<LogStream> stream = StreamFor(origin);
  if (stream == nullptr) return;
  stream->changed_at = std::max(stream->changed_at, received_at);
  unsealed_.emplace(stream->key(), stream);
  LogPosition position;
  position.set_is_open(true);
  position.set_next_line(chunk.first_line() + chunk.lines());
  position.set_cursor(chunk.cursor());
  position.set_last_time(chunk.last_time());
  position.set_end(chunk.end());
  if (!IsAhead(position, stream->position)) return;
  stream->position = std::move(position);
  if (chunk.lines() == 0) return;
  const auto size = static_cast<uint32_t>(chunk.data().size());
  unsealed_bytes_ += size;
  stream->Add({.first_line = chunk.first_line(),
               .lines = chunk.lines(),
               .size = size,
               .first_time = chunk.first_time(),
               .last_time = chunk.last_time(),
               .received_at = stream->changed_at,
               .data = std::make_shared<const std::string>(std::move(*chunk.mutable_data()))});
}

bool LogCatalog::Add(const std::string& index_name, const LogIndex& index,
                     absl::FunctionRef<bool(const std::string&)> exists) {
  absl::btree_map<uint32_t, Segment> segments;
  const auto segment_for = [&](uint32_t number, const std::shared_ptr<LogStream>& stream,
                               int64_t changed_at) -> Segment& {
    Segment& segment = segments[number];
    if (segment.name == nullptr)
      segment = {std::make_shared<const std::string>(LogSegmentName(index_name, number)),
                 index_name};
    if (segment.streams.empty() || segment.streams.back() != stream)
      segment.streams.push_back(stream);
    segment.changed_at = std::max(segment.changed_at, changed_at);
    return segment;
  };
  for (const LogIndex::Stream& sealed : index.streams()) {
    if (!exists(LogSegmentName(index_name, sealed.last_segment()))) continue;
    const std::shared_ptr<LogStream> stream = StreamFor(sealed.origin());
    if (stream == nullptr) continue;
    std::vector<LogBlock> unsealed(stream->unsealed().begin(), stream->unsealed().end());
    stream->blocks.resize(stream->blocks.size() - unsealed.size());
    for (const LogIndex::Block& block : sealed.blocks()) {
      if (!exists(LogSegmentName(index_name, block.segment()))) continue;
      Segment& segment = segment_for(block.segment(), stream, block.received_at());
      segment.bytes += block.size();
      segment.weight += std::max<int64_t>(block.size(), kLeastBlockWeight);
      stream->Add({.first_line = block.first_line(),
                   .lines = block.lines(),
                   .size = block.size(),
                   .first_time = block.first_time(),
                   .last_time = block.last_time(),
                   .received_at = block.received_at(),
                   .segment = segment.name,
                   .offset = block.offset()});
    }
    for (LogBlock& block : unsealed) stream->Add(std::move(block));

    Segment& last = segment_for(sealed.last_segment(), stream, sealed.changed_at());
    if (std::exchange(stream->last_segment, last.name) == nullptr) last.weight += kStreamWeight;
    stream->changed_at = std::max(stream->changed_at, sealed.changed_at());
    if (IsAhead(stream->position, sealed.position())) continue;
    stream->position = sealed.position();
    unsealed_.erase(stream->key());
  }
  for (auto& [number, segment] : segments) {
    Segments& partition = partitions_[LogPartition::Of(segment.streams.front()->origin)];
    sealed_bytes_ += segment.bytes;
    partition.bytes += segment.bytes;
    partition.weight += segment.weight;
    partition.oldest_first.push_back(std::move(segment));
    ++segments_of_index_[index_name];
  }
  CountUnsealed();
  return !segments.empty();
}

void LogCatalog::RemoveOldest(Segments& segments, Removal& removal) {
  const Segment& segment = segments.oldest_first.front();
  for (const std::shared_ptr<LogStream>& stream : segment.streams) {
    std::erase_if(stream->blocks,
                  [&](const LogBlock& block) { return block.segment == segment.name; });
    if (stream->last_segment == segment.name && !unsealed_.contains(stream->key())) Forget(*stream);
  }
  removal.objects.push_back(*segment.name);
  if (--segments_of_index_[segment.index_name] == 0) {
    segments_of_index_.erase(segment.index_name);
    removal.objects.push_back(segment.index_name);
  }
  sealed_bytes_ -= segment.bytes;
  segments.bytes -= segment.bytes;
  segments.weight -= segment.weight;
  segments.oldest_first.pop_front();
}

void LogCatalog::Shrink(const std::vector<Segments*>& partitions, int64_t max_weight,
                        Removal& removal) {
  int64_t weight = 0;
  for (const Segments* segments : partitions) weight += segments->weight;
  while (weight > max_weight) {
    Segments& largest = **std::ranges::max_element(partitions, {}, &Segments::weight);
    weight -= largest.oldest_first.front().weight;
    removal.evicted_bytes += largest.oldest_first.front().bytes;
    RemoveOldest(largest, removal);
  }
}

LogCatalog::Removal LogCatalog::Trim(const LogPolicy& policy, int64_t capacity, absl::Time now) {
  Removal removal;
  std::vector<std::shared_ptr<LogStream>> deleted;
  for (const auto& [key, stream] : unsealed_) {
    if (stream->origin.group_cleared_at() <
        policy.Of(stream->origin.group(), stream->origin.cluster()).cleared_at)
      deleted.push_back(stream);
  }
  for (const std::shared_ptr<LogStream>& stream : deleted) Forget(*stream);
  removal.has_unsealed = !deleted.empty();

  std::vector<Segments*> all;
  absl::btree_map<std::pair<std::string, std::string>, std::vector<Segments*>> by_group;
  absl::btree_map<std::string, std::vector<Segments*>> by_cluster;
  for (auto& [partition, segments] : partitions_) {
    const LogPolicy::OfGroup group = policy.Of(partition.group, partition.cluster);
    const absl::Time kept_since =
        partition.group_cleared_at < group.cleared_at
            ? absl::InfiniteFuture()
            : now - group.retention.value_or(policy.clusters.Of(partition.cluster).retention);
    while (!segments.oldest_first.empty() &&
           absl::FromUnixMicros(segments.oldest_first.front().changed_at) < kept_since) {
      RemoveOldest(segments, removal);
    }
    all.push_back(&segments);
    by_group[{partition.group, partition.cluster}].push_back(&segments);
    by_cluster[partition.cluster].push_back(&segments);
  }
  for (const auto& [group_and_cluster, partitions] : by_group)
    Shrink(partitions, policy.Of(group_and_cluster.first, group_and_cluster.second).max_bytes,
           removal);
  for (const auto& [cluster, partitions] : by_cluster)
    Shrink(partitions, policy.clusters.Of(cluster).max_bytes, removal);
  Shrink(all, capacity, removal);
  std::erase_if(partitions_, [](const auto& entry) { return entry.second.oldest_first.empty(); });
  return removal;
}

}  // namespace berth
