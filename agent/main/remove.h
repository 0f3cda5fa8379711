#pragma once

#include "absl/status/statusor.h"
#include "agent/options.h"

namespace berth::agent {

// Returns how many containers of the state folder's instance are running.
absl::StatusOr<int> CountRunningContainers(const HostOptions& options);

// Removes all that an agent has left on its host: containers, volumes, the images that it pulled,
// routes, firewall rules, cgroups and the state folder. What agents share is kept while another
// agent has containers. An agent must have used the folder, and stopped. It is safe to repeat after
// a failure.
absl::Status RemoveAgentFromHost(const HostOptions& options);

}  // namespace berth::agent
