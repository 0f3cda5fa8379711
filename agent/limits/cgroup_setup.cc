#include "agent/limits/cgroup_setup.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/spawn.h"

namespace berth::agent {
namespace {

bool PathExists(const std::filesystem::path& path) { return access(path.c_str(), F_OK) == 0; }

std::set<std::string> ControllersOf(const Mount& mount) {
  if (mount.type == "cgroup") return {mount.options.begin(), mount.options.end()};
  const std::string list = ReadFile(mount.folder / "cgroup.controllers").value_or("");
  return absl::StrSplit(list, absl::ByAnyChar(" \n"));
}

// A container is shown a part of the hierarchy as if it were the whole, and a cgroup that was made
// there would not be the one that the engine finds under the same name. The kernel gives the real
// root other files than the rest.
bool IsRootCgroup(const std::filesystem::path& folder, bool is_v2) {
  return is_v2 ? !PathExists(folder / "cgroup.type") : PathExists(folder / "release_agent");
}

std::string ObstacleTo(const CgroupSetup& setup, const DockerInfo& engine, const CgroupHost& host) {
  if (!host.is_root) return "the agent is not root";
  if (engine.is_rootless) return "the engine is rootless";
  for (const std::filesystem::path& folder : {setup.cpu, setup.memory, setup.pids}) {
    if (folder.empty()) return "the cpu, memory and pids controllers are not all mounted";
    if (!IsRootCgroup(folder, setup.is_v2)) {
      return absl::StrCat(folder.string(), " shows only a part of the host's cgroups");
    }
    if (access(folder.c_str(), W_OK) != 0) return folder.string() + " is read-only";
  }
  if (setup.uses_systemd && host.systemctl.empty()) {
    return "the engine's cgroup driver is systemd, and the agent cannot run systemctl";
  }
  return "";
}

}  // namespace

CgroupHost ThisCgroupHost() {
  return {
      .mounts = ReadMounts(kMountsFile),
      .is_root = geteuid() == 0,
      .systemctl = PathExists("/run/systemd/system") ? FindProgram("systemctl").value_or("") : ""};
}

CgroupSetup FindCgroupSetup(const DockerInfo& engine, const CgroupHost& host) {
  CgroupSetup setup{.uses_systemd = engine.cgroup_driver == "systemd", .systemctl = host.systemctl};
  for (const Mount& mount : host.mounts) {
    if (mount.type != "cgroup" && mount.type != "cgroup2") continue;
    setup.hierarchies.push_back(mount.folder);
    // The first mount of a controller is the system's own. A later one may be a container's.
    const std::set<std::string> controllers = ControllersOf(mount);
    if (setup.cpu.empty() && controllers.contains("cpu")) setup.cpu = mount.folder;
    if (setup.pids.empty() && controllers.contains("pids")) setup.pids = mount.folder;
    if (setup.cpuacct.empty() && controllers.contains("cpuacct")) setup.cpuacct = mount.folder;
    if (setup.memory.empty() && controllers.contains("memory")) {
      setup.memory = mount.folder;
      setup.is_v2 = mount.type == "cgroup2";
    }
  }
  setup.obstacle = ObstacleTo(setup, engine, host);
  return setup;
}

}  // namespace berth::agent
