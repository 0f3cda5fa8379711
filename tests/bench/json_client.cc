#include <absl/strings/ascii.h>
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "base/crypto.h"
#include "berth/v1/options.pb.h"
#include "codec/json.h"
#include "tests/bench/client.h"
#include "tests/bench/require.h"

namespace berth::bench {
namespace {

int Connect(const std::string& address) {
  const size_t colon = address.rfind(':');
  sockaddr_in peer{.sin_family = AF_INET, .sin_port = htons(std::stoi(address.substr(colon + 1)))};
  const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int on = 1;
  Require(inet_pton(AF_INET, address.substr(0, colon).c_str(), &peer.sin_addr) == 1 &&
              connect(fd, reinterpret_cast<sockaddr*>(&peer), sizeof peer) == 0 &&
              setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0,
          "cannot connect to ", address);
  return fd;
}

// Cuts the head off an HTTP response once all of it has arrived, and says whether it has.
bool TakeBody(std::string& response) {
  constexpr absl::string_view kLength = "\r\nContent-Length: ";
  const size_t head_end = response.find("\r\n\r\n");
  if (head_end == std::string::npos) return false;
  const size_t length_at = absl::string_view(response).find(kLength);
  Require(response.starts_with("HTTP/1.1 200") && length_at < head_end,
          "a call failed: ", response);
  const size_t length = std::strtoul(&response[length_at + kLength.size()], nullptr, 10);
  if (response.size() < head_end + 4 + length) return false;
  response.erase(0, head_end + 4);
  return true;
}

// The headers of AWS's Signature Version 4, each after a line break.
std::string Signature(const Credentials& credentials, const std::string& host,
                      const std::string& target, const std::string& body) {
  constexpr char kSigned[] = "host;x-amz-date;x-amz-target";
  const std::string time = absl::FormatTime("%Y%m%dT%H%M%SZ", absl::Now(), absl::UTCTimeZone());
  const std::string scope = time.substr(0, 8) + "/us-east-1/ecs/aws4_request";
  const std::string request =
      absl::StrCat("POST\n/\n\nhost:", host, "\nx-amz-date:", time, "\nx-amz-target:", target,
                   "\n\n", kSigned, "\n", Sha256Hex(body));
  std::string key = "AWS4" + credentials.secret;
  for (const absl::string_view part : absl::StrSplit(scope, '/')) key = HmacSha256(key, part);
  const std::string signature = HmacSha256(
      key, absl::StrCat("AWS4-HMAC-SHA256\n", time, "\n", scope, "\n", Sha256Hex(request)));
  return absl::StrCat("\r\nX-Amz-Date: ", time,
                      "\r\nAuthorization: AWS4-HMAC-SHA256 Credential=", credentials.key_id, "/",
                      scope, ", SignedHeaders=", kSigned,
                      ", Signature=", absl::BytesToHexString(signature));
}

// Returns the first of the AWS services that have the method, or else "none" or nothing.
std::string AwsServiceOf(const Method& method) {
  const std::string& own = method.options().GetExtension(v1::aws);
  if (own.empty()) return method.service()->options().GetExtension(v1::default_aws);
  return own.substr(0, own.find(' '));
}

// Batch has no target. It names the operation in the path.
std::string TargetOf(const Method& method) {
  const std::string service = AwsServiceOf(method);
  if (service == "batch") return "";
  const char* prefix = service == "ssm"              ? "AmazonSSM"
                       : service == "logs"           ? "Logs_20140328"
                       : service == "secretsmanager" ? "secretsmanager"
                                                     : "AmazonEC2ContainerServiceV20141113";
  return absl::StrCat(prefix, ".", method.name());
}

// Speaks ECS's JSON protocol over HTTP/1.1 connections that stay open, as the SDKs do.
class JsonClient final : public Client {
 public:
  JsonClient(const std::string& address, int connections, const Credentials& credentials)
      : address_(address), credentials_(credentials) {
    for (int i = 0; i < connections; ++i) sockets_.push_back({Connect(address), POLLIN});
    if (credentials.ca_file.empty()) return;
    SSL_CTX* context = SSL_CTX_new(TLS_client_method());
    SSL_CTX_load_verify_file(context, credentials.ca_file.c_str());
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
    for (const pollfd& socket : sockets_) {
      SSL* session = sessions_.emplace_back(SSL_new(context));
      Require(SSL_set_fd(session, socket.fd) == 1 && SSL_connect(session) == 1, "no TLS at ",
              address);
    }
    SSL_CTX_free(context);
  }

  ~JsonClient() override {
    for (SSL* session : sessions_) SSL_free(session);
    for (const pollfd& socket : sockets_) close(socket.fd);
  }

 private:
  std::string Encode(const Method& method, const Message& request) const override {
    const std::string body = ToJson(request, JsonDialect::kAws);
    const std::string target = TargetOf(method);
    const std::string path = target.empty() ? "/v1/" + absl::AsciiStrToLower(method.name()) : "/";
    return absl::StrCat("POST ", path, " HTTP/1.1\r\nHost: ", address_,
                        "\r\nContent-Type: application/x-amz-json-1.1",
                        target.empty() ? "" : "\r\nX-Amz-Target: ", target,
                        sessions_.empty() ? "" : Signature(credentials_, address_, target, body),
                        "\r\nContent-Length: ", body.size(), "\r\n\r\n", body);
  }

  void Exchange(const Method& called, std::span<std::string> bodies) override {
    const std::string& method = called.name();
    std::vector<std::string*> awaited(sockets_.size());
    size_t sent = 0;
    const auto send_next = [&](size_t index) {
      if (sent == bodies.size()) return;
      std::string& body = *(awaited[index] = &bodies[sent++]);
      Require(Send(index, body) == std::ssize(body), "cannot send ", method);
      body.clear();
    };
    for (size_t index = 0; index < sockets_.size(); ++index) send_next(index);
    std::array<char, 16384> buffer;
    for (size_t answered = 0; answered < bodies.size();) {
      const int timeout_ms = static_cast<int>(absl::ToInt64Milliseconds(kPatience));
      Require(poll(sockets_.data(), sockets_.size(), timeout_ms) > 0, method, " was not answered");
      for (size_t index = 0; index < sockets_.size(); ++index) {
        if (sockets_[index].revents == 0) continue;
        const ssize_t size = Receive(index, buffer);
        Require(size > 0, "the server closed a connection during ", method);
        if (!TakeBody(awaited[index]->append(buffer.data(), size))) continue;
        ++answered;
        send_next(index);
      }
    }
  }

  ssize_t Send(size_t index, const std::string& bytes) {
    if (sessions_.empty())
      return send(sockets_[index].fd, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    return SSL_write(sessions_[index], bytes.data(), static_cast<int>(bytes.size()));
  }

  // `buffer` holds a whole TLS record, so OpenSSL keeps nothing back that poll would miss.
  ssize_t Receive(size_t index, std::span<char> buffer) {
    if (sessions_.empty()) return read(sockets_[index].fd, buffer.data(), buffer.size());
    return SSL_read(sessions_[index], buffer.data(), static_cast<int>(buffer.size()));
  }

  void Decode(const std::string& body, Message& response) const override {
    const absl::Status status = FromAwsJson(body, response);
    Require(status.ok(), "cannot read a reply: ", status.message());
  }

  const std::string address_;
  const Credentials credentials_;
  std::vector<pollfd> sockets_;
  std::vector<SSL*> sessions_;  // One for each socket, or none.
};

}  // namespace

void FetchPage(const std::string& address, const std::string& path) {
  const int socket = Connect(address);
  std::string text = absl::StrCat("GET ", path, " HTTP/1.1\r\nHost: ", address, "\r\n\r\n");
  Require(send(socket, text.data(), text.size(), MSG_NOSIGNAL) == std::ssize(text),
          "cannot ask for ", path);
  text.clear();
  std::array<char, 65536> buffer;
  while (!TakeBody(text)) {
    const ssize_t size = read(socket, buffer.data(), buffer.size());
    Require(size > 0, "the server closed a connection during ", path);
    text.append(buffer.data(), size);
  }
  close(socket);
}

bool IsServedAsJson(const Method& method) {
  const std::string service = AwsServiceOf(method);
  return !service.empty() && service != "none" && service != "ec2";
}

std::unique_ptr<Client> Client::OverJson(const std::string& address, int connections,
                                         const Credentials& credentials) {
  return std::make_unique<JsonClient>(address, connections, credentials);
}

}  // namespace berth::bench
