#pragma once

#include <filesystem>
#include <stop_token>

#include "absl/status/statusor.h"
#include "agent/run.h"

namespace berth::agent {

// How to dial the server, so that no token or credential goes to any other. The first of these
// decides: `join.security` with a CA of its own; the join token; what `state_dir` has kept of an
// earlier token; `join.security` as it is. `state_dir` is empty for an agent that keeps nothing.
//
// The CA that a token names is taken from a bare handshake, which is repeated until a server has
// that CA, or all have another. That is CANCELLED by `stop`, and without `patient` each is tried
// once.
absl::StatusOr<ChannelSecurity> SecurityFor(const JoinOptions& join,
                                            const std::filesystem::path& state_dir,
                                            const std::stop_token& stop, bool patient = true);

// Keeps what a token has said of the server, for the agents that come after it has been removed.
absl::Status KeepTrust(const ChannelSecurity& security, const std::filesystem::path& state_dir);

// Where `state_dir` keeps the server's CA. An empty file stands for the system's CAs.
inline std::filesystem::path AuthorityPath(const std::filesystem::path& state_dir) {
  return state_dir / "server-ca.pem";
}

}  // namespace berth::agent
