#include <re2/re2.h>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "server/modules/definitions/definition_checks.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth::definitions {
namespace {

constexpr size_t kMaxImageNameLength = 255;
// Linux refuses to start a program with a longer argument or variable.
constexpr size_t kMaxArgumentBytes = (128 << 10) - 1;
constexpr int32_t kMaxTimeoutSeconds = 7 * 24 * 3600;
constexpr int kMaxIgnoredExitCodes = 50;

constexpr absl::string_view kCapabilities =
    "ALL AUDIT_CONTROL AUDIT_READ AUDIT_WRITE BLOCK_SUSPEND BPF CHECKPOINT_RESTORE CHOWN "
    "DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID IPC_LOCK IPC_OWNER KILL LEASE LINUX_IMMUTABLE "
    "MAC_ADMIN MAC_OVERRIDE MKNOD NET_ADMIN NET_BIND_SERVICE NET_BROADCAST NET_RAW PERFMON SETFCAP "
    "SETGID SETPCAP SETUID SYS_ADMIN SYS_BOOT SYS_CHROOT SYS_MODULE SYS_NICE SYS_PACCT SYS_PTRACE "
    "SYS_RAWIO SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG SYSLOG WAKE_ALARM";
constexpr absl::string_view kTmpfsOptions =
    "defaults ro rw suid nosuid dev nodev exec noexec sync async dirsync remount mand nomand atime "
    "noatime diratime nodiratime bind rbind unbindable runbindable private rprivate shared rshared "
    "slave rslave relatime norelatime strictatime nostrictatime mode uid gid nr_inodes nr_blocks "
    "mpol";
constexpr absl::string_view kSecurityOptions =
    "no-new-privileges apparmor label seccomp credentialspec credentialspecdomainless";
constexpr absl::string_view kIpcSystemControls =
    "kernel.msgmax kernel.msgmnb kernel.msgmni kernel.sem kernel.shmall kernel.shmmax "
    "kernel.shmmni kernel.shm_rmid_forced";

bool IsAmong(absl::string_view word, absl::string_view words) {
  for (const absl::string_view each : absl::StrSplit(words, ' ')) {
    if (each == word) return true;
  }
  return false;
}

absl::Status CheckImage(const std::string& field, const std::string& image) {
  // This is Docker's grammar for references. The capture group is all that precedes the digest.
  static const auto* const reference = new RE2(
      R"(((?:(?:[a-zA-Z0-9][a-zA-Z0-9.-]*|\[[a-fA-F0-9:]+\])(?::[0-9]+)?/)?)"
      R"([a-z0-9]+(?:(?:[._/]|__|-+)[a-z0-9]+)*(?::\w[\w.-]{0,127})?)(?:@sha256:[a-fA-F0-9]{64})?)");
  RETURN_IF_ERROR(CheckPresent(field, image));
  std::string name;
  if (!RE2::FullMatch(image, *reference, &name)) {
    return InvalidParameter(field, Quote(image),
                            " is not an image; write [REGISTRY/]REPOSITORY[:TAG][@sha256:DIGEST], "
                            "with the repository in lower case");
  }
  return CheckLength(field, name, kMaxImageNameLength);
}

absl::Status CheckArgument(const std::string& field, const std::string& argument) {
  if (argument.size() <= kMaxArgumentBytes) return absl::OkStatus();
  return InvalidParameter(field, Counted(argument.size(), "byte"),
                          " is more than Linux passes to a program; keep it under 128 KiB");
}

absl::Status CheckVariableName(const std::string& field, const std::string& name) {
  RETURN_IF_ERROR(CheckPresent(field, absl::StripAsciiWhitespace(name)));
  if (!absl::StrContains(name, '=')) return absl::OkStatus();
  return InvalidParameter(field, Quote(name), " holds \"=\"; give the name and the value apart");
}

absl::Status CheckSecrets(const std::string& path, const v1::ContainerDefinition& container) {
  absl::flat_hash_set<absl::string_view> names;
  for (const v1::KeyValuePair& variable : container.environment()) names.insert(variable.name());
  return CheckEach(path + ".secrets", container.secrets(),
                   [&](const std::string& entry, const v1::Secret& secret) {
                     RETURN_IF_ERROR(CheckVariableName(entry + ".name", secret.name()));
                     if (!names.insert(secret.name()).second) {
                       return InvalidParameter(entry + ".name", Quote(secret.name()),
                                               " is already a variable or a secret; keep one");
                     }
                     return CheckPresent(entry + ".valueFrom", secret.value_from());
                   });
}

absl::Status CheckProcess(const std::string& path, const v1::ContainerDefinition& container,
                          const v1::TaskDefinition& definition) {
  RETURN_IF_ERROR(CheckEach(path + ".entryPoint", container.entry_point(), CheckArgument));
  RETURN_IF_ERROR(CheckEach(path + ".command", container.command(), CheckArgument));
  RETURN_IF_ERROR(CheckEnvironment(path + ".environment", container.environment()));
  RETURN_IF_ERROR(CheckSecrets(path, container));
  if (!container.working_directory().empty()) {
    RETURN_IF_ERROR(
        CheckPath(path + ".workingDirectory", container.working_directory(), definition));
  }
  RETURN_IF_ERROR(
      CheckRange(path + ".startTimeout", container.start_timeout(), 0, kMaxTimeoutSeconds));
  return CheckRange(path + ".stopTimeout", container.stop_timeout(), 0, kMaxTimeoutSeconds);
}

absl::Status CheckHealthCheck(const std::string& path, const v1::HealthCheck& check) {
  if (check.command_size() < 2 || !IsAmong(check.command(0), "CMD CMD-SHELL")) {
    return InvalidParameter(path + ".command", Quote(absl::StrJoin(check.command(), " ")),
                            R"( is not a check; write ["CMD", PROGRAM, ARGUMENT...] or )",
                            R"(["CMD-SHELL", LINE])");
  }
  RETURN_IF_ERROR(CheckRange(path + ".interval", check.interval(), 5, 300));
  RETURN_IF_ERROR(CheckRange(path + ".timeout", check.timeout(), 2, 60));
  RETURN_IF_ERROR(CheckRange(path + ".retries", check.retries(), 1, 10));
  return CheckRange(path + ".startPeriod", check.start_period(), 0, 300);
}

absl::Status CheckRestartPolicy(const std::string& path, const v1::ContainerRestartPolicy& policy) {
  const std::string codes = path + ".ignoredExitCodes";
  RETURN_IF_ERROR(CheckCount(codes, policy.ignored_exit_codes_size(), 0, kMaxIgnoredExitCodes));
  RETURN_IF_ERROR(CheckEach(
      codes, policy.ignored_exit_codes(),
      [](const std::string& entry, int32_t code) { return CheckRange(entry, code, 0, 255); }));
  if (!policy.has_restart_attempt_period()) return absl::OkStatus();
  return CheckRange(path + ".restartAttemptPeriod", policy.restart_attempt_period(), 60, 1800);
}

absl::Status CheckUlimits(const std::string& path, const Repeated<v1::Ulimit>& limits) {
  constexpr int32_t kUnlimited = -1;
  absl::flat_hash_set<absl::string_view> names;
  return CheckEach(path, limits, [&](const std::string& entry, const v1::Ulimit& limit) {
    RETURN_IF_ERROR(CheckPresent(entry + ".name", limit.name()));
    if (!names.insert(limit.name()).second) {
      return InvalidParameter(entry + ".name", Quote(limit.name()), " is given twice; keep one");
    }
    RETURN_IF_ERROR(CheckRange(entry + ".softLimit", limit.soft_limit(), kUnlimited, INT32_MAX));
    RETURN_IF_ERROR(CheckRange(entry + ".hardLimit", limit.hard_limit(), kUnlimited, INT32_MAX));
    if (limit.hard_limit() != kUnlimited &&
        (limit.soft_limit() == kUnlimited || limit.soft_limit() > limit.hard_limit())) {
      return InvalidParameter(entry + ".softLimit", limit.soft_limit(), " is beyond hardLimit, ",
                              limit.hard_limit(),
                              "; lower it, or raise hardLimit (-1 is no limit)");
    }
    return absl::OkStatus();
  });
}

absl::Status CheckCapability(const std::string& field, const std::string& name) {
  // Docker takes either case, with or without the prefix.
  const std::string upper = absl::AsciiStrToUpper(name);
  if (IsAmong(absl::StripPrefix(upper, "CAP_"), kCapabilities)) return absl::OkStatus();
  return InvalidParameter(field, Quote(name),
                          " is not a Linux capability; use a name such as SYS_PTRACE, or ALL");
}

absl::Status CheckTmpfs(const std::string& path, const v1::Tmpfs& tmpfs) {
  RETURN_IF_ERROR(CheckRange(path + ".size", tmpfs.size(), 1, kMaxMemoryMib));
  return CheckEach(path + ".mountOptions", tmpfs.mount_options(),
                   [](const std::string& entry, absl::string_view option) {
                     if (IsAmong(option.substr(0, option.find('=')), kTmpfsOptions)) {
                       return absl::OkStatus();
                     }
                     return InvalidParameter(entry, Quote(option),
                                             " is not a tmpfs option; use one such as noexec or "
                                             "mode=1777");
                   });
}

absl::Status CheckLinuxParameters(const std::string& path, const v1::LinuxParameters& parameters,
                                  const v1::TaskDefinition& definition) {
  const v1::KernelCapabilities& capabilities = parameters.capabilities();
  RETURN_IF_ERROR(CheckEach(path + ".capabilities.add", capabilities.add(), CheckCapability));
  RETURN_IF_ERROR(CheckEach(path + ".capabilities.drop", capabilities.drop(), CheckCapability));
  RETURN_IF_ERROR(
      CheckEach(path + ".devices", parameters.devices(),
                [&](const std::string& entry, const v1::Device& device) {
                  RETURN_IF_ERROR(CheckPath(entry + ".hostPath", device.host_path(), definition));
                  if (device.container_path().empty()) return absl::OkStatus();
                  return CheckPath(entry + ".containerPath", device.container_path(), definition);
                }));
  RETURN_IF_ERROR(CheckEach(path + ".tmpfs", parameters.tmpfs(), CheckTmpfs));
  RETURN_IF_ERROR(
      CheckRange(path + ".sharedMemorySize", parameters.shared_memory_size(), 0, kMaxMemoryMib));
  RETURN_IF_ERROR(CheckRange(path + ".maxSwap", parameters.max_swap(), 0, kMaxMemoryMib));
  return CheckRange(path + ".swappiness", parameters.swappiness(), 0, 100);
}

absl::Status CheckSecurityOption(const std::string& field, absl::string_view option) {
  if (IsAmong(option.substr(0, option.find_first_of(":=")), kSecurityOptions)) {
    return absl::OkStatus();
  }
  return InvalidParameter(field, Quote(option),
                          " is not valid; use no-new-privileges, apparmor:PROFILE or label:VALUE");
}

// A container may set only the parameters of a namespace that it does not share with the host.
absl::Status CheckSystemControl(const std::string& path, const v1::SystemControl& control,
                                const v1::TaskDefinition& definition) {
  const std::string field = path + ".namespace";
  const std::string& name = control.namespace_();
  const bool network = absl::StartsWith(name, "net.");
  if (!network && !absl::StartsWith(name, "fs.mqueue.") && !IsAmong(name, kIpcSystemControls)) {
    return InvalidParameter(field, Quote(name),
                            " cannot be set for a container; use net.*, fs.mqueue.* or one of the "
                            "kernel.msg*, kernel.sem and kernel.shm* parameters");
  }
  if ((network ? definition.network_mode() : definition.ipc_mode()) == "host") {
    return InvalidParameter(field, Quote(name), " would change the host, since ",
                            network ? "networkMode" : "ipcMode",
                            " is host; set it on the host, or use another mode");
  }
  return CheckPresent(path + ".value", control.value());
}

absl::Status CheckContainer(const std::string& path, const v1::ContainerDefinition& container,
                            const v1::TaskDefinition& definition) {
  RETURN_IF_ERROR(CheckImage(path + ".image", container.image()));
  RETURN_IF_ERROR(CheckProcess(path, container, definition));
  if (container.has_health_check()) {
    RETURN_IF_ERROR(CheckHealthCheck(path + ".healthCheck", container.health_check()));
  }
  if (container.has_log_configuration()) {
    RETURN_IF_ERROR(CheckPresent(path + ".logConfiguration.logDriver",
                                 container.log_configuration().log_driver()));
  }
  if (container.docker_labels().contains("")) {
    return InvalidParameter(path + ".dockerLabels", "has an empty key; name the label");
  }
  RETURN_IF_ERROR(CheckRestartPolicy(path + ".restartPolicy", container.restart_policy()));
  RETURN_IF_ERROR(CheckUlimits(path + ".ulimits", container.ulimits()));
  RETURN_IF_ERROR(
      CheckLinuxParameters(path + ".linuxParameters", container.linux_parameters(), definition));
  RETURN_IF_ERROR(CheckEach(path + ".dockerSecurityOptions", container.docker_security_options(),
                            CheckSecurityOption));
  return CheckEach(path + ".systemControls", container.system_controls(),
                   [&](const std::string& entry, const v1::SystemControl& control) {
                     return CheckSystemControl(entry, control, definition);
                   });
}

}  // namespace

absl::Status CheckPresent(absl::string_view field, absl::string_view text) {
  return text.empty() ? InvalidParameter(field, "is required") : absl::OkStatus();
}

absl::StatusOr<int> FindContainer(absl::string_view field, absl::string_view name,
                                  const v1::TaskDefinition& definition) {
  std::vector<absl::string_view> names;
  for (const v1::ContainerDefinition& container : definition.container_definitions()) {
    if (container.name() == name) return static_cast<int>(names.size());
    names.push_back(container.name());
  }
  return InvalidParameter(field, Quote(name), " is not a container of the task; use one of: ",
                          absl::StrJoin(names, ", "));
}

absl::Status CheckEnvironment(absl::string_view field,
                              const Repeated<v1::KeyValuePair>& variables) {
  return CheckEach(field, variables, [](const std::string& path, const v1::KeyValuePair& variable) {
    RETURN_IF_ERROR(CheckVariableName(path + ".name", variable.name()));
    return CheckArgument(path + ".value", absl::StrCat(variable.name(), "=", variable.value()));
  });
}

absl::Status CheckPath(absl::string_view field, absl::string_view path,
                       const v1::TaskDefinition& definition) {
  RETURN_IF_ERROR(CheckPresent(field, path));
  if (path.front() == '/' || IsForWindows(definition)) return absl::OkStatus();
  return InvalidParameter(field, Quote(path), " is not an absolute path; start it with \"/\"");
}

absl::Status CheckContainers(const v1::TaskDefinition& definition) {
  absl::flat_hash_set<absl::string_view> names;
  bool any_essential = false;
  RETURN_IF_ERROR(CheckEach("containerDefinitions", definition.container_definitions(),
                            [&](const std::string& path, const v1::ContainerDefinition& container) {
                              RETURN_IF_ERROR(CheckName(path + ".name", container.name()));
                              if (!names.insert(container.name()).second) {
                                return InvalidParameter(path + ".name", Quote(container.name()),
                                                        " names two containers; rename one");
                              }
                              any_essential |= container.essential();
                              return CheckContainer(path, container, definition);
                            }));
  if (any_essential) return absl::OkStatus();
  return InvalidParameter("containerDefinitions",
                          "no container is essential; set essential to true on the container whose "
                          "exit should stop the task");
}

}  // namespace berth::definitions
