#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "berth/v1/usage.pb.h"

// These format measured use for a terminal.
namespace berth::cli {

// Each says what a finished task used of one resource, such as "peak 212 MiB, mean 180 MiB". The
// last is empty if no GPU was measured.
std::string FormatCpuUsed(const v1::UsageSummary& usage);
std::string FormatMemoryUsed(const v1::UsageSummary& usage);
std::string FormatGpuUsed(const v1::UsageSummary& usage);

// Lays out the rows of a ranking, which was asked for with this `by`.
std::string RenderUsageRows(const v1::DescribeUsageResponse& usage, absl::string_view by);
// Lays out its idle GPUs.
std::string RenderIdleGpus(const v1::DescribeUsageResponse& usage);

}  // namespace berth::cli
