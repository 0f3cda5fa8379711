#pragma once

#include <bitset>
#include <functional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/status.h"
#include "model/keys.h"

namespace google::protobuf {
class MessageLite;
}

// Every kind of stored record is declared once, beside its owner, as a Table:
//
//   inline constexpr Table<Secret> kSecretTable(
//       {.id = 'x', .name = "secret"},
//       [](const Secret& secret) { return Joined(secret.cluster(), secret.name()); });
//
// The owner's module registers it with a function that takes each stored record at start, and the
// owner changes it with Transaction::Put and Erase. Backup, restore and `berth verify` need nothing
// more. A table's id, keys and encoding are part of the store's format, and never change.
namespace berth {

class State;

// Returns DATA_LOSS if `bytes` does not parse as the type of `record`.
absl::Status ParseRecord(absl::string_view bytes, google::protobuf::MessageLite& record);

// Returns the DATA_LOSS error for a stored record that refers to a missing one.
absl::Status MissingRecord(absl::string_view kind, absl::string_view name);

// Converts a record to and from its stored bytes. A record that is not a protobuf message, or that
// needs further checks, specialises it. `state` has the records of the tables loaded so far.
template <typename Record>
struct Codec {
  static std::string Encode(const Record& record) { return record.SerializeAsString(); }
  static absl::StatusOr<Record> Decode(const State& /*state*/, absl::string_view bytes) {
    Record record;
    RETURN_IF_ERROR(ParseRecord(bytes, record));
    return record;
  }
};

// The part of a table's declaration that does not depend on its type of record.
struct TableSpec {
  // The first byte of every key. By convention it is upper case for an archived table.
  char id = 0;
  // What one record is called in messages, such as "stopped task".
  absl::string_view name;
  // An archived table is history that stays on disk, where the archive numbers its records and
  // drops the oldest. Any other table is live: it is loaded into memory at start.
  bool archived = false;
  // If an archived table's records can be found by name, this is the id of that index.
  char index_id = 0;
  // If they can be listed by label, this is the id of that index.
  char labels_id = 0;
  // Whether the records are useless without the server's key files, which no backup holds.
  bool needs_key_files = false;
};

// A Table of any type of record, for code that handles all tables alike.
class AnyTable : public TableSpec {
 public:
  // Returns the store's key for the row with this key within the table.
  std::string RowKey(absl::string_view key = {}) const { return berth::RowKey(id, key); }
  bool HasRow(absl::string_view row_key) const { return row_key.front() == id; }

  // Fails unless `bytes` is a valid record that belongs under `key`.
  virtual absl::Status Check(const State& state, absl::string_view key,
                             absl::string_view bytes) const = 0;

 protected:
  constexpr explicit AnyTable(const TableSpec& spec) : TableSpec(spec) {}
  ~AnyTable() = default;
};

template <typename Record>
class Table final : public AnyTable {
 public:
  using KeyFunction = std::string (*)(const Record&);

  // `key_of` is left out for an archived table, and if a record does not contain its own key.
  constexpr explicit Table(const TableSpec& spec, KeyFunction key_of = nullptr)
      : AnyTable(spec), key_of_(key_of) {}

  std::string KeyOf(const Record& record) const { return key_of_(record); }

  absl::StatusOr<Record> Decode(const State& state, absl::string_view key,
                                absl::string_view bytes) const {
    absl::StatusOr<Record> record = Codec<Record>::Decode(state, bytes);
    if (!record.ok() || key_of_ == nullptr || key_of_(*record) == key) return record;
    return absl::DataLossError("the record is stored under a key that is not its own");
  }

  absl::Status Check(const State& state, absl::string_view key,
                     absl::string_view bytes) const override {
    return Decode(state, key, bytes).status();
  }

 private:
  KeyFunction key_of_;
};

// How much of an archived table is kept.
struct Retention {
  absl::Duration max_age;
  int64_t max_bytes = 0;
  // If this is set, no record is dropped for its size. The table's owner then keeps to `max_bytes`
  // by adding no more.
  bool keeps_unexpired = false;
};

// The tables of one engine. They are loaded in the order in which they were added, so a table must
// be added after those that its records refer to. Adding two with the same id aborts.
class TableSet {
 public:
  using Loader = std::function<absl::Status(absl::string_view key, absl::string_view bytes)>;

  struct Entry {
    const AnyTable* table;
    Loader load;          // Only a live table has this.
    Retention retention;  // Only an archived table has this.
  };

  explicit TableSet(const State& state) : state_(state) {}

  // Adds a live table. At start `load` is called with each record, in key order. It may take the
  // key before the record, and may return a status, which is DATA_LOSS for a senseless record.
  template <typename Record, typename Load>
  void Add(const Table<Record>& table, Load load) {
    Insert({&table,
            [&state = state_, &table, load](absl::string_view key,
                                            absl::string_view bytes) -> absl::Status {
              absl::StatusOr<Record> record = table.Decode(state, key, bytes);
              if (!record.ok()) return record.status();
              if constexpr (std::is_invocable_v<const Load&, absl::string_view, Record>) {
                return StatusOf(load, key, *std::move(record));
              } else {
                return StatusOf(load, *std::move(record));
              }
            }});
  }

  void AddArchived(const AnyTable& table, Retention retention) {
    Insert({&table, nullptr, retention});
  }

  // Adds a table that has no owner here, so that its records are only checked.
  void AddUnowned(const AnyTable& table);

  const std::vector<Entry>& entries() const { return entries_; }
  bool contains(char id) const { return ids_.test(id); }

 private:
  template <typename Load, typename... Args>
  static absl::Status StatusOf(const Load& load, Args&&... args) {
    if constexpr (std::is_void_v<std::invoke_result_t<const Load&, Args...>>) {
      load(std::forward<Args>(args)...);
      return absl::OkStatus();
    } else {
      return load(std::forward<Args>(args)...);
    }
  }

  void Insert(Entry entry);

  const State& state_;
  std::vector<Entry> entries_;
  std::bitset<kLastTableId + 1> ids_;
};

}  // namespace berth
