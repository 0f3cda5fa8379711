#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "berth/agent/v1/messages.pb.h"

namespace berth::agent {

// An error that NVIDIA's driver has logged for a device.
struct Xid {
  size_t device = 0;
  uint64_t code = 0;
};

// The host's GPUs. Calls block, and come from one thread at a time. Devices are known by their
// index.
class GpuDriver {
 public:
  virtual ~GpuDriver() = default;

  // Returns the devices that answered when the driver was opened.
  virtual const std::vector<v1::Gpu>& devices() const = 0;
  // Whether the device still answers.
  virtual absl::Status Probe(size_t device, const std::stop_token& stop) = 0;
  // Waits for an Xid, for at most the interval between two rounds of probes.
  virtual std::optional<Xid> AwaitXid(const std::stop_token& stop) = 0;
};

// Each returns NOT_FOUND if its library or program is not installed.
absl::StatusOr<std::unique_ptr<GpuDriver>> OpenNvml();
absl::StatusOr<std::unique_ptr<GpuDriver>> OpenNvidiaSmi(const std::stop_token& stop);

}  // namespace berth::agent
