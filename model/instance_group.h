#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "berth/store/v1/scaling.pb.h"
#include "model/instance.h"

namespace berth {

inline constexpr absl::string_view kInstanceTypeAttribute = "ecs.instance-type";

// A kind of machine, with the amounts that its agent is expected to register.
struct MachineType {
  int32_t gpus() const { return capacity.Whole(Resource::kGpu); }

  std::string name;  // This is empty if the group declares a `shape` instead of types.
  Resources capacity;
  std::string gpu_model;
  std::string architecture = "x86_64";
  double price = 0;  // This is for one hour, and is 0 if it is not known.
};

// Returns the EC2 types that a config can name without declaring them, the cheapest first.
std::span<const MachineType> KnownMachineTypes();

// An instance group as the server's config declares it.
struct GroupSpec {
  const MachineType* FindType(absl::string_view type) const;

  std::string name;
  std::string driver;  // This is "exec" or "aws", and is only for display.
  // If this is set, Berth can only ask the group for a size, and the group picks each machine's id,
  // type and zone.
  bool picks_machines = false;
  int32_t min = 0;
  int32_t max = 0;
  std::vector<std::string> zones;  // There may be none.
  std::vector<MachineType> types;  // There is at least one.
  Attributes attributes;           // Its machines have these, unless their agents say otherwise.
  absl::Duration join_timeout = absl::Minutes(10);
  absl::Duration idle_time = absl::Minutes(5);
  bool consolidate = false;
  // The PEM certificates that verify the identity documents of its machines. There may be none.
  std::string identity_certificates;
};

using Provider = store::v1::Provider;
using Machine = store::v1::Machine;

// Returns whether this is one of ECS's two built-in providers. Both mean any instance here.
inline bool IsFargate(absl::string_view name) {
  return name == "FARGATE" || name == "FARGATE_SPOT";
}

// Returns the name that the API shows, such as "BOOTING".
absl::string_view NameOf(Machine::Phase phase);

struct Group {
  const std::string& name() const { return record.name(); }

  // This is empty if the config no longer has the group. Its machines are then left alone.
  std::optional<GroupSpec> spec;
  store::v1::Group record;
  std::map<std::string, const Machine*, std::less<>> machines;  // By id.
};

}  // namespace berth
