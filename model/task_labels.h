#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>
#include <absl/strings/string_view.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "model/task.h"

// The values by which tasks are listed, and the indexes of them.
namespace berth {

using TasksByOrdinal = absl::btree_map<uint64_t, const Task*>;

// The letters are stored, in the index of stopped tasks.
enum class TaskLabel : char {
  kStartedBy = 'b',
  kService = 's',
  kInstance = 'i',  // Its value is the bytes of the id.
  kFamily = 'f',
  kLaunchType = 'l',
  kCluster = 'c',  // Every task has it, with no value.
};

// Returns the label under which the archive finds a cluster's stopped tasks with this value.
std::string ArchiveLabel(absl::string_view cluster, TaskLabel label, absl::string_view value);
std::vector<std::string> ArchiveLabelsOf(const Task& task);

// A cluster's wanted tasks, by each label that their templates give them.
class TaskLabelIndex {
 public:
  // Adds the task if `sign` is +1, and removes it if -1.
  void Count(const Task& task, int32_t sign);

  // Requires a label other than kInstance and kCluster, which State indexes by itself.
  const TasksByOrdinal& With(TaskLabel label, absl::string_view value) const;

 private:
  std::array<absl::flat_hash_map<std::string, TasksByOrdinal>, 4> by_value_;
};

}  // namespace berth
