#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"

// Signatures as the Standard Webhooks specification has them. A key is raw bytes, and a secret is
// the text that people pass around.
namespace berth::webhooks {

std::string SecretOfKey(absl::string_view key);

// Takes "whsec_" and base64, or any other text, which is then the key itself. An error does not
// quote the secret.
absl::StatusOr<std::string> KeyOfSecret(absl::string_view secret);

// Returns the headers webhook-id, webhook-timestamp and webhook-signature, each as "NAME: VALUE".
std::vector<std::string> SignedHeaders(absl::string_view key, absl::string_view event_id,
                                       absl::Time now, absl::string_view body);

}  // namespace berth::webhooks
