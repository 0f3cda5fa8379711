#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/functional/function_ref.h>
#include <absl/time/time.h>

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "server/config/log_settings.h"
#include "server/logs/log_stream.h"

namespace berth {

// All that decides which output is kept.
struct LogPolicy {
  struct OfGroup {
    std::optional<absl::Duration> retention;  // It takes the place of each cluster's.
    int64_t max_bytes = INT64_MAX;            // For each cluster's output.
    int64_t cleared_at = 0;                   // As in the group's record.
    // If there are any, only these clusters have that retention and cap.
    std::vector<std::string> only_for;
  };

  // Returns what holds for one cluster's output in a group.
  OfGroup Of(const std::string& group, const std::string& cluster) const;

  LogLimits clusters;
  absl::btree_map<std::string, OfGroup> groups;
};

// Streams that share segments, and so are removed together, oldest first. A size cap takes from the
// largest partition, so a flood in one family removes no other's output.
struct LogPartition {
  static LogPartition Of(const LogOrigin& origin) {
    return {origin.group(), origin.group_cleared_at(), origin.cluster(), origin.family()};
  }
  auto operator<=>(const LogPartition&) const = default;

  std::string group;
  int64_t group_cleared_at = 0;
  std::string cluster;
  std::string family;
};

std::string LogSegmentName(absl::string_view index_name, uint32_t number);

// What the log store has, and where. It is all in memory, does no I/O, and is not thread-safe.
class LogCatalog {
 public:
  // A block and a stream count as at least this much against a size cap, so that a cap also bounds
  // the catalog's memory.
  static constexpr int64_t kLeastBlockWeight = 4 << 10;
  static constexpr int64_t kStreamWeight = 16 << 10;

  // Each visitor returns whether to go on.
  using Visitor = absl::FunctionRef<bool(const LogStream&)>;
  using NameOrder = std::tuple<absl::string_view, absl::string_view>;
  using OwnerOrder = std::tuple<absl::string_view, int64_t, absl::string_view, absl::string_view>;

  struct Removal {
    std::vector<std::string> objects;  // To delete, in this order.
    int64_t evicted_bytes = 0;         // What a size cap has removed.
    bool has_unsealed = false;         // Journals still hold some of what was removed.
  };

  const LogStream* Find(const std::string& key) const;
  // These visit the streams in one of three orders, from a position on.
  void ScanKeys(const std::string& from, Visitor visit) const;
  void ScanNames(NameOrder group_and_name, Visitor visit) const;
  void ScanOwners(OwnerOrder owner_creation_task_and_container, Visitor visit) const;

  // The streams that have changed since they were last sealed, by key.
  const absl::btree_map<std::string, std::shared_ptr<LogStream>>& unsealed() const {
    return unsealed_;
  }
  int64_t unsealed_bytes() const { return unsealed_bytes_; }
  int64_t stored_bytes() const { return sealed_bytes_ + unsealed_bytes_; }
  int64_t StoredBytesOf(const std::string& group,
                        absl::FunctionRef<bool(const std::string& cluster)> counts) const;

  // Adds the chunk to its stream, which begins if need be. It takes the chunk's data.
  void Add(const LogOrigin& origin, agent::v1::LogChunk& chunk, int64_t received_at);
  // Takes in a seal, but only those of its segments for which `exists` is true. Returns false if
  // that leaves nothing.
  bool Add(const std::string& index_name, const store::v1::LogIndex& index,
           absl::FunctionRef<bool(const std::string& segment)> exists);

  // Forgets what the policy does not keep, and what is beyond `capacity` in all.
  Removal Trim(const LogPolicy& policy, int64_t capacity, absl::Time now);

 private:
  struct Segment {
    std::shared_ptr<const std::string> name;
    std::string index_name;
    int64_t bytes = 0;
    int64_t weight = 0;
    int64_t changed_at = 0;
    std::vector<std::shared_ptr<LogStream>> streams;
  };

  struct Segments {
    std::deque<Segment> oldest_first;
    int64_t bytes = 0;
    int64_t weight = 0;
  };

  static NameOrder NameOf(const LogStream* stream) {
    return {stream->origin.group(), stream->origin.name()};
  }
  static OwnerOrder OwnerOf(const LogStream* stream) {
    const LogOrigin& origin = stream->origin;
    return {origin.owner(), origin.created_at(), origin.task_id(), origin.container()};
  }

  // Orders streams, and positions among them, by the result of `kPositionOf`.
  template <typename Position, Position (*kPositionOf)(const LogStream*)>
  struct By {
    using is_transparent = void;
    static Position Of(const LogStream* stream) { return kPositionOf(stream); }
    static const Position& Of(const Position& position) { return position; }
    template <typename Left, typename Right>
    bool operator()(const Left& left, const Right& right) const {
      return Of(left) < Of(right);
    }
  };

  // Returns null if the stream has begun again since, in a group of the same name.
  std::shared_ptr<LogStream> StreamFor(const LogOrigin& origin);
  void Forget(const LogStream& stream);
  void CountUnsealed();
  void RemoveOldest(Segments& segments, Removal& removal);
  void Shrink(const std::vector<Segments*>& partitions, int64_t max_weight, Removal& removal);

  absl::btree_map<std::string, std::shared_ptr<LogStream>> streams_;
  absl::btree_set<const LogStream*, By<NameOrder, NameOf>> by_name_;
  absl::btree_set<const LogStream*, By<OwnerOrder, OwnerOf>> by_owner_;
  absl::btree_map<std::string, std::shared_ptr<LogStream>> unsealed_;
  std::map<LogPartition, Segments> partitions_;
  absl::btree_map<std::string, int> segments_of_index_;
  int64_t sealed_bytes_ = 0;
  int64_t unsealed_bytes_ = 0;
};

}  // namespace berth
