#include "agent/docker/registry_logins.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "agent/docker/image_name.h"
#include "agent/host/json.h"
#include "base/files.h"
#include "base/status.h"
#include "base/text.h"

namespace berth::agent {
namespace {

absl::StatusOr<Json> ReadAuths(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  Json auths = Member(ParseJson(text), "auths");
  if (auths.is_object()) return auths;
  return absl::InvalidArgumentError(absl::StrCat(
      Printable(path), " is not JSON with an \"auths\" object, as `docker login` writes it"));
}

// Docker Hub's entry, for one, is named "https://index.docker.io/v1/".
std::string HostOf(absl::string_view address) {
  absl::ConsumePrefix(&address, "https://");
  absl::ConsumePrefix(&address, "http://");
  address = address.substr(0, address.find('/'));
  return address == "index.docker.io" ? kDefaultRegistry : std::string(address);
}

}  // namespace

absl::StatusOr<RegistryLogins> RegistryLogins::Load(const std::string& path) {
  if (!path.empty()) RETURN_IF_ERROR(ReadAuths(path).status());
  return RegistryLogins(path);
}

absl::StatusOr<std::string> RegistryLogins::For(const std::string& image) const {
  if (path_.empty()) return "";
  ASSIGN_OR_RETURN(const Json auths, ReadAuths(path_));
  for (const auto& [address, entry] : auths.items()) {
    std::string pair;
    if (HostOf(address) != HostOf(ParseImageName(image).registry) ||
        !absl::Base64Unescape(TextOf(Member(entry, "auth")), &pair)) {
      continue;
    }
    const std::pair<std::string, std::string> user_and_password =
        absl::StrSplit(pair, absl::MaxSplits(':', 1));
    const Json login = {{"serveraddress", address},
                        {"username", user_and_password.first},
                        {"password", user_and_password.second},
                        {"identitytoken", TextOf(Member(entry, "identitytoken"))}};
    // The engine wants the URL alphabet with padding, which Abseil's own escape leaves out.
    return absl::StrReplaceAll(absl::Base64Escape(ToText(login)), {{"+", "-"}, {"/", "_"}});
  }
  return "";
}

}  // namespace berth::agent
