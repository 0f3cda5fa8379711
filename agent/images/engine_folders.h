#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "agent/docker_api/docker_client.h"

namespace berth::agent {

// Returns the folders that the engine fills. With containerd's image store, the images and the
// containers' layers are in containerd's folder, which can be on another disk than Docker's.
std::vector<std::string> EngineFolders(
    const DockerInfo& engine,
    const std::filesystem::path& containerd_config = "/etc/containerd/config.toml");

}  // namespace berth::agent
