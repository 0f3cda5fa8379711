#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "storage/store.h"

namespace berth {

// The store on RocksDB.
class RocksStore : public Store {
 public:
  // Opens the store in the folder, or makes one if the folder never had one. A store that is
  // damaged, incomplete, newer or in use is an error, never an empty store.
  static absl::StatusOr<std::unique_ptr<RocksStore>> Open(const std::string& data_dir);

  // Opens a store only to read it, and checks the checksums of all its files. Nothing in the folder
  // is changed, and no server can start on it meanwhile.
  static absl::StatusOr<std::unique_ptr<RocksStore>> Inspect(const std::string& data_dir);

  // Returns a view of the store that later writes do not change. Its opening_sequence is that of
  // the last batch in it. It must not outlive the store, and may be read on another thread.
  virtual absl::StatusOr<std::unique_ptr<StoreReader>> Snapshot() const = 0;

  // Makes `folder`, on the store's disk, a RocksDB checkpoint: the files of a whole database, most
  // of them as hard links. It may run while the store is written.
  virtual absl::Status Checkpoint(const std::string& folder) const = 0;

  // Verifies a copy of another store's checkpoint, which must be on this store's disk, and swaps
  // the two databases atomically. After FAILED_PRECONDITION nothing has changed. Nothing else may
  // use the store during the call.
  virtual absl::Status ReplaceWithCheckpoint(const std::string& folder) = 0;

  // Turns the error about an unreadable record into one that names the folder and the remedy, as
  // the store's own errors do. Those are returned unchanged.
  virtual absl::Status AsStoreError(const absl::Status& status) const = 0;
};

}  // namespace berth
