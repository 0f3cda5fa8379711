#include "agent/runtime/docker/start_failures.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/waiting.h"

namespace berth::agent {
namespace {

// These are the ways in which versions of runc, and crun, say that they cannot run the container's
// command. A bare "executable file not found" is also said of a runtime or a hook that a host
// lacks.
constexpr const char* kBadCommands[] = {"container process: exec: ",
                                        "container process caused: exec: ",
                                        "container process caused \"exec: ",
                                        "container process caused \\\"exec: ",
                                        "container init: exec: ",
                                        "executable file `"};
constexpr const char* kBadSettings[] = {
    "no command specified",  "unable to find user",          "unable to find group",
    "duplicate mount point", "minimum memory limit allowed", "needs to be an absolute path"};

// A command that comes from a folder or a shared volume of the host may be on other hosts.
bool MountsFilesOfHost(const TaskSpec& spec, int index) {
  const ContainerDefinition& container = spec.container(index);
  return std::ranges::any_of(spec.definition->volumes(), [&](const auto& volume) {
    const bool is_hosts = !volume.host().source_path().empty() ||
                          volume.docker_volume_configuration().scope() == "shared";
    const auto mounts_it = [&](const auto& point) {
      return point.source_volume() == volume.name();
    };
    return is_hosts && (std::ranges::any_of(container.mount_points(), mounts_it) ||
                        !container.volumes_from().empty());
  });
}

}  // namespace

absl::Status ClassifyStartFailure(const absl::Status& result, const TaskSpec& spec, int index) {
  const std::string words = absl::AsciiStrToLower(result.message());
  const auto is_said = [&](const char* phrase) { return absl::StrContains(words, phrase); };
  const bool holds_anywhere =
      std::ranges::any_of(kBadSettings, is_said) ||
      (std::ranges::any_of(kBadCommands, is_said) && !MountsFilesOfHost(spec, index));
  return holds_anywhere ? absl::InvalidArgumentError(result.message()) : result;
}

bool DidStartAfterAll(absl::FunctionRef<absl::StatusOr<bool>()> has_started,
                      absl::Duration interval, const std::stop_token& stop) {
  bool has_answered = false;
  do {
    const absl::StatusOr<bool> answer = has_started();
    if (answer.ok() && (*answer || has_answered)) return *answer;
    has_answered = answer.ok();
  } while (Sleep(interval, stop));
  return false;
}

}  // namespace berth::agent
