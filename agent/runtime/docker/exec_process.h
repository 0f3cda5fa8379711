#pragma once

#include <functional>
#include <memory>
#include <string>

#include "agent/core/runtime.h"
#include "agent/docker_api/docker_client.h"
#include "agent/host/worker_pool.h"

namespace berth::agent {

// Implements Sandbox::Exec for a Docker container. Call it on the agent's thread.
std::unique_ptr<Process> ExecInContainer(WorkerPool& workers, DockerClient& engine,
                                         const std::string& container_id,
                                         const ::berth::v1::ExecStart& start,
                                         std::function<void()> on_ready);

}  // namespace berth::agent
