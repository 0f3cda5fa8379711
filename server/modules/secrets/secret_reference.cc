#include "server/modules/secrets/secret_reference.h"

#include <re2/re2.h>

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

// Parses NAME[:JSON_KEY:VERSION_STAGE:VERSION_ID].
absl::StatusOr<SecretReference> OfSecretsManager(absl::string_view text,
                                                 absl::string_view resource) {
  Parts parts = absl::StrSplit(resource, ':');
  if (parts.size() > 4) return Unknown(text);
  parts.resize(4);
  ASSIGN_OR_RETURN(std::string name, SecretName(parts[0]));
  return SecretReference{.name = std::move(name),
                         .json_key = std::string(parts[1]),
                         .version_stage = std::string(parts[2] == kCurrent ? "" : parts[2]),
                         .version_id = std::string(parts[3])};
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
  const bool is_parameter = arn[2] == "ssm";
  const absl::string_view kind = is_parameter ? "parameter/" : "secret:";
  absl::string_view resource = arn.back();
  if ((!is_parameter && arn[2] != "secretsmanager") || !absl::ConsumePrefix(&resource, kind))
    return Unknown(text);
  ASSIGN_OR_RETURN(SecretReference reference,
                   is_parameter ? OfParameter(resource) : OfSecretsManager(text, resource));
  reference.arn = absl::StrCat(text.substr(0, text.size() - resource.size()), reference.name);
  reference.service = std::string(arn[2]);
  reference.region = std::string(arn[3]);
  reference.account = std::string(arn[4]);
  return reference;
}

std::optional<SecretReference::Split> SecretReference::SplitSuffix() const {
  if (service != "secretsmanager" || name.size() <= kSuffixLength + 1) return std::nullopt;
  const size_t hyphen = name.size() - kSuffixLength - 1;
  Split split{name.substr(0, hyphen), name.substr(hyphen + 1)};
  if (name[hyphen] != '-' || !std::ranges::all_of(split.suffix, absl::ascii_isalnum) ||
      !SecretName(split.stem).ok()) {
    return std::nullopt;
  }
  return split;
}

bool SecretReference::Split::LooksRandom() const {
  static const auto& word = *new RE2("[A-Z]?[a-z]*[0-9]*");
  return !RE2::FullMatch(suffix, word);
}

}  // namespace berth::secrets
