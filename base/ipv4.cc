#include "base/ipv4.h"

#include <arpa/inet.h>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace berth {

std::optional<Ipv4> ParseIpv4(absl::string_view text) {
  in_addr address{};
  if (text.find('\0') != text.npos || inet_pton(AF_INET, std::string(text).c_str(), &address) != 1)
    return std::nullopt;
  return ntohl(address.s_addr);
}

std::string FormatIpv4(Ipv4 address) {
  return absl::StrCat(address >> 24, ".", address >> 16 & 255, ".", address >> 8 & 255, ".",
                      address & 255);
}

bool LooksLikeAddress(absl::string_view text) {
  const auto has_only = [text](const char* characters) {
    return text.find_first_not_of(characters) == text.npos;
  };
  return (absl::StrContains(text, '.') && has_only("0123456789./")) ||
         (absl::StrContains(text, ':') && has_only("0123456789abcdefABCDEF.:/"));
}

}  // namespace berth
