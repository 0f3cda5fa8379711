#pragma once

#include <string>
#include <vector>

#include "agent/core/task_spec.h"

// What a task's definition means to Docker: names, labels and the JSON of requests. Pure functions.
namespace berth::agent {

struct HostSettings {
  std::string instance_id;
  std::vector<std::string> dns;  // For tasks in awsvpc mode that name no server.
};

// Labels as NAME=VALUE. Every container has both, and so has each volume that goes with its task.
std::string InstanceLabel(const HostSettings& host);
std::string TaskLabel(const TaskSpec& spec);

// Names follow from the task's id, so that a repeated request cannot make a second of anything.
std::string ContainerName(const TaskSpec& spec, int index);
std::string PauseName(const TaskSpec& spec);

// Whether the task has namespaces to share, which a pause container then holds.
bool NeedsPause(const TaskSpec& spec);
bool HasOwnNetwork(const TaskSpec& spec);

std::string ContainerConfig(const TaskSpec& spec, int index, const HostSettings& host,
                            const std::string& metadata_uri = "");
std::string PauseConfig(const TaskSpec& spec, const HostSettings& host);

struct VolumeRequest {
  std::string name;
  std::string config;
  bool may_create = true;
};

// The Docker volumes that the task needs. A folder of the host needs none.
std::vector<VolumeRequest> VolumeRequests(const TaskSpec& spec, const HostSettings& host);

}  // namespace berth::agent
