#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/http/http_server.h"
#include "server/auth/owner_gate.h"
#include "server/auth/security_context.h"

namespace berth {

// Establishes who a caller is, before the request reaches the engine. Any thread may use it.
//
// A key arrives as a SigV4 signature, as "Bearer ID:SECRET", or as the name and password of basic
// authentication. Until the server has had a key, it accepts whoever
// passes CheckConnection, and ignores their credentials.
class Authenticator {
 public:
  // `hosts` lists the names, besides loopback's, that the Host header of a request without
  // credentials may have. If it is nullopt, every name is allowed. Without a `gate`, so is every
  // connection.
  explicit Authenticator(const SecurityContext& security,
                         std::optional<std::vector<std::string>> hosts = std::nullopt,
                         const OwnerGate* gate = nullptr)
      : security_(security), hosts_(std::move(hosts)), gate_(gate) {}

  // While the server has no keys, refuses a connection that the gate does not let in, and audits
  // that as `action`. Only the server that accepted the connection can check it.
  absl::Status CheckConnection(const std::string& client, absl::string_view server,
                               absl::string_view action) const;

  // Identifies a gRPC caller. The result can be a Caller::kBearer only if `takes_bearer` is set.
  absl::StatusOr<CallerPtr> Identify(absl::string_view authorization, std::string address,
                                     bool takes_bearer) const;

  // Identifies the caller of `method` in the same way, and writes a refusal to the audit log.
  absl::StatusOr<CallerPtr> Verify(absl::string_view authorization, const std::string& address,
                                   absl::string_view method, const AccessRule& rule) const;

  // Identifies an HTTP caller, and refuses requests that another site's page could make a browser
  // send. A `public_page` accepts anyone, whether or not the server has keys.
  absl::StatusOr<CallerPtr> Identify(const HttpRequest& request, bool public_page = false) const;

  // Writes a refusal to the audit log. `caller` is null if it could not be identified.
  void AuditRefusal(absl::string_view action, const absl::Status& why, std::string address,
                    CallerPtr caller = nullptr) const;

 private:
  absl::Status CheckHost(absl::string_view host) const;

  const SecurityContext& security_;
  const std::optional<std::vector<std::string>> hosts_;
  const OwnerGate* const gate_;
};

// Returns a caller that may do nothing yet. Its `bearer` holds the whole authorization header, for
// Verify to check later.
CallerPtr Unverified(std::string authorization, std::string address);

// Returns the PERMISSION_DENIED error for a request with this Origin header.
absl::Status ForeignOrigin(absl::string_view origin);

}  // namespace berth
