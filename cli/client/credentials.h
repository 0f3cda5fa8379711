#pragma once

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "protocol/channel.h"

namespace berth::cli {

// Reads the TLS settings and the access key for `servers` from the environment. None of them is a
// flag, because other users of the machine can read a command line.
//
//   BERTH_CREDENTIALS          A file from `berth init` or `berth key create`; or else
//   BERTH_ACCESS_KEY_ID and BERTH_SECRET_ACCESS_KEY
//   BERTH_CA_FILE              Turns TLS on, and says which CA to trust.
//   BERTH_TLS_SERVER_NAME      The name in the certificate, if it is not the host that is dialled.
//   BERTH_INSECURE=1           Lets a key go beyond loopback without TLS. Otherwise such a key
//                              turns TLS on, with the system's CAs.
absl::StatusOr<ChannelSecurity> SecurityFromEnvironment(std::span<const std::string> servers);

}  // namespace berth::cli
