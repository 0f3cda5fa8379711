#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "agent/docker_api/docker_client.h"
#include "agent/host/json.h"
#include "berth/agent/v1/messages.pb.h"

namespace berth::agent {

// Returns the entry of a container's DeviceRequests that asks for these GPUs.
Json GpuRequest(const std::vector<std::string>& ids);

// Gives an obstacle to each device that the engine cannot pass to a container. Docker looks for
// NVIDIA's toolkit only when it starts, and does not say what it found. So this asks it to start a
// container with a device, whose program does not exist. It blocks.
std::vector<v1::Gpu> CheckGpusWithEngine(DockerClient& engine, std::vector<v1::Gpu> devices,
                                         const std::stop_token& stop);

}  // namespace berth::agent
