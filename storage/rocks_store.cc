#include "storage/rocks_store.h"

#include <fcntl.h>
#include <rocksdb/cache.h>
#include <rocksdb/db.h>
#include <rocksdb/env.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/slice_transform.h>
#include <rocksdb/snapshot.h>
#include <rocksdb/table.h>
#include <rocksdb/utilities/checkpoint.h>
#include <rocksdb/write_batch.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"
#include "storage/data_folder.h"

namespace berth {
namespace {

constexpr size_t kMebibyte = size_t{1} << 20;
constexpr size_t kWriteBufferBytes = 8 * kMebibyte;
constexpr size_t kBlockCacheBytes = 32 * kMebibyte;
// This bounds the write-ahead log, which a starting server replays twice.
constexpr size_t kMaxWalBytes = 48 * kMebibyte;

// This key sorts before every table, so a backup leaves it out.
constexpr absl::string_view kSequenceKey = "#sequence";

// Tables that are written in key order are kept apart from those that are not, so that compaction
// can move their files instead of merging them.
enum ColumnFamily { kLive, kHistory, kEvents, kNames };

// Which family a table is in is part of the store's format. A follower writes tables that it knows
// nothing about, so the choice depends on the id alone, and every new table is in the default one.
ColumnFamily ColumnFamilyOf(absl::string_view key) {
  switch (key.front()) {
    case 'H':  // Stopped tasks.
      return kHistory;
    case 'E':
      return kEvents;
    case 'I':  // The index of stopped tasks.
    case 'K':  // Idempotency records, and their index.
    case 'L':
    case 'R':  // Former instances, and their index.
    case 'S':
      return kNames;
    default:
      return kLive;
  }
}

rocksdb::Slice ToSlice(absl::string_view text) { return {text.data(), text.size()}; }
absl::string_view ToView(const rocksdb::Slice& slice) { return {slice.data(), slice.size()}; }

std::vector<rocksdb::ColumnFamilyDescriptor> ColumnFamilies() {
  rocksdb::BlockBasedTableOptions table;
  // A later RocksDB would choose a format that builds with this one cannot read.
  table.format_version = 5;
  table.block_cache = rocksdb::NewLRUCache(kBlockCacheBytes);
  table.block_size = size_t{16} * 1024;
  rocksdb::ColumnFamilyOptions ordered;
  ordered.write_buffer_size = kWriteBufferBytes;
  ordered.compression = rocksdb::kLZ4Compression;
  ordered.level_compaction_dynamic_level_bytes = true;
  ordered.max_bytes_for_level_base = 8 * kWriteBufferBytes;
  // This makes the memtable remember where each table's last key was inserted.
  ordered.memtable_insert_with_hint_prefix_extractor.reset(rocksdb::NewFixedPrefixTransform(1));
  ordered.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));

  // A Bloom filter helps here, because most lookups of a client token find nothing.
  rocksdb::ColumnFamilyOptions named = ordered;
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  table.block_size = size_t{4} * 1024;
  named.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  return {{rocksdb::kDefaultColumnFamilyName, ordered},
          {"history", ordered},
          {"events", ordered},
          {"names", named}};
}

// Returns the last write to each key, in key order. A memtable inserts a key that follows the
// previous one with a few comparisons, and any other key with dozens.
std::vector<const Write*> LastWrites(std::span<const Batch> batches) {
  std::vector<const Write*> writes;
  for (const Batch& batch : batches) {
    for (const Write& write : batch) writes.push_back(&write);
  }
  std::reverse(writes.begin(), writes.end());
  std::ranges::stable_sort(writes, {}, &Write::key);
  const auto same_key = [](const Write* one, const Write* other) { return one->key == other->key; };
  writes.erase(std::unique(writes.begin(), writes.end(), same_key), writes.end());
  return writes;
}

// Passes RocksDB's warnings and errors on. Its own log is a file in the store's folder, and
// Debian's build aborts when a full disk makes a write to that fail.
class RocksLog final : public rocksdb::Logger {
 public:
  RocksLog() : Logger(rocksdb::InfoLogLevel::WARN_LEVEL) {}

  using Logger::Logv;
  void Logv(const char* format, va_list arguments) override {
    std::array<char, 1024> line{};
    std::vsnprintf(line.data(), line.size(), format, arguments);
    // RocksDB's own check of the checksums opens each file without its id, and then warns of that.
    if (absl::StrContains(line.data(), "opened without unique ID")) return;
    // RocksDB 9 warns of how much it reads ahead from each file that it opens.
    if (absl::StrContains(line.data(), "Tail prefetch size")) return;
    berth::Log(LogLevel::kWarning, "RocksDB", {{"detail", line.data()}});
  }

  void LogHeader(const char* /*format*/, va_list /*arguments*/) override {}
};

using Handles = std::vector<rocksdb::ColumnFamilyHandle*>;

void Close(std::unique_ptr<rocksdb::DB>& db, Handles& handles) {
  for (rocksdb::ColumnFamilyHandle* handle : handles) db->DestroyColumnFamilyHandle(handle);
  handles.clear();
  db = nullptr;
}

rocksdb::Status CheckCopy(const std::string& folder) {
  rocksdb::DBOptions options;
  options.info_log = std::make_shared<RocksLog>();
  Handles handles;
  rocksdb::DB* opened = nullptr;
  rocksdb::Status status =
      rocksdb::DB::OpenForReadOnly(options, folder, ColumnFamilies(), &handles, &opened);
  std::unique_ptr<rocksdb::DB> db(opened);
  if (status.ok()) status = db->VerifyChecksum();
  Close(db, handles);
  return status;
}

class Rocks final : public RocksStore {
 public:
  explicit Rocks(std::unique_ptr<DataFolder> folder) : folder_(std::move(folder)) {}

  ~Rocks() override { Close(db_, handles_); }

  absl::Status Open(bool read_only) {
    const bool fresh = !folder_->formatted() && folder_->noted_sequence() == 0;
    if (!fresh && !std::filesystem::exists(folder_->database() / "CURRENT")) {
      return folder_->Damaged("db/CURRENT is missing");
    }
    rocksdb::DBOptions options;
    options.create_if_missing = fresh;
    options.create_missing_column_families = fresh;
    // A crash can tear the last write, which was never acknowledged. RocksDB's default recovery
    // would also drop everything after a damaged record in the middle of the log, so it is used
    // only for the kind of tear that RocksDB cannot tell from damage.
    options.wal_recovery_mode = folder_->LogEndsInZeros()
                                    ? rocksdb::WALRecoveryMode::kPointInTimeRecovery
                                    : rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;
    options.max_total_wal_size = kMaxWalBytes;
    options.max_bgerror_resume_count = 0;
    options.allow_concurrent_memtable_write = false;
    options.info_log = std::make_shared<RocksLog>();
    if (fresh) {
      // RocksDB would create the folder itself, but logs an error first. If this fails, opening the
      // database reports why.
      std::error_code ignored;
      std::filesystem::create_directory(folder_->database(), ignored);
    } else {
      RETURN_IF_ERROR(CheckComplete(options));
    }
    rocksdb::DB* db = nullptr;
    RETURN_IF_ERROR(AsStoreError(
        read_only
            ? rocksdb::DB::OpenForReadOnly(options, folder_->database(), ColumnFamilies(),
                                           &handles_, &db)
            : rocksdb::DB::Open(options, folder_->database(), ColumnFamilies(), &handles_, &db)));
    db_.reset(db);
    if (read_only) RETURN_IF_ERROR(AsStoreError(db_->VerifyChecksum()));

    ASSIGN_OR_RETURN(const std::optional<std::string> sequence, Get(kSequenceKey));
    opening_sequence_ = ReadBigEndian(sequence.value_or(""));
    return folder_->formatted() ? absl::OkStatus() : folder_->MarkFormatted();
  }

  uint64_t opening_sequence() const override { return opening_sequence_; }

  absl::StatusOr<std::optional<std::string>> Get(absl::string_view key) const override {
    return GetWith({}, key);
  }

  absl::Status Scan(absl::string_view from, Direction direction, RowVisitor visit) const override {
    return ScanWith({}, from, direction, visit);
  }

  absl::Status ScanBetween(absl::string_view from, absl::string_view to,
                           RowVisitor visit) const override {
    return ScanWith({}, from, to, visit);
  }

  const StoreReader& cached() const override { return cached_; }

  absl::StatusOr<std::unique_ptr<StoreReader>> Snapshot() const override {
    auto frozen = std::make_unique<SnapshotReader>(*this);
    ASSIGN_OR_RETURN(const std::optional<std::string> sequence, frozen->Get(kSequenceKey));
    frozen->sequence = ReadBigEndian(sequence.value_or(""));
    return frozen;
  }

  absl::Status WriteSynced(std::span<const Batch> batches, uint64_t last_sequence) override {
    rocksdb::WriteBatch merged;
    for (const Write* write : LastWrites(batches)) {
      const auto& [key, value] = *write;
      RETURN_IF_ERROR(AsStoreError(value ? merged.Put(HandleOf(key), key, *value)
                                         : merged.Delete(HandleOf(key), key)));
    }
    RETURN_IF_ERROR(
        AsStoreError(merged.Put(handles_[kLive], ToSlice(kSequenceKey), BigEndian(last_sequence))));
    rocksdb::WriteOptions options;
    options.sync = true;
    RETURN_IF_ERROR(AsStoreError(db_->Write(options, &merged)));
    folder_->NoteSequence(last_sequence);
    return absl::OkStatus();
  }

  absl::Status Checkpoint(const std::string& folder) const override {
    rocksdb::Checkpoint* made = nullptr;
    RETURN_IF_ERROR(AsStoreError(rocksdb::Checkpoint::Create(db_.get(), &made)));
    return AsStoreError(std::unique_ptr<rocksdb::Checkpoint>(made)->CreateCheckpoint(folder));
  }

  absl::Status ReplaceWithCheckpoint(const std::string& folder) override {
    if (const rocksdb::Status status = CheckCopy(folder); !status.ok()) {
      return absl::FailedPreconditionError(status.ToString());
    }
    Close(db_, handles_);
    if (renameat2(AT_FDCWD, folder.c_str(), AT_FDCWD, folder_->database().c_str(),
                  RENAME_EXCHANGE) != 0) {
      return folder_->Unusable(absl::StrCat("swapping in a checkpoint: ", std::strerror(errno)));
    }
    if (const absl::Status synced = SyncFolderOf(folder_->database()); !synced.ok()) {
      return folder_->Unusable(synced.message());
    }
    return Open(/*read_only=*/false);
  }

  absl::Status AsStoreError(const absl::Status& status) const override {
    return DataFolder::IsFolderError(status) ? status : folder_->Damaged(status.message());
  }

 private:
  // Reads the store with other options than the usual ones.
  struct View : StoreReader {
    View(const Rocks& live, rocksdb::ReadTier tier) : store(live) { options.read_tier = tier; }

    uint64_t opening_sequence() const override { return store.opening_sequence(); }
    absl::StatusOr<std::optional<std::string>> Get(absl::string_view key) const override {
      return store.GetWith(options, key);
    }
    absl::Status Scan(absl::string_view from, Direction direction,
                      RowVisitor visit) const override {
      return store.ScanWith(options, from, direction, visit);
    }
    absl::Status ScanBetween(absl::string_view from, absl::string_view to,
                             RowVisitor visit) const override {
      return store.ScanWith(options, from, to, visit);
    }

    const Rocks& store;
    rocksdb::ReadOptions options;
  };

  struct SnapshotReader final : View {
    explicit SnapshotReader(const Rocks& live)
        : View(live, rocksdb::kReadAllTier), snapshot(live.db_.get()) {
      options.snapshot = snapshot.snapshot();
      // A scan of the whole store must not evict the blocks that the engine reads from the cache.
      options.fill_cache = false;
    }

    uint64_t opening_sequence() const override { return sequence; }

    rocksdb::ManagedSnapshot snapshot;
    uint64_t sequence = 0;
  };

  absl::StatusOr<std::optional<std::string>> GetWith(const rocksdb::ReadOptions& options,
                                                     absl::string_view key) const {
    std::string value;
    const rocksdb::Status status = db_->Get(options, HandleOf(key), ToSlice(key), &value);
    if (status.IsNotFound()) return std::nullopt;
    RETURN_IF_ERROR(AsStoreError(status));
    return value;
  }

  absl::Status ScanWith(const rocksdb::ReadOptions& options, absl::string_view from,
                        Direction direction, RowVisitor visit) const {
    const std::string beyond(1, static_cast<char>(from.front() + 1));
    return Iterate(options, RowKey(from.front()), beyond, from, direction, visit);
  }

  absl::Status ScanWith(const rocksdb::ReadOptions& options, absl::string_view from,
                        absl::string_view to, RowVisitor visit) const {
    return Iterate(options, std::string(std::min(from, to)), std::string(std::max(from, to)) + '\0',
                   from, from <= to ? Direction::kForward : Direction::kBackward, visit);
  }

  // The bounds keep the iterator from stepping over the erased rows that lie beyond them.
  absl::Status Iterate(rocksdb::ReadOptions options, const std::string& first,
                       const std::string& beyond, absl::string_view from, Direction direction,
                       RowVisitor visit) const {
    const rocksdb::Slice lower_bound = first;
    const rocksdb::Slice upper_bound = beyond;
    options.iterate_lower_bound = &lower_bound;
    options.iterate_upper_bound = &upper_bound;
    const std::unique_ptr<rocksdb::Iterator> row(db_->NewIterator(options, HandleOf(from)));
    const bool forward = direction == Direction::kForward;
    forward ? row->Seek(ToSlice(from)) : row->SeekForPrev(ToSlice(from));
    while (row->Valid() && visit(ToView(row->key()), ToView(row->value()))) {
      forward ? row->Next() : row->Prev();
    }
    return AsStoreError(row->status());
  }

  // Checks that the database has every acknowledged commit. It opens it read-only, because an
  // ordinary open would declare a missing log file obsolete, and delete it if the operator put it
  // back.
  absl::Status CheckComplete(const rocksdb::DBOptions& options) const {
    rocksdb::DB* opened = nullptr;
    RETURN_IF_ERROR(AsStoreError(rocksdb::DB::OpenForReadOnly(
        {options, ColumnFamilies()[kLive].options}, folder_->database(), &opened)));
    const std::unique_ptr<rocksdb::DB> db(opened);
    std::string value;
    const rocksdb::Status found = db->Get({}, ToSlice(kSequenceKey), &value);
    if (!found.IsNotFound()) RETURN_IF_ERROR(AsStoreError(found));
    const uint64_t sequence = ReadBigEndian(value);
    if (sequence >= folder_->noted_sequence()) return absl::OkStatus();
    return folder_->Damaged(absl::StrCat("it ends at commit ", sequence, ", but commit ",
                                         folder_->noted_sequence(), " was acknowledged"));
  }

  rocksdb::ColumnFamilyHandle* HandleOf(absl::string_view key) const {
    return handles_[ColumnFamilyOf(key)];
  }

  absl::Status AsStoreError(const rocksdb::Status& status) const {
    if (status.ok()) return absl::OkStatus();
    if (status.IsIncomplete()) return ColdRead();
    // RocksDB 9 keeps only the text of a failure to write its options.
    if (status.IsNoSpace() || absl::StrContains(status.ToString(), std::strerror(ENOSPC)))
      return folder_->Full(status.ToString());
    if (status.IsIOError() && !status.IsPathNotFound()) return folder_->Unusable(status.ToString());
    return folder_->Damaged(status.ToString());
  }

  std::unique_ptr<DataFolder> folder_;
  std::unique_ptr<rocksdb::DB> db_;
  Handles handles_;
  uint64_t opening_sequence_ = 0;
  const View cached_{*this, rocksdb::kBlockCacheTier};
};

}  // namespace

absl::StatusOr<std::unique_ptr<RocksStore>> RocksStore::Open(const std::string& data_dir) {
  ASSIGN_OR_RETURN(std::unique_ptr<DataFolder> folder, DataFolder::Open(data_dir));
  auto store = std::make_unique<Rocks>(std::move(folder));
  RETURN_IF_ERROR(store->Open(/*read_only=*/false));
  return store;
}

absl::StatusOr<std::unique_ptr<RocksStore>> RocksStore::Inspect(const std::string& data_dir) {
  ASSIGN_OR_RETURN(std::unique_ptr<DataFolder> folder, DataFolder::Inspect(data_dir));
  auto store = std::make_unique<Rocks>(std::move(folder));
  RETURN_IF_ERROR(store->Open(/*read_only=*/true));
  return store;
}

}  // namespace berth
