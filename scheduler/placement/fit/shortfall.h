#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "model/ids.h"
#include "model/reservation.h"
#include "scheduler/placement/fit/check.h"
#include "scheduler/placement/query/query.h"

// Why a check has failed. These hold facts and no sentences, and point to nothing in the state.
// scheduler/placement/explain/wording.h puts them into words.
namespace berth::misfit {

struct Agent {
  enum State : uint8_t { kAway, kLost, kAwaitingInventory, kRunsUnknownTasks };
  State state = kAway;
  int64_t unknown_tasks = 0;
};

struct Cordon {
  bool draining = false;
};

struct DaemonGate {
  std::string daemons;
};

struct Disk {
  std::string agent_message;
};

struct SetAside {
  bool engine_hangs = false;
  std::string reason;
};

struct FailedStart {
  std::string reason;
};

struct CapacityProvider {
  std::string needed;
};

struct Architecture {
  std::string needed;
  std::string actual;
};

struct AgentFeature {
  std::string needed;
};

struct Volume {
  std::string needed;
  std::string problem;  // This is empty if the agent has said nothing of the volume.
};

struct Zone {
  struct SubnetZone {
    std::string subnet;
    std::optional<std::string> zone;  // There is none if the config does not declare the subnet.
  };

  std::vector<SubnetZone> needed;
  std::string actual;
  std::vector<std::string> launch_zones;  // Scaling sets these if it can launch nowhere else.
};

struct Constraints {
  std::vector<Query> unmet;
};

struct DistinctInstance {
  std::string group;
};

struct Gpus {
  int32_t needed_milli = 0;
  int32_t free_milli = 0;  // On the emptiest device for a share, and otherwise on whole devices.
  bool share = false;
  int32_t in_service = 0;
  int32_t out_of_service = 0;
};

struct Scalar {
  Resource resource;
  int32_t needed = 0;
  int32_t used = 0;
  int32_t capacity = 0;
};

struct Address {
  std::string subnet;  // This is empty for the host's own network.
  int64_t addresses = 0;
};

struct Ports {
  // One more than this is kept, to show that there are more.
  static constexpr size_t kMaxNamed = 5;

  std::vector<HostPort> taken;
};

struct RoomForDaemons {
  std::string daemons;
};

struct RoomForQueue {
  TaskId owner;
  bool is_job = false;
  int32_t priority = 0;
};

using Facts = std::variant<Agent, Cordon, DaemonGate, Disk, SetAside, FailedStart, CapacityProvider,
                           Architecture, AgentFeature, Volume, Zone, Constraints, DistinctInstance,
                           Gpus, Scalar, Address, Ports, RoomForDaemons, RoomForQueue>;

}  // namespace berth::misfit

namespace berth {

// One check that a shape fails at one site.
struct Shortfall {
  Check check;
  misfit::Facts facts;
  bool permanent = false;        // It would fail even if the instance had no tasks.
  bool of_machine_type = false;  // The site is a machine that scaling could launch.
  // For kReservedChecks, this is the check that the room's owner would then fail, if there is one.
  std::optional<Check> crowded;
};

}  // namespace berth
