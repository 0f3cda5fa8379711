#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "berth/config/v1/config.pb.h"
#include "model/state.h"
#include "server/config/settings.h"

namespace berth {

// What a running server would make of a new config.
struct ConfigChange {
  // Fails if `wanted` is not valid, even in a setting that is not reloaded.
  static absl::StatusOr<ConfigChange> Between(const config::v1::ServerConfig& in_force,
                                              const config::v1::ServerConfig& wanted);

  // Fails, with the remedy, if the change would strand one of the state's tasks, machines or
  // capacity providers. The state must have the subnets that are in force.
  absl::Status CheckStrandsNothing(const State& state) const;

  config::v1::ServerConfig before;
  // This has the wanted value of each setting that can be reloaded, and the old one of the others.
  config::v1::ServerConfig after;
  Settings settings;  // Those of `after`.
  // Each says what differs, as in "subnet a added" or "historyDays changed".
  std::vector<std::string> reloaded;
  // The names of the settings that differ and are read only at start, such as "etcd.prefix".
  std::vector<std::string> need_restart;
};

}  // namespace berth
