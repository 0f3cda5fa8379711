#pragma once

#include <chrono>
#include <thread>

#include "absl/strings/string_view.h"

// While a write to a connection is stuck, gRPC neither closes it nor frees its cancelled calls, and
// it does not say which sockets it has. These find them among the process's, by the server's
// `port`.
namespace berth {

// Cuts every connection after `delay`, unless the returned thread is destroyed first.
std::jthread CutConnectionsAfter(std::chrono::milliseconds delay, int port);

// Cuts the connection from `peer`, as gRPC names it, if it has bytes that it cannot send. A search
// is slow, so a call that comes soon after another does nothing.
void CutIfStuck(int port, absl::string_view peer);

}  // namespace berth
