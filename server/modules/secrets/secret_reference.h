#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace berth::secrets {

// Secrets Manager ends an ARN with a hyphen and this many random characters.
inline constexpr size_t kSuffixLength = 6;

// The staging labels that move by themselves.
inline constexpr absl::string_view kCurrent = "AWSCURRENT";
inline constexpr absl::string_view kPrevious = "AWSPREVIOUS";

// Checks a secret's name, and removes a leading "/", which an SSM parameter has and its ARN lacks.
// A valid name is safe as a path and as an argument: no part of it is empty, "." or "..", and it
// does not start with "-".
absl::StatusOr<std::string> SecretName(absl::string_view text);

// A parsed `valueFrom` or `credentialsParameter`, or the name or ARN in a call.
struct SecretReference {
  // `name`, split where Secrets Manager would have added its suffix.
  struct Split {
    // Whether the suffix is unlike a word such as "reader" or "prod01", as 98% of AWS's are.
    // Nothing else tells a name that ends in a word from one with a suffix, so the store never
    // relies on it.
    bool LooksRandom() const;

    std::string stem;
    std::string suffix;
  };

  static absl::StatusOr<SecretReference> Parse(absl::string_view text);

  // Returns nothing unless this is an ARN of Secrets Manager whose name could end with a suffix.
  std::optional<Split> SplitSuffix() const;
  // The ARN if there is one, and otherwise the name.
  const std::string& id() const { return arn.empty() ? name : arn; }
  // The id, number or label of the version that is asked for, or an empty text for the current one.
  const std::string& version() const { return version_id.empty() ? version_stage : version_id; }

  std::string arn;  // Without a JSON key or a version. It and the next three are empty for a name.
  std::string service;
  std::string region;
  std::string account;
  std::string name;  // As it is written, with any suffix.
  std::string json_key;
  std::string version_stage;  // Empty for AWSCURRENT.
  std::string version_id;     // For an SSM parameter, this is its version or label.
};

}  // namespace berth::secrets
