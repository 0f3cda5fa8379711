#pragma once

#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "agent/docker_api/docker_client.h"

namespace berth::agent {

// The value of --metadata-address that turns the endpoint off.
inline constexpr char kNoMetadata[] = "off";

// Parses IP or IP:PORT, and returns IP:PORT. It refuses wildcard, multicast and link-local
// addresses. Clouds serve their own metadata and credentials on link-local addresses.
absl::StatusOr<std::string> ParseMetadataAddress(const std::string& text);

// The host's address on the engine's bridge, which containers in every network mode can reach. It
// blocks.
absl::StatusOr<std::string> DefaultMetadataAddress(DockerClient& engine,
                                                   const std::stop_token& stop);

}  // namespace berth::agent
