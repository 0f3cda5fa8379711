#pragma once

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "tests/packing/workload.h"

namespace berth::packing {

// Alibaba's GPU cluster trace of 2023, which is not part of the project: it is read from
// ../shared/data/gpu-trace. `pods` is "default" or "gpuspec33". NOT_FOUND if the files are absent.
//
// A thousandth of a core becomes one CPU unit, for hosts and requests alike, so nothing is rounded.
// The one pod that asks for no memory gets 4 MiB, the least that ECS allows.
absl::StatusOr<Scenario> ReadGpuTrace(absl::string_view pods);

}  // namespace berth::packing
