#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <thread>
#include <vector>

#include "absl/time/time.h"
#include "base/mutex.h"
#include "server/audit/audit.h"
#include "server/audit/rotating_file.h"

namespace berth {

// Writes the audit log to disk, on a thread of its own. Actions that took effect, or may have, go
// to changes.jsonl, and the rest to refusals.jsonl. Each file has its own queue and its own share
// of the disk, so no number of refusals can displace a change. Changes are synced at once, and all
// that arrive during one sync share the next.
class AuditFiles final : public AuditLog {
 public:
  static constexpr size_t kMaxUnwrittenChanges = 50'000;
  // This limit applies separately to callers with a key and to those without. Refusals beyond it
  // are only counted.
  static constexpr size_t kMaxRefusalsPerSecond = 200;

  // Touches no file until Start.
  AuditFiles(const std::filesystem::path& folder, int64_t max_bytes);
  // Writes all that was recorded.
  ~AuditFiles() override = default;

  absl::Status Start();

  void Record(AuditEntry entry) override;
  void RecordThen(AuditEntry entry, std::function<void(const absl::Status&)> done) override;
  void AwaitRecorded() override { Await(last_recorded_); }
  void AwaitAll() override { Await(last_change_); }
  bool backlogged() const override {
    return is_failing_ || changes_.unwritten >= kMaxUnwrittenChanges;
  }

 private:
  struct TimedEntry {
    absl::Time at;
    AuditEntry entry;
  };

  struct Journal {
    std::vector<TimedEntry> queue ABSL_GUARDED_BY(&AuditFiles::mutex_);
    size_t dropped ABSL_GUARDED_BY(&AuditFiles::mutex_) = 0;
    std::atomic<size_t> unwritten = 0;
    // Only the writer's thread uses the members below.
    RotatingFile file;
    std::string lines;
    size_t entries_in_lines = 0;
  };

  using Done = std::function<void(const absl::Status&)>;

  void Enqueue(AuditEntry entry, Done done);
  // Counts a refusal against this second's limit.
  bool IsWithinRateLimit(absl::Time now, const AuditEntry& refusal)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Await(uint64_t change);
  absl::Status WriteChanges();
  void Run(const std::stop_token& stop);
  absl::Status WriteQueued(Journal& journal);

  Mutex mutex_;
  Journal changes_;
  Journal refusals_;
  int64_t second_ ABSL_GUARDED_BY(mutex_) = 0;
  // The counts for callers without a key, and with one.
  std::array<size_t, 2> refusals_this_second_ ABSL_GUARDED_BY(mutex_) = {};
  std::vector<Done> waiting_ ABSL_GUARDED_BY(mutex_);
  // Changes are numbered. These are written under the lock.
  std::atomic<uint64_t> last_change_ = 0;
  std::atomic<uint64_t> last_recorded_ = 0;  // The last that nobody waits for with a callback.
  std::atomic<uint64_t> last_settled_ = 0;
  std::atomic<bool> is_running_ = false;
  std::atomic<bool> is_failing_ = false;
  std::condition_variable_any has_changes_;
  std::condition_variable_any settled_;
  std::jthread writer_;
};

}  // namespace berth
