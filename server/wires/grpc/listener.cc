#include "server/wires/grpc/listener.h"

#include <absl/strings/str_cat.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <optional>
#include <thread>
#include <vector>

#include "base/descriptors.h"
#include "base/file_descriptor.h"
#include "base/host_and_port.h"
#include "base/text.h"
#include "base/waiting.h"

namespace berth {
namespace {

// A peer that acknowledges nothing for this long is cut off, as by gRPC's own listener.
constexpr int kUserTimeoutMillis = 20'000;
// An immediate retry would spin while file descriptors are short.
constexpr absl::Duration kPauseAfterFailure = absl::Milliseconds(100);

bool SetOption(int socket, int level, int name, int value) {
  return setsockopt(socket, level, name, &value, sizeof(value)) == 0;
}

class SocketListener final : public GrpcListener {
 public:
  explicit SocketListener(uint16_t port) : port_(port) {}

  // Shutting a listening socket down wakes the thread that polls it.
  ~SocketListener() override {
    thread_.request_stop();
    for (const FileDescriptor& socket : sockets_) shutdown(socket.number(), SHUT_RDWR);
  }

  // Returns false if the port is taken at any of the host's addresses.
  bool Listen(const std::string& host) {
    const addrinfo hints{.ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (getaddrinfo(host.c_str(), nullptr, &hints, &found) != 0) return true;
    const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owned(found, freeaddrinfo);
    const size_t before = sockets_.size();
    for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
      // A name can have the same address twice, so only the first can show that the port is taken.
      if (!ListenAt(*each) && errno == EADDRINUSE && sockets_.size() == before) return false;
    }
    return true;
  }

  bool listens() const { return !sockets_.empty(); }
  int port() const override { return port_; }

  void Start(Handler handler) override {
    thread_ = std::jthread([this, handler = std::move(handler)](const std::stop_token& stop) {
      pthread_setname_np(pthread_self(), "berth-accept");
      std::vector<pollfd> polled;
      polled.reserve(sockets_.size());
      for (const FileDescriptor& socket : sockets_) polled.push_back({socket.number(), POLLIN});
      while (poll(polled.data(), polled.size(), -1), !stop.stop_requested()) {
        for (const pollfd& socket : polled) {
          if (socket.revents != 0) Accept(socket.fd, handler, stop);
        }
      }
    });
  }

 private:
  bool ListenAt(const addrinfo& address) {
    FileDescriptor socket(
        ::socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    // sockaddr_in has its port at the same offset, so this also works for IPv4.
    auto& bound = *reinterpret_cast<sockaddr_in6*>(address.ai_addr);
    bound.sin6_port = htons(port_);
    socklen_t size = address.ai_addrlen;
    if (address.ai_family == AF_INET6) SetOption(socket.number(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
    // Connections inherit these options.
    if (!SetOption(socket.number(), SOL_SOCKET, SO_REUSEADDR, 1) ||
        !SetOption(socket.number(), IPPROTO_TCP, TCP_NODELAY, 1) ||
        !SetOption(socket.number(), IPPROTO_TCP, TCP_USER_TIMEOUT, kUserTimeoutMillis) ||
        bind(socket.number(), address.ai_addr, size) != 0 ||
        listen(socket.number(), INT32_MAX) != 0 ||
        getsockname(socket.number(), address.ai_addr, &size) != 0) {
      return false;
    }
    port_ = ntohs(bound.sin6_port);
    sockets_.push_back(std::move(socket));
    return true;
  }

  static void Accept(int socket, const Handler& handler, const std::stop_token& stop) {
    const int connection = accept4(socket, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (connection < 0) {
      if (errno != EAGAIN && errno != ECONNABORTED) Sleep(kPauseAfterFailure, stop);
    } else if (MayKeepConnection(connection, ConnectionKind::kAgentOrClient)) {
      handler(connection);
    } else {
      close(connection);
    }
  }

  uint16_t port_;
  std::vector<FileDescriptor> sockets_;
  std::jthread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcListener>> GrpcListener::Bind(const std::string& address) {
  if (const std::optional<HostAndPort> parsed = HostAndPort::Parse(address)) {
    auto listener = std::make_unique<SocketListener>(parsed->port);
    // Either wildcard stands for both families, on a machine that has IPv6.
    const std::string host = parsed->bare_host();
    const bool is_wildcard = host == "0.0.0.0" || host == "::";
    if (listener->Listen(is_wildcard ? "::" : host) && is_wildcard && !listener->listens())
      listener->Listen("0.0.0.0");
    if (listener->listens()) return listener;
  }
  return absl::FailedPreconditionError(
      absl::StrCat("cannot listen on ", Quote(address), " for gRPC; stop ",
                   "what uses the port, or give another --grpc-addr"));
}

}  // namespace berth
