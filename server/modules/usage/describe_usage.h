#pragma once

#include "absl/status/status.h"
#include "berth/v1/usage.pb.h"
#include "server/modules/usage/live_usage.h"
#include "server/rpc/call.h"

namespace berth::usage {

absl::Status DescribeUsage(LiveUsage& live, Call& call, const v1::DescribeUsageRequest& request,
                           const Reply& reply);

}  // namespace berth::usage
