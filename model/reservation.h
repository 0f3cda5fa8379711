#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "berth/store/v1/records.pb.h"
#include "berth/v1/task_definition.pb.h"
#include "model/quantities.h"
#include "model/resources.h"

namespace berth {

// A host port and its protocol, in one number.
using HostPort = uint32_t;

inline constexpr HostPort kUdp = 1 << 16;

inline bool IsUdp(HostPort port) { return port >= kUdp; }
inline uint32_t PortNumber(HostPort port) { return port % kUdp; }

// Returns text like "80/tcp".
std::string PortName(HostPort port);

struct GpuNeed {
  bool operator==(const GpuNeed&) const = default;

  int32_t container = 0;
  GpuRequest request;
};

// What a task takes on its instance, from its placement until it is STOPPED.
struct Reservation {
  static Reservation FromRecord(const store::v1::Reservation& record);

  bool operator==(const Reservation&) const = default;

  bool SharesPortWith(const Reservation& other) const;

  // For GPUs this is the sum of `gpus`, where "ALL" counts as one device, the least that satisfies
  // it.
  Resources resources;
  // These are sorted largest first, which is the order that they are assigned in.
  std::vector<GpuNeed> gpus;
  std::vector<HostPort> ports;  // Sorted.
};

// Applies ECS's rules for what a task reserves. `definition` must be valid, with its overrides
// applied.
store::v1::Reservation ReservationOf(const v1::TaskDefinition& definition);

}  // namespace berth
