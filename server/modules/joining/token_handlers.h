#pragma once

#include "berth/v1/join_token.pb.h"
#include "server/rpc/call.h"

// These handlers follow the same contract as the other API handlers.
namespace berth {

absl::Status CreateJoinToken(Call& call, const v1::CreateJoinTokenRequest& request,
                             v1::CreateJoinTokenResponse& response);
absl::Status ListJoinTokens(Call& call, const v1::ListJoinTokensRequest& request,
                            v1::ListJoinTokensResponse& response);
absl::Status RevokeJoinToken(Call& call, const v1::RevokeJoinTokenRequest& request,
                             v1::RevokeJoinTokenResponse& response);

}  // namespace berth
