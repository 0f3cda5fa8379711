#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "base/http/http_client.h"

namespace berth {

struct AwsCredentials {
  std::string access_key_id;
  std::string secret_access_key;
  std::string session_token;  // May be empty.
};

// Takes credentials from the environment, or else from the shared credentials file, which is read
// on every call so that it can be rotated. It never asks a metadata address. An error's message
// contains no secret.
absl::StatusOr<AwsCredentials> FindAwsCredentials();

// Returns the origin that signs requests for `url`, and adds any session token to `request`.
// `scope` is REGION:SERVICE.
HttpOrigin AwsOrigin(std::string url, std::string scope, const AwsCredentials& credentials,
                     HttpClientRequest& request);

// Returns the value of an environment variable, or `fallback` if it is unset or empty.
std::string GetEnvOr(const char* name, const std::string& fallback);

}  // namespace berth
