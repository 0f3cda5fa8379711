#pragma once

#include "absl/status/status.h"
#include "berth/v1/overview.pb.h"
#include "server/rpc/call.h"

// The handlers of berth.v1.Overview, which documents them.
namespace berth {

absl::Status SurveyCluster(Call& call, const v1::SurveyClusterRequest& request,
                           v1::SurveyClusterResponse& response);
absl::Status MapFleet(Call& call, const v1::MapFleetRequest& request,
                      v1::MapFleetResponse& response);

}  // namespace berth
