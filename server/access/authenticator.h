#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/http/http_server.h"
#include "server/access/security.h"

namespace berth {

// Establishes who a caller is, on the wires' threads. Any thread may use it.
//
// A key comes as a SigV4 signature, as "Bearer ID:SECRET", or as the name and password of basic
// authentication. Until the server has had a key, it takes anyone, and ignores what they show.
class Authenticator {
 public:
  // `hosts` are the names besides loopback's that the Host header may have while no credentials are
  // needed. Nothing allows any.
  explicit Authenticator(const Security& security,
                         std::optional<std::vector<std::string>> hosts = std::nullopt)
      : security_(security), hosts_(std::move(hosts)) {}

  // For gRPC. Only with `takes_bearer` does it return a Caller::kBearer.
  absl::StatusOr<CallerPtr> Identify(absl::string_view authorization, std::string address,
                                     bool takes_bearer) const;

  // The same for a use of `method`, and notes a refusal.
  absl::StatusOr<CallerPtr> Verify(absl::string_view authorization, const std::string& address,
                                   absl::string_view method, const AccessRule& rule) const;

  // Also refuses what a page of another site could make a browser send. A `public_page` takes
  // anyone, whether or not the server has keys.
  absl::StatusOr<CallerPtr> Identify(const HttpRequest& request, bool public_page = false) const;

  // For the audit log. `caller` is null if it could not be identified.
  void NoteRefusal(absl::string_view action, const absl::Status& why, std::string address,
                   CallerPtr caller = nullptr) const;

 private:
  absl::Status CheckHost(absl::string_view host) const;

  const Security& security_;
  const std::optional<std::vector<std::string>> hosts_;
};

// A caller that may do nothing, whose `bearer` is its whole authorization, for Verify to judge
// later.
CallerPtr Unverified(std::string authorization, std::string address);

// PERMISSION_DENIED, for a request with this Origin header.
absl::Status ForeignOrigin(absl::string_view origin);

}  // namespace berth
