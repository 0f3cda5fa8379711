#include "server/auth/key_pair.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/crypto.h"
#include "base/status.h"
#include "base/text.h"
#include "base/text_file.h"
#include "server/rpc/errors.h"

namespace berth {
namespace {

// These are the lengths of AWS's keys, which some tools check.
constexpr size_t kIdLength = 20;
constexpr size_t kSecretLength = 40;

constexpr absl::string_view kProfile = "[default]";
constexpr absl::string_view kIdName = "aws_access_key_id";
constexpr absl::string_view kSecretName = "aws_secret_access_key";

}  // namespace

KeyPair KeyPair::Generate() {
  return {absl::StrCat(kIdPrefix, absl::AsciiStrToUpper(RandomText(kIdLength - kIdPrefix.size()))),
          RandomText(kSecretLength)};
}

absl::StatusOr<KeyPair> KeyPair::Read(const std::filesystem::path& file) {
  ASSIGN_OR_RETURN(const std::string text, ReadCredentialsFile(file));
  KeyPair pair;
  bool in_profile = false;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    line = absl::StripAsciiWhitespace(line);
    if (absl::StartsWith(line, "[")) in_profile = line == kProfile;
    if (!in_profile) continue;
    const std::pair<absl::string_view, absl::string_view> parts =
        absl::StrSplit(line, absl::MaxSplits('=', 1));
    // AWS's tools take these names in either case.
    const std::string name = absl::AsciiStrToLower(absl::StripAsciiWhitespace(parts.first));
    const std::string value(absl::StripAsciiWhitespace(parts.second));
    if (name == kIdName) pair.id = value;
    if (name == kSecretName) pair.secret = value;
  }
  const std::string source = Printable(file.string());
  if (pair.id.empty() || pair.secret.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(source, " has no ", kIdName, " and ", kSecretName, " under ", kProfile,
                     "; use a file from `berth init` or `berth key create`"));
  }
  RETURN_IF_ERROR(pair.Check(source));
  return pair;
}

std::string KeyPair::AsFile() const {
  return absl::StrCat(kProfile, "\n", kIdName, " = ", id, "\n", kSecretName, " = ", secret, "\n");
}

absl::Status KeyPair::Check(absl::string_view source) const {
  if (IsKeyId(id) && secret.size() == kSecretLength &&
      std::ranges::all_of(secret, absl::ascii_isalnum)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      source, " is not one of Berth's access keys: an id is ", kIdLength,
      " capitals and digits that begin with ", kIdPrefix, ", and a secret is ", kSecretLength,
      " letters and digits, with no quotes or comment. `berth init` and `berth key create` make "
      "them"));
}

bool IsKeyId(absl::string_view text) {
  return text.size() == kIdLength && absl::StartsWith(text, KeyPair::kIdPrefix) &&
         std::ranges::all_of(
             text, [](char c) { return absl::ascii_isupper(c) || absl::ascii_isdigit(c); });
}

absl::Status UnknownKey(absl::string_view id) {
  return EcsError(
      absl::StatusCode::kUnauthenticated, "UnrecognizedClientException",
      absl::StrCat("The security token included in the request is invalid: ",
                   IsKeyId(id) ? absl::StrCat("access key ", id, " is unknown or revoked")
                               : "it is not one of Berth's access keys",
                   "; an admin can make one with `berth key create`"));
}

}  // namespace berth
