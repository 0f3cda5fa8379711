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

// The seams to the disk. The engine has the first two.
namespace berth {

// Makes batches durable, in order. The log tells its owner when, by a way of its own.
class CommitLog {
 public:
  virtual ~CommitLog() = default;

  // Does not block. Sequence numbers are consecutive, and go on from the store's last one.
  virtual void Append(uint64_t epoch, uint64_t sequence, Batch batch) = 0;

  // Whether another server may take the log over at any moment. Then even a read has to wait for a
  // batch, if only an empty one, whose being durable proves that none had when the read was made.
  virtual bool shared() const { return false; }
};

enum class Direction { kForward, kBackward };

// Returns whether to go on. The views are valid only during the call.
using RowVisitor = absl::FunctionRef<bool(absl::string_view key, absl::string_view value)>;

// Reads what is durable.
class StoreReader {
 public:
  virtual ~StoreReader() = default;

  // The sequence number of the last batch that the store had when it was opened; 0 if it is new.
  virtual uint64_t opening_sequence() const = 0;

  virtual absl::StatusOr<std::optional<std::string>> Get(absl::string_view key) const = 0;

  // Visits the rows of one table, from the key `from` (included) to the table's end or start.
  virtual absl::Status Scan(absl::string_view from, Direction direction,
                            RowVisitor visit) const = 0;
};

// One thread may write while others read.
class Store : public StoreReader {
 public:
  // Writes the batches and the number of the last, all or nothing, and syncs. After an error it is
  // unknown what was written, so the store must be closed.
  virtual absl::Status WriteSynced(std::span<const Batch> batches, uint64_t last_sequence) = 0;

  // As CommitLog's.
  virtual bool shared() const { return false; }
};

}  // namespace berth
