#include "scheduler/placement/fit/free_gpus.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

namespace berth {

int32_t LargestPieceMilli(const std::vector<GpuNeed>& needs) {
  int32_t whole = 0;
  int32_t share = 0;
  for (const GpuNeed& need : needs) {
    whole += need.request.all ? 1 : need.request.devices;
    share = std::max(share, need.request.share_milli);
  }
  return std::max(whole * kWholeGpu, share);
}

FreeGpus::FreeGpus(const Instance& instance, const Usage& usage)
    : instance_(instance), free_milli_(instance.gpus.size()) {
  const std::span<const Gpu> gpus = instance.gpus;
  const std::span<int32_t> free(free_milli_.data(), gpus.size());
  for (size_t at = 0; at < gpus.size(); ++at) free[at] = gpus[at].in_service() ? kWholeGpu : 0;
  // A host has few devices, so cycling through them costs less than a map lookup for each.
  size_t device = 0;
  for (const auto& [id, milli] : usage.gpu_milli) {
    for (size_t tried = 0; tried < gpus.size(); ++tried) {
      const size_t at = std::exchange(device, device + 1 == gpus.size() ? 0 : device + 1);
      if (gpus[at].id != id) continue;
      if (gpus[at].in_service()) free[at] -= milli;
      break;
    }
  }
}

bool FreeGpus::Take(const std::vector<GpuNeed>& needs, std::vector<GpuGrant>* grants) {
  const auto take_from_fullest = [&](int32_t container, int32_t milli) {
    std::optional<size_t> best;
    for (size_t device = 0; device < free_milli_.size(); ++device) {
      if (free_milli_[device] >= milli && (!best || free_milli_[device] < free_milli_[*best])) {
        best = device;
      }
    }
    if (!best) return false;
    free_milli_[*best] -= milli;
    if (grants != nullptr) grants->push_back({container, instance_.gpus[*best].id, milli});
    return true;
  };
  for (const auto& [container, request] : needs) {
    if (request.share_milli > 0 && !take_from_fullest(container, request.share_milli)) return false;
    const int32_t devices = request.all ? std::max(instance_.GpusInService(), 1) : request.devices;
    for (int32_t taken = 0; taken < devices; ++taken) {
      if (!take_from_fullest(container, kWholeGpu)) return false;
    }
  }
  return true;
}

int32_t FreeGpus::whole_devices() const {
  return static_cast<int32_t>(std::ranges::count(free_milli_, kWholeGpu));
}

int32_t FreeGpus::largest_share_milli() const {
  return free_milli_.empty() ? 0 : std::ranges::max(free_milli_);
}

int32_t FreeGpus::MilliOnDevicesWith(int32_t milli) const {
  int32_t sum = 0;
  for (const int32_t free : free_milli_) sum += free >= milli ? free : 0;
  return sum;
}

}  // namespace berth
