#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "agent/doctor/checks.h"
#include "agent/gpu/gpu_watch.h"
#include "agent/host/disk_space.h"
#include "agent/images/engine_folders.h"
#include "agent/images/registry_logins.h"
#include "agent/metadata/address.h"
#include "agent/network/host_address.h"
#include "agent/network/host_firewall.h"
#include "agent/network/task_network.h"
#include "agent/runtime/docker/gpu_check.h"
#include "base/files.h"
#include "base/host_and_port.h"
#include "base/spawn.h"
#include "base/text.h"

namespace berth::agent {
namespace {

namespace fs = std::filesystem;
using absl::StrCat;

Finding Failed(std::string detail, std::string remedy) {
  return {.verdict = Finding::kFailed, .detail = std::move(detail), .remedy = std::move(remedy)};
}

Finding Warning(std::string detail, std::string remedy) {
  return {.verdict = Finding::kWarning, .detail = std::move(detail), .remedy = std::move(remedy)};
}

// Counts NVIDIA's display and 3D controllers, but not their audio functions or switches.
int CountNvidiaCards(const fs::path& pci_devices) {
  int cards = 0;
  std::error_code error;
  for (fs::directory_iterator device(pci_devices, error), end; !error && device != end;
       device.increment(error)) {
    if (ReadFile(device->path() / "vendor").value_or("").starts_with("0x10de") &&
        ReadFile(device->path() / "class").value_or("").starts_with("0x03")) {
      ++cards;
    }
  }
  return cards;
}

}  // namespace

fs::path NearestExisting(const fs::path& path) {
  std::error_code error;
  fs::path existing = fs::absolute(path, error);
  while (existing.has_relative_path() && !fs::exists(existing, error)) {
    existing = existing.parent_path();
  }
  return existing;
}

Finding CheckDocker(DockerClient& engine, std::optional<DockerInfo>& info,
                    const std::stop_token& stop) {
  const absl::StatusOr<std::string> version = engine.Negotiate(stop);
  const absl::StatusOr<DockerInfo> described =
      version.ok() ? engine.Describe(stop) : version.status();
  if (!described.ok()) {
    const std::string why(described.status().message());
    if (absl::StrContains(why, "Permission denied")) {
      return Failed(why, "run the agent as root, or add its user to the group docker");
    }
    return Failed(why,
                  "install Docker 19.03 or later and start it (`systemctl start docker`), or "
                  "give --docker-socket its socket");
  }
  info = *described;
  if (info->live_restore) return Passed(StrCat("version ", *version, ", with live-restore"));
  return Warning(
      StrCat("version ", *version, ", but a restart of it would end every task"),
      "set \"live-restore\": true in /etc/docker/daemon.json, and run `systemctl reload docker`");
}

Finding CheckCgroups(const DockerInfo& engine) {
  const std::string kind =
      StrCat(engine.cgroup_version.empty() ? "" : StrCat("v", engine.cgroup_version, ", "),
             "driver ", engine.cgroup_driver);
  if (engine.limits_memory && engine.limits_cpu)
    return Passed(kind + ", with memory and CPU limits");
  if (!engine.limits_memory) {
    return Failed(
        kind + ", but the engine cannot limit memory",
        "boot with cgroup_enable=memory; for a rootless engine, have systemd delegate the "
        "memory controller to its user");
  }
  return Failed(kind + ", but the engine cannot limit CPU",
                "use a kernel with CONFIG_CFS_BANDWIDTH; for a rootless engine, have systemd "
                "delegate the cpu controller to its user");
}

Finding CheckDisk(const HostOptions& options, const DockerInfo* engine) {
  if (options.min_free_disk_mib == 0) return Skipped("--min-free-disk is 0");
  std::vector<std::pair<std::string, int64_t>> needs;
  if (engine != nullptr) {
    for (const std::string& folder : EngineFolders(*engine))
      needs.emplace_back(folder, options.min_free_disk_mib);
  }
  needs.emplace_back(NearestExisting(options.state_dir),
                     StateFolderNeedMib(options.min_free_disk_mib));
  std::vector<std::string> room;
  for (const auto& [folder, needed_mib] : needs) {
    const absl::StatusOr<DiskSpace> disk = MeasureDisk(folder);
    if (!disk.ok()) {
      return Warning(StrCat(disk.status().message(), ", so it is not watched"),
                     "run the agent where it sees that folder under the same path");
    }
    if (const std::string shortage = ShortageOn(*disk, needed_mib); !shortage.empty()) {
      return Failed(shortage + ", so the host takes no work",
                    "free some space (`docker system df` shows the engine's share), or lower "
                    "--min-free-disk");
    }
    room.push_back(StrCat(folder, " has ", WithCommas(disk->free_mib), " MiB free"));
  }
  return Passed(absl::StrJoin(room, ", and "));
}

Finding CheckCni(const HostOptions& options) {
  if (options.enis == 0) return Skipped("--enis is 0");
  const TaskNetwork network(options.network, {});
  if (const absl::Status usable = network.CheckUsable(); !usable.ok()) {
    // Without --enis, the agent starts all the same.
    Finding finding =
        FindingOf(usable, options.enis ? Finding::kFailed : Finding::kWarning,
                  "run it as root with a valid --cni-config-dir or none, or give --enis 0");
    finding.detail += ", so no task in awsvpc mode can run here";
    return finding;
  }
  if (const absl::Status valid = network.CheckOperatorConfigs(); !valid.ok()) {
    return FindingOf(valid, Finding::kFailed, "correct the file, or install the plugin");
  }
  if (ReadFile("/proc/sys/net/ipv4/ip_forward").value_or("").starts_with("0")) {
    return Warning("the host does not forward packets, so tasks reach nothing beyond it",
                   "set the sysctl net.ipv4.ip_forward to 1");
  }
  if (const std::string table = FindForeignForwardFilter({}); !table.empty()) {
    return Warning(StrCat("the nftables table ", table,
                          " may drop tasks' traffic, whatever Berth's own rules accept"),
                   "let it forward each task subnet; with firewalld, run `firewall-cmd --permanent "
                   "--zone=trusted --add-source=CIDR`, and reload");
  }
  return Passed("the plugins for awsvpc mode are installed");
}

Finding CheckGpus(const fs::path& pci_devices, DockerClient& engine, const std::stop_token& stop) {
  const int cards = CountNvidiaCards(pci_devices);
  const absl::StatusOr<std::unique_ptr<GpuDriver>> driver = OpenGpuDriver(stop);
  if (absl::IsNotFound(driver.status())) {
    if (cards == 0) return Skipped("the host has no NVIDIA GPU");
    return Failed(StrCat("the host has ", Counted(cards, "NVIDIA GPU"), ", but no driver"),
                  "install NVIDIA's driver, with libnvidia-ml.so.1 or nvidia-smi");
  }
  constexpr char kDriverRemedy[] =
      "look for NVRM in `dmesg`; reboot if the driver was upgraded or a device has failed";
  if (!driver.ok()) {
    return Failed(StrCat("NVIDIA's driver does not answer: ", driver.status().message()),
                  kDriverRemedy);
  }
  const std::vector<v1::Gpu> devices = CheckGpusWithEngine(engine, (*driver)->devices(), stop);
  if (devices.empty()) return Failed("NVIDIA's driver lists no device", kDriverRemedy);
  for (size_t index = 0; index < devices.size(); ++index) {
    if (const std::string& obstacle = devices[index].obstacle(); !obstacle.empty()) {
      return FindingOf(
          absl::FailedPreconditionError(StrCat(devices[index].id(), " is not offered: ", obstacle)),
          Finding::kFailed, kDriverRemedy);
    }
    if (const absl::Status answer = (*driver)->Probe(index, stop); !answer.ok()) {
      return Failed(StrCat(devices[index].id(), " does not answer: ", answer.message()),
                    kDriverRemedy);
    }
  }
  const std::string found =
      StrCat(Counted(std::ssize(devices), "GPU"), " (", devices[0].model(), ")");
  if (std::ssize(devices) >= cards) return Passed(found);
  return Warning(StrCat(found, ", of ", cards, " on the PCI bus"), kDriverRemedy);
}

Finding CheckLogins(const ImageOptions& options) {
  const absl::StatusOr<std::vector<std::string>> helpers = RegistryLogins(options).Helpers();
  if (!helpers.ok()) {
    return FindingOf(helpers.status(), Finding::kFailed,
                     "run `docker login` again, or give another --registry-auth");
  }
  for (const std::string& helper : *helpers) {
    if (FindProgram(helper)) continue;
    return Failed(
        StrCat(options.registry_auth_file, " names ", helper, ", which is not on the PATH"),
        "install it where the agent finds it, or remove it from the file");
  }
  if (std::error_code error; !fs::exists(options.registry_auth_file, error)) {
    return Skipped("the host has no logins of its own");
  }
  return Passed(StrCat("logins come from ", options.registry_auth_file,
                       helpers->empty() ? "" : " and ", absl::StrJoin(*helpers, ", ")));
}

// This does not check that the port is free, because a running agent may hold it.
Finding CheckMetadata(const HostOptions& options, DockerClient& engine,
                      const std::stop_token& stop) {
  if (options.metadata_address == kNoMetadata) return Skipped("--metadata-address is off");
  const bool is_chosen = !options.metadata_address.empty();
  const absl::StatusOr<std::string> address = is_chosen
                                                  ? ParseMetadataAddress(options.metadata_address)
                                                  : DefaultMetadataAddress(engine, stop);
  constexpr char kRemedy[] = "give --metadata-address an address of this host";
  if (!address.ok()) {
    return FindingOf(address.status(), is_chosen ? Finding::kFailed : Finding::kWarning, kRemedy);
  }
  if (!IsOwnAddress(std::string(HostOf(*address)))) {
    return Failed(*address + " is not on this host", kRemedy);
  }
  return Passed("tasks read their metadata at " + *address);
}

}  // namespace berth::agent
