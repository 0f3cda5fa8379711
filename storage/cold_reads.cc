#include "storage/cold_reads.h"

#include "base/status.h"

namespace berth {
namespace {

// No scan is read ahead by more than this, however few rows that is.
constexpr size_t kBytesAhead = size_t{1} << 20;

}  // namespace

absl::Status LoadIntoCache(const StoreReader& store, std::span<const MissedRead> reads) {
  for (const MissedRead& read : reads) {
    if (!read.scan) {
      RETURN_IF_ERROR(store.Get(read.key).status());
      continue;
    }
    size_t rows = 0;
    size_t bytes = 0;
    RETURN_IF_ERROR(
        store.Scan(read.key, *read.scan, [&](absl::string_view, absl::string_view value) {
          return ++rows < read.rows && (bytes += value.size()) < kBytesAhead;
        }));
  }
  return absl::OkStatus();
}

}  // namespace berth
