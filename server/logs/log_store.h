#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/mutex.h"
#include "protocol/log_lines.h"
#include "server/logs/log_catalog.h"
#include "server/logs/object_store.h"

namespace berth {

// Returns false for a chunk that only asks for its stream's position.
inline bool IsWorthStoring(const agent::v1::LogChunk& chunk) {
  return chunk.lines() > 0 || chunk.end();
}

// One host's batch, on its way into the store.
struct LogDelivery {
  std::string instance_id;
  agent::v1::LogBatch batch;
  std::vector<LogOrigin> origins;  // Of the streams that it may begin.
};

// Keeps containers' output in an ObjectStore. It has no thread or clock, and its calls block.
//
// The chunks of all hosts are first written together, as one object in journal/. They also stay in
// memory until a seal, which sorts them into objects in segments/, writes an object in index/ that
// says what those hold, and deletes the journals. A seal takes effect with its index. So the
// objects are the whole truth, and any server can open them.
//
// A stream takes only the chunk that begins at its next line, and stores the agent's cursor with
// it. That is what makes each line arrive exactly once, whichever side restarts.
//
// One thread may call Append while another calls Maintain, and any number may read.
class LogStore {
 public:
  // A seal is due when any of these three is reached.
  static constexpr int64_t kSealBytes = int64_t{32} << 20;
  static constexpr size_t kSealJournals = 4096;
  static constexpr absl::Duration kSealInterval = absl::Minutes(15);
  // Output is refused while this much waits for a seal.
  static constexpr int64_t kMaxUnsealedBytes = int64_t{128} << 20;

  // Any thread may read these at once, even while the store is busy.
  struct Figures {
    std::atomic<int64_t> stored_bytes = 0;
    std::atomic<int64_t> received_bytes = 0;  // Before compression.
    std::atomic<int64_t> evicted_bytes = 0;
    std::atomic<int64_t> gaps = 0;  // Each is a place where a host has lost output.
  };

  // Reads the indexes and the journals. It writes nothing.
  static absl::StatusOr<std::unique_ptr<LogStore>> Open(ObjectStore& objects, Figures& figures,
                                                        absl::Time now);

  // Makes the deliveries durable, and returns an answer for each. It takes their data.
  absl::StatusOr<std::vector<agent::v1::LogAck>> Append(std::span<LogDelivery> deliveries,
                                                        absl::Time now);
  // Seals if that is due, and removes what the policy does not keep.
  absl::Status Maintain(const LogPolicy& policy, absl::Time now);

  // Returns the result of calling `read` with the catalog, which does not change meanwhile.
  template <typename Read>
  auto WithCatalog(Read read) const {
    const MutexLock lock(mutex_);
    return read(std::as_const(catalog_));
  }
  // If the block's lines are gone or damaged, the result is one line that says so.
  absl::StatusOr<LogLines> Load(const LogBlock& block) const;

 private:
  LogStore(ObjectStore& objects, Figures& figures) : objects_(objects), figures_(figures) {}

  absl::Status Load(absl::Time now);
  absl::StatusOr<std::string> LoadIndexes(const std::vector<std::string>& names);
  // Returns a name that sorts after every earlier one in its folder.
  std::string NewName(absl::string_view folder);
  void Accept(LogDelivery& delivery, store::v1::LogJournal& journal,
              absl::btree_map<std::string, uint64_t>& next_lines)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Apply(std::string name, store::v1::LogJournal& journal)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool IsSealDue(const LogPolicy& policy, absl::Time now) const;
  absl::Status Seal(const LogPolicy& policy);
  absl::Status DeleteGarbage();

  ObjectStore& objects_;
  Figures& figures_;
  int64_t generation_ = 0;  // It is higher each time that the objects are opened.
  std::atomic<uint64_t> last_number_ = 0;

  mutable Mutex mutex_;
  LogCatalog catalog_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::string> journals_ ABSL_GUARDED_BY(mutex_);  // Those that are not sealed.

  // Only Maintain uses the rest.
  absl::Time seal_at_;
  std::vector<std::string> garbage_;
  // Segments without an index. A deposed leader may be about to write that, and delete its
  // journals, so these go only once this store has sealed what those journals held.
  std::vector<std::string> orphans_;
};

}  // namespace berth
