#include "server/modules/webhooks/signature.h"

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/crypto.h"

namespace berth::webhooks {
namespace {

constexpr absl::string_view kSecretPrefix = "whsec_";
constexpr size_t kShortestKeyBytes = 16;

}  // namespace

std::string SecretOfKey(absl::string_view key) {
  return absl::StrCat(kSecretPrefix, absl::Base64Escape(key));
}

absl::StatusOr<std::string> KeyOfSecret(absl::string_view secret) {
  secret = absl::StripAsciiWhitespace(secret);
  std::string key(secret);
  const bool malformed =
      absl::ConsumePrefix(&secret, kSecretPrefix) && !absl::Base64Unescape(secret, &key);
  if (!malformed && key.size() >= kShortestKeyBytes) return key;
  return absl::InvalidArgumentError(
      absl::StrCat("the file holds no secret of at least ", kShortestKeyBytes,
                   " bytes; make one with `echo whsec_$(openssl rand -base64 32)`"));
}

std::vector<std::string> SignedHeaders(absl::string_view key, absl::string_view event_id,
                                       absl::Time now, absl::string_view body) {
  const int64_t seconds = absl::ToUnixSeconds(now);
  const std::string signature = HmacSha256(key, absl::StrCat(event_id, ".", seconds, ".", body));
  return {absl::StrCat("webhook-id: ", event_id), absl::StrCat("webhook-timestamp: ", seconds),
          absl::StrCat("webhook-signature: v1,", absl::Base64Escape(signature))};
}

}  // namespace berth::webhooks
