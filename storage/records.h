#pragma once

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "storage/store.h"

namespace berth {

// For the owner of a table that State does not hold. Calls `take(key without its table, record)`
// for each row, up to the first error.
template <typename Record, typename Take>
absl::Status ForEachRecord(const StoreReader& store, Table table, Take take) {
  absl::Status taking;
  RETURN_IF_ERROR(store.Scan(
      Key(table), Direction::kForward, [&](absl::string_view key, absl::string_view value) {
        Record record;
        taking = record.ParseFromArray(value.data(), static_cast<int>(value.size()))
                     ? take(key.substr(1), std::move(record))
                     : absl::DataLossError(absl::StrCat("the record ", Quote(key), " is damaged"));
        return taking.ok();
      }));
  return taking;
}

}  // namespace berth
