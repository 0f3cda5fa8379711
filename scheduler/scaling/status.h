#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/time/time.h"

// These structs describe the state of scaling for replies and metrics.
namespace berth {

// A capacity provider's machines. Each is counted in one of the first five.
struct PoolStatus {
  int32_t running() const { return busy + idle; }
  // Returns ECS's CapacityProviderReservation: the machines needed as a percentage of those
  // present.
  double reservation() const {
    const int32_t present = running() + coming;
    return present > 0 ? 100.0 * needed / present : needed > 0 ? 200 : 100;
  }

  int32_t busy = 0;
  int32_t idle = 0;         // These run nothing but daemons.
  int32_t coming = 0;       // These are launched, and do not take work yet.
  int32_t leaving = 0;      // These are draining or terminating.
  int32_t unavailable = 0;  // These are lost, or cordoned by an operator.
  int32_t needed = 0;  // Running and waiting work needs this many, whatever the group's maximum.
  // The pool is heading for this size, which includes spares and keeps to bounds.
  int32_t target = 0;
};

struct GroupStatus {
  absl::Time listed_at;        // This is when the driver last listed the group, or absl::Time().
  std::string driver_failure;  // This says why the latest list, terminate or protect failed.
  // These are listed, but Berth did not launch them and no agent has joined. They are left alone.
  std::vector<std::string> strays;
};

}  // namespace berth
