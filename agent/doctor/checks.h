#pragma once

#include <filesystem>
#include <optional>

#include "absl/time/time.h"
#include "agent/docker_api/docker_client.h"
#include "agent/doctor/doctor.h"
#include "berth/agent/v1/state.pb.h"

// The individual checks. RunChecks calls them, and names their findings.
namespace berth::agent {

inline Finding Passed(std::string detail) { return {.detail = std::move(detail)}; }
inline Finding Skipped(std::string why) {
  return {.verdict = Finding::kSkipped, .detail = std::move(why)};
}
// Makes a finding from an error of the form "what is wrong; what to do", which the agent's errors
// have. `remedy` is used if the error has no second part.
Finding FindingOf(const absl::Status& error, Finding::Verdict verdict, std::string remedy);

// The path itself, or the nearest of its parents that exists.
std::filesystem::path NearestExisting(const std::filesystem::path& path);

// `info` is set if the engine has answered.
Finding CheckDocker(DockerClient& engine, std::optional<DockerInfo>& info,
                    const std::stop_token& stop);
Finding CheckCgroups(const DockerInfo& engine);
// `engine` is null if Docker is unreachable.
Finding CheckDisk(const HostOptions& options, const DockerInfo* engine);
Finding CheckCni(const HostOptions& options);
// `pci_devices` is the sysfs folder that lists PCI devices.
Finding CheckGpus(const std::filesystem::path& pci_devices, DockerClient& engine,
                  const std::stop_token& stop);
Finding CheckLogins(const ImageOptions& options);
Finding CheckMetadata(const HostOptions& options, DockerClient& engine,
                      const std::stop_token& stop);

// The server's time, and this host's before the question and after the answer.
struct ClockReading {
  absl::Time asked_at;
  absl::Time server_time;
  absl::Time answered_at;
};

struct LinkFindings {
  Finding server;
  Finding admission;
  std::optional<ClockReading> clock;
};

// Asks the server whether it would admit this host. `instance` is empty if no agent has run here.
LinkFindings CheckLink(const HostOptions& options, const v1::SavedInstance& instance,
                       const std::stop_token& stop);
Finding CheckClock(const ClockReading& reading);

}  // namespace berth::agent
