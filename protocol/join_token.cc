#include "protocol/join_token.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace berth {
namespace {

constexpr absl::string_view kFormat = "berth1";
constexpr size_t kMaxIdBytes = 32;
constexpr size_t kFingerprintDigits = 64;

bool IsHex(const std::string& text, size_t digits) {
  return text.size() == digits && std::ranges::all_of(text, absl::ascii_isxdigit);
}

}  // namespace

std::optional<JoinToken> JoinToken::Parse(absl::string_view text) {
  const std::vector<std::string> parts = absl::StrSplit(text, absl::MaxSplits('.', 3));
  if (parts.size() != 4 || parts[0] != kFormat) return std::nullopt;
  JoinToken token{parts[1], parts[2], parts[3]};
  if (token.id.empty() || token.id.size() > kMaxIdBytes ||
      !std::ranges::all_of(token.id, absl::ascii_isalnum) || !IsHex(token.proof, kProofDigits) ||
      !(token.trust == kNoTls || token.trust == kSystemCas ||
        IsHex(token.trust, kFingerprintDigits))) {
    return std::nullopt;
  }
  return token;
}

std::string JoinToken::ToString() const {
  return absl::StrCat(kFormat, ".", id, ".", proof, ".", trust);
}

}  // namespace berth
