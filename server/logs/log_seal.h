#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "server/logs/log_catalog.h"

namespace berth {

// Returns a copy of each unsealed stream, with only its unsealed blocks.
std::vector<LogStream> CopyUnsealed(const LogCatalog& catalog);

// Lays the streams out in segments, passes each to `put` with its number, and returns their index.
// Small blocks are merged, since they compress far better together. A segment has one partition's
// blocks in the order of their arrival, and is an eighth of its size cap at most, so that a cap
// removes a little at a time.
absl::StatusOr<store::v1::LogIndex> WriteSegments(
    const std::vector<LogStream>& streams, const LogPolicy& policy,
    absl::FunctionRef<absl::Status(uint32_t number, std::string bytes)> put);

}  // namespace berth
