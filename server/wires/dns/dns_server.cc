#include "server/wires/dns/dns_server.h"

#include <pthread.h>

#include <array>
#include <thread>

#include <boost/asio/dispatch.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ip/udp.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include "absl/strings/str_cat.h"
#include "base/descriptors.h"
#include "base/host_and_port.h"
#include "base/status.h"
#include "base/text.h"

namespace berth {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using asio::ip::udp;
using SocketError = boost::system::error_code;

// This is far more than a question with all the usual options takes.
constexpr size_t kMaxQueryBytes = 4096;
// A port that is free for TCP may be taken for UDP.
constexpr int kAttemptsAtAFreePort = 16;
constexpr auto kPauseAfterFailedAccept = std::chrono::milliseconds(500);

// A TCP connection, which reads queries one at a time, each preceded by its length in two bytes. It
// stays alive while a read, a write or an answer is pending.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(tcp::socket socket, const DnsResolver& resolver, int& count)
      : socket_(std::move(socket)), resolver_(resolver), count_(count) {
    ++count_;
  }
  ~Connection() { --count_; }

  void ReadLength() {
    deadline_.expires_after(std::chrono::seconds(DnsServer::kExchangeTimeoutSeconds));
    deadline_.async_wait([weak = weak_from_this()](SocketError error) {
      if (const auto self = weak.lock(); self && !error) self->socket_.close(error);
    });
    asio::async_read(socket_, asio::buffer(length_), Then(&Connection::ReadQuery));
  }

 private:
  std::function<void(const SocketError&, size_t)> Then(void (Connection::*step)()) {
    return [self = shared_from_this(), step](const SocketError& error, size_t) {
      if (!error) (*self.*step)();
    };
  }

  void ReadQuery() {
    const size_t length = length_[0] << 8 | length_[1];
    if (length > kMaxQueryBytes) return;
    message_.resize(length);
    asio::async_read(socket_, asio::buffer(message_), Then(&Connection::Resolve));
  }

  void Resolve() {
    resolver_(message_, DnsTransport::kTcp,
              [self = shared_from_this()](std::string response) mutable {
                const auto executor = self->socket_.get_executor();
                asio::dispatch(executor,
                               [self = std::move(self), response = std::move(response)]() mutable {
                                 self->Respond(std::move(response));
                               });
              });
  }

  void Respond(std::string response) {
    message_ = std::move(response);
    if (message_.empty()) return;
    length_ = {static_cast<uint8_t>(message_.size() >> 8), static_cast<uint8_t>(message_.size())};
    asio::async_write(socket_, std::array{asio::buffer(length_), asio::buffer(message_)},
                      Then(&Connection::ReadLength));
  }

  tcp::socket socket_;
  asio::steady_timer deadline_{socket_.get_executor()};
  const DnsResolver& resolver_;
  int& count_;
  std::array<uint8_t, 2> length_{};
  std::string message_;
};

class AsioDnsServer final : public DnsServer {
 public:
  explicit AsioDnsServer(DnsResolver resolver) : resolver_(std::move(resolver)) {}

  ~AsioDnsServer() override {
    io_.stop();
    if (thread_.joinable()) thread_.join();
  }

  absl::Status Listen(absl::string_view address) {
    // An address that does not parse has no host, which make_address refuses.
    const HostAndPort parsed = HostAndPort::Parse(address).value_or(HostAndPort());
    const std::string host = parsed.bare_host();
    const int port = parsed.port;
    SocketError error;
    const auto ip = asio::ip::make_address(host == "localhost" ? "127.0.0.1" : host, error);
    if (!error) error = Bind(ip, port);
    for (int attempt = 1;
         port == 0 && error == asio::error::address_in_use && attempt < kAttemptsAtAFreePort;
         ++attempt) {
      error = Bind(ip, port);
    }
    if (error) {
      return absl::FailedPreconditionError(absl::StrCat("cannot listen for DNS on ", Quote(address),
                                                        ": ", error.message(),
                                                        "; give another --dns-addr"));
    }
    Accept();
    Receive();
    thread_ = std::thread([this] {
      pthread_setname_np(pthread_self(), "berth-dns");
      io_.run();
    });
    return absl::OkStatus();
  }

  int port() const override { return port_; }

 private:
  SocketError Bind(const asio::ip::address& ip, uint16_t port) {
    SocketError error;
    acceptor_.close(error);
    datagrams_.close(error);
    const tcp::endpoint stream(ip, port);
    acceptor_.open(stream.protocol(), error);
    if (!error) acceptor_.set_option(tcp::acceptor::reuse_address(true), error);
    if (!error) acceptor_.bind(stream, error);
    if (!error) acceptor_.listen(tcp::acceptor::max_listen_connections, error);
    if (!error) port_ = acceptor_.local_endpoint(error).port();
    const udp::endpoint datagram(ip, port_);
    if (!error) datagrams_.open(datagram.protocol(), error);
    if (!error) datagrams_.bind(datagram, error);
    if (!error) datagrams_.non_blocking(true, error);
    return error;
  }

  void Accept() {
    acceptor_.async_accept([this](const SocketError& error, tcp::socket socket) {
      if (error) {
        // Trying again at once would spin for as long as file descriptors are short.
        pause_.expires_after(kPauseAfterFailedAccept);
        return pause_.async_wait([this](const SocketError&) { Accept(); });
      }
      if (connections_ < kMaxConnections &&
          MayKeepConnection(socket.native_handle(), ConnectionKind::kAgentOrClient)) {
        std::make_shared<Connection>(std::move(socket), resolver_, connections_)->ReadLength();
      }
      Accept();
    });
  }

  void Receive() {
    datagrams_.async_receive_from(
        asio::buffer(query_), client_, [this](SocketError error, size_t size) {
          if (!error)
            resolver_({query_.data(), size}, DnsTransport::kUdp,
                      std::bind_front(&AsioDnsServer::Respond, this, client_));
          Receive();
        });
  }

  // If the response cannot be sent now, it is dropped and the client asks again.
  void Respond(const udp::endpoint& client, std::string response) {
    if (response.empty()) return;
    asio::dispatch(io_, [this, client, response = std::move(response)] {
      SocketError ignored;
      datagrams_.send_to(asio::buffer(response), client, 0, ignored);
    });
  }

  // The connections use these two until io_ destroys them.
  const DnsResolver resolver_;
  int connections_ = 0;

  asio::io_context io_{1};
  tcp::acceptor acceptor_{io_};
  asio::steady_timer pause_{io_};
  udp::socket datagrams_{io_};
  udp::endpoint client_;
  std::array<char, kMaxQueryBytes> query_;
  uint16_t port_ = 0;
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<DnsServer>> DnsServer::Start(absl::string_view address,
                                                            DnsResolver resolver) {
  auto server = std::make_unique<AsioDnsServer>(std::move(resolver));
  RETURN_IF_ERROR(server->Listen(address));
  return server;
}

}  // namespace berth
