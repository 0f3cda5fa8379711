#include "agent/docker_api/http_upgrade.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace berth::agent {
namespace {

constexpr size_t kMaxHeadBytes = 8192;
constexpr int kAnswerSeconds = 30;

// A value of 0 means no timeout.
void SetSocketTimeout(const FileDescriptor& socket, int seconds) {
  const timeval limit{.tv_sec = seconds};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(socket.number(), SOL_SOCKET, option, &limit, sizeof limit);
  }
}

}  // namespace

absl::StatusOr<FileDescriptor> PostAndUpgrade(const std::string& socket_path,
                                              const std::string& target, const std::string& body) {
  const auto failure = [&](absl::string_view why) {
    return absl::UnavailableError(
        absl::StrCat("cannot talk to the Docker engine at ", Printable(socket_path), ": ", why));
  };
  sockaddr_un address{.sun_family = AF_UNIX};
  if (socket_path.size() >= sizeof address.sun_path) return failure("the path is too long");
  socket_path.copy(address.sun_path, socket_path.size());
  FileDescriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (socket.ok()) SetSocketTimeout(socket, kAnswerSeconds);
  if (!socket.ok() ||
      connect(socket.number(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      !SendAll(socket, absl::StrCat("POST ", target,
                                    " HTTP/1.1\r\nHost: docker\r\nConnection: Upgrade\r\n"
                                    "Upgrade: tcp\r\nContent-Type: application/json\r\n"
                                    "Content-Length: ",
                                    body.size(), "\r\n\r\n", body))) {
    return failure(std::generic_category().message(errno));
  }

  // Read a byte at a time, so that nothing after the response head is consumed.
  std::string head;
  while (!head.ends_with("\r\n\r\n")) {
    const std::string byte = ReceiveSome(socket, 1);
    if (byte.empty() || head.size() == kMaxHeadBytes) return failure("it gave no answer");
    head += byte;
  }
  if (!head.starts_with("HTTP/1.1 101 ")) {
    return absl::UnknownError(
        absl::StrCat("the Docker engine answered ", head.substr(0, head.find('\r')), " ",
                     absl::StripAsciiWhitespace(ReceiveSome(socket, kMaxHeadBytes))));
  }
  SetSocketTimeout(socket, 0);
  return socket;
}

bool SendAll(const FileDescriptor& socket, absl::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = send(socket.number(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    bytes.remove_prefix(std::max<ssize_t>(sent, 0));
  }
  return true;
}

std::string ReceiveSome(const FileDescriptor& socket, size_t max_bytes) {
  std::string bytes(max_bytes, '\0');
  const ssize_t size = TEMP_FAILURE_RETRY(recv(socket.number(), bytes.data(), bytes.size(), 0));
  bytes.resize(std::max<ssize_t>(size, 0));
  return bytes;
}

}  // namespace berth::agent
