#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "storage/store.h"

namespace berth {

struct StoreReport {
  static constexpr size_t kMaxConflicts = 100;

  std::map<Table, int64_t> rows;  // Empty tables are left out.
  // Describes each resource that is reserved beyond its capacity. A server can start on such a
  // store.
  std::vector<std::string> conflicts;
};

// Reads every row, and returns DATA_LOSS naming the first that does not parse, has the wrong key,
// or refers to a missing record. It needs as much memory as a server on this store, but not the
// master key.
absl::StatusOr<StoreReport> VerifyStore(const StoreReader& store);

}  // namespace berth
