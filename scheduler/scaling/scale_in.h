#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "scheduler/placement/placers.h"
#include "scheduler/scaling/machine_lifecycle.h"

namespace berth {

// The work that a provider's last plan could not launch machines for.
struct Backlog {
  int32_t machines = 0;  // At least this many more are needed.
  bool starved =
      false;  // The group is at its maximum, so a machine that cannot help is in the way.
};

using Backlogs = absl::flat_hash_map<std::string, Backlog>;  // By provider.

// Ends a group's machines that never came up, are not needed, or have finished draining. The cost
// grows with the size of the group. Returns when to call it again if nothing else changes.
absl::Time ScaleIn(const Group& group, const Backlogs& backlogs, Transaction& transaction,
                   Placers& placers, MachineLifecycle& lifecycle);

}  // namespace berth
