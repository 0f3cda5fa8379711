#include "agent/images/registry_logins.h"

#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "agent/docker_api/image_name.h"
#include "agent/host/json.h"
#include "agent/host/subprocess.h"
#include "base/spawn.h"
#include "base/status.h"
#include "base/text.h"
#include "base/text_file.h"

namespace berth::agent {
namespace {

constexpr char kHelperPrefix[] = "docker-credential-";
// What `docker login` calls Docker Hub.
constexpr char kHubAddress[] = "https://index.docker.io/v1/";
constexpr absl::Duration kHelperTimeout = absl::Seconds(30);

absl::StatusOr<Json> ReadConfig(const std::string& path, bool may_be_missing) {
  const absl::StatusOr<std::string> text = path.empty() ? "" : ReadTextFile(path);
  if (may_be_missing && absl::IsNotFound(text.status())) return Json::object();
  RETURN_IF_ERROR(text.status());
  Json config = text->empty() ? Json::object() : ParseJson(*text);
  if (config.is_object()) return config;
  return absl::InvalidArgumentError(
      absl::StrCat(Printable(path), " is not a JSON object, as `docker login` writes it"));
}

std::string RegistryHostOf(absl::string_view address) {
  absl::ConsumePrefix(&address, "https://");
  absl::ConsumePrefix(&address, "http://");
  address = address.substr(0, address.find('/'));
  return address == "index.docker.io" ? kDefaultRegistry : std::string(address);
}

std::string AddressOf(const std::string& image) {
  const std::string host = RegistryHostOf(ParseImageName(image).registry);
  return host == kDefaultRegistry ? kHubAddress : host;
}

// Returns the entry for the image's registry, or null.
const Json& EntryFor(const std::string& image, const Json& by_registry) {
  static const Json kNone;
  if (!by_registry.is_object()) return kNone;
  for (auto entry = by_registry.begin(); entry != by_registry.end(); ++entry) {
    if (RegistryHostOf(entry.key()) == RegistryHostOf(AddressOf(image))) return *entry;
  }
  return kNone;
}

std::string Encode(const std::string& image, Json login) {
  login["serveraddress"] = AddressOf(image);
  // The engine wants the URL alphabet with padding, which Abseil's own escape leaves out.
  return absl::StrReplaceAll(absl::Base64Escape(ToText(login)), {{"+", "-"}, {"/", "_"}});
}

absl::StatusOr<std::string> AskHelper(const std::string& name, const std::string& image,
                                      const std::stop_token& stop) {
  const std::string helper = kHelperPrefix + name;
  const std::optional<std::string> program = FindProgram(helper);
  if (!program) {
    return absl::FailedPreconditionError(
        absl::StrCat(Printable(helper), " is not on the agent's PATH"));
  }
  ASSIGN_OR_RETURN(const CommandResult result, RunCommand({.arguments = {*program, "get"},
                                                           .input = AddressOf(image),
                                                           .timeout = kHelperTimeout},
                                                          stop));
  const Json answer = ParseJson(result.output);
  if (!result.succeeded) {
    if (absl::StrContains(result.output, "credentials not found")) return "";
    // The helper's output is left out, because it could hold a password and any viewer sees this.
    return absl::UnknownError(absl::StrCat(helper, " failed; to see why, run `", helper,
                                           " get` with ", AddressOf(image), " as its input"));
  }
  if (!Member(answer, "Secret").is_string()) {
    return absl::UnknownError(helper + " did not answer with JSON that has a \"Secret\"");
  }
  const std::string user = TextOf(Member(answer, "Username"));
  const std::string secret = TextOf(Member(answer, "Secret"));
  if (secret.empty()) return "";
  return user == "<token>" ? Encode(image, {{"identitytoken", secret}})
                           : EncodeLogin(image, user, secret);
}

std::string StoredLogin(const Json& entry, const std::string& image) {
  std::string pair;
  const std::string token = TextOf(Member(entry, "identitytoken"));
  if (!absl::Base64Unescape(TextOf(Member(entry, "auth")), &pair)) return "";
  if (pair.empty() && token.empty()) return "";
  const std::pair<std::string, std::string> parts = absl::StrSplit(pair, absl::MaxSplits(':', 1));
  return Encode(image,
                {{"username", parts.first}, {"password", parts.second}, {"identitytoken", token}});
}

}  // namespace

std::string EncodeLogin(const std::string& image, const std::string& user,
                        const std::string& password) {
  return Encode(image, {{"username", user}, {"password", password}});
}

absl::StatusOr<std::vector<std::string>> RegistryLogins::Helpers() const {
  ASSIGN_OR_RETURN(const Json config, ReadConfig(path_, may_be_missing_));
  std::set<std::string> names = {TextOf(Member(config, "credsStore"))};
  for (const Json& name : Member(config, "credHelpers")) names.insert(TextOf(name));
  std::vector<std::string> helpers;
  for (const std::string& name : names) {
    if (!name.empty()) helpers.push_back(kHelperPrefix + name);
  }
  return helpers;
}

absl::StatusOr<std::string> RegistryLogins::For(const std::string& image,
                                                const std::stop_token& stop) const {
  ASSIGN_OR_RETURN(const Json config, ReadConfig(path_, may_be_missing_));
  const Json& own = EntryFor(image, Member(config, "credHelpers"));
  const std::string helper = TextOf(own.is_null() ? Member(config, "credsStore") : own);
  if (!helper.empty()) {
    ASSIGN_OR_RETURN(std::string login, AskHelper(helper, image, stop));
    if (!login.empty()) return login;
  }
  return StoredLogin(EntryFor(image, Member(config, "auths")), image);
}

}  // namespace berth::agent
