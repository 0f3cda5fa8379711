#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "agent/docker_api/docker_client.h"
#include "agent/host/mounts.h"

// Finds out how this host's cgroups are managed, and whether the agent can make some of its own.
namespace berth::agent {

struct CgroupSetup {
  bool can_make_cgroups() const { return obstacle.empty(); }

  // Why the agent cannot make cgroups, such as "the agent is not root".
  std::string obstacle;
  bool uses_systemd = false;  // The engine's driver is systemd, and not cgroupfs.
  bool is_v2 = false;
  // Where the controllers are mounted. With cgroup v2 that is one folder.
  std::filesystem::path cpu;
  std::filesystem::path memory;
  std::filesystem::path pids;
  std::filesystem::path cpuacct;  // Only cgroup v1 has this controller, which counts CPU time.
  std::vector<std::filesystem::path> hierarchies;  // Those, and all the others.
  std::string systemctl;                           // The program's path.
  // Where systemd keeps what `systemctl set-property --runtime` has set.
  std::filesystem::path unit_settings = "/run/systemd/system.control";
};

struct CgroupHost {
  std::vector<Mount> mounts;
  bool is_root = false;
  std::string systemctl;  // Empty unless systemd runs here.
};

CgroupHost ThisCgroupHost();
CgroupSetup FindCgroupSetup(const DockerInfo& engine, const CgroupHost& host);

}  // namespace berth::agent
