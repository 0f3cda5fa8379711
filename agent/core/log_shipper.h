#pragma once

#include <absl/container/btree_map.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "agent/core/output_source.h"

namespace berth::agent {

// Sends the output of all of a host's containers to the log store as it is written, and says what
// must wait for that. Use it only on the agent's thread.
class LogShipper {
 public:
  // A line is sent at once after a quiet time, and otherwise gathered with others for this long.
  static constexpr absl::Duration kGatherTime = absl::Milliseconds(200);
  // How long the report that a task has STOPPED waits for its output to be stored.
  static constexpr absl::Duration kMaxReportWait = absl::Seconds(5);
  // How long the removal of its containers, and of its machine, waits for that.
  static constexpr absl::Duration kMaxRemovalWait = absl::Minutes(15);
  // While this much waits for the store, compressed, further output stays in the engine's own log.
  static constexpr size_t kMaxBufferedBytes = size_t{64} << 20;

  // `on_work` asks for a call of Advance, after the current call has returned.
  LogShipper(Clock& clock, std::function<void()> on_work);

  // Takes up the task's containers that have started. Call it whenever the task has advanced.
  void Follow(Task& task);
  // Drops a task that is about to be destroyed.
  void Forget(const Task& task);

  // Reads output. Returns true if a removal that had to wait may now go ahead.
  bool Advance();

  void OnWelcome(const v1::Welcome& welcome);
  // Returns the batch to send now, if there is one. Call it only while connected.
  std::optional<v1::LogBatch> TakeBatch();
  void OnAck(const v1::LogAck& ack);

  // These two are about a STOPPED task.
  bool DelaysReport(const Task& task) const;
  bool DelaysRemoval(const Task& task) const;
  // Whether the server knows a task as STOPPED, or is about to, whose removal must wait.
  bool HasUnstoredOutput() const;

 private:
  struct Shipment {
    // What a STOPPED task's output is holding up.
    enum Wait { kNotBegun, kReport, kRemoval, kOver };

    bool is_stored() const;

    Task& task;
    Timer wait_timer;
    Wait wait = kNotBegun;
    bool delayed_removal = false;         // At the last call of Advance.
    std::map<int, OutputSource> sources;  // By the container's index.
  };

  void AdvanceWait(Shipment& shipment);
  // Returns whether it cut a chunk that was not full.
  bool Read(OutputSource& source, size_t& buffered_bytes) const;

  Clock& clock_;
  const std::function<void()> on_work_;
  const int64_t created_at_ = clock_.NowMicros();
  absl::btree_map<std::string, std::unique_ptr<Shipment>> shipments_;  // By task id.
  bool server_takes_logs_ = true;
  bool is_in_flight_ = false;  // A batch awaits its answer, or a refused one its repeat.
  bool is_refused_ = false;    // The store has refused the last batch.
  bool is_gathering_ = false;
  size_t turn_ = 0;  // Says which container adds to a batch next.
  Timer gather_timer_;
  Timer retry_timer_;
};

}  // namespace berth::agent
