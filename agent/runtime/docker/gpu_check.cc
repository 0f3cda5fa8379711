#include "agent/runtime/docker/gpu_check.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "agent/runtime/docker/operations.h"
#include "agent/runtime/docker/pause_image.h"
#include "base/crypto.h"
#include "base/status.h"

namespace berth::agent {
namespace {

constexpr size_t kNameSuffixLength = 12;

absl::Status StartWithGpu(DockerClient& engine, const std::string& id,
                          const std::stop_token& stop) {
  RETURN_IF_ERROR(EnsurePauseImage(engine, stop));
  Json config = {{"Image", kPauseImage}, {"Entrypoint", Json::array({"/nothing"})}};
  config["HostConfig"] = {{"NetworkMode", "none"},
                          {"DeviceRequests", Json::array({GpuRequest({id})})}};
  const std::string name = "berth-gpu-check-" + RandomText(kNameSuffixLength);
  RETURN_IF_ERROR(engine.CreateContainer(name, ToText(config), stop).status());
  absl::Status started = engine.StartContainer(name, stop);
  engine.RemoveContainer(name, stop).IgnoreError();
  return started;
}

// Any other error says nothing about the GPUs, so they are offered.
std::string ObstacleInEngine(DockerClient& engine, const std::string& id,
                             const std::stop_token& stop) {
  if (engine.Describe(stop).value_or(DockerInfo()).is_podman)
    return "Podman ignores the requests for GPUs that Berth makes; use Docker";
  const absl::Status failure = StartWithGpu(engine, id, stop);
  if (absl::StrContains(failure.message(), "could not select device driver"))
    return "Docker has not found NVIDIA's container toolkit; install nvidia-container-toolkit, and "
           "restart Docker";
  if (absl::StrContains(failure.message(), "unresolvable CDI devices"))
    return "Docker has no CDI specification of it; run `nvidia-ctk cdi generate`, and restart "
           "Docker";
  return "";
}

}  // namespace

Json GpuRequest(const std::vector<std::string>& ids) {
  return {{"Driver", "nvidia"},
          {"DeviceIDs", ids},
          {"Capabilities", Json::array({Json::array({"gpu"})})}};
}

std::vector<v1::Gpu> CheckGpusWithEngine(DockerClient& engine, std::vector<v1::Gpu> devices,
                                         const std::stop_token& stop) {
  const auto sample = std::ranges::find(devices, "", &v1::Gpu::obstacle);
  if (sample == devices.end()) return devices;
  const std::string obstacle = ObstacleInEngine(engine, sample->id(), stop);
  for (v1::Gpu& gpu : devices) {
    if (gpu.obstacle().empty()) gpu.set_obstacle(obstacle);
  }
  return devices;
}

}  // namespace berth::agent
