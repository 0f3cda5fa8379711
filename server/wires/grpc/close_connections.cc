#include "server/wires/grpc/close_connections.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <atomic>
#include <filesystem>

#include "absl/functional/function_ref.h"
#include "absl/strings/numbers.h"
#include "base/host_and_port.h"
#include "base/waiting.h"

namespace berth {
namespace {

using Steady = std::chrono::steady_clock;

constexpr auto kMinSearchInterval = std::chrono::milliseconds(250);

// Returns the socket's local port if `name` is getsockname, or its remote port if `name` is
// getpeername. Returns -1 for anything but a TCP socket.
int PortOf(int descriptor, int (*name)(int, sockaddr*, socklen_t*)) {
  int protocol = 0;
  socklen_t size = sizeof(protocol);
  if (getsockopt(descriptor, SOL_SOCKET, SO_PROTOCOL, &protocol, &size) != 0 ||
      protocol != IPPROTO_TCP) {
    return -1;
  }
  // sockaddr_in has its port at the same offset, so this also works for IPv4.
  sockaddr_in6 address{};
  size = sizeof(address);
  if (name(descriptor, reinterpret_cast<sockaddr*>(&address), &size) != 0) return -1;
  return ntohs(address.sin6_port);
}

void CloseConnections(int port, absl::FunctionRef<bool(int descriptor)> chosen) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error), end; entry != end;
       entry.increment(error)) {
    int descriptor = -1;
    if (absl::SimpleAtoi(entry->path().filename().string(), &descriptor) &&
        PortOf(descriptor, getsockname) == port && chosen(descriptor)) {
      shutdown(descriptor, SHUT_RDWR);
    }
  }
}

}  // namespace

std::jthread CloseConnectionsAfter(std::chrono::milliseconds delay, int port) {
  return std::jthread([delay, port](const std::stop_token& stop) {
    if (Sleep(absl::FromChrono(delay), stop)) CloseConnections(port, [](int) { return true; });
  });
}

void CloseIfStuck(int port, absl::string_view peer) {
  static std::atomic<Steady::time_point> next_search_at;
  const std::optional<HostAndPort> client = HostAndPort::Parse(peer);
  if (Steady::now() < next_search_at.load() || !client) return;
  CloseConnections(port, [&](int descriptor) {
    int unsent = 0;
    return PortOf(descriptor, getpeername) == client->port &&
           ioctl(descriptor, SIOCOUTQNSD, &unsent) == 0 && unsent > 0;
  });
  next_search_at = Steady::now() + kMinSearchInterval;
}

}  // namespace berth
