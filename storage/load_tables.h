#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "model/table.h"
#include "storage/store.h"

namespace berth {

// Calls `visit` with the key within the table and the value of each row, up to the first error. A
// DATA_LOSS error is given the row's key and `name`, which says what kind of record it holds.
absl::Status ForEachRow(
    const StoreReader& store, char table_id, absl::string_view name,
    absl::FunctionRef<absl::Status(absl::string_view key, absl::string_view value)> visit);

// Passes every record of every live table to the table's owner.
absl::Status LoadTables(const StoreReader& store, const TableSet& tables);

}  // namespace berth
