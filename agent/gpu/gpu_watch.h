#pragma once

#include <functional>
#include <memory>
#include <stop_token>

#include "agent/gpu/gpu_driver.h"

namespace berth::agent {

// Opens NVML, or else nvidia-smi. Returns NOT_FOUND on a host that has neither.
absl::StatusOr<std::unique_ptr<GpuDriver>> OpenGpuDriver(const std::stop_token& stop);
// Like OpenGpuDriver, but returns null on any error, and logs a warning if a driver is broken.
std::unique_ptr<GpuDriver> FindGpuDriver(const std::stop_token& stop);

// Blocks until it is stopped, and calls `on_fault` once for each failure of a device: an Xid that
// blames the hardware, or its ceasing to answer.
void WatchGpus(GpuDriver& driver, const std::stop_token& stop,
               const std::function<void(v1::GpuFault)>& on_fault);

}  // namespace berth::agent
