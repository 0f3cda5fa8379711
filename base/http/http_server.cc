#include "base/http/http_server.h"

#include <sys/resource.h>

#include <array>
#include <thread>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/descriptors.h"
#include "base/host_and_port.h"
#include "base/http/request_parser.h"
#include "base/http/response_head.h"
#include "base/log.h"
#include "base/mutex.h"
#include "base/status.h"
#include "base/text.h"

namespace berth {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using Executor = asio::io_context::executor_type;
using Socket = asio::basic_stream_socket<tcp, Executor>;
using Clock = std::chrono::steady_clock;
using Error = boost::system::error_code;

constexpr size_t kReadBytes = size_t{16} * 1024;
// At most this many connections beyond the limit are sent a 429. Any more are just closed.
constexpr size_t kMaxRefusedConnections = 64;
constexpr absl::Duration kLinger = absl::Seconds(2);
constexpr absl::Duration kLongestTick = absl::Milliseconds(500);

// Lets other threads post work to the server's thread. Responders share it, so it outlives the
// server.
class Mailbox {
 public:
  explicit Mailbox(asio::io_context& io) : io_(&io) {}

  template <typename Work>
  void Post(Work work) {
    const MutexLock lock(mutex_);
    if (io_ != nullptr) asio::post(*io_, std::move(work));
  }

  void Close() {
    const MutexLock lock(mutex_);
    io_ = nullptr;
  }

 private:
  Mutex mutex_;
  asio::io_context* io_ ABSL_GUARDED_BY(mutex_);
};

class Connection;

// The state that a server's connections share. Only the server's thread uses it.
struct ServerState {
  HttpHandler handler;
  HttpLimits limits;
  TlsSource tls;
  std::shared_ptr<Mailbox> mailbox;
  absl::flat_hash_set<std::shared_ptr<Connection>> connections;
  // The number of connections from each client host.
  absl::flat_hash_map<std::string, int> counts;
};

std::string ClientHostOf(const Socket& socket) {
  Error ignored;
  return socket.remote_endpoint(ignored).address().to_string();
}

std::string TextOf(const tcp::endpoint& endpoint) {
  const std::string host = endpoint.address().to_string();
  return absl::StrCat(endpoint.address().is_v6() ? "[" + host + "]" : host, ":", endpoint.port());
}

// Serves one request at a time. Every phase has a deadline, which the server's tick enforces.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Socket socket, ServerState& server)
      : socket_(std::move(socket)), server_(server), parser_(server.limits) {
    Error ignored;
    const tcp::endpoint client = socket_.remote_endpoint(ignored);
    host_ = client.address().to_string();
    ++server.counts[host_];
    address_ = TextOf(client);
    server_address_ = TextOf(socket_.local_endpoint(ignored));
    if (server.tls == nullptr) return;
    tls_.emplace(socket_, *server.tls());
    // The first read then does the handshake.
    SSL_set_accept_state(tls_->native_handle());
  }

  void Start() {
    if (!tls_) return AwaitRequest();
    Enter(Phase::kIdle, server_.limits.idle_timeout);
    // A look at the first byte tells whether the client has sent plain HTTP by mistake.
    socket_.async_receive(asio::buffer(input_, 1), Socket::message_peek,
                          Continuation{shared_from_this(), &Connection::CheckFirstByte});
  }

  void Refuse(int status, absl::string_view message) {
    keep_alive_ = false;
    Send({.status = status, .body = absl::StrCat(message, "\n")});
  }

  // Closes the connection if it is from `host` and is not handling or answering a request.
  bool CloseIfIdleFrom(const std::string& host) {
    if (host != host_ || phase_ == Phase::kHandling || phase_ == Phase::kSending) return false;
    Close();
    return true;
  }

  void EnforceDeadline(Clock::time_point now) {
    if (now < deadline_) return;
    if (phase_ == Phase::kReceiving) {
      Refuse(408, absl::StrCat("a request must arrive in full within ",
                               ShortDuration(server_.limits.request_timeout)));
    } else if (phase_ == Phase::kHandling) {
      Refuse(503, absl::StrCat("the server had no answer within ",
                               ShortDuration(server_.limits.idle_timeout)));
    } else {
      Close();
    }
  }

 private:
  enum class Phase { kIdle, kReceiving, kHandling, kSending, kLingering, kClosed };
  using Step = void (Connection::*)();

  // Completes an operation on the socket, by taking the next step or by closing the connection.
  struct Continuation {
    void operator()(const Error& error, size_t /*bytes*/ = 0) const {
      std::string().swap(self->body_);
      if (error || self->phase_ == Phase::kClosed) return self->Close();
      (*self.*next)();
    }

    std::shared_ptr<Connection> self;
    Step next;
  };

  void CheckFirstByte() {
    if (input_[0] == SSL3_RT_HANDSHAKE) return Read();
    tls_.reset();
    Refuse(400, "this port takes HTTPS; use https://");
  }

  void AwaitRequest() {
    Enter(Phase::kIdle, server_.limits.idle_timeout);
    Parse({});
  }

  void Enter(Phase phase, absl::Duration limit) {
    phase_ = phase;
    deadline_ = Clock::now() + absl::ToChronoMilliseconds(limit);
  }

  void Read() {
    // A read is still pending when a request has timed out.
    if (std::exchange(reading_, true)) return;
    auto on_read = [this, self = shared_from_this()](const Error& error, size_t size) {
      reading_ = false;
      if (phase_ == Phase::kSending) return;
      if (phase_ == Phase::kLingering) return Drain();
      if (error || phase_ == Phase::kClosed) return Close();
      Parse({input_.data(), size});
    };
    if (tls_) return tls_->async_read_some(asio::buffer(input_), std::move(on_read));
    socket_.async_read_some(asio::buffer(input_), std::move(on_read));
  }

  void Parse(absl::string_view bytes) {
    const RequestParser::Progress progress = parser_.Feed(bytes);
    if (phase_ == Phase::kIdle && parser_.HasBegun()) {
      Enter(Phase::kReceiving, server_.limits.request_timeout);
    }
    switch (progress) {
      case RequestParser::Progress::kNeedsMore:
        return Read();
      case RequestParser::Progress::kAwaitsContinue:
        return SendContinue();
      case RequestParser::Progress::kComplete:
        return Handle();
      case RequestParser::Progress::kRefused:
        keep_alive_ = false;
        return Send(parser_.refusal());
    }
  }

  // The request's deadline goes on running, but nothing else is sent until this has been.
  void SendContinue() {
    phase_ = Phase::kSending;
    head_ = "HTTP/1.1 100 Continue\r\n\r\n";
    Write(&Connection::ResumeReceiving);
  }

  void ResumeReceiving() {
    phase_ = Phase::kReceiving;
    Read();
  }

  void Handle() {
    Enter(Phase::kHandling, server_.limits.idle_timeout);
    keep_alive_ = parser_.KeepsAlive();
    HttpRequest request = parser_.TakeRequest();
    request.address = address_;
    request.server_address = server_address_;
    omit_body_ = request.method == "HEAD";
    server_.handler(std::move(request),
                    [mailbox = server_.mailbox, weak = weak_from_this()](HttpResponse response) {
                      mailbox->Post([weak, response = std::move(response)]() mutable {
                        const std::shared_ptr<Connection> self = weak.lock();
                        if (self && self->phase_ == Phase::kHandling)
                          self->Send(std::move(response));
                      });
                    });
  }

  void Send(HttpResponse response) {
    Enter(Phase::kSending, server_.limits.request_timeout);
    head_ = ResponseHead(response, keep_alive_, absl::Now());
    body_ = std::exchange(omit_body_, false) ? "" : std::move(response.body);
    Write(keep_alive_ ? &Connection::AwaitRequest : &Connection::Finish);
  }

  // Writes `head_` and `body_`, and calls `next` unless the connection has failed.
  void Write(Step next) {
    const std::array buffers{asio::buffer(head_), asio::buffer(body_)};
    if (!tls_) return asio::async_write(socket_, buffers, Continuation{shared_from_this(), next});
    if (SSL_is_init_finished(tls_->native_handle()) != 1) return Close();
    asio::async_write(*tls_, buffers, Continuation{shared_from_this(), next});
  }

  void Finish() {
    if (!tls_) return Linger();
    // With this flag, OpenSSL sends its close_notify and does not wait for the client's.
    SSL_set_shutdown(tls_->native_handle(), SSL_RECEIVED_SHUTDOWN);
    tls_->async_shutdown(Continuation{shared_from_this(), &Connection::Linger});
  }

  // Closing with input unread would reset the connection, and could destroy the response.
  void Linger() {
    Enter(Phase::kLingering, kLinger);
    Error ignored;
    socket_.shutdown(tcp::socket::shutdown_send, ignored);
    if (!reading_) Drain();
  }

  void Drain() {
    socket_.async_read_some(asio::buffer(input_),
                            Continuation{shared_from_this(), &Connection::Drain});
  }

  void Close() {
    phase_ = Phase::kClosed;
    Error ignored;
    socket_.close(ignored);
    const std::shared_ptr<Connection> self = shared_from_this();
    if (server_.connections.erase(self) > 0 && --server_.counts[host_] == 0)
      server_.counts.erase(host_);
  }

  Socket socket_;
  ServerState& server_;
  RequestParser parser_;
  std::optional<asio::ssl::stream<Socket&>> tls_;
  std::string host_;
  std::string address_;
  std::string server_address_;
  Phase phase_ = Phase::kIdle;
  Clock::time_point deadline_;
  bool reading_ = false;
  bool keep_alive_ = false;
  bool omit_body_ = false;
  std::string head_;
  std::string body_;
  std::array<char, kReadBytes> input_;
};

// Caps the connections, so that clients cannot take the file descriptors that the store and the
// agents need.
HttpLimits WithinOpenFileLimit(HttpLimits limits) {
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    limits.max_connections =
        static_cast<int>(std::min<rlim_t>(limits.max_connections, files.rlim_cur / 2));
  }
  return limits;
}

class Server final : public HttpServer {
 public:
  Server(HttpHandler handler, const HttpLimits& limits, TlsSource tls)
      : server_{std::move(handler), WithinOpenFileLimit(limits), std::move(tls),
                std::make_shared<Mailbox>(io_)} {}

  ~Server() override {
    server_.mailbox->Close();
    io_.stop();
    if (thread_.joinable()) thread_.join();
  }

  absl::Status Listen(absl::string_view address) {
    ASSIGN_OR_RETURN(const tcp::endpoint endpoint, Resolve(address));
    Error error;
    acceptor_.open(endpoint.protocol(), error);
    if (!error) acceptor_.set_option(tcp::acceptor::reuse_address(true), error);
    if (!error) acceptor_.bind(endpoint, error);
    if (!error) acceptor_.listen(tcp::acceptor::max_listen_connections, error);
    if (!error) port_ = acceptor_.local_endpoint(error).port();
    if (error) {
      return absl::FailedPreconditionError(
          absl::StrCat("cannot listen for HTTP on ", Quote(address), ": ",
                       error == asio::error::address_in_use
                           ? "the port is already in use; stop what holds it, or choose another"
                           : error.message()));
    }
    Tick();
    thread_ = std::thread([this] { io_.run(); });
    return absl::OkStatus();
  }

  int port() const override { return port_; }

 private:
  absl::StatusOr<tcp::endpoint> Resolve(absl::string_view address) {
    const std::optional<HostAndPort> parsed = HostAndPort::Parse(address);
    if (!parsed) {
      return absl::InvalidArgumentError(absl::StrCat("the HTTP address ", Quote(address),
                                                     " must be HOST:PORT, such as 127.0.0.1:7401"));
    }
    Error error;
    const auto found = asio::ip::basic_resolver<tcp, Executor>(io_).resolve(
        parsed->bare_host(), absl::StrCat(parsed->port), tcp::resolver::numeric_service, error);
    if (error) {
      return absl::InvalidArgumentError(
          absl::StrCat("cannot resolve the HTTP address ", Quote(address), ": ", error.message()));
    }
    // Whoever writes "localhost" expects 127.0.0.1 to answer.
    for (const auto& entry : found) {
      if (entry.endpoint().address().is_v4()) return entry.endpoint();
    }
    return found.begin()->endpoint();
  }

  void Accept() {
    accepting_ = true;
    acceptor_.async_accept([this](const Error& error, Socket socket) {
      if (error) {
        // An immediate retry would spin while file descriptors are short, so the next tick retries.
        accepting_ = false;
        return Log(LogLevel::kWarning, "cannot accept an HTTP connection",
                   {{"error", error.message()}});
      }
      Admit(std::move(socket));
      Accept();
    });
  }

  // At the limit, the host with the most connections loses one, so that it cannot shut others out.
  bool MakeRoomFor(const std::string& host) {
    const auto own = server_.counts.find(host);
    int most = own == server_.counts.end() ? 1 : own->second + 1;
    std::string greediest;
    for (const auto& [other, count] : server_.counts) {
      if (count > most) std::tie(greediest, most) = std::pair(other, count);
    }
    if (greediest.empty()) return false;
    for (const std::shared_ptr<Connection>& connection : server_.connections) {
      if (connection->CloseIfIdleFrom(greediest)) return true;
    }
    return false;
  }

  void Admit(Socket socket) {
    if (!MayKeepConnection(socket.native_handle(), ConnectionKind::kOperator)) return;
    const size_t limit = server_.limits.max_connections;
    const size_t others = server_.connections.size();
    const bool has_room = others < limit || MakeRoomFor(ClientHostOf(socket));
    if (!has_room && others >= limit + kMaxRefusedConnections) return;
    Error ignored;
    socket.set_option(tcp::no_delay(true), ignored);
    const auto connection = std::make_shared<Connection>(std::move(socket), server_);
    server_.connections.insert(connection);
    if (has_room) return connection->Start();
    connection->Refuse(429, absl::StrCat("the server is limited to ", Counted(limit, "connection"),
                                         "; reuse one, or try again"));
  }

  // One sweep over the connections is cheaper than a timer that is set for each request.
  void Tick() {
    if (!accepting_) Accept();
    const Clock::time_point now = Clock::now();
    // The set is copied, because a connection that closes removes itself from it.
    const std::vector<std::shared_ptr<Connection>> connections(server_.connections.begin(),
                                                               server_.connections.end());
    for (const auto& connection : connections) connection->EnforceDeadline(now);
    timer_.expires_after(absl::ToChronoMilliseconds(std::min(
        {kLongestTick, server_.limits.request_timeout / 4, server_.limits.idle_timeout / 4})));
    timer_.async_wait([this](const Error&) { Tick(); });
  }

  asio::io_context io_{1};
  ServerState server_;
  asio::basic_socket_acceptor<tcp, Executor> acceptor_{io_};
  asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor> timer_{io_};
  bool accepting_ = false;
  int port_ = 0;
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(absl::string_view address,
                                                              HttpHandler handler,
                                                              const HttpLimits& limits,
                                                              TlsSource tls) {
  auto server = std::make_unique<Server>(std::move(handler), limits, std::move(tls));
  RETURN_IF_ERROR(server->Listen(address));
  return server;
}

}  // namespace berth
