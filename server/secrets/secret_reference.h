#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

// From what a definition says to the name of a secret. Regions and accounts play no part.
namespace berth {

// The name without a leading "/", which an SSM parameter has and its ARN lacks. A name is safe as
// a path and as an argument: no part of it is empty, "." or "..", and it does not start with "-".
absl::StatusOr<std::string> SecretName(absl::string_view text);

// A `valueFrom` or a `credentialsParameter`.
struct SecretReference {
  static absl::StatusOr<SecretReference> Parse(absl::string_view text);

  std::string name;
  // Secrets Manager ends an ARN with "-" and six random characters, but also takes one without.
  // If this one seems to have them, here is the name with them.
  std::string suffixed_name;
  std::string json_key;
  std::string version_stage;  // Empty for AWSCURRENT.
  std::string version_id;     // Also the version or the label of an SSM parameter.
};

}  // namespace berth
