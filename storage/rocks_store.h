#pragma once

#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "storage/store.h"

namespace berth {

// The store on RocksDB. One thread may write while another reads.
class RocksStore : public StoreReader {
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

  // Writes the batches and the number of the last, all or nothing, and syncs. After an error the
  // disk's state is unknown, so the store must be closed.
  virtual absl::Status WriteSynced(std::span<const Batch> batches, uint64_t last_sequence) = 0;

  // Gives the error of a record that was read, but makes no sense, the folder and the remedy that
  // the store's own errors have. Those are returned as they are.
  virtual absl::Status Explained(const absl::Status& status) const = 0;
};

}  // namespace berth
