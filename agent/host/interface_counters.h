#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

// Reads a container's traffic from the kernel, since Docker does not know a CNI plugin's
// interfaces.
namespace berth::agent {

struct InterfaceCounters {
  struct Direction {
    int64_t bytes = 0;
    int64_t packets = 0;
    int64_t errors = 0;
    int64_t dropped = 0;
  };

  std::string name;
  Direction received;
  Direction sent;
};

// Returns the "eth" interfaces in the network of a process, given its folder in /proc. There are
// none if the process has gone.
std::vector<InterfaceCounters> ReadInterfaceCounters(const std::filesystem::path& process);

}  // namespace berth::agent
