#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <sys/socket.h>

#include <array>
#include <thread>

#include "absl/strings/str_cat.h"
#include "base/file_descriptor.h"
#include "base/http/http_server.h"
#include "server/wires/grpc/unread_replies.h"

namespace berth {
namespace {

// All that the server sends before it closes the connection.
std::string Fetch(int port, const std::string& path) {
  const FileDescriptor link(socket(AF_INET, SOCK_STREAM, 0));
  const sockaddr_in address{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  EXPECT_EQ(connect(link.number(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  const std::string request = absl::StrCat("GET ", path, " HTTP/1.1\r\nConnection: close\r\n\r\n");
  send(link.number(), request.data(), request.size(), MSG_NOSIGNAL);
  std::string text;
  std::array<char, 1024> buffer;
  for (ssize_t size; (size = recv(link.number(), buffer.data(), buffer.size(), 0)) > 0;) {
    text.append(buffer.data(), size);
  }
  return text;
}

TEST(HttpServer, GivesEachOfManyClientsItsOwnAnswerFromAnotherThread) {
  std::vector<std::jthread> answerers;
  const auto server =
      HttpServer::Start("127.0.0.1:0", [&](const HttpRequest& request, HttpResponder respond) {
        answerers.emplace_back(std::move(respond), HttpResponse{.body = request.path});
      }).value();
  std::vector<std::jthread> clients;
  for (int client = 0; client < 8; ++client) {
    clients.emplace_back([&, client] {
      for (int round = 0; round < 25; ++round) {
        const std::string path = absl::StrCat("/", client, "/", round);
        EXPECT_TRUE(Fetch(server->port(), path).ends_with(path));
      }
    });
  }
}

TEST(UnreadReplies, CancelsTheOldestOnlyOnceTheUnreadPassTheLimit) {
  constexpr size_t kThird = UnreadReplies::kMaxBytes / 3 - UnreadReplies::kBytesPerCall;
  UnreadReplies unread;
  std::array<UnreadReplies::Handle, 6> tickets;
  std::vector<int> cancelled;
  const auto add = [&](int reply) {
    unread.Add(tickets[reply], kThird, [&, reply] { cancelled.push_back(reply); });
  };
  for (const int reply : {0, 1, 2}) add(reply);
  unread.Remove(tickets[0]);
  add(3);
  EXPECT_TRUE(cancelled.empty());
  add(4);
  unread.Remove(tickets[1]);
  add(5);
  EXPECT_EQ(cancelled, (std::vector{1, 2}));
}

}  // namespace
}  // namespace berth
