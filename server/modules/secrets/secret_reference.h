#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

// These turn a reference in a definition into the name of a secret. An ARN's region and account are
// ignored.
namespace berth::secrets {

// Checks a secret's name, and removes a leading "/", which an SSM parameter has and its ARN lacks.
// A valid name is safe as a path and as an argument: no part of it is empty, "." or "..", and it
// does not start with "-".
absl::StatusOr<std::string> SecretName(absl::string_view text);

// A parsed `valueFrom` or `credentialsParameter`.
struct SecretReference {
  static absl::StatusOr<SecretReference> Parse(absl::string_view text);

  std::string name;
  // Secrets Manager ends an ARN with "-" and six random characters, but also accepts one without
  // them. If the reference seems to have such a suffix, `name` lacks it and this field keeps it.
  std::string suffixed_name;
  std::string json_key;
  std::string version_stage;  // Empty for AWSCURRENT.
  std::string version_id;     // For an SSM parameter, this is its version or label.
};

}  // namespace berth::secrets
