#include "server/modules/definitions/definition_notes.h"

#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "model/definition_secrets.h"
#include "model/host_access.h"
#include "protocol/firelens.h"
#include "server/logs/log_names.h"
#include "server/modules/definitions/definition_checks.h"
#include "server/modules/secrets/secret_reference.h"

namespace berth::definitions {
namespace {

constexpr absl::string_view kMapped = "MAPPED";
constexpr absl::string_view kNoEffect = "NO_EFFECT";
constexpr absl::string_view kRefused = "REFUSED";

// How many refusals an error spells out before it only names the fields.
constexpr size_t kMaxExplainedRefusals = 5;
constexpr size_t kMaxRefusalBytes = 4000;

constexpr absl::string_view kNoActiveDirectory =
    "Berth cannot fetch Active Directory credentials; remove the credential spec";
constexpr absl::string_view kNoAccelerators =
    "Berth assigns no devices but GPUs; ask for a GPU, or use linuxParameters.devices";

// The list entry that a note is about. Every RunTask looks for refusals and most find none, so the
// path is built only when there is a note.
struct NoteLocation {
  const NoteLocation* parent = nullptr;
  absl::string_view list;
  int index = 0;

  std::string Path() const {
    return absl::StrCat(parent == nullptr ? "" : parent->Path() + ".", EntryPath(list, index));
  }
};

class NoteCollector {
 public:
  enum class Keep { kAll, kRefusals };

  static std::vector<v1::DefinitionNote> Take(const v1::TaskDefinition& definition, Keep keep) {
    NoteCollector taker(keep);
    taker.OnTask(definition);
    return std::move(taker.notes_);
  }

 private:
  explicit NoteCollector(Keep keep) : keep_(keep) {}

  void OnTask(const v1::TaskDefinition& task) {
    for (int i = 0; i < task.container_definitions_size(); ++i) {
      OnContainer({.list = "containerDefinitions", .index = i}, task.container_definitions(i),
                  task);
    }
    for (const firelens::Problem& problem : firelens::ProblemsIn(task)) {
      const NoteLocation place{.list = "containerDefinitions", .index = problem.container};
      Add(&place, problem.field, kRefused, problem.text);
    }
    NoteIf(!task.task_role_arn().empty(), nullptr, "taskRoleArn", kNoEffect,
           "the containers get no AWS credentials for it; if they call AWS, give them keys through "
           "secrets");
    NoteIf(
        !task.execution_role_arn().empty(), nullptr, "executionRoleArn", kNoEffect,
        "the host pulls images without an AWS role; for ECR, give it a Docker credential helper");
    for (int i = 0; i < task.volumes_size(); ++i) {
      OnVolume({.list = "volumes", .index = i}, task.volumes(i));
    }
    for (int i = 0; i < task.requires_compatibilities_size(); ++i) {
      const NoteLocation place{.list = "requiresCompatibilities", .index = i};
      const std::string& type = task.requires_compatibilities(i);
      NoteIf(type != "EC2", &place, "", kMapped, type, " means any instance of the cluster");
    }
    NoteIf(task.has_proxy_configuration(), nullptr, "proxyConfiguration", kRefused,
           "Berth does not redirect traffic to an App Mesh proxy; remove it, and address the proxy "
           "directly");
    NoteIf(!task.inference_accelerators().empty(), nullptr, "inferenceAccelerators", kRefused,
           kNoAccelerators);
    NoteIf(task.has_ephemeral_storage() && task.ephemeral_storage().size_in_gib() < 1, nullptr,
           "ephemeralStorage.sizeInGiB", kRefused,
           "it leaves the task no space; give 1 or more, or leave it out");
    NoteIf(IsForWindows(task), nullptr, "runtimePlatform.operatingSystemFamily", kRefused,
           "Berth runs no Windows containers; use LINUX and images for it");
    NoteIf(task.enable_fault_injection(), nullptr, "enableFaultInjection", kNoEffect,
           "the task gets no fault injection endpoints");
  }

  void OnContainer(const NoteLocation& place, const v1::ContainerDefinition& container,
                   const v1::TaskDefinition& task) {
    if (container.has_repository_credentials()) {
      OnReference(place, "repositoryCredentials",
                  container.repository_credentials().credentials_parameter());
    }
    for (int i = 0; i < container.port_mappings_size(); ++i) {
      const NoteLocation port{.parent = &place, .list = "portMappings", .index = i};
      NoteIf(!container.port_mappings(i).name().empty(), &port, "name", kNoEffect,
             "only Service Connect and VPC Lattice use the name, and Berth has neither");
      NoteIf(!container.port_mappings(i).app_protocol().empty(), &port, "appProtocol", kNoEffect,
             "traffic reaches the port as it is, through no proxy");
    }
    NoteIf(!container.environment_files().empty(), &place, "environmentFiles", kRefused,
           "Berth cannot read files from S3; give the variables in environment");
    OnSwap(place, container.linux_parameters(), container.has_memory() || !task.memory().empty());
    OnSecrets(place, "secrets", container.secrets());
    for (int i = 0; i < container.docker_security_options_size(); ++i) {
      const NoteLocation option{.parent = &place, .list = "dockerSecurityOptions", .index = i};
      NoteIf(absl::StartsWith(container.docker_security_options(i), "credentialspec"), &option, "",
             kRefused, kNoActiveDirectory);
    }
    OnLogs(place, container.log_configuration());
    for (int i = 0; i < container.resource_requirements_size(); ++i) {
      const NoteLocation device{.parent = &place, .list = "resourceRequirements", .index = i};
      NoteIf(container.resource_requirements(i).type() != "GPU", &device, "", kRefused,
             kNoAccelerators);
    }
    NoteIf(!container.credential_specs().empty(), &place, "credentialSpecs", kRefused,
           kNoActiveDirectory);
  }

  void OnSwap(const NoteLocation& place, const v1::LinuxParameters& parameters,
              bool has_memory_limit) {
    NoteIf(parameters.has_max_swap() && !has_memory_limit, &place, "linuxParameters.maxSwap",
           kRefused,
           "swap is limited only along with memory; give the container or the task memory");
    NoteIf(parameters.has_swappiness() && !(parameters.has_max_swap() && has_memory_limit), &place,
           "linuxParameters.swappiness", kNoEffect, "it counts only along with maxSwap and memory");
  }

  void OnLogs(const NoteLocation& place, const v1::LogConfiguration& logs) {
    if (!UsesOwnLogs(logs))
      return OnSecrets(place, "logConfiguration.secretOptions", logs.secret_options());
    NoteIf(true, &place, "logConfiguration.logDriver", kMapped,
           "awslogs means Berth's own log store; read it with `berth logs`, or with CloudWatch's ",
           "clients at Berth's endpoint");
    NoteIf(!logs.secret_options().empty(), &place, "logConfiguration.secretOptions", kNoEffect,
           "the log store needs no secrets, so these are not fetched");
    const auto& options = logs.options();
    const auto group = options.find("awslogs-group");
    NoteIf(group != options.end() && !IsLogGroupName(group->second), &place,
           "logConfiguration.options.awslogs-group", kNoEffect,
           "it is not the name of a log group, so the output goes to the usual one; ",
           kLogGroupNameRule);
    for (const char* name : {"awslogs-datetime-format", "awslogs-multiline-pattern"}) {
      NoteIf(options.contains(name), &place, absl::StrCat("logConfiguration.options.", name),
             kNoEffect, "each line is an event of its own");
    }
  }

  void OnSecrets(const NoteLocation& place, absl::string_view list,
                 const Repeated<v1::Secret>& secrets) {
    for (int i = 0; i < secrets.size(); ++i) {
      OnReference({.parent = &place, .list = list, .index = i}, "", secrets[i].value_from());
    }
  }

  void OnReference(const NoteLocation& place, absl::string_view field, const std::string& text) {
    const absl::StatusOr<secrets::SecretReference> reference =
        secrets::SecretReference::Parse(text);
    if (!reference.ok()) return NoteIf(true, &place, field, kRefused, reference.status().message());
    const std::string& version = reference->version();
    NoteIf(
        true, &place, field, kMapped, "it means Berth's own secret; set it with `berth secret put ",
        ShellWord(reference->id()), version.empty() ? "" : " --version " + ShellWord(version), "`");
  }

  void OnVolume(const NoteLocation& place, const v1::Volume& volume) {
    const auto refuse_if = [&](bool present, absl::string_view field, absl::string_view storage) {
      NoteIf(present, &place, field, kRefused, "Berth cannot attach ", storage, " for volume \"",
             volume.name(), "\"; mount the storage on the hosts, and declare it as a named volume");
    };
    if (volume.has_efs_volume_configuration()) {
      NoteIf(true, &place, "efsVolumeConfiguration", kMapped, "it means the named volume ",
             Quote(NameOfEfsVolume(volume.efs_volume_configuration())),
             ", which the server's config must declare");
    }
    refuse_if(volume.has_s3files_volume_configuration(), "s3filesVolumeConfiguration", "S3 Files");
    refuse_if(volume.has_fsx_windows_file_server_volume_configuration(),
              "fsxWindowsFileServerVolumeConfiguration", "FSx");
    refuse_if(volume.configured_at_launch(), "configuredAtLaunch", "EBS");
  }

  // Adds a note if `applies` is true. A null `place` means a field of the task itself, and an empty
  // `field` means the list entry as a whole.
  template <typename... Pieces>
  void NoteIf(bool applies, const NoteLocation* place, absl::string_view field,
              absl::string_view treatment, const Pieces&... effect) {
    if (!applies || (keep_ == Keep::kRefusals && treatment != kRefused)) return;
    Add(place, field, treatment, absl::StrCat(effect...));
  }

  void Add(const NoteLocation* place, absl::string_view field, absl::string_view treatment,
           std::string effect) {
    std::string path = place == nullptr ? "" : place->Path();
    absl::StrAppend(&path, path.empty() || field.empty() ? "" : ".", field);
    v1::DefinitionNote& note = notes_.emplace_back();
    note.set_field(std::move(path));
    note.set_treatment(std::string(treatment));
    note.set_effect(std::move(effect));
  }

  const Keep keep_;
  std::vector<v1::DefinitionNote> notes_;
};

}  // namespace

std::vector<v1::DefinitionNote> NotesOn(const v1::TaskDefinition& definition) {
  return NoteCollector::Take(definition, NoteCollector::Keep::kAll);
}

absl::Status CheckRunnable(const v1::TaskDefinition& definition) {
  std::vector<std::string> refusals;
  for (const v1::DefinitionNote& note :
       NoteCollector::Take(definition, NoteCollector::Keep::kRefusals)) {
    refusals.push_back(refusals.size() < kMaxExplainedRefusals
                           ? absl::StrCat(note.field(), ": ", note.effect())
                           : absl::StrCat("Also ", note.field()));
  }
  if (refusals.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("Task definition ", definition.family(), " needs what Berth cannot supply. ",
                   Excerpt(absl::StrJoin(refusals, ". ") + ".", kMaxRefusalBytes)));
}

}  // namespace berth::definitions
