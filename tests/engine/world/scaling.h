#pragma once

#include <string>
#include <vector>

#include "tests/engine/world/services.h"

namespace berth {

// The hosts of the scenarios, as groups declare them.
inline constexpr const char* kShapeS = "shape: {cpu: 2048, memory: 4096, enis: 2}";
inline constexpr const char* kShapeL = "shape: {cpu: 16384, memory: 65536, enis: 2}";
inline constexpr const char* kShapeG1 = "shape: {cpu: 4096, memory: 15700, gpus: 1, enis: 2}";

// Creates a provider of the group's name and attaches it. The first becomes the cluster's default.
// `scaling` is the inside of its managedScaling.
void Provide(World& world, const std::string& group, const std::string& scaling = "status: ENABLED",
             const std::string& more = "");

// How many of the tasks have this status.
int CountWith(World& world, const Ids& tasks, const std::string& status);

}  // namespace berth
