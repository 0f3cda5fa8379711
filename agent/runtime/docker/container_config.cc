#include "agent/runtime/docker/container_config.h"

#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "agent/firelens/router_config.h"
#include "agent/firelens/router_folder.h"
#include "agent/host/json.h"
#include "agent/limits/task_cgroup.h"
#include "agent/runtime/docker/gpu_check.h"
#include "agent/runtime/docker/leftovers.h"
#include "agent/runtime/docker/log_config.h"
#include "agent/runtime/docker/pause_image.h"
#include "agent/runtime/docker/work_labels.h"
#include "protocol/firelens.h"

namespace berth::agent {
namespace {

using ::berth::v1::Volume;

constexpr char kInstanceLabel[] = "berth.instance";
constexpr char kTaskLabel[] = "berth.task";
// The name by which other agents know that a container is not one of the definition's.
constexpr char kEcsPauseName[] = "~internal~ecs~pause";
constexpr char kVisibleGpus[] = "NVIDIA_VISIBLE_DEVICES=";
constexpr int64_t kNanosPerSecond = 1'000'000'000;
// ECS's hosts give a container 32,768 or more, and a current engine only 1,024.
constexpr int64_t kUsualOpenFiles = 65'536;
std::string NameOf(const TaskSpec& spec, absl::string_view part) {
  return absl::StrCat("berth-", spec.id(), "-", part);
}

void Append(Json& object, const char* key, const auto& texts) {
  for (const std::string& text : texts) object[key].push_back(text);
}

Json ObjectOf(const google::protobuf::Map<std::string, std::string>& map) {
  Json object = Json::object();
  for (const auto& entry : map) object[entry.first] = entry.second;
  return object;
}

Json WithOwnLabels(Json labels, const TaskSpec& spec, const HostSettings& host) {
  labels[kInstanceLabel] = host.instance_id;
  labels[kTaskLabel] = spec.id();
  return labels;
}

bool IsDockerVolume(const TaskSpec& spec, const Volume& volume) {
  return volume.host().source_path().empty() && spec.NamedVolumeFor(volume.name()) == nullptr;
}

bool IsShared(const Volume& volume) {
  return volume.docker_volume_configuration().scope() == "shared";
}

std::string VolumeName(const TaskSpec& spec, const Volume& volume) {
  return IsShared(volume) ? volume.name() : NameOf(spec, volume.name());
}

// A sysctl must be set on the container that owns its namespace, which may be the pause container.
bool BelongsToPause(const TaskSpec& spec, const ::berth::v1::SystemControl& control) {
  return absl::StartsWith(control.namespace_(), "net.") ? HasOwnNetwork(spec)
                                                        : spec.definition->ipc_mode() == "task";
}

void SetProcess(const ContainerDefinition& container, Json& config) {
  Append(config, "Entrypoint", container.entry_point());
  Append(config, "Cmd", container.command());
  config["User"] = container.user();
  config["WorkingDir"] = container.working_directory();
  config["Tty"] = container.pseudo_terminal();
  config["OpenStdin"] = container.interactive();
  if (!container.has_health_check()) return;
  const auto& check = container.health_check();
  Json& health = config["Healthcheck"];
  Append(health, "Test", check.command());
  health["Interval"] = (check.has_interval() ? check.interval() : 30) * kNanosPerSecond;
  health["Timeout"] = (check.has_timeout() ? check.timeout() : 5) * kNanosPerSecond;
  health["Retries"] = check.has_retries() ? check.retries() : 3;
  health["StartPeriod"] = check.start_period() * kNanosPerSecond;
}

// Of variables with one name, FireLens's takes precedence, and after it a secret.
void SetEnvironment(const ContainerDefinition& container, const v1::ContainerSecrets& secrets,
                    const std::map<std::string, std::string>& from_firelens, Json& config) {
  const auto add = [&](const auto& variable) {
    const std::string entry = absl::StrCat(variable.name(), "=", variable.value());
    if (!variable.name().empty() && !absl::StartsWith(entry, kVisibleGpus) &&
        !from_firelens.contains(variable.name())) {
      config["Env"].push_back(entry);
    }
  };
  for (const auto& variable : container.environment()) {
    if (std::ranges::count(secrets.environment(), variable.name(), &v1::SecretValue::name) == 0) {
      add(variable);
    }
  }
  for (const v1::SecretValue& variable : secrets.environment()) add(variable);
  for (const auto& [name, value] : from_firelens) {
    config["Env"].push_back(absl::StrCat(name, "=", value));
  }
}

// NVIDIA_VISIBLE_DEVICES is always set, because CUDA images ask for every device, and a host whose
// default runtime is NVIDIA's would grant that.
void SetGpus(const TaskSpec& spec, const ContainerDefinition& container, const HostSettings& host,
             Json& config) {
  std::vector<std::string> ids;
  for (const v1::GpuAssignment& gpus : spec.assignment.gpus()) {
    if (gpus.container() != container.name()) continue;
    ids.insert(ids.end(), gpus.gpu_ids().begin(), gpus.gpu_ids().end());
  }
  config["Env"].push_back(kVisibleGpus + (ids.empty() ? "void" : absl::StrJoin(ids, ",")));
  if (ids.empty()) return;
  config["HostConfig"]["DeviceRequests"].push_back(GpuRequest(ids));
  // NVIDIA's hook opens the devices behind systemd's back, which closes them again at its next
  // reload. Those that the engine has been told of stay open.
  for (const GpuNode& node : host.gpu_nodes) {
    if (!node.gpu_id.empty() && std::ranges::count(ids, node.gpu_id) == 0) continue;
    config["HostConfig"]["Devices"].push_back(
        {{"PathOnHost", node.path}, {"PathInContainer", node.path}, {"CgroupPermissions", "rw"}});
  }
}

// Docker's default is as much swap again as memory, by which a task would pass its `memory`. So a
// task that has one gets only the swap that its containers ask for.
void SetSwap(const TaskSpec& spec, int index, const Allowance& allowance, Json& host) {
  const auto& parameters = spec.container(index).linux_parameters();
  if (allowance.memory_mib == 0 || !(parameters.has_max_swap() || HasTaskMemory(spec))) return;
  host["MemorySwap"] = (allowance.memory_mib + allowance.swap_mib) * kBytesPerMib;
  if (allowance.swap_mib == 0) {
    host["MemorySwappiness"] = 0;  // This works even where the kernel does not account for swap.
  } else if (parameters.has_swappiness()) {
    host["MemorySwappiness"] = parameters.swappiness();
  }
}

void SetResources(const TaskSpec& spec, int index, const HostSettings& settings, Json& host) {
  const ContainerDefinition& container = spec.container(index);
  const Allowance allowance = settings.cgroups.can_make_cgroups()
                                  ? AllowanceOfContainer(spec, index, settings.max_task_processes)
                                  : DividedAllowance(spec, index, settings.max_task_processes);
  host["CgroupParent"] = CgroupParentOf(settings.cgroups, spec);
  host["CpuShares"] = allowance.cpu_shares;
  if (allowance.cpu_quota_micros > 0) {
    host["CpuPeriod"] = kCpuPeriodMicros;
    host["CpuQuota"] = allowance.cpu_quota_micros;
  }
  if (allowance.processes > 0) host["PidsLimit"] = allowance.processes;
  // Docker refuses a reservation above the limit, which a divided limit can be less than.
  int64_t reserved_mib = container.memory_reservation();
  if (allowance.memory_mib > 0) reserved_mib = std::min(reserved_mib, allowance.memory_mib);
  host["Memory"] = allowance.memory_mib * kBytesPerMib;
  host["MemoryReservation"] = reserved_mib * kBytesPerMib;
  SetSwap(spec, index, allowance, host);
  for (const auto& limit : container.ulimits()) {
    host["Ulimits"].push_back(
        {{"Name", limit.name()}, {"Soft", limit.soft_limit()}, {"Hard", limit.hard_limit()}});
  }
  const int64_t most = settings.max_open_files;
  if (most > 0 &&
      std::ranges::count(container.ulimits(), "nofile", &::berth::v1::Ulimit::name) == 0) {
    host["Ulimits"].push_back(
        {{"Name", "nofile"}, {"Soft", std::min(kUsualOpenFiles, most)}, {"Hard", most}});
  }
}

void SetNameService(const ContainerDefinition& container, Json& host) {
  Append(host, "Dns", container.dns_servers());
  Append(host, "DnsSearch", container.dns_search_domains());
  for (const auto& entry : container.extra_hosts()) {
    host["ExtraHosts"].push_back(absl::StrCat(entry.hostname(), ":", entry.ip_address()));
  }
}

void SetNetwork(const TaskSpec& spec, int index, const std::string& dynamic_ports, Json& config) {
  const ContainerDefinition& container = spec.container(index);
  Json& host = config["HostConfig"];
  if (HasOwnNetwork(spec) && !container.disable_networking()) {
    host["NetworkMode"] = "container:" + PauseName(spec);
    return;
  }
  std::string mode = spec.definition->network_mode();
  if (mode.empty()) mode = "bridge";
  if (container.disable_networking()) mode = "none";
  host["NetworkMode"] = mode;
  config["Hostname"] = container.hostname();
  SetNameService(container, host);
  if (mode != "bridge") return;

  for (const std::string& link : container.links()) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(link, ':');
    const std::string& alias = parts.second.empty() ? parts.first : parts.second;
    host["Links"].push_back(absl::StrCat(NameOf(spec, parts.first), ":", alias));
  }
  for (const NetworkBinding& binding : RequestedBindings(spec, index)) {
    const std::string port = absl::StrCat(binding.container_port(), "/", binding.protocol());
    config["ExposedPorts"][port] = Json::object();
    host["PortBindings"][port].push_back(
        {{"HostPort",
          binding.host_port() == 0 ? dynamic_ports : absl::StrCat(binding.host_port())}});
  }
}

void AddMount(const TaskSpec& spec, const Volume& volume, const ::berth::v1::MountPoint& point,
              Json& host) {
  if (const v1::HostVolume* named = spec.NamedVolumeFor(volume.name())) {
    host["Mounts"].push_back({{"Type", "bind"},
                              {"Source", named->host_path()},
                              {"Target", point.container_path()},
                              {"ReadOnly", point.read_only() || named->read_only()}});
    return;
  }
  const std::string& folder = volume.host().source_path();
  // Only "Binds" creates a missing folder, as ECS does, but its syntax cannot express a path that
  // contains a colon.
  if (absl::StartsWith(folder, "/") && !absl::StrContains(folder + point.container_path(), ':')) {
    host["Binds"].push_back(
        absl::StrCat(folder, ":", point.container_path(), point.read_only() ? ":ro" : ""));
    return;
  }
  host["Mounts"].push_back({{"Type", folder.empty() ? "volume" : "bind"},
                            {"Source", folder.empty() ? VolumeName(spec, volume) : folder},
                            {"Target", point.container_path()},
                            {"ReadOnly", point.read_only()}});
}

void SetStorage(const TaskSpec& spec, const ContainerDefinition& container, Json& host) {
  for (const auto& point : container.mount_points()) {
    for (const Volume& volume : spec.definition->volumes()) {
      if (volume.name() == point.source_volume()) AddMount(spec, volume, point, host);
    }
  }
  for (const auto& source : container.volumes_from()) {
    host["VolumesFrom"].push_back(NameOf(spec, source.source_container()) +
                                  (source.read_only() ? ":ro" : ""));
  }
  for (const auto& tmpfs : container.linux_parameters().tmpfs()) {
    std::string options = absl::StrCat("size=", tmpfs.size(), "m");
    for (const std::string& option : tmpfs.mount_options()) absl::StrAppend(&options, ",", option);
    host["Tmpfs"][tmpfs.container_path()] = options;
  }
  host["ReadonlyRootfs"] = container.readonly_root_filesystem();
  host["ShmSize"] = container.linux_parameters().shared_memory_size() * kBytesPerMib;
}

void SetLogging(const TaskSpec& spec, int index, const HostSettings& settings, Json& host) {
  const RouterFolder router(settings.routers_folder, spec.id());
  const LogConfig logs = LogConfigOf(spec, index, router.socket_path(), settings.is_podman);
  host["LogConfig"] = {{"Type", logs.driver}, {"Config", logs.options}};
  if (firelens::RouterOf(*spec.definition) != index) return;
  const auto mount = [&](const std::string& source, const char* target, bool read_only) {
    host["Mounts"].push_back(
        {{"Type", "bind"}, {"Source", source}, {"Target", target}, {"ReadOnly", read_only}});
  };
  mount(router.config_path(), RouterConfigPath(spec), /*read_only=*/true);
  mount(router.run_path(), kRouterRunFolder, /*read_only=*/false);
}

// ECS's "label:value" and "apparmor:value" are a spelling that Docker has deprecated.
std::string SecurityOption(std::string option) {
  const size_t mark = option.find_first_of(":=");
  if (mark != std::string::npos) option[mark] = '=';
  return option;
}

// With NET_RAW a container could read and forge its neighbours' packets, so it has that only if it
// asks.
void SetCapabilities(const ContainerDefinition& container, Json& host) {
  const auto& capabilities = container.linux_parameters().capabilities();
  Append(host, "CapAdd", capabilities.add());
  Append(host, "CapDrop", capabilities.drop());
  const auto covers_net_raw = [](absl::string_view name) {
    return name == "ALL" || absl::StripPrefix(name, "CAP_") == "NET_RAW";
  };
  if (!container.privileged() && std::ranges::none_of(capabilities.add(), covers_net_raw) &&
      std::ranges::none_of(capabilities.drop(), covers_net_raw)) {
    host["CapDrop"].push_back("NET_RAW");
  }
}

void SetPrivileges(const TaskSpec& spec, const ContainerDefinition& container, Json& host) {
  const auto& parameters = container.linux_parameters();
  host["Privileged"] = container.privileged();
  if (parameters.has_init_process_enabled()) host["Init"] = parameters.init_process_enabled();
  SetCapabilities(container, host);
  for (const std::string& option : container.docker_security_options()) {
    host["SecurityOpt"].push_back(SecurityOption(option));
  }
  for (const auto& device : parameters.devices()) {
    std::string permissions;
    for (const std::string& word : device.permissions()) permissions += word.substr(0, 1);
    const bool moved = !device.container_path().empty();
    host["Devices"].push_back(
        {{"PathOnHost", device.host_path()},
         {"PathInContainer", moved ? device.container_path() : device.host_path()},
         {"CgroupPermissions", permissions.empty() ? "rwm" : permissions}});
  }
  for (const auto& control : container.system_controls()) {
    if (!BelongsToPause(spec, control)) host["Sysctls"][control.namespace_()] = control.value();
  }
  const auto set_mode = [&](const char* key, const std::string& mode) {
    if (!mode.empty()) host[key] = mode == "task" ? "container:" + PauseName(spec) : mode;
  };
  set_mode("PidMode", spec.definition->pid_mode());
  set_mode("IpcMode", spec.definition->ipc_mode());
}

}  // namespace

std::string InstanceLabel(const HostSettings& host) {
  return absl::StrCat(kInstanceLabel, "=", host.instance_id);
}

std::string TaskLabel(const TaskSpec& spec) { return absl::StrCat(kTaskLabel, "=", spec.id()); }

std::string ContainerName(const TaskSpec& spec, int index) {
  return NameOf(spec, spec.container(index).name());
}

std::string PauseName(const TaskSpec& spec) { return "berth-" + spec.id(); }

bool NeedsPause(const TaskSpec& spec) {
  return HasOwnNetwork(spec) || spec.definition->pid_mode() == "task" ||
         spec.definition->ipc_mode() == "task";
}

bool HasOwnNetwork(const TaskSpec& spec) { return spec.definition->network_mode() == "awsvpc"; }

std::string ContainerConfig(const TaskSpec& spec, int index, const HostSettings& host,
                            const CreationFacts& facts) {
  const ContainerDefinition& container = spec.container(index);
  Json config;
  Json& labels = config["Labels"] = WithOwnLabels(ObjectOf(container.docker_labels()), spec, host);
  labels.update(Json(WorkLabels(spec, container.name(), facts.instance_arn)));
  labels["berth.container"] = container.name();
  labels[kOutlineLabel] = OutlineLabelValue(spec);
  labels[kOwnerLabel] = host.owner;
  labels["berth.definition"] =
      absl::StrCat(spec.definition->family(), ":", spec.definition->revision());
  config["Image"] = facts.image.empty() ? container.image() : facts.image;
  SetProcess(container, config);
  SetEnvironment(container, spec.SecretsOf(index),
                 FirelensVariables(spec, index, facts.router_address), config);
  SetGpus(spec, container, host, config);
  SetNetwork(spec, index, facts.dynamic_ports, config);
  if (!facts.metadata_uri.empty() && config["HostConfig"]["NetworkMode"] != "none") {
    config["Env"].push_back("ECS_CONTAINER_METADATA_URI_V4=" + facts.metadata_uri);
  }
  Json& host_config = config["HostConfig"];
  SetResources(spec, index, host, host_config);
  SetStorage(spec, container, host_config);
  SetPrivileges(spec, container, host_config);
  SetLogging(spec, index, host, host_config);
  return ToText(config);
}

std::string PauseConfig(const TaskSpec& spec, const HostSettings& host,
                        const std::string& instance_arn) {
  Json config;
  config["Image"] = kPauseImage;
  config["Entrypoint"].push_back(kPauseProgram);
  config["User"] = "65535:65535";
  config["Labels"] = WithOwnLabels(WorkLabels(spec, kEcsPauseName, instance_arn), spec, host);
  Json& host_config = config["HostConfig"];
  host_config["NetworkMode"] = "none";
  host_config["IpcMode"] = "shareable";
  host_config["CapDrop"].push_back("ALL");
  host_config["LogConfig"]["Type"] = "none";

  int64_t shared_memory_mib = 0;
  for (const ContainerDefinition& container : spec.definition->container_definitions()) {
    shared_memory_mib =
        std::max<int64_t>(shared_memory_mib, container.linux_parameters().shared_memory_size());
    for (const auto& control : container.system_controls()) {
      if (!BelongsToPause(spec, control)) continue;
      host_config["Sysctls"][control.namespace_()] = control.value();
    }
    if (HasOwnNetwork(spec)) SetNameService(container, host_config);
  }
  host_config["ShmSize"] = shared_memory_mib * kBytesPerMib;
  if (HasOwnNetwork(spec)) {
    const std::string& address = spec.assignment.interface().address();
    const std::string host_name = "ip-" + absl::StrReplaceAll(address, {{".", "-"}});
    config["Hostname"] = host_name;
    host_config["ExtraHosts"].push_back(absl::StrCat(host_name, ":", address));
    if (!host_config.contains("Dns")) Append(host_config, "Dns", host.dns);
  }
  return ToText(config);
}

std::vector<VolumeRequest> VolumeRequests(const TaskSpec& spec, const HostSettings& host) {
  std::vector<VolumeRequest> requests;
  for (const Volume& volume : spec.definition->volumes()) {
    if (!IsDockerVolume(spec, volume)) continue;
    const auto& docker = volume.docker_volume_configuration();
    const Json labels = ObjectOf(docker.labels());
    const Json config = {{"Name", VolumeName(spec, volume)},
                         {"Driver", docker.driver().empty() ? "local" : docker.driver()},
                         {"DriverOpts", ObjectOf(docker.driver_opts())},
                         {"Labels", IsShared(volume) ? labels : WithOwnLabels(labels, spec, host)}};
    requests.push_back({.name = VolumeName(spec, volume),
                        .config = ToText(config),
                        .may_create = !IsShared(volume) || docker.autoprovision()});
  }
  return requests;
}

std::set<std::string> ExternalVolumes(const TaskSpec& spec) {
  std::set<std::string> names;
  for (const Volume& volume : spec.definition->volumes()) {
    const auto& docker = volume.docker_volume_configuration();
    const bool is_local = docker.driver().empty() || docker.driver() == "local";
    if (IsShared(volume) || !is_local || docker.driver_opts().contains("device")) {
      names.insert(VolumeName(spec, volume));
    }
  }
  return names;
}

}  // namespace berth::agent
