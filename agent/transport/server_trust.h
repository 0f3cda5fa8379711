#pragma once

#include <filesystem>
#include <stop_token>

#include "absl/status/statusor.h"
#include "agent/options.h"

namespace berth::agent {

// Decides how to authenticate the server, so that no token or credential is sent to an impostor.
// The first of these that applies decides: a CA in `join.security`; the join token; the CA that
// `state_dir` has kept from an earlier token; `join.security` as it is. `state_dir` is empty for an
// agent that keeps no state.
//
// A token has only the CA's fingerprint, so the CA itself is fetched with a bare TLS handshake.
// That is repeated until a server has the CA, or all have another, or `stop` cancels it. Without
// `retry`, each server is tried once.
absl::StatusOr<ChannelSecurity> SecurityFor(const JoinOptions& join,
                                            const std::filesystem::path& state_dir,
                                            const std::stop_token& stop, bool retry = true);

// Saves the server's CA, so that a later agent can verify the server without the join token.
absl::Status SaveServerCa(const ChannelSecurity& security, const std::filesystem::path& state_dir);

// Where `state_dir` keeps the server's CA. An empty file stands for the system's CAs.
inline std::filesystem::path ServerCaPath(const std::filesystem::path& state_dir) {
  return state_dir / "server-ca.pem";
}

}  // namespace berth::agent
