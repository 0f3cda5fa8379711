#pragma once

#include <functional>
#include <memory>
#include <stop_token>

#include "agent/gpu/gpu_driver.h"

namespace berth::agent {

// NVML, or else nvidia-smi. NOT_FOUND on a host that has neither.
absl::StatusOr<std::unique_ptr<GpuDriver>> OpenGpuDriver(const std::stop_token& stop);
// The same, but null if there is none, and with a warning if there is one that does not work.
std::unique_ptr<GpuDriver> FindGpuDriver(const std::stop_token& stop);

// Blocks until it is stopped, and calls `on_fault` once for each failure of a device: an Xid that
// blames the hardware, or its ceasing to answer.
void WatchGpus(GpuDriver& driver, const std::stop_token& stop,
               const std::function<void(v1::GpuFault)>& on_fault);

}  // namespace berth::agent
