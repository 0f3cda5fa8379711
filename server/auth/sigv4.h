#pragma once

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/http/http_server.h"
#include "server/auth/key_snapshot.h"

namespace berth {

inline constexpr absl::string_view kSignatureScheme = "AWS4-HMAC-SHA256";

// How far the time in a signature may be from the server's, as on ECS.
inline constexpr absl::Duration kSignatureWindow = absl::Minutes(5);

// Verifies AWS's Signature Version 4 in the Authorization header, and returns the key that made it.
// The signature must cover the body, the Host and every X-Amz- header, and may name any region and
// service. An error is UNAUTHENTICATED, with the exception that AWS gives. Any thread may call it.
absl::StatusOr<const KeySet::Key*> VerifySignature(const HttpRequest& request, const KeySet& keys,
                                                   absl::Time now);

}  // namespace berth
