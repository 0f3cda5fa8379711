#pragma once

#include "absl/status/status.h"
#include "berth/v1/access_key.pb.h"
#include "server/rpc/call.h"

namespace berth {

absl::Status CreateAccessKey(Call&, const v1::CreateAccessKeyRequest&,
                             v1::CreateAccessKeyResponse&);
absl::Status ListAccessKeys(Call&, const v1::ListAccessKeysRequest&, v1::ListAccessKeysResponse&);
absl::Status RevokeAccessKey(Call&, const v1::RevokeAccessKeyRequest&,
                             v1::RevokeAccessKeyResponse&);

}  // namespace berth
