#pragma once

#include <optional>
#include <vector>

#include "berth/agent/v1/output.pb.h"
#include "berth/v1/streams.pb.h"
#include "model/table.h"
#include "server/rpc/call.h"

// Stores the last output of stopped tasks in the archive, where it outlives their hosts.
namespace berth::logs {

// A tail is named by the id of its task.
inline constexpr Table<agent::v1::TaskTail> kLogTailTable(
    {.id = 'T', .name = "log tail", .archived = true, .index_id = 'U'});

// Stores the tail with the open transaction. Does nothing unless the task has stopped on the
// instance `from`, and has no stored tail yet.
void StoreTail(const Call& call, InstanceId from, const agent::v1::TaskTail& tail,
               size_t bytes_per_container);

// Returns the responses to `request` from the task's stored tail, or nothing if it has none.
absl::StatusOr<std::optional<std::vector<v1::StreamLogsResponse>>> ReadStoredTail(
    const Call& call, TaskId task, const v1::StreamLogsRequest& request);

}  // namespace berth::logs
