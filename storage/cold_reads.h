#pragma once

#include <absl/status/status.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "storage/store.h"

// The engine's thread must not wait for the disk. So it reads the history only from the store's
// cache. What is not there is noted, another thread reads it into the cache, and the engine then
// does the same work again. The second try reads the store as it is by then, so nothing that it
// sees can be stale.
namespace berth {

// A read that the cache could not answer.
struct MissedRead {
  std::string key;
  std::optional<Direction> scan;  // A scan has this, and `key` is where it had got to.
  size_t rows = 0;                // How far to read ahead for a scan.
};
using MissedReads = std::vector<MissedRead>;

// Brings the rows into the store's cache. It waits for the disk, and any thread may call it.
absl::Status LoadIntoCache(const StoreReader& store, std::span<const MissedRead> reads);

}  // namespace berth
