#pragma once

#include <stop_token>
#include <vector>

#include "absl/status/statusor.h"
#include "agent/core/found_task.h"
#include "agent/core/store.h"
#include "agent/docker_api/docker_client.h"
#include "agent/host/state_folder.h"
#include "agent/limits/cgroup_setup.h"
#include "agent/metadata/listener.h"
#include "agent/network/task_network.h"
#include "agent/options.h"

// What a real host's agent does before it touches a task. These functions block.
namespace berth::agent {

struct Settled {
  DockerInfo engine;
  std::vector<FoundTask> tasks;
};

// Waits for Docker, looks at the host, and settles which instance the agent is. It updates `saved`
// and `folder`, and returns the tasks that have containers, except those of other living agents.
absl::StatusOr<Settled> SettleIdentity(const HostOptions& options, StateFolder& folder,
                                       SavedState& saved, const std::stop_token& stop);

// A task that outlived a state folder has lost the record of its network, and the key of its
// metadata URI. This makes up for both, and does nothing for other tasks.
void ReconnectTasks(const std::vector<FoundTask>& tasks, DockerClient& engine, TaskNetwork& network,
                    MetadataListener& metadata, const std::stop_token& stop);

// Logs what tasks lose if the agent cannot make cgroups.
CgroupSetup FindCgroups(const DockerInfo& engine);

// Keeps the containers of the engine's bridge from a cloud's metadata service, and returns the
// bridge's name. That is empty if there is nothing to guard, or if the agent cannot and need not.
absl::StatusOr<std::string> GuardBridge(const HostOptions& options, DockerClient& engine,
                                        const std::stop_token& stop);

}  // namespace berth::agent
