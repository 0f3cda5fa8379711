#pragma once

#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "agent/docker_api/docker_client.h"

namespace berth::agent {

// The engine's statistics of a container as JSON, with ECS's additions; or "{}" if it does not run.
// `has_own_network` is false in host mode. It blocks for a second or two.
absl::StatusOr<std::string> SampleContainer(DockerClient& engine, const std::string& id,
                                            bool has_own_network, const std::stop_token& stop);

}  // namespace berth::agent
