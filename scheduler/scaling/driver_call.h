#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "model/instance_group.h"

// These are the calls that the scaler makes to an instance group's driver, and their results.
namespace berth {

struct DriverCall {
  enum Verb {
    kList,
    // This is only for a group whose machines Berth picks. It may be repeated with the same id.
    kLaunch,
    kTerminate,  // In a group that picks its own machines, this also lowers its size by one.
    // The rest are only for a group that picks its own machines.
    kResize,   // Sets its size to `size`, but never below the members that it has.
    kProtect,  // Protects `machines` from the group's own scale-in.
  };

  uint64_t id = 0;
  Verb verb = kList;
  std::string group;
  std::string cluster;
  std::vector<std::string> machines;  // There is exactly one for kLaunch and kTerminate.
  std::string zone;
  std::string join_token;
  MachineType type;
  int32_t size = 0;
};

// One machine in a driver's listing. A driver that knows only ids leaves the rest at its defaults.
struct ListedMachine {
  std::string id;
  std::string type;
  std::string zone;
  bool leaving = false;             // The group itself is terminating it.
  bool scale_in_protected = false;  // The group's own scale-in leaves it alone.
};

// The size that a group is set to, and its own bounds on that.
struct GroupSize {
  int32_t desired = 0;
  int32_t min = 0;
  int32_t max = 0;
};

struct DriverResult {
  uint64_t call = 0;
  absl::Status status;  // A failure's message is shown to users.
  // The rest is set only for kList.
  std::vector<ListedMachine> members;
  std::optional<GroupSize> size;  // This is set if the group picks its own machines.
  std::string launch_failure;     // This says why its latest attempt to grow failed, if it did.
};

}  // namespace berth
