#include "storage/archive_table.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/status.h"
#include "berth/store/v1/archive.pb.h"

namespace berth {
namespace {

constexpr size_t kMaxDropsPerTrim = 2000;
constexpr int64_t kMaxBytesPerTrim = int64_t{2} << 20;

// A full table is trimmed by an extra 1/64 of its limit, and an expired record is kept for an extra
// minute, so that records are dropped in batches and not at every commit.
constexpr int64_t kSlackDivisor = 64;
constexpr absl::Duration kExpirySlack = absl::Minutes(1);

int64_t SizeOf(const ArchiveEntry& entry) {
  constexpr int64_t kKeysAndFraming = 48;
  return std::ssize(entry.record) + 2 * std::ssize(entry.name) + kKeysAndFraming;
}

absl::StatusOr<ArchiveEntry> DecodeEntry(uint64_t number, absl::string_view value) {
  store::v1::Archived stored;
  RETURN_IF_ERROR(ParseRecord(value, stored));
  return ArchiveEntry{number, absl::FromUnixMicros(stored.at()), std::move(*stored.mutable_name()),
                      std::move(*stored.mutable_record())};
}

}  // namespace

std::string ArchiveTable::TotalsKey() const { return kArchiveTotalsTable.RowKey(table_.RowKey()); }

absl::Status ArchiveTable::Load() {
  ASSIGN_OR_RETURN(const std::optional<std::string> stored, rows_.Get(TotalsKey()));
  return ParseRecord(stored.value_or(""), totals_);
}

void ArchiveTable::WriteTotals() {
  if (std::exchange(totals_changed_, false)) rows_.Put(TotalsKey(), totals_.SerializeAsString());
}

void ArchiveTable::Add(ArchiveEntry entry) {
  totals_.set_bytes(totals_.bytes() + SizeOf(entry));
  totals_.set_last_number(std::max(totals_.last_number(), entry.number));
  totals_changed_ = true;
  lowest_ = std::min(lowest_, entry.number);
  next_expiry_ = std::min(next_expiry_, entry.at + retention_.max_age + kExpirySlack);
  if (table_.index_id != 0) rows_.Put(RowKey(table_.index_id, entry.name), BigEndian(entry.number));
  store::v1::Archived stored;
  stored.set_at(absl::ToUnixMicros(entry.at));
  stored.set_name(std::move(entry.name));
  stored.set_record(std::move(entry.record));
  rows_.Put(table_.RowKey(BigEndian(entry.number)), stored.SerializeAsString());
}

void ArchiveTable::Remove(const ArchiveEntry& entry) {
  totals_.set_bytes(totals_.bytes() - SizeOf(entry));
  totals_changed_ = true;
  if (table_.index_id != 0) rows_.Put(RowKey(table_.index_id, entry.name), std::nullopt);
  rows_.Put(table_.RowKey(BigEndian(entry.number)), std::nullopt);
}

absl::StatusOr<std::optional<ArchiveEntry>> ArchiveTable::Find(absl::string_view name) const {
  ASSIGN_OR_RETURN(const std::optional<std::string> number,
                   rows_.Get(RowKey(table_.index_id, name)));
  if (!number) return std::nullopt;
  ASSIGN_OR_RETURN(const std::optional<std::string> value, rows_.Get(table_.RowKey(*number)));
  if (!value) return absl::DataLossError("an archived record is named, but missing");
  return DecodeEntry(ReadBigEndian(*number), *value);
}

absl::Status ArchiveTable::Scan(uint64_t number, Direction direction,
                                absl::FunctionRef<bool(ArchiveEntry&)> visit) const {
  absl::Status decoding;
  RETURN_IF_ERROR(rows_.Scan(table_.RowKey(BigEndian(number)), direction,
                             [&](absl::string_view key, absl::string_view value) {
                               absl::StatusOr<ArchiveEntry> entry =
                                   DecodeEntry(ReadBigEndian(key.substr(1)), value);
                               decoding = entry.status();
                               return entry.ok() && visit(*entry);
                             }));
  return decoding;
}

absl::Status ArchiveTable::ScanNames(absl::string_view name,
                                     absl::FunctionRef<bool(absl::string_view)> visit) const {
  return rows_.Scan(RowKey(table_.index_id, name), Direction::kForward,
                    [&](absl::string_view key, absl::string_view) { return visit(key.substr(1)); });
}

absl::Time ArchiveTable::next_trim() const {
  return totals_.bytes() > retention_.max_bytes ? absl::InfinitePast() : next_expiry_;
}

absl::Status ArchiveTable::Trim(absl::Time now) {
  if (now < next_trim()) return absl::OkStatus();
  const int64_t excess = totals_.bytes() - retention_.max_bytes;
  const int64_t to_free = excess > 0 ? excess + retention_.max_bytes / kSlackDivisor : 0;
  std::vector<ArchiveEntry> dropped;
  int64_t freed = 0;
  next_expiry_ = absl::InfiniteFuture();
  RETURN_IF_ERROR(Scan(lowest_, Direction::kForward, [&](ArchiveEntry& entry) {
    const absl::Time expiry = entry.at + retention_.max_age;
    if ((freed >= to_free && expiry > now) || dropped.size() == kMaxDropsPerTrim ||
        freed >= kMaxBytesPerTrim) {
      next_expiry_ = expiry > now ? expiry + kExpirySlack : now;
      return false;
    }
    freed += SizeOf(entry);
    dropped.push_back(std::move(entry));
    return true;
  }));
  for (const ArchiveEntry& entry : dropped) {
    Remove(entry);
    lowest_ = entry.number + 1;
    totals_.set_last_dropped(std::max(totals_.last_dropped(), entry.number));
  }
  return absl::OkStatus();
}

}  // namespace berth
