#pragma once

#include <absl/status/status.h>

#include "berth/v1/streams.pb.h"
#include "server/logs/log_store.h"
#include "server/rpc/arns.h"
#include "server/rpc/caller.h"

namespace berth {

// Answers ListLoggedTasks. The request's cluster and service must be plain names.
absl::Status ListTasksInLogStore(const LogStore& store, const Caller& caller, const Arns& arns,
                                 const v1::ListLoggedTasksRequest& request,
                                 v1::ListLoggedTasksResponse& response);

}  // namespace berth
