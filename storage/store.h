#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "model/keys.h"

// The interfaces to the disk. The engine uses only CommitLog and StoreReader.
namespace berth {

// Makes batches durable, in order. Each implementation has its own way to tell its owner when a
// batch is durable.
class CommitLog {
 public:
  virtual ~CommitLog() = default;

  // Does not block. Sequence numbers are consecutive, and go on from the store's last one.
  virtual void Append(uint64_t epoch, uint64_t sequence, Batch batch) = 0;

  // Returns whether another server may take over the log at any moment. If so, even the answer to a
  // read must wait for a batch, which may be empty. That batch becoming durable proves that this
  // server still led when the read was made.
  virtual bool shared() const { return false; }
};

enum class Direction { kForward, kBackward };

// Returns whether the scan should continue. The views are valid only during the call.
using RowVisitor = absl::FunctionRef<bool(absl::string_view key, absl::string_view value)>;

// No other error of a store has this code.
inline absl::Status ColdRead() { return absl::DeadlineExceededError("the history is being read"); }
inline bool IsColdRead(const absl::Status& status) { return absl::IsDeadlineExceeded(status); }

// Reads what is durable.
class StoreReader {
 public:
  virtual ~StoreReader() = default;

  // Returns the sequence number of the last batch that the store had when it was opened, or 0 for a
  // new store.
  virtual uint64_t opening_sequence() const = 0;

  virtual absl::StatusOr<std::optional<std::string>> Get(absl::string_view key) const = 0;

  // Visits the rows of one table, from the key `from` (included) to the table's end or start.
  virtual absl::Status Scan(absl::string_view from, Direction direction,
                            RowVisitor visit) const = 0;

  // Visits the rows from `from` to `to`, both included, which are keys of one table. It goes
  // backward if `to` is the lower.
  virtual absl::Status ScanBetween(absl::string_view from, absl::string_view to,
                                   RowVisitor visit) const {
    const bool forward = from <= to;
    return Scan(from, forward ? Direction::kForward : Direction::kBackward,
                [&](absl::string_view key, absl::string_view value) {
                  return (forward ? key <= to : key >= to) && visit(key, value);
                });
  }

  // Returns a view that never waits for the disk. A read that would have to fails with ColdRead.
  virtual const StoreReader& cached() const { return *this; }
};

// One thread may write while others read.
class Store : public StoreReader {
 public:
  // Atomically writes the batches and the last one's sequence number, and syncs. After an error it
  // is unknown what was written, so the store must be closed.
  virtual absl::Status WriteSynced(std::span<const Batch> batches, uint64_t last_sequence) = 0;

  // This means the same as CommitLog::shared.
  virtual bool shared() const { return false; }
};

}  // namespace berth
