#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "agent/docker_api/docker_client.h"
#include "agent/gpu/gpu_driver.h"
#include "agent/network/task_network.h"
#include "agent/runtime/docker/container_config.h"
#include "agent/volumes/volume_checker.h"
#include "base/mutex.h"

// The Docker operations behind a Sandbox's calls. Each blocks, waits while Docker is unreachable,
// and is safe to repeat after a crash at any point. Any thread may run one.
namespace berth::agent {

struct DockerServices {
  DockerClient engine;
  TaskNetwork& network;
  const HostSettings host;
  const GpuDriver* gpu_driver = nullptr;  // Null if the host has none.
  // Returns a container's ECS_CONTAINER_METADATA_URI_V4, or an empty string. It can block.
  std::function<std::string(const std::string& task_id, int index, const std::stop_token&)>
      metadata_uri;
  // Held while the pause image is checked for and imported, so that it is imported only once.
  Mutex pause_import;
  VolumeChecker volumes{};
};

// This one does not wait for Docker.
absl::Status EnsurePauseImage(DockerClient& engine, const std::stop_token& stop);

absl::Status PrepareTask(DockerServices& docker, const TaskSpec& spec,
                         const std::string& instance_arn, const std::stop_token& stop);
// Returns the container's id. The caller gives the `instance_arn` and the `image` of `facts`. None
// of `booked_ports` is chosen for a dynamic port of the container.
absl::StatusOr<std::string> EnsureCreated(DockerServices& docker, const TaskSpec& spec, int index,
                                          CreationFacts facts,
                                          const std::vector<int32_t>& booked_ports,
                                          const std::stop_token& stop);
// If the container logs to a FireLens router that has just started, waits until that listens.
absl::Status AwaitRouter(DockerServices& docker, const TaskSpec& spec, int index,
                         const std::stop_token& stop);
absl::Status EnsureStarted(DockerServices& docker, const std::string& id, int64_t last_started_at,
                           const std::stop_token& stop);

// These return only when they have succeeded, or when `stop` is requested.
ContainerInspection InspectWithRetries(DockerServices& docker, const std::string& id,
                                       const std::stop_token& stop);
absl::Status StopWithRetries(DockerServices& docker, const std::string& id, absl::Duration grace,
                             const std::stop_token& stop);
absl::Status ReleaseTask(DockerServices& docker, const TaskSpec& spec, const std::stop_token& stop);
absl::Status RemoveTask(DockerServices& docker, const TaskSpec& spec, const std::stop_token& stop);
// Removes a task whose requests were cancelled while the engine hung, once the engine is back.
absl::Status RemoveAbandonedTask(DockerServices& docker, const TaskSpec& spec,
                                 const std::stop_token& stop);

}  // namespace berth::agent
