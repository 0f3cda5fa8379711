#pragma once

#include <bit>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "model/instance.h"
#include "model/subnets.h"
#include "scheduler/placement/fit/shape.h"

// These are the rules of placement, and there is no other copy of them. Placement looks for an
// instance where no check fails, and an explanation counts the checks that do. Both can ask about
// an instance as it is, or as it would be with other tasks.
namespace berth {

// If an instance fails several checks, the first in this order is the reason that ECS's clients
// see.
enum class Check : uint8_t {
  kAgent,
  kCordon,
  kDaemonGate,
  kDisk,
  kProvider,
  kPlatform,
  kSubnet,
  kConstraint,
  kDistinctInstance,
  kGpu,
  kCpu,
  kMemory,
  kEni,
  kAddress,
  kPort,
  kDaemonRoom,
  kReservedRoom,
};
inline constexpr int kCheckCount = static_cast<int>(Check::kReservedRoom) + 1;

// Returns the name that the API shows, such as "GPU" or "DISTINCT_INSTANCE".
absl::string_view NameOf(Check check);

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
  Checks operator&(Checks other) const { return Checks(bits_ & other.bits_); }
  Checks operator-(Checks other) const { return Checks(bits_ & ~other.bits_); }
  bool operator==(const Checks&) const = default;

 private:
  explicit Checks(uint32_t bits) : bits_(bits) {}
  static constexpr uint32_t Bit(Check check) { return 1U << static_cast<int>(check); }

  uint32_t bits_ = 0;
};

// The checks that depend on how much a task needs, or on more than the instance itself.
inline constexpr Checks kRoomChecks{Check::kGpu,         Check::kCpu,     Check::kMemory,
                                    Check::kEni,         Check::kAddress, Check::kDaemonRoom,
                                    Check::kReservedRoom};

// The checks that close an instance to new tasks for now, however much room it has. TakesWork
// returns whether an instance passes all of them.
inline constexpr Checks kClosedChecks{Check::kAgent, Check::kCordon, Check::kDaemonGate,
                                      Check::kDisk};
bool TakesWork(const Instance& instance);

// The checks whose remedy is an action, and not the freeing of something on the instance.
inline constexpr Checks kActionChecks{Check::kAgent, Check::kCordon,     Check::kDaemonGate,
                                      Check::kDisk,  Check::kConstraint, Check::kAddress};

// The checks that decide whether a daemon belongs on an instance.
inline constexpr Checks kMatchChecks{Check::kPlatform, Check::kSubnet, Check::kConstraint};

// The checks that fail because free room is reserved for other work.
inline constexpr Checks kReservedChecks{Check::kDaemonRoom, Check::kReservedRoom};

// An instance that a task might go to. `usage` is the instance's own, or one that a plan supposes.
struct Site {
  int32_t free_cpu() const { return std::max(instance.cpu - usage.cpu, 0); }
  int32_t free_memory_mib() const { return std::max(instance.memory_mib - usage.memory_mib, 0); }
  int32_t free_enis() const { return std::max(instance.enis - usage.enis, 0); }

  const Instance& instance;
  const Usage& usage;
  const Subnets& subnets;
  // The waiting task, or a job's sample task, that is ahead in the queue and has room reserved
  // here.
  const Task* reserved_for = nullptr;
};

// Returns every check that fails.
Checks Fit(const Shape& shape, const Site& site);

// Returns those of the `failed` checks that would still fail if the instance had no tasks.
Checks PermanentFailures(const Shape& shape, const Site& site, Checks failed);

inline bool FitsWhenEmpty(const Shape& shape, const Site& site) {
  return PermanentFailures(shape, site, Fit(shape, site)).empty();
}

// Chooses the GPU devices and the address that a task gets. The shape must fit the site.
Placement Grant(const Shape& shape, const Site& site);

// A failed check, in numbers and in words.
struct Shortfall {
  Check check;
  bool permanent = false;
  absl::string_view ecs_reason;  // As in failures[].reason.
  std::optional<double> needed;
  std::optional<double> free;
  std::string detail;  // "needs 2,048 MiB; 512 of 4,096 free".
  // If `permanent`, how an instance would have to differ: "with 2,048 MiB of memory". If not, what
  // has to be freed: "1,536 MiB of memory"; or for one of kActionChecks, done: "Make host-1 active
  // again".
  std::string wanted;
};

// Describes every check that fails, in the order of the checks.
std::vector<Shortfall> Shortfalls(const Shape& shape, const Site& site);

// Returns text like "1 GPU", "0.25 of a GPU" or "2.5 GPUs".
std::string GpuAmount(int64_t milli);

}  // namespace berth
