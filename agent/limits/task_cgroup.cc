#include "agent/limits/task_cgroup.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "agent/host/subprocess.h"
#include "base/files.h"
#include "base/status.h"
#include "protocol/task_cgroup.h"

namespace berth::agent {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kCgroupMode = 0755;

std::string CommonSlice() { return absl::StrCat(kTaskCgroupPrefix, ".slice"); }

// To systemd, the dash makes it a child of the common slice.
std::string SliceOf(const std::string& task_id) {
  return absl::StrCat(kTaskCgroupPrefix, "-", task_id, ".slice");
}

// This is runc's conversion, so that a task weighs as much as a container with the same shares.
int64_t CpuWeight(int64_t shares) { return 1 + (shares - 2) * 9999 / 262142; }

absl::Status SetControl(const fs::path& file, const absl::AlphaNum& value) {
  const FileDescriptor control(
      open(file.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (control.ok() && WriteAll(control, value.Piece())) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, absl::StrCat("cannot write ", value, " to ", file.string()));
}

// A kernel that does not account for swap has no such file. The containers' own settings then keep
// them out of swap.
absl::Status SetSwapControl(const fs::path& file, int64_t mib) {
  return access(file.c_str(), F_OK) == 0 ? SetControl(file, mib * kBytesPerMib) : absl::OkStatus();
}

absl::Status MakeCgroupFolder(const fs::path& folder) {
  for (const fs::path& each : {folder.parent_path(), folder}) {
    if (mkdir(each.c_str(), kCgroupMode) != 0 && errno != EEXIST) {
      return absl::ErrnoToStatus(errno, "cannot make the cgroup " + each.string());
    }
  }
  return absl::OkStatus();
}

absl::Status MakeV1Cgroup(const CgroupSetup& setup, const std::string& task_id,
                          const Allowance& allowance) {
  const fs::path cpu = CgroupFolder(setup, setup.cpu, task_id);
  const fs::path memory = CgroupFolder(setup, setup.memory, task_id);
  const fs::path pids = CgroupFolder(setup, setup.pids, task_id);
  for (const fs::path& folder : {cpu, memory, pids}) RETURN_IF_ERROR(MakeCgroupFolder(folder));
  RETURN_IF_ERROR(SetControl(cpu / "cpu.shares", allowance.cpu_shares));
  if (allowance.cpu_quota_micros > 0) {
    RETURN_IF_ERROR(SetControl(cpu / "cpu.cfs_period_us", kCpuPeriodMicros));
    RETURN_IF_ERROR(SetControl(cpu / "cpu.cfs_quota_us", allowance.cpu_quota_micros));
  }
  if (allowance.processes > 0) RETURN_IF_ERROR(SetControl(pids / "pids.max", allowance.processes));
  // Before Linux 5.11, neither a limit nor a counter covered the children by default.
  RETURN_IF_ERROR(SetControl(memory / "memory.use_hierarchy", 1));
  if (allowance.memory_mib == 0) return absl::OkStatus();
  RETURN_IF_ERROR(
      SetControl(memory / "memory.limit_in_bytes", allowance.memory_mib * kBytesPerMib));
  return SetSwapControl(memory / "memory.memsw.limit_in_bytes",
                        allowance.memory_mib + allowance.swap_mib);
}

absl::Status MakeV2Cgroup(const CgroupSetup& setup, const std::string& task_id,
                          const Allowance& allowance) {
  const fs::path folder = CgroupFolder(setup, setup.memory, task_id);
  RETURN_IF_ERROR(MakeCgroupFolder(folder));
  for (const fs::path& ancestor : {setup.memory, folder.parent_path()}) {
    RETURN_IF_ERROR(SetControl(ancestor / "cgroup.subtree_control", "+cpu +memory +pids"));
  }
  RETURN_IF_ERROR(SetControl(folder / "cpu.weight", CpuWeight(allowance.cpu_shares)));
  if (allowance.cpu_quota_micros > 0) {
    RETURN_IF_ERROR(SetControl(folder / "cpu.max",
                               absl::StrCat(allowance.cpu_quota_micros, " ", kCpuPeriodMicros)));
  }
  if (allowance.processes > 0) {
    RETURN_IF_ERROR(SetControl(folder / "pids.max", allowance.processes));
  }
  if (allowance.memory_mib == 0) return absl::OkStatus();
  RETURN_IF_ERROR(SetControl(folder / "memory.max", allowance.memory_mib * kBytesPerMib));
  return SetSwapControl(folder / "memory.swap.max", allowance.swap_mib);
}

absl::Status Systemctl(const CgroupSetup& setup, std::vector<std::string> words,
                       const std::stop_token& stop) {
  const std::string verb = words.front();
  words.insert(words.begin(), setup.systemctl);
  ASSIGN_OR_RETURN(const CommandResult result, RunCommand({.arguments = std::move(words)}, stop));
  if (result.succeeded) return absl::OkStatus();
  return absl::UnknownError(
      absl::StrCat("`systemctl ", verb, "` failed: ", absl::StripAsciiWhitespace(result.errors)));
}

// systemd starts the slice, with these settings, when the engine puts the first container in it.
absl::Status MakeSlice(const CgroupSetup& setup, const std::string& task_id,
                       const Allowance& allowance, const std::stop_token& stop) {
  std::vector<std::string> words = {"set-property", "--runtime", SliceOf(task_id)};
  const auto add = [&](const auto&... parts) { words.push_back(absl::StrCat(parts...)); };
  if (setup.is_v2) {
    add("CPUWeight=", CpuWeight(allowance.cpu_shares));
  } else {
    add("CPUShares=", allowance.cpu_shares);
  }
  if (allowance.cpu_quota_micros > 0) {
    // runc rounds a container's quota up to a whole percent, and cgroup v1 refuses a child that has
    // more than its parent.
    constexpr int64_t kOnePercent = kCpuPeriodMicros / 100;
    add("CPUQuota=", (allowance.cpu_quota_micros + kOnePercent - 1) / kOnePercent, "%");
  }
  if (allowance.processes > 0) add("TasksMax=", allowance.processes);
  if (allowance.memory_mib > 0) {
    add(setup.is_v2 ? "MemoryMax=" : "MemoryLimit=", allowance.memory_mib * kBytesPerMib);
    if (setup.is_v2) add("MemorySwapMax=", allowance.swap_mib * kBytesPerMib);
  }
  return Systemctl(setup, std::move(words), stop);
}

// `systemctl revert` would remove the settings too, but it reloads systemd, which takes the GPUs
// away from running containers.
absl::Status RemoveSlice(const CgroupSetup& setup, const std::string& task_id,
                         const std::stop_token& stop) {
  const fs::path settings = setup.unit_settings / (SliceOf(task_id) + ".d");
  std::error_code error;
  if (!fs::exists(settings, error) &&
      !fs::exists(CgroupFolder(setup, setup.memory, task_id), error)) {
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(Systemctl(setup, {"stop", SliceOf(task_id)}, stop));
  fs::remove_all(settings, error);
  return absl::ErrnoToStatus(error.value(), "cannot remove " + settings.string());
}

// An engine that was killed can leave its containers' empty cgroups inside.
absl::Status RemoveCgroupFolder(const fs::path& folder) {
  std::error_code error;
  for (fs::directory_iterator child(folder, error), end; !error && child != end;
       child.increment(error)) {
    if (child->is_directory(error)) RETURN_IF_ERROR(RemoveCgroupFolder(child->path()));
  }
  if (rmdir(folder.c_str()) == 0 || errno == ENOENT) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot remove the cgroup " + folder.string());
}

}  // namespace

bool CapsContainersTogether(const CgroupSetup& setup, const TaskSpec& spec) {
  return setup.can_make_cgroups() && spec.container_count() > 1;
}

fs::path CgroupFolder(const CgroupSetup& setup, const fs::path& hierarchy,
                      const std::string& task_id) {
  if (setup.uses_systemd) return hierarchy / CommonSlice() / SliceOf(task_id);
  return hierarchy / std::string(kTaskCgroupPrefix) / task_id;
}

std::string CgroupParentOf(const CgroupSetup& setup, const TaskSpec& spec) {
  const bool has_own = setup.can_make_cgroups();
  if (setup.uses_systemd) return has_own ? SliceOf(spec.id()) : CommonSlice();
  const fs::path own = CgroupFolder(setup, "/", spec.id());
  return has_own ? own : own.parent_path();
}

absl::Status MakeTaskCgroup(const CgroupSetup& setup, const std::string& task_id,
                            const Allowance& allowance, const std::stop_token& stop) {
  if (setup.uses_systemd) return MakeSlice(setup, task_id, allowance, stop);
  return (setup.is_v2 ? MakeV2Cgroup : MakeV1Cgroup)(setup, task_id, allowance);
}

absl::Status RemoveTaskCgroup(const CgroupSetup& setup, const std::string& task_id,
                              const std::stop_token& stop) {
  if (!setup.can_make_cgroups()) return absl::OkStatus();
  absl::Status result = setup.uses_systemd ? RemoveSlice(setup, task_id, stop) : absl::OkStatus();
  // The engine makes a container's parent in every hierarchy, and removes it from none.
  for (const fs::path& hierarchy : setup.hierarchies) {
    result.Update(RemoveCgroupFolder(CgroupFolder(setup, hierarchy, task_id)));
  }
  return result;
}

}  // namespace berth::agent
