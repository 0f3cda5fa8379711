#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "agent/core/runtime.h"
#include "agent/docker_api/docker_client.h"
#include "agent/host/worker_pool.h"

namespace berth::agent {

// Implements Sandbox::ReadOutput for a Docker container. Call it on the agent's thread.
std::unique_ptr<OutputReader> ReadContainerOutput(WorkerPool& workers, DockerClient& engine,
                                                  const std::string& id, bool has_terminal,
                                                  const OutputRequest& request,
                                                  std::function<void()> on_ready);

// Returns the last few lines that a container has printed after `since`. It blocks for a short time
// at most, and returns an empty string if the engine or the log driver does not give them.
std::string ReadLastOutput(DockerClient& engine, const std::string& id, bool has_terminal,
                           int64_t since, const std::stop_token& stop);

}  // namespace berth::agent
