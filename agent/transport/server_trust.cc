#include "agent/transport/server_trust.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/crypto.h"
#include "base/files.h"
#include "base/http/http_client.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "base/waiting.h"
#include "protocol/join_token.h"
#include "protocol/server_list.h"

namespace berth::agent {
namespace {

constexpr absl::Duration kSingleServerHandshakeTimeout = absl::Seconds(10);
constexpr absl::Duration kRetryInterval = absl::Seconds(1);
constexpr absl::Duration kWarningInterval = absl::Minutes(1);

// Returns an empty string unless `pem` is exactly one certificate.
std::string FingerprintOf(absl::string_view pem) {
  pem = absl::StripAsciiWhitespace(pem);
  std::string der;
  const bool valid = absl::ConsumePrefix(&pem, "-----BEGIN CERTIFICATE-----") &&
                     absl::ConsumeSuffix(&pem, "-----END CERTIFICATE-----") &&
                     absl::Base64Unescape(pem, &der);
  return valid ? Sha256Hex(der) : "";
}

// Returns the certificates that the current server presents. Nothing is verified, and nothing is
// sent after the handshake.
absl::StatusOr<std::vector<std::string>> CertificatesOf(const ServerRing& ring,
                                                        const std::stop_token& stop) {
  const std::string& server = ring.current();
  const absl::Duration timeout = ring.handshake_timeout().value_or(kSingleServerHandshakeTimeout);
  absl::StatusOr<std::vector<std::string>> chain =
      FetchCertificates({.url = "https://" + server, .connect_timeout = timeout}, stop);
  if (chain.ok()) return chain;
  return absl::UnavailableError(
      absl::StrCat("no TLS handshake with ", server, ": ", chain.status().message()));
}

// Asks each server once for the CA with this fingerprint. The result is FAILED_PRECONDITION only if
// every server answers with another CA, because one that has not answered may have it.
absl::StatusOr<std::string> AskForServerCa(ServerRing& ring, const std::string& fingerprint,
                                           const std::stop_token& stop) {
  std::vector<std::string> failures;
  absl::StatusCode code = absl::StatusCode::kFailedPrecondition;
  for (; failures.size() < ring.servers().size(); ring.Advance()) {
    absl::StatusOr<std::vector<std::string>> chain = CertificatesOf(ring, stop);
    if (!chain.ok()) {
      code = absl::StatusCode::kUnavailable;
      failures.emplace_back(chain.status().message());
      continue;
    }
    const auto found = std::ranges::find(*chain, fingerprint, FingerprintOf);
    if (found != chain->end()) return std::move(*found);
    failures.push_back(absl::StrCat(
        "the server at ", Printable(ring.current()), " does not have the CA that the join token ",
        "names, so nothing was sent to it; check --server, or create a new token"));
  }
  return absl::Status(code, absl::StrJoin(failures, ". Also, "));
}

absl::StatusOr<std::string> FetchServerCa(const std::vector<std::string>& servers,
                                          const std::string& fingerprint,
                                          const std::stop_token& stop, bool retry) {
  ServerRing ring(servers);
  for (absl::Time next_warning;;) {
    absl::StatusOr<std::string> authority = AskForServerCa(ring, fingerprint, stop);
    if (!retry || !absl::IsUnavailable(authority.status())) return authority;
    if (!stop.stop_requested() && absl::Now() >= next_warning) {
      next_warning = absl::Now() + kWarningInterval;
      Log(LogLevel::kWarning, "waiting for the server", {{"error", authority.status().message()}});
    }
    if (!Sleep(kRetryInterval, stop)) return absl::CancelledError("the agent is stopping");
  }
}

}  // namespace

absl::StatusOr<ChannelSecurity> SecurityFor(const JoinOptions& join,
                                            const std::filesystem::path& state_dir,
                                            const std::stop_token& stop, bool retry) {
  const std::optional<JoinToken> token = JoinToken::Parse(join.join_token);
  if (!token && !join.join_token.empty()) {
    return absl::InvalidArgumentError(
        "the join token is malformed; copy the whole of it, from \"berth1.\" to the next space");
  }
  ChannelSecurity security = join.security;
  if (!security.ca_pem.empty()) return security;
  const absl::StatusOr<std::string> kept =
      state_dir.empty() ? absl::NotFoundError("") : ReadFile(ServerCaPath(state_dir));
  if (!kept.ok() && !absl::IsNotFound(kept.status())) return kept.status();
  if (!token || token->trust == JoinToken::kNoTls) {
    // A machine that was launched while its server had no TLS keeps that token for life.
    security.tls |= kept.ok();
    security.ca_pem = kept.value_or("");
    return security;
  }
  security.tls = true;
  if (kept.ok() && FingerprintOf(*kept) == token->trust) {
    security.ca_pem = *kept;
  } else if (token->trust != JoinToken::kSystemCas) {
    ASSIGN_OR_RETURN(security.ca_pem, FetchServerCa(join.servers, token->trust, stop, retry));
  }
  return security;
}

absl::Status SaveServerCa(const ChannelSecurity& security, const std::filesystem::path& state_dir) {
  const absl::StatusOr<std::string> kept = ReadFile(ServerCaPath(state_dir));
  if (!security.tls || (kept.ok() && *kept == security.ca_pem)) return absl::OkStatus();
  return WriteFile(ServerCaPath(state_dir), security.ca_pem);
}

}  // namespace berth::agent
