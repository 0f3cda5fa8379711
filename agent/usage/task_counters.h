#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "agent/core/usage_reading.h"
#include "agent/limits/cgroup_setup.h"

// Reads what a task uses from the kernel's own files. That takes a few reads, and no call to the
// engine, whose statistics take a second for each container and stop when it hangs.
namespace berth::agent {

// What is needed to find a task's counters.
struct MeasuredTask {
  enum class Network { kOfHost, kShared, kOfEachContainer };

  struct Container {
    std::string id;
    int pid = 0;
  };

  std::string id;
  Network network = Network::kOfEachContainer;
  std::vector<Container> running;
  std::vector<std::string> gpu_ids;
};

// Returns all of a reading but its GPUs. It comes from the task's own cgroup or, if the task has
// none, from those of its running containers. Returns nothing if neither can be read. It blocks,
// and any thread may call it.
std::optional<UsageReading> ReadTaskCounters(const CgroupSetup& setup, const MeasuredTask& task,
                                             const std::filesystem::path& proc = "/proc");

}  // namespace berth::agent
