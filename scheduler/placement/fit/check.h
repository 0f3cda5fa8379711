#pragma once

#include <bit>
#include <cstdint>
#include <initializer_list>
#include <optional>

#include "model/resources.h"

// The checks that Fit makes, and the sets of them that its callers treat alike.
namespace berth {

// If an instance fails several checks, the first in this order is the reason that ECS's clients
// see.
enum class Check : uint8_t {
  kAgent,
  kCordon,
  kDaemonGate,
  kDisk,
  kSetAside,
  kFailedStart,
  kProvider,
  kPlatform,
  kAgentFeature,
  kVolume,
  kSubnet,
  kConstraint,
  kDistinctInstance,
  kGpu,
  kFirstScalar,  // Each of kScalarResources has a check, which CheckOf returns.
  kAddress = kFirstScalar + kScalarResources.size(),
  kPort,
  kDaemonRoom,
  kReservedRoom,
};
inline constexpr int kCheckCount = static_cast<int>(Check::kReservedRoom) + 1;

constexpr Check CheckOf(Resource resource) {
  if (resource == Resource::kGpu) return Check::kGpu;
  const int scalar = static_cast<int>(resource) - (resource > Resource::kGpu ? 1 : 0);
  return static_cast<Check>(static_cast<int>(Check::kFirstScalar) + scalar);
}

// Returns the resource that a check is about, if it is one of kResourceChecks.
constexpr std::optional<Resource> ResourceOf(Check check) {
  for (const Resource resource : kAllResources) {
    if (CheckOf(resource) == check) return resource;
  }
  return std::nullopt;
}

// A set of checks.
class Checks {
 public:
  constexpr Checks() = default;
  constexpr Checks(std::initializer_list<Check> checks) {
    for (const Check check : checks) Add(check);
  }

  constexpr void Add(Check check) { bits_ |= Bit(check); }
  bool Has(Check check) const { return (bits_ & Bit(check)) != 0; }
  bool empty() const { return bits_ == 0; }
  int size() const { return std::popcount(bits_); }
  constexpr Checks operator|(Checks other) const { return Checks(bits_ | other.bits_); }
  Checks operator&(Checks other) const { return Checks(bits_ & other.bits_); }
  Checks operator-(Checks other) const { return Checks(bits_ & ~other.bits_); }
  bool operator==(const Checks&) const = default;

 private:
  static_assert(kCheckCount <= 32);

  constexpr explicit Checks(uint32_t bits) : bits_(bits) {}
  static constexpr uint32_t Bit(Check check) { return 1U << static_cast<int>(check); }

  uint32_t bits_ = 0;
};

// The checks that fail when too little of a resource is free.
inline constexpr Checks kResourceChecks = [] {
  Checks checks;
  for (const Resource resource : kAllResources) checks.Add(CheckOf(resource));
  return checks;
}();

// The checks that depend on how much a task needs, or on more than the instance itself.
inline constexpr Checks kRoomChecks =
    kResourceChecks | Checks{Check::kAddress, Check::kDaemonRoom, Check::kReservedRoom};

// The checks that close an instance to a task for now, however much room it has.
inline constexpr Checks kClosedChecks{Check::kAgent, Check::kCordon,   Check::kDaemonGate,
                                      Check::kDisk,  Check::kSetAside, Check::kFailedStart};

// The checks whose remedy is an action, and not the freeing of something on the instance.
inline constexpr Checks kActionChecks = kClosedChecks | Checks{Check::kConstraint, Check::kAddress};

// The checks that decide whether a daemon belongs on an instance.
inline constexpr Checks kMatchChecks{Check::kPlatform, Check::kSubnet, Check::kConstraint};

// The checks that fail because free room is reserved for other work.
inline constexpr Checks kReservedChecks{Check::kDaemonRoom, Check::kReservedRoom};

// The checks whose outcome can differ between two shapes with the same Shape::match_key.
inline constexpr Checks kOwnChecks =
    kResourceChecks | kReservedChecks | Checks{Check::kDistinctInstance};
// The checks that another type of machine could pass.
inline constexpr Checks kMachineTypeChecks = kResourceChecks | Checks{Check::kPlatform};

}  // namespace berth
