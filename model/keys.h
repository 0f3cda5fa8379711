#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

// The store's keys. They are part of its format: a change here needs a new format version.
namespace berth {

// A key's first byte. Lower case is the live state, which is loaded at start. Upper case is the
// archive, which stays on disk.
enum class Table : char {
  kMeta = 'a',
  kCluster = 'c',     // name
  kDefinition = 'd',  // family, NUL, revision
  kGroup = 'g',       // name
  kInstance = 'i',    // ordinal
  kMachine = 'm',     // id
  kProvider = 'p',    // name
  kSetting = 's',     // name, NUL, principal
  kTask = 't',        // ordinal
  kService = 'v',     // cluster, NUL, name

  kEnvironment = 'e',       // name
  kJobDefinition = 'f',     // name, NUL, revision
  kSchedulingPolicy = 'h',  // name
  kJob = 'j',               // ordinal
  kJobOutcomes = 'o',       // the job's ordinal, the first index
  kJobQueue = 'q',          // name
  kJobRun = 'r',            // the job's ordinal, the index
  kShare = 'u',             // queue, NUL, share identifier

  kAccessKey = 'k',       // id
  kFamilyOwner = 'w',     // family
  kHostCredential = 'l',  // the instance's id
  kJoinToken = 'n',       // id
  kSecret = 'x',          // cluster (empty for all), NUL, name

  kLogTail = 'T',                // number
  kLogTailName = 'U',            // the task's id
  kArchiveTotals = 'A',          // the table's table
  kFinishedChild = 'C',          // number
  kFinishedChildName = 'D',      // the job's id, the index
  kFinishedJob = 'J',            // number
  kFinishedJobName = 'N',        // id
  kEvents = 'E',                 // the number of the last event
  kStoppedTask = 'H',            // stop ordinal
  kStoppedTaskName = 'I',        // id
  kIdempotencyRecord = 'K',      // number
  kIdempotencyRecordName = 'L',  // cluster, NUL, client token
  kFormerInstance = 'R',         // number
  kFormerInstanceName = 'S'      // id
};

// In the order in which they are loaded: a record comes after those that it refers to.
inline constexpr std::array kLiveTables{
    Table::kMeta, Table::kCluster, Table::kDefinition, Table::kInstance, Table::kSetting,
    Table::kTask, Table::kService, Table::kProvider,   Table::kGroup,    Table::kMachine};

// The same for job queues, which are loaded after all of those.
inline constexpr std::array kJobTables{Table::kEnvironment, Table::kSchedulingPolicy,
                                       Table::kJobQueue,    Table::kJobDefinition,
                                       Table::kShare,       Table::kJob,
                                       Table::kJobOutcomes, Table::kJobRun};

inline Table TableOf(absl::string_view key) { return static_cast<Table>(key.front()); }

// Eight bytes that sort as the number does.
inline std::string BigEndian(uint64_t number) {
  std::string bytes(8, '\0');
  for (int i = 7; i >= 0; --i, number >>= 8) bytes[i] = static_cast<char>(number);
  return bytes;
}

inline uint64_t ReadBigEndian(absl::string_view bytes) {
  uint64_t number = 0;
  for (const char byte : bytes.substr(0, 8)) number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

inline std::string Key(Table table, absl::string_view rest = {}) {
  return std::string(1, static_cast<char>(table)).append(rest.data(), rest.size());
}

inline std::string Key(Table table, uint64_t number) { return Key(table, BigEndian(number)); }

inline std::string Joined(absl::string_view first, absl::string_view second) {
  return std::string(first).append(1, '\0').append(second.data(), second.size());
}

// The new image of one record, or its removal.
struct Write {
  std::string key;
  std::optional<std::string> value;
};

// Writes that reach the disk together or not at all.
using Batch = std::vector<Write>;

}  // namespace berth
