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

  std::map<Table, int64_t> rows;  // Of the tables that have some.
  // Resources that are booked beyond what there is. A server can start on such a store.
  std::vector<std::string> conflicts;
};

// Reads every row. DATA_LOSS, naming the row, if one does not parse, is under the wrong key, or
// refers to one that is missing. It needs as much memory as a server on this store, and no key.
absl::StatusOr<StoreReport> VerifyStore(const StoreReader& store);

}  // namespace berth
