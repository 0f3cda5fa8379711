#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "agent/core/task_spec.h"
#include "agent/gpu/gpu_driver.h"
#include "agent/limits/cgroup_setup.h"

// Pure functions that translate a task definition into Docker's names, labels and JSON requests.
namespace berth::agent {

struct HostSettings {
  std::string instance_id;
  std::vector<std::string> dns;  // DNS servers for awsvpc tasks that set none.
  std::string owner;             // The value of each container's kOwnerLabel.
  CgroupSetup cgroups;
  int64_t max_task_processes = 0;  // 0 means no limit.
  int64_t max_open_files =
      0;  // The hard limit of a container that sets none. 0 leaves it to the engine.
  std::vector<GpuNode> gpu_nodes;
  std::string host_id;
  std::string routers_folder;  // The parent of each task's RouterFolder.
  bool is_podman = false;
};

// What a container's config needs that is known only when the container is about to be created.
struct CreationFacts {
  std::string instance_arn;
  std::string image;  // It takes the place of the definition's, unless it is empty.
  std::string metadata_uri;
  std::string dynamic_ports;   // A result of DynamicPortRange.
  std::string router_address;  // Of the task's FireLens router on the bridge, if it has one there.
};

// These return labels as NAME=VALUE. Every container and every task-scoped volume has both.
std::string InstanceLabel(const HostSettings& host);
std::string TaskLabel(const TaskSpec& spec);

// Names are derived from the task's id, so that a repeated request cannot create a duplicate.
std::string ContainerName(const TaskSpec& spec, int index);
std::string PauseName(const TaskSpec& spec);

// Whether the task has namespaces to share, which a pause container then holds.
bool NeedsPause(const TaskSpec& spec);
bool HasOwnNetwork(const TaskSpec& spec);

std::string ContainerConfig(const TaskSpec& spec, int index, const HostSettings& host,
                            const CreationFacts& facts = {});
std::string PauseConfig(const TaskSpec& spec, const HostSettings& host,
                        const std::string& instance_arn = "");

struct VolumeRequest {
  std::string name;
  std::string config;
  bool may_create = true;
};

// Returns the Docker volumes that the task needs. A bind mount of a host folder needs none.
std::vector<VolumeRequest> VolumeRequests(const TaskSpec& spec, const HostSettings& host);
// Returns the names of those that are not ephemeral storage, because they outlive the task or are
// not on the engine's disk.
std::set<std::string> ExternalVolumes(const TaskSpec& spec);

}  // namespace berth::agent
