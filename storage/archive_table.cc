#include "storage/archive_table.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/log.h"
#include "base/status.h"
#include "berth/store/v1/archive.pb.h"

namespace berth {
namespace {

constexpr size_t kMaxDropsPerTrim = 1000;
constexpr int64_t kMaxBytesPerTrim = int64_t{2} << 20;
// Rows in a part of a file that cannot be read cannot be listed, so trimming steps over them.
constexpr uint64_t kNumbersSkippedIfUnreadable = 1000;
// A table logs and counts no more damaged records than this at a time.
constexpr size_t kMaxDamageReported = 1000;

// A full table is trimmed by an extra 1/64 of its limit, and an expired record is kept for an extra
// minute, so that records are dropped in batches and not at every commit.
constexpr int64_t kSlackDivisor = 64;
constexpr absl::Duration kExpirySlack = absl::Minutes(1);

int64_t SizeOf(const ArchiveEntry& entry) {
  constexpr int64_t kKeysAndFraming = 48;
  constexpr int64_t kKeyAndNumbers = 16;
  int64_t size = std::ssize(entry.record) + 2 * std::ssize(entry.name) + kKeysAndFraming;
  for (const std::string& label : entry.labels) size += 2 * std::ssize(label) + kKeyAndNumbers;
  return size;
}

}  // namespace

std::string ArchiveTable::TotalsKey() const { return kArchiveTotalsTable.RowKey(table_.RowKey()); }

absl::Status ArchiveTable::Load() {
  ASSIGN_OR_RETURN(const std::optional<std::string> stored, rows_.Get(TotalsKey()));
  uint64_t highest = 0;
  // A file that fails its checksum is reported when its records are read or dropped.
  Scan(UINT64_MAX, Direction::kBackward, [&](const ArchiveEntry& entry) {
    highest = entry.number;
    return false;
  }).IgnoreError();
  if (ParseRecord(stored.value_or(""), totals_).ok() && totals_.bytes() >= 0 &&
      std::max(highest, last_dropped()) <= last_number()) {
    if (totals_.last_labelled() < last_number()) totals_.set_last_unlabelled(last_number());
    return absl::OkStatus();
  }
  Log(LogLevel::kError, "the totals of a table of the history are damaged, and are counted again",
      {{"record", table_.name}});
  ++damaged_records_;
  return Recount();
}

absl::Status ArchiveTable::Recount() {
  totals_.Clear();
  was_recounted_ = true;
  totals_changed_ = true;
  return Scan(0, Direction::kForward, [&](const ArchiveEntry& entry) {
    if (last_number() == 0 && entry.number > 0) totals_.set_last_dropped(entry.number - 1);
    totals_.set_last_number(entry.number);
    totals_.set_last_unlabelled(entry.number);
    totals_.set_bytes(totals_.bytes() + SizeOf(entry));
    return true;
  });
}

void ArchiveTable::SetRetention(Retention retention) {
  retention_ = retention;
  next_expiry_ = absl::InfinitePast();
}

ArchiveEntry ArchiveTable::Decode(absl::string_view key, absl::string_view value) const {
  const uint64_t number = ReadBigEndian(key);
  store::v1::Archived stored;
  if (key.size() != sizeof(number) || !ParseRecord(value, stored).ok()) {
    NoteDamage(number, "its row cannot be read");
    return {.number = number, .damaged = true};
  }
  return {number,
          absl::FromUnixMicros(stored.at()),
          std::move(*stored.mutable_name()),
          std::move(*stored.mutable_record()),
          {std::make_move_iterator(stored.mutable_label_rows()->begin()),
           std::make_move_iterator(stored.mutable_label_rows()->end())}};
}

bool ArchiveTable::IsSound(const ArchiveEntry& entry, const absl::Status& decoding) const {
  if (!decoding.ok()) NoteDamage(entry.number, decoding.message());
  return decoding.ok();
}

void ArchiveTable::NoteDamage(uint64_t number, absl::string_view cause) const {
  if (reported_.size() == kMaxDamageReported || !reported_.insert(number).second) return;
  ++damaged_records_;
  Log(LogLevel::kError, "a record of the history is damaged, and is left out",
      {{"record", table_.name}, {"number", number}, {"cause", cause}});
}

void ArchiveTable::WriteTotals() {
  if (!std::exchange(totals_changed_, false)) return;
  totals_.set_last_labelled(last_number());
  rows_.Put(TotalsKey(), totals_.SerializeAsString());
}

void ArchiveTable::AddAll(std::vector<ArchiveEntry> entries) {
  std::vector<LabelIndex::Labelled> labelled;
  for (ArchiveEntry& entry : entries) {
    if (!entry.labels.empty()) labelled.push_back({entry.number, &entry.labels});
  }
  labels_.Add(labelled);
  for (ArchiveEntry& entry : entries) Add(std::move(entry));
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
  for (std::string& label : entry.labels) stored.add_label_rows(std::move(label));
  rows_.Put(table_.RowKey(BigEndian(entry.number)), stored.SerializeAsString());
}

void ArchiveTable::Remove(const ArchiveEntry& entry) {
  totals_.set_bytes(totals_.bytes() - SizeOf(entry));
  totals_changed_ = true;
  if (table_.index_id != 0) rows_.Put(RowKey(table_.index_id, entry.name), std::nullopt);
  for (const std::string& label : entry.labels) labels_.EraseRow(label, entry.number);
  rows_.Put(table_.RowKey(BigEndian(entry.number)), std::nullopt);
}

absl::StatusOr<std::optional<ArchiveEntry>> ArchiveTable::Find(absl::string_view name) const {
  absl::StatusOr<std::optional<ArchiveEntry>> found = FindEvenIfDamaged(name);
  if (found.ok() ? found->has_value() && (*found)->damaged : rows_.MayGoOnAfter(found.status()))
    return std::nullopt;
  return found;
}

absl::StatusOr<std::optional<ArchiveEntry>> ArchiveTable::Read(uint64_t number) const {
  const std::string key = BigEndian(number);
  const absl::StatusOr<std::optional<std::string>> value = rows_.Get(table_.RowKey(key));
  if (value.ok() ? !value->has_value() : rows_.MayGoOnAfter(value.status())) return std::nullopt;
  RETURN_IF_ERROR(value.status());
  ArchiveEntry entry = Decode(key, **value);
  if (entry.damaged) return std::nullopt;
  return entry;
}

absl::StatusOr<std::optional<ArchiveEntry>> ArchiveTable::FindEvenIfDamaged(
    absl::string_view name) const {
  ASSIGN_OR_RETURN(const std::optional<std::string> key, rows_.Get(RowKey(table_.index_id, name)));
  if (!key) return std::nullopt;
  ASSIGN_OR_RETURN(const std::optional<std::string> value, rows_.Get(table_.RowKey(*key)));
  const uint64_t number = ReadBigEndian(*key);
  if (!value && number <= last_dropped()) return std::nullopt;
  if (value) {
    ArchiveEntry entry = Decode(*key, *value);
    if (entry.damaged || entry.name == name) return entry;
  }
  NoteDamage(number, "its name does not lead to it");
  return ArchiveEntry{.number = number, .damaged = true};
}

absl::Status ArchiveTable::Scan(uint64_t number, Direction direction,
                                absl::FunctionRef<bool(ArchiveEntry&)> visit) const {
  return rows_.Scan(table_.RowKey(BigEndian(number)), direction,
                    [&](absl::string_view key, absl::string_view value) {
                      ArchiveEntry entry = Decode(key.substr(1), value);
                      return entry.damaged || visit(entry);
                    });
}

absl::Status ArchiveTable::ScanNames(absl::string_view name,
                                     absl::FunctionRef<bool(absl::string_view)> visit) const {
  return rows_.Scan(RowKey(table_.index_id, name), Direction::kForward,
                    [&](absl::string_view key, absl::string_view) { return visit(key.substr(1)); });
}

absl::Status ArchiveTable::ScanNumbers(absl::string_view label, uint64_t number,
                                       Direction direction,
                                       absl::FunctionRef<bool(uint64_t)> visit) const {
  const bool forward = direction == Direction::kForward;
  // The records that are not in the index all lie below those that are.
  const uint64_t first_labelled = totals_.last_unlabelled() + 1;
  bool going = true;
  const auto visit_number = [&](uint64_t each) { return going = visit(each); };
  const auto scan = [&](bool labelled) -> absl::Status {
    // Starting past what has been dropped avoids the rows that were erased there.
    uint64_t from = std::max({forward ? number : 0, labelled ? first_labelled : 0, lowest_});
    uint64_t to =
        std::min(forward ? UINT64_MAX : number, labelled ? last_number() : first_labelled - 1);
    if (!going || from > to) return absl::OkStatus();
    if (!forward) std::swap(from, to);
    if (labelled) return labels_.Scan(label, from, to, visit_number);
    return rows_.ScanBetween(table_.RowKey(BigEndian(from)), table_.RowKey(BigEndian(to)),
                             [&](absl::string_view key, absl::string_view /*value*/) {
                               return visit_number(ReadBigEndian(key.substr(1)));
                             });
  };
  RETURN_IF_ERROR(scan(/*labelled=*/!forward));
  return scan(/*labelled=*/forward);
}

absl::Status ArchiveTable::ScanLabel(absl::string_view label, uint64_t number, Direction direction,
                                     absl::FunctionRef<bool(ArchiveEntry&)> visit) const {
  absl::Status failure;
  RETURN_IF_ERROR(ScanNumbers(label, number, direction, [&](uint64_t each) {
    absl::StatusOr<std::optional<ArchiveEntry>> entry = Read(each);
    failure = entry.status();
    return entry.ok() && (!entry->has_value() || visit(**entry));
  }));
  return failure;
}

int64_t ArchiveTable::BytesOverLimit() const {
  return retention_.keeps_unexpired ? 0 : std::max<int64_t>(bytes() - max_bytes(), 0);
}

absl::Time ArchiveTable::next_trim() const {
  return sweep_from_ || BytesOverLimit() > 0 ? absl::InfinitePast() : next_expiry_;
}

absl::Status ArchiveTable::Trim(absl::Time now) {
  if (now < next_trim()) return absl::OkStatus();
  RETURN_IF_ERROR(DropExpired(now));
  return sweep_from_ ? SweepIndex() : absl::OkStatus();
}

absl::Status ArchiveTable::DropExpired(absl::Time now) {
  const int64_t excess = BytesOverLimit();
  const int64_t to_free = excess > 0 ? excess + retention_.max_bytes / kSlackDivisor : 0;
  std::vector<ArchiveEntry> dropped;
  std::vector<std::pair<std::string, size_t>> damaged;  // Each row's key, and its value's size.
  int64_t freed = 0;
  next_expiry_ = absl::InfiniteFuture();
  const auto visit = [&](absl::string_view key, absl::string_view value) {
    ArchiveEntry entry = Decode(key.substr(1), value);
    const absl::Time expiry = entry.damaged ? now : entry.at + retention_.max_age;
    if ((freed >= to_free && expiry > now) || dropped.size() + damaged.size() == kMaxDropsPerTrim ||
        freed >= kMaxBytesPerTrim) {
      next_expiry_ = expiry > now ? expiry + kExpirySlack : now;
      return false;
    }
    if (entry.damaged) {
      damaged.emplace_back(key, value.size());
    } else {
      freed += SizeOf(entry);
      dropped.push_back(std::move(entry));
    }
    return true;
  };
  const absl::Status read =
      rows_.Scan(table_.RowKey(BigEndian(lowest_)), Direction::kForward, visit);
  if (IsColdRead(read)) {
    next_expiry_ = now;
  } else if (!absl::IsDataLoss(read)) {
    RETURN_IF_ERROR(read);
  }
  for (const auto& [key, value_bytes] : damaged) DropDamaged(key, value_bytes);
  for (const ArchiveEntry& entry : dropped) {
    Remove(entry);
    reported_.erase(entry.number);
    lowest_ = entry.number + 1;
    totals_.set_last_dropped(std::max(totals_.last_dropped(), entry.number));
  }
  if (absl::IsDataLoss(read)) {
    NoteDamage(lowest_, "a file of the store fails its checksum here; run `berth store verify`");
    lowest_ += kNumbersSkippedIfUnreadable;
    if (lowest_ <= last_number()) next_expiry_ = now;
  }
  // The size of a damaged or lost record is not known, so an empty table may still count some.
  if (bytes() < 0 || (bytes() > 0 && next_expiry_ == absl::InfiniteFuture())) {
    totals_.set_bytes(0);
    totals_changed_ = true;
  }
  return IsColdRead(read) ? read : absl::OkStatus();
}

void ArchiveTable::DropDamaged(const std::string& key, size_t value_bytes) {
  const uint64_t number = ReadBigEndian(key.substr(1));
  Log(LogLevel::kWarning, "dropped a damaged record from the history",
      {{"record", table_.name}, {"number", number}});
  rows_.Put(key, std::nullopt);
  reported_.erase(number);
  totals_.set_bytes(bytes() - static_cast<int64_t>(value_bytes));
  if (number <= last_number()) totals_.set_last_dropped(std::max(last_dropped(), number));
  totals_changed_ = true;
  if (table_.index_id != 0) sweep_from_ = RowKey(table_.index_id);
}

absl::Status ArchiveTable::SweepIndex() {
  std::vector<std::pair<std::string, std::string>> suspects;  // Index keys, with their values.
  size_t seen = 0;
  const std::string from = *sweep_from_;
  std::optional<std::string> next;
  RETURN_IF_ERROR(
      rows_.Scan(from, Direction::kForward, [&](absl::string_view key, absl::string_view value) {
        if (++seen > kMaxDropsPerTrim) {
          next = std::string(key);
        } else if (ReadBigEndian(value) <= last_dropped()) {
          suspects.emplace_back(key, value);
        }
        return !next;
      }));
  for (auto& [name, number] : suspects) {
    ASSIGN_OR_RETURN(const std::optional<std::string> row, rows_.Get(table_.RowKey(number)));
    if (!row) rows_.Put(std::move(name), std::nullopt);
  }
  sweep_from_ = std::move(next);
  return absl::OkStatus();
}

}  // namespace berth
