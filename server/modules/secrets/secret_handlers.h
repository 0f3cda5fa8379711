#pragma once

#include "berth/v1/secret.pb.h"
#include "server/rpc/call.h"

// These handlers follow the same contract as the other API handlers.
namespace berth {

absl::Status PutSecret(Call& call, const v1::PutSecretRequest& request,
                       v1::PutSecretResponse& response);
absl::Status ListSecrets(Call& call, const v1::ListSecretsRequest& request,
                         v1::ListSecretsResponse& response);
absl::Status DeleteSecret(Call& call, const v1::DeleteSecretRequest& request,
                          v1::DeleteSecretResponse& response);

}  // namespace berth
