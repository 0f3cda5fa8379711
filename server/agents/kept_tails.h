#pragma once

#include <optional>
#include <vector>

#include "berth/agent/v1/output.pb.h"
#include "berth/v1/streams.pb.h"
#include "server/api/call.h"

// The last output of stopped tasks, which outlives their hosts on a shelf of the archive.
namespace berth {

// Files it in the open transaction's batch. Does nothing unless the task has stopped on the
// instance that says so, and has no tail yet.
void KeepTail(const Call& call, InstanceId from, const agent::v1::TaskTail& tail);

// The responses that answer `request` from the task's tail, or nothing if it has none.
absl::StatusOr<std::optional<std::vector<v1::StreamLogsResponse>>> ReadKeptTail(
    const Call& call, TaskId task, const v1::StreamLogsRequest& request);

}  // namespace berth
