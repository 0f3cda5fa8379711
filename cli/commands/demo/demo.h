#pragma once

#include <stop_token>

#include "absl/status/status.h"
#include "server/main/server.h"

namespace berth::cli {

// Runs a server with simulated clusters that keep busy, until `stop` is requested, and prints how
// to look at them. It replaces `options.config`. Without `options.data_dir`, the state is
// temporary.
absl::Status RunDemo(ServerOptions options, const std::stop_token& stop);

}  // namespace berth::cli
