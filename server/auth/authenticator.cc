#include "server/auth/authenticator.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/crypto.h"
#include "base/host_and_port.h"
#include "base/status.h"
#include "base/text.h"
#include "server/auth/sigv4.h"
#include "server/config/listen_address.h"
#include "server/rpc/errors.h"
#include "server/rpc/refusals.h"

namespace berth {
namespace {

constexpr size_t kMaxActionBytes = 100;

CallerPtr At(std::string address, Caller caller) {
  caller.address = std::move(address);
  return std::make_shared<const Caller>(std::move(caller));
}

// Returns the Bearer or Basic credential in the header, or an empty string if it has neither.
std::string CredentialIn(absl::string_view authorization) {
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(authorization, absl::MaxSplits(' ', 1));
  const absl::string_view value = absl::StripAsciiWhitespace(parts.second);
  if (absl::EqualsIgnoreCase(parts.first, "Bearer")) return std::string(value);
  std::string decoded;
  const bool basic = absl::EqualsIgnoreCase(parts.first, "Basic");
  return basic && absl::Base64Unescape(value, &decoded) ? decoded : "";
}

absl::StatusOr<const KeySet::Key*> VerifyPair(absl::string_view credential, const KeySet& keys) {
  if (credential.empty()) return CredentialsNeeded();
  const std::pair<absl::string_view, absl::string_view> pair =
      absl::StrSplit(credential, absl::MaxSplits(':', 1));
  const auto key = keys.by_id.find(pair.first);
  if (key == keys.by_id.end()) return UnknownKey(pair.first);
  if (EqualInConstantTime(pair.second, key->second.secret)) return &key->second;
  return EcsError(absl::StatusCode::kUnauthenticated, "InvalidSignatureException",
                  absl::StrCat("the secret does not match access key ", pair.first));
}

// A browser adds a cached password to requests from any page, so this check is needed even when the
// server has keys.
absl::Status CheckOrigin(const HttpRequest& request) {
  const absl::string_view origin = request.Header("Origin");
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(origin, absl::MaxSplits("://", 1));
  const bool own =
      !parts.second.empty() && absl::EqualsIgnoreCase(parts.second, request.Header("Host"));
  return origin.empty() || own ? absl::OkStatus() : ForeignOrigin(origin);
}

}  // namespace

CallerPtr Unverified(std::string authorization, std::string address) {
  return At(std::move(address), {.bearer = std::move(authorization)});
}

absl::Status ForeignOrigin(absl::string_view origin) {
  return absl::PermissionDeniedError(
      absl::StrCat("Origin: ", Quote(origin), " is another site, whose pages may not call Berth"));
}

absl::StatusOr<CallerPtr> Authenticator::Identify(absl::string_view authorization,
                                                  std::string address, bool takes_bearer) const {
  const std::shared_ptr<const KeySet> keys = security_.keys->Read();
  std::string credential = CredentialIn(authorization);
  const bool is_bearer = takes_bearer && !absl::StartsWith(credential, KeyPair::kIdPrefix);
  if (keys->requires_credentials && !is_bearer) {
    ASSIGN_OR_RETURN(const KeySet::Key* key, VerifyPair(credential, *keys));
    return At(std::move(address), key->holder);
  }
  Caller caller = keys->requires_credentials ? Caller() : Caller::Unrestricted();
  if (is_bearer) caller.bearer = std::move(credential);
  return At(std::move(address), std::move(caller));
}

absl::Status Authenticator::CheckConnection(const std::string& client, absl::string_view server,
                                            absl::string_view action) const {
  if (gate_ == nullptr || security_.keys->Read()->requires_credentials) return absl::OkStatus();
  absl::Status verdict = gate_->Check(client, server);
  if (!verdict.ok()) AuditRefusal(action, verdict, client);
  return verdict;
}

absl::StatusOr<CallerPtr> Authenticator::Verify(absl::string_view authorization,
                                                const std::string& address,
                                                absl::string_view method,
                                                const AccessRule& rule) const {
  absl::StatusOr<CallerPtr> caller = Identify(authorization, address, rule.takes_bearer);
  if (!caller.ok()) AuditRefusal(method, caller.status(), address);
  return caller;
}

absl::StatusOr<CallerPtr> Authenticator::Identify(const HttpRequest& request,
                                                  bool public_page) const {
  RETURN_IF_ERROR(CheckOrigin(request));
  const std::shared_ptr<const KeySet> keys = security_.keys->Read();
  if (!keys->requires_credentials || public_page) {
    RETURN_IF_ERROR(CheckHost(request.Header("Host")));
    return At(request.address, Caller::Unrestricted());
  }
  const absl::string_view authorization = request.Header("Authorization");
  ASSIGN_OR_RETURN(const KeySet::Key* key, absl::StartsWith(authorization, kSignatureScheme)
                                               ? VerifySignature(request, *keys, absl::Now())
                                               : VerifyPair(CredentialIn(authorization), *keys));
  return At(request.address, key->holder);
}

// This prevents DNS rebinding, in which a web page points its own name at 127.0.0.1 so that its
// requests pass the check of their origin.
absl::Status Authenticator::CheckHost(absl::string_view host) const {
  if (!hosts_ || host.empty()) return absl::OkStatus();
  const std::string name = absl::AsciiStrToLower(HostOf(host));
  if (IsLoopback(name).value_or(false) ||
      std::ranges::any_of(*hosts_, [&](const std::string& allowed) {
        return absl::EqualsIgnoreCase(allowed, name);
      })) {
    return absl::OkStatus();
  }
  return absl::PermissionDeniedError(
      absl::StrCat("Host: ", Quote(host), " is not a name of loopback, as a request without ",
                   "credentials needs; use localhost, or list it in access.allowedHosts"));
}

void Authenticator::AuditRefusal(absl::string_view action, const absl::Status& why,
                                 std::string address, CallerPtr caller) const {
  security_.Audit({caller != nullptr ? std::move(caller) : At(std::move(address), {}),
                   Excerpt(action, kMaxActionBytes), why});
}

}  // namespace berth
