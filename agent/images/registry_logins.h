#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "agent/options.h"

namespace berth::agent {

// The value of X-Registry-Auth with which the engine logs in to the registry of `image`.
std::string EncodeLogin(const std::string& image, const std::string& user,
                        const std::string& password);

// The host's logins to private registries, found as the docker command finds them: through the
// "credHelpers", the "credsStore" and the "auths" of a config.json. The file is read for each pull,
// so that tokens can be renewed in it. Calls block, and any thread may make them.
class RegistryLogins {
 public:
  explicit RegistryLogins(const ImageOptions& options)
      : path_(options.registry_auth_file), may_be_missing_(options.auth_file_may_be_missing) {}

  // Returns the credential helpers that the file names, such as "docker-credential-pass", or an
  // error if the file is not valid.
  absl::StatusOr<std::vector<std::string>> Helpers() const;

  // Returns the host's login to the registry of `image` in EncodeLogin's form, or "" if it has
  // none.
  absl::StatusOr<std::string> For(const std::string& image, const std::stop_token& stop) const;

 private:
  std::string path_;
  bool may_be_missing_;
};

}  // namespace berth::agent
