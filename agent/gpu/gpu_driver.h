#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "agent/core/usage_reading.h"
#include "berth/agent/v1/messages.pb.h"

namespace berth::agent {

// An error that NVIDIA's driver has logged for a device.
struct Xid {
  size_t device = 0;
  uint64_t code = 0;
};

// A device file that a container needs to use a GPU.
struct GpuNode {
  std::string gpu_id;  // This is empty if every GPU needs the file.
  std::string path;
};

// The host's GPUs. Calls block, and all but Measure come from one thread at a time. Devices are
// known by their index.
class GpuDriver {
 public:
  virtual ~GpuDriver() = default;

  // Returns the devices that answered when the driver was opened.
  virtual const std::vector<v1::Gpu>& devices() const = 0;
  // Returns the files of the devices, or none if the driver does not say which is whose.
  virtual std::vector<GpuNode> nodes() const { return {}; }
  // Returns how busy each device is, and leaves out those that do not say. Any thread may call it.
  virtual std::vector<GpuReading> Measure(const std::stop_token& /*stop*/) const { return {}; }

  // Whether the device still answers.
  virtual absl::Status Probe(size_t device, const std::stop_token& stop) = 0;
  // Waits for an Xid, for at most the interval between two rounds of probes.
  virtual std::optional<Xid> AwaitXid(const std::stop_token& stop) = 0;

  // Returns what the driver says that the device needs, such as "a reset", or an empty string.
  virtual std::string NeededRecovery(size_t /*device*/) { return ""; }
};

// Why a device in MIG mode is not offered.
inline constexpr char kInMigMode[] =
    "it is in MIG mode, which Berth does not support; turn that off with `nvidia-smi -mig 0`, and "
    "restart the agent";

// A device with unified memory has none of its own, and uses the host's.
int32_t HostMemoryMib();

// Each returns NOT_FOUND if its library or program is not installed.
absl::StatusOr<std::unique_ptr<GpuDriver>> OpenNvml();
absl::StatusOr<std::unique_ptr<GpuDriver>> OpenNvidiaSmi(const std::stop_token& stop);

}  // namespace berth::agent
