#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "agent/core/clock.h"
#include "agent/core/task.h"
#include "berth/agent/v1/output.pb.h"

namespace berth::agent {

// One container's output on its way to the log store. It reads the output into chunks, and keeps
// each until the store has it.
//
// The agent saves none of this. The store keeps the runtime's cursor with each chunk, and its
// answers say where it is. If that is not where this source believes it to be, because either side
// has lost its memory, the source reads again from the store's cursor.
class OutputSource {
 public:
  // `is_new` says that no earlier agent can have sent any of the container's output.
  OutputSource(Clock& clock, Task& task, int index, bool is_new, std::function<void()> on_ready);

  const std::string& container() const { return task_.spec().container(index_).name(); }
  // Whether the store has all that the container will ever write, or will take none of it.
  bool is_stored() const { return is_stored_; }
  size_t buffered_bytes() const { return buffered_bytes_; }

  // Starts a reader if one is needed, and returns what that has to take.
  OutputReader::State Poll();
  // Turns what the reader has into a chunk.
  void Cut();

  // After a new connection, the store must be asked where it is before it gets more.
  void Doubt();
  void BeginBatch() { chunks_sent_ = 0; }
  // Sets `chunk` to the next one for the batch, and returns false if there is none.
  bool NextForBatch(v1::LogChunk& chunk);
  void OnPosition(const v1::LogPosition& position);

 private:
  // What is known of the stream's position in the store.
  enum class Position {
    kAssumed,    // The stream is new, so chunks can follow the request to open it.
    kToAsk,      // It must be asked for.
    kToOpen,     // It must be asked for, and the stream opened if need be.
    kRefused,    // The store will not open the stream. It is asked again later.
    kConfirmed,  // The store has given it on this connection.
  };

  void StartAt(const v1::LogPosition& position);
  void Pause(absl::Duration delay);

  Task& task_;
  const int index_;
  const std::function<void()> on_ready_;
  Position position_;
  bool is_stored_ = false;

  std::unique_ptr<OutputReader> reader_;
  bool may_read_;              // `next_` is known, and the last chunk has not been cut.
  bool is_last_read_ = false;  // The reader was started after the container had stopped.
  bool is_paused_ = false;
  Timer pause_;
  Timer refusal_;

  v1::LogPosition stored_;  // Where the first of `chunks_` begins.
  v1::LogPosition next_;    // Where the last of them ends.
  std::deque<v1::LogChunk> chunks_;
  size_t buffered_bytes_ = 0;
  size_t chunks_sent_ = 0;  // In the batch that is being filled, with any request for the position.
};

}  // namespace berth::agent
