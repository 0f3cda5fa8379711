#include "server/modules/definitions/privileges.h"

#include <algorithm>
#include <functional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "model/definition_secrets.h"
#include "protocol/firelens.h"
#include "server/lookup/lookup.h"
#include "server/rpc/refusals.h"

namespace berth::definitions {
namespace {

// What one check lets pass.
struct Exemptions {
  const HostAccess& access;
  std::function<bool(const v1::Volume&)> is_named_volume;
  // The nodes of a multi-node job use their hosts' network, which is Berth's choice.
  bool host_network = false;
};

Exemptions ExemptionsIn(const Call& call, std::span<const std::string> clusters) {
  const HostAccess& access = call.state.host_access();
  return {access, [&access, clusters](const v1::Volume& volume) {
            const NamedVolume* named = access.VolumeAskedFor(volume);
            return named != nullptr && named->ServesAll(clusters);
          }};
}

// Any option but no-new-privileges can replace or switch off seccomp, AppArmor or SELinux.
bool Loosens(const std::string& security_option) {
  return security_option != "no-new-privileges" && security_option != "no-new-privileges:true" &&
         security_option != "no-new-privileges=true";
}

bool ReachesHostMounts(const v1::Tmpfs& tmpfs) {
  return std::ranges::any_of(tmpfs.mount_options(), [](const std::string& option) {
    // Options are joined with commas, so one can hold several.
    return absl::StrContains(option, "shared") || absl::StrContains(option, "bind");
  });
}

bool NamesAddress(absl::string_view log_option) {
  return absl::EndsWith(log_option, "-address") || absl::EndsWith(log_option, "-url");
}

bool NamesFile(absl::string_view log_option) {
  return absl::EndsWith(log_option, "-cert") || absl::EndsWith(log_option, "-tls-key") ||
         absl::EndsWith(log_option, "-capath");
}

// A container's labels include the key with which its host takes its instance back.
bool MayLogOwnerLabel(absl::string_view name, absl::string_view value) {
  if (name == "labels") return absl::StrContains(value, "berth.owner");
  if (name != "tag") return name == "labels-regex";
  const std::string rest = absl::StrReplaceAll(value, {{"{{.ID}}", ""},
                                                       {"{{.FullID}}", ""},
                                                       {"{{.Name}}", ""},
                                                       {"{{.ImageID}}", ""},
                                                       {"{{.ImageFullID}}", ""},
                                                       {"{{.ImageName}}", ""},
                                                       {"{{.DaemonName}}", ""}});
  return absl::StrContains(rest, "{{");
}

// Docker runs as root on the host's network. It would write the container's output to any address
// or socket that an option names, and read any such file. FireLens's options are not Docker's: they
// go to the router, which is a container like any other.
bool ReachesHost(const v1::LogConfiguration& logs, const HostAccess& access) {
  if (UsesOwnLogs(logs) || firelens::SendsToRouter(logs)) return false;
  const auto could_reach = [](const v1::Secret& option) {
    return NamesFile(option.name()) || NamesAddress(option.name()) || option.name() == "tag" ||
           absl::StartsWith(option.name(), "labels");
  };
  return std::ranges::any_of(logs.secret_options(), could_reach) ||
         std::any_of(logs.options().begin(), logs.options().end(), [&](const auto& option) {
           if (NamesAddress(option.first))
             return std::ranges::count(access.log_addresses, option.second) == 0;
           return NamesFile(option.first) || absl::StartsWith(option.second, "/") ||
                  absl::StartsWithIgnoreCase(option.second, "unix") ||
                  MayLogOwnerLabel(option.first, option.second);
         });
}

// Returns the name of the first privileged field, or null if there is none.
const char* PrivilegeOf(const v1::ContainerDefinition& container, const Exemptions& exempt) {
  const v1::LinuxParameters& parameters = container.linux_parameters();
  if (container.privileged()) return "privileged";
  if (!parameters.capabilities().add().empty()) return "linuxParameters.capabilities.add";
  if (!parameters.devices().empty()) return "linuxParameters.devices";
  if (std::ranges::any_of(parameters.tmpfs(), ReachesHostMounts)) return "linuxParameters.tmpfs";
  if (std::ranges::any_of(container.docker_security_options(), Loosens)) {
    return "dockerSecurityOptions";
  }
  return ReachesHost(container.log_configuration(), exempt.access) ? "logConfiguration" : nullptr;
}

const char* PrivilegeOf(const v1::Volume& volume, const Exemptions& exempt) {
  if (exempt.is_named_volume(volume)) return nullptr;
  const v1::DockerVolumeConfiguration& docker = volume.docker_volume_configuration();
  if (!volume.host().source_path().empty()) return "host.sourcePath";
  // The local driver hands its options to mount(2), and another driver may do anything.
  if (!docker.driver_opts().empty()) return "dockerVolumeConfiguration.driverOpts";
  if (!docker.driver().empty() && docker.driver() != "local") {
    return "dockerVolumeConfiguration.driver";
  }
  // A shared volume is whichever volume has that name on the host, which may be another task's or a
  // bind mount.
  return docker.scope() == "shared" ? "dockerVolumeConfiguration.scope" : nullptr;
}

template <typename Entries>
std::optional<std::string> FirstAmong(const char* list, const Entries& entries,
                                      const Exemptions& exempt) {
  for (int index = 0; index < entries.size(); ++index) {
    if (const char* field = PrivilegeOf(entries[index], exempt)) {
      return absl::StrCat(list, "[", index, "].", field);
    }
  }
  return std::nullopt;
}

template <typename Definition>
std::optional<std::string> FirstIn(const Definition& definition, const Exemptions& exempt) {
  if (definition.network_mode() == "host" && !exempt.host_network) return "networkMode";
  if (definition.pid_mode() == "host") return "pidMode";
  if (definition.ipc_mode() == "host") return "ipcMode";
  if (auto field = FirstAmong("volumes", definition.volumes(), exempt)) return field;
  return FirstAmong("containerDefinitions", definition.container_definitions(), exempt);
}

absl::Status Check(const Call& call, const v1::TaskDefinition& definition,
                   const Exemptions& exempt) {
  const std::optional<std::string> field = FirstIn(definition, exempt);
  if (!field) return absl::OkStatus();
  return LacksPrivilege(
      *call.caller, absl::StrCat(*field, " of ", definition.family(), ":", definition.revision()));
}

}  // namespace

std::optional<std::string> FirstPrivilegeIn(const Call& call,
                                            const v1::TaskDefinition& definition) {
  return FirstIn(definition, ExemptionsIn(call, {}));
}

std::optional<std::string> FirstPrivilegeIn(const Call& call,
                                            const v1::RegisterTaskDefinitionRequest& definition) {
  return FirstIn(definition, ExemptionsIn(call, {}));
}

absl::Status CheckUnprivileged(const Call& call, const TaskTemplate& tasks) {
  const auto is_bound = [&](const v1::Volume& volume) {
    return std::ranges::count(tasks.record.volumes(), volume.name(),
                              &store::v1::VolumeBinding::volume) > 0;
  };
  return Check(call, *tasks.definition,
               {call.state.host_access(), is_bound, IsOfJob(tasks.record)});
}

absl::Status CheckUnprivilegedJob(const Call& call, const v1::TaskDefinition& definition,
                                  std::span<const std::string> clusters) {
  Exemptions exempt = ExemptionsIn(call, clusters);
  exempt.host_network = true;
  return Check(call, definition, exempt);
}

absl::Status CheckUnprivileged(const Call& call, absl::string_view reference,
                               const Cluster* cluster) {
  const auto definition = RequireDefinition(call, reference, Revision::kLatestByDefault, cluster);
  if (!definition.ok()) return absl::OkStatus();
  const auto clusters =
      cluster == nullptr ? std::span<const std::string>() : std::span(&cluster->name(), 1);
  return Check(call, *(*definition)->document, ExemptionsIn(call, clusters));
}

}  // namespace berth::definitions
