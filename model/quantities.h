#pragma once

#include <cstdint>
#include <optional>

#include "absl/strings/string_view.h"

// These functions parse the amounts that ECS writes as strings. Each returns nothing for text that
// is not an amount.
namespace berth {

// GPUs are counted in thousandths of a device, so that shares add up exactly.
inline constexpr int32_t kWholeGpu = 1000;

// Parses "512", "1 vCPU" or ".25 vcpu" as a positive number of CPU units.
std::optional<int32_t> ParseCpuUnits(absl::string_view text);

// Parses "2048", "2GB" or "0.5 gb" as a positive number of MiB.
std::optional<int32_t> ParseMemoryMib(absl::string_view text);

// What a container asks of an instance's GPUs. Exactly one member is set.
struct GpuRequest {
  int32_t devices = 0;      // Whole devices, 1 to 64.
  int32_t share_milli = 0;  // Part of one device, 1 to 999.
  bool all = false;         // Every device in service.

  bool operator==(const GpuRequest&) const = default;
};

// Parses "2", "0.25" or "ALL".
std::optional<GpuRequest> ParseGpuRequest(absl::string_view text);

struct PortRange {
  int32_t first = 0;
  int32_t last = 0;  // The range includes this port.
};

// Parses a rising range such as "8000-8010", within 1 to 65535.
std::optional<PortRange> ParsePortRange(absl::string_view text);

}  // namespace berth
