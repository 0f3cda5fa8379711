#pragma once

#include <chrono>
#include <thread>

#include "absl/strings/string_view.h"

// While a write to a connection is stuck, gRPC neither closes the connection nor frees its
// cancelled calls, and it does not expose its sockets. These functions search the process's file
// descriptors for the sockets on the server's `port`, and shut them down.
namespace berth {

// Closes every connection after `delay`, unless the returned thread is destroyed first.
std::jthread CloseConnectionsAfter(std::chrono::milliseconds delay, int port);

// Closes the connection from `peer` (in gRPC's spelling) if it has bytes that it cannot send. The
// search is slow, so a call that closely follows another does nothing.
void CloseIfStuck(int port, absl::string_view peer);

}  // namespace berth
