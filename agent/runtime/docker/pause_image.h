#pragma once

#include <string>

// The image of the container that holds a task's shared namespaces. The agent carries it, so that
// it needs no registry.
namespace berth::agent {

inline constexpr char kPauseImage[] = "berth-pause:1";
inline constexpr char kPauseProgram[] = "/pause";

// The image's one layer, as a tar file.
std::string PauseImageArchive();

}  // namespace berth::agent
