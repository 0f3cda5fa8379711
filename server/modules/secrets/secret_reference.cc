#include "server/modules/secrets/secret_reference.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"

namespace berth::secrets {
namespace {

constexpr size_t kMaxNameBytes = 512;
constexpr size_t kMaxReferenceBytes = 2048;
constexpr size_t kSuffixBytes = 7;
// An ARN is arn:PARTITION:SERVICE:REGION:ACCOUNT:RESOURCE.
constexpr size_t kArnParts = 6;

using Parts = std::vector<absl::string_view>;

bool IsNamePart(absl::string_view part) {
  return !part.empty() && part != "." && part != ".." && std::ranges::all_of(part, [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("_+=.@!-", c);
  });
}

absl::Status Unknown(absl::string_view text) {
  return absl::InvalidArgumentError(absl::StrCat(
      Quote(text), " names no secret; give its name, or an ARN of Secrets Manager or of SSM"));
}

// Parses NAME[-SUFFIX][:JSON_KEY:VERSION_STAGE:VERSION_ID].
absl::StatusOr<SecretReference> OfSecretsManager(Parts parts) {
  parts.resize(4);
  SecretReference reference{.json_key = std::string(parts[1]),
                            .version_stage = std::string(parts[2] == "AWSCURRENT" ? "" : parts[2]),
                            .version_id = std::string(parts[3])};
  ASSIGN_OR_RETURN(reference.name, SecretName(parts[0]));
  const absl::string_view name = reference.name;
  if (name.size() <= kSuffixBytes) return reference;
  const size_t hyphen = name.size() - kSuffixBytes;
  if (name[hyphen] != '-' || !std::ranges::all_of(name.substr(hyphen + 1), absl::ascii_isalnum)) {
    return reference;
  }
  if (absl::StatusOr<std::string> stem = SecretName(name.substr(0, hyphen)); stem.ok()) {
    reference.suffixed_name = std::exchange(reference.name, *std::move(stem));
  }
  return reference;
}

// Parses NAME[:VERSION_OR_LABEL].
absl::StatusOr<SecretReference> OfParameter(absl::string_view text) {
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(text, absl::MaxSplits(':', 1));
  ASSIGN_OR_RETURN(std::string name, SecretName(parts.first));
  return SecretReference{.name = std::move(name), .version_id = std::string(parts.second)};
}

}  // namespace

absl::StatusOr<std::string> SecretName(absl::string_view text) {
  const absl::string_view name = absl::StripPrefix(text, "/");
  if (name.size() <= kMaxNameBytes && !absl::StartsWith(name, "-") &&
      std::ranges::all_of(Parts(absl::StrSplit(name, '/')), IsNamePart)) {
    return std::string(name);
  }
  return absl::InvalidArgumentError(
      absl::StrCat(Quote(text), " is not the name of a secret; use up to ", kMaxNameBytes,
                   " letters, digits and _ + = . @ ! -, with / between the parts of a path"));
}

absl::StatusOr<SecretReference> SecretReference::Parse(absl::string_view text) {
  if (text.size() > kMaxReferenceBytes) return Unknown(text);
  if (!absl::StartsWith(text, "arn:")) return OfParameter(text);
  const Parts arn = absl::StrSplit(text, absl::MaxSplits(':', kArnParts - 1));
  if (arn.size() != kArnParts) return Unknown(text);
  absl::string_view resource = arn.back();
  if (arn[2] == "ssm" && absl::ConsumePrefix(&resource, "parameter/")) return OfParameter(resource);
  if (arn[2] == "secretsmanager" && absl::ConsumePrefix(&resource, "secret:")) {
    Parts parts = absl::StrSplit(resource, ':');
    if (parts.size() <= 4) return OfSecretsManager(std::move(parts));
  }
  return Unknown(text);
}

}  // namespace berth::secrets
