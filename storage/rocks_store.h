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

  // The store as it is now, whatever is written later. Its opening_sequence is that of its last
  // batch. It must not outlive the store, and may be read on a thread of its own.
  virtual absl::StatusOr<std::unique_ptr<StoreReader>> Snapshot() const = 0;

  // Makes `folder`, on the store's disk, a RocksDB checkpoint: the files of a whole database, most
  // of them as hard links. It may run while the store is written.
  virtual absl::Status Checkpoint(const std::string& folder) const = 0;

  // Checks a copy of another store's checkpoint, on this one's disk, and swaps the two databases in
  // one step. FAILED_PRECONDITION leaves all as it was. Nothing else may use the store meanwhile.
  virtual absl::Status Exchange(const std::string& folder) = 0;

  // Gives the error of a record that was read, but makes no sense, the folder and the remedy that
  // the store's own errors have. Those are returned as they are.
  virtual absl::Status Explained(const absl::Status& status) const = 0;
};

}  // namespace berth
