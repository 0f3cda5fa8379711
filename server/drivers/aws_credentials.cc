#include "server/drivers/aws_credentials.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include <boost/property_tree/ini_parser.hpp>
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "base/text_file.h"

namespace berth {
namespace {

using absl::StrCat;

absl::Status NoCredentials(absl::string_view why) {
  return absl::UnauthenticatedError(StrCat("there are no AWS credentials: ", why,
                                           "; give the server AWS_ACCESS_KEY_ID and ",
                                           "AWS_SECRET_ACCESS_KEY, or a shared credentials file"));
}

absl::StatusOr<AwsCredentials> Checked(AwsCredentials found, absl::string_view source) {
  if (found.access_key_id.empty() || found.secret_access_key.empty()) {
    return NoCredentials(StrCat(source, " lacks the access key's id or its secret"));
  }
  // These values go into HTTP headers.
  if (!std::ranges::all_of(found.access_key_id + found.secret_access_key + found.session_token,
                           absl::ascii_isgraph)) {
    return NoCredentials(StrCat(source, " has a key or token with a space or control character"));
  }
  return found;
}

absl::StatusOr<AwsCredentials> ReadProfile(const std::string& path, const std::string& profile) {
  const absl::StatusOr<std::string> text = ReadCredentialsFile(path);
  if (absl::IsInvalidArgument(text.status())) return NoCredentials(text.status().message());
  if (!text.ok()) return NoCredentials(StrCat(Printable(path), " cannot be read"));
  std::istringstream file(*text);
  boost::property_tree::ptree profiles;
  try {
    boost::property_tree::read_ini(file, profiles);
  } catch (const boost::property_tree::ini_parser_error& error) {
    return NoCredentials(StrCat(Printable(path), ", line ", error.line(), ": ", error.message()));
  }
  const auto found = profiles.find(profile);
  if (found == profiles.not_found()) {
    return NoCredentials(StrCat(Printable(path), " has no profile ", Quote(profile)));
  }
  const boost::property_tree::ptree& keys = found->second;
  return Checked({keys.get("aws_access_key_id", ""), keys.get("aws_secret_access_key", ""),
                  keys.get("aws_session_token", "")},
                 StrCat("profile ", Quote(profile), " of ", Printable(path)));
}

}  // namespace

std::string GetEnvOr(const char* name, const std::string& fallback) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

absl::StatusOr<AwsCredentials> FindAwsCredentials() {
  AwsCredentials given{GetEnvOr("AWS_ACCESS_KEY_ID", ""), GetEnvOr("AWS_SECRET_ACCESS_KEY", ""),
                       GetEnvOr("AWS_SESSION_TOKEN", "")};
  if (!given.access_key_id.empty()) return Checked(std::move(given), "the environment");
  return ReadProfile(
      GetEnvOr("AWS_SHARED_CREDENTIALS_FILE", GetEnvOr("HOME", "") + "/.aws/credentials"),
      GetEnvOr("AWS_PROFILE", "default"));
}

HttpOrigin AwsOrigin(std::string url, std::string scope, const AwsCredentials& credentials,
                     HttpClientRequest& request) {
  constexpr absl::Duration kConnectTimeout = absl::Seconds(10);
  if (!credentials.session_token.empty())
    request.headers.push_back("X-Amz-Security-Token: " + credentials.session_token);
  return {.url = std::move(url),
          .use_proxy = true,
          .ca_file = GetEnvOr("AWS_CA_BUNDLE", ""),
          .user_agent = "berth/" BERTH_VERSION,
          .aws = {std::move(scope), credentials.access_key_id, credentials.secret_access_key},
          .connect_timeout = kConnectTimeout};
}

}  // namespace berth
