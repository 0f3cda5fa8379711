#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <future>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/http/http_server.h"
#include "base/http/request_parser.h"

namespace berth {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;
using Progress = RequestParser::Progress;

constexpr char kGet[] = "GET /a HTTP/1.1\r\n\r\n";
constexpr char kChunkedHead[] = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";

// A client that sends exactly the bytes that it is given.
class Client {
 public:
  explicit Client(const HttpServer& server) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    const timeval patience{.tv_sec = 20};
    setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    const sockaddr_in address{.sin_family = AF_INET,
                              .sin_port = htons(server.port()),
                              .sin_addr = {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  }
  ~Client() { close(socket_); }

  Client& Send(absl::string_view bytes) {
    EXPECT_EQ(send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL), bytes.size());
    return *this;
  }

  // With no ending, reads until the server closes the connection.
  std::string Read(absl::string_view ending = {}) {
    std::string text;
    char byte = 0;
    while (ending.empty() || !absl::EndsWith(text, ending)) {
      const ssize_t size = recv(socket_, &byte, 1, 0);
      EXPECT_GE(size, 0) << "after " << text;
      if (size <= 0) break;
      text += byte;
    }
    return text;
  }

 private:
  const int socket_;
};

void Echo(const HttpRequest& request, const HttpResponder& respond) {
  respond({.headers = {{"Echo", request.body}},
           .body = absl::StrCat("<", request.path, "|", request.query, "|", request.body, ">")});
}

std::unique_ptr<HttpServer> Serve(const HttpLimits& limits = {}, HttpHandler handler = Echo) {
  return HttpServer::Start("127.0.0.1:0", std::move(handler), limits).value();
}

// The refusal of `bytes`, fed in small pieces, as "STATUS MESSAGE".
std::string Refusal(absl::string_view bytes) {
  RequestParser parser({});
  for (size_t at = 0; at < bytes.size(); at += 1000) {
    if (parser.Feed(bytes.substr(at, 1000)) == Progress::kRefused) {
      return absl::StrCat(parser.refusal().status, " ", parser.refusal().body);
    }
  }
  return "not refused";
}

TEST(RequestParser, ReadsARequestHoweverItIsSplit) {
  const std::string wire =
      "\r\nPOST /p?q=1 HTTP/1.1\r\nX-Name: v\r\nTransfer-Encoding: chunked\r\n\r\n"
      "2;x=y\r\nab\r\n1\r\nc\r\n0\r\nLate: no\r\n\r\n";
  for (size_t piece = 1; piece <= wire.size(); ++piece) {
    RequestParser parser({});
    Progress progress = Progress::kNeedsMore;
    for (size_t at = 0; at < wire.size(); at += piece) {
      ASSERT_EQ(progress, Progress::kNeedsMore) << piece;
      progress = parser.Feed(wire.substr(at, piece));
    }
    ASSERT_EQ(progress, Progress::kComplete) << piece;
    const HttpRequest request = parser.TakeRequest();
    EXPECT_EQ(request.body, "abc");
    EXPECT_EQ(request.Header("x-name"), "v");
    EXPECT_EQ(request.Header("Late"), "");
  }
}

TEST(RequestParser, LimitsHeadersHoweverTheyAreSpread) {
  std::string many = "GET / HTTP/1.1\r\n";
  for (int i = 0; i < 6000; ++i) many += "A: b\r\n";
  const std::string endless(40'000, 'a');
  for (const std::string& bytes : {many, "GET /" + endless, kChunkedHead + ("1;" + endless)}) {
    EXPECT_EQ(Refusal(bytes), "431 a request's headers are limited to 32,768 bytes\n");
  }
}

TEST(RequestParser, RefusesALargeBodyAsSoonAsItIsAnnounced) {
  for (const std::string& bytes :
       {std::string("POST / HTTP/1.1\r\nContent-Length: 1048577\r\n\r\n"),
        absl::StrCat(kChunkedHead, "1\r\na\r\n100000\r\n")}) {
    EXPECT_EQ(Refusal(bytes), "413 a request's body is limited to 1,048,576 bytes\n");
  }
  EXPECT_THAT(Refusal(absl::StrCat(kChunkedHead, "1\r\na\r\nffffffffffffffff\r\n")),
              StartsWith("413"));
}

TEST(RequestParser, RefusesWhatIsNotHttpOrHasNoClearEnd) {
  for (const char* bytes : {"\x16\x03\x01\x02", "PRI * HTTP/2.0\r\n\r\n",
                            "POST / HTTP/1.1\r\nContent-Length: -1\r\n\r\n",
                            "POST / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
                            "POST / HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n"}) {
    EXPECT_THAT(Refusal(bytes), StartsWith("400")) << bytes;
  }
}

TEST(RequestParser, RefusesALongFoldedHeader) {
  EXPECT_THAT(Refusal("GET / HTTP/1.1\r\nA: b\r\n " + std::string(5000, 'c') + "\r\n\r\n"),
              StartsWith("400"));
}

TEST(HttpServer, AnswersRequestsInOrderOnOneConnection) {
  const auto server = Serve();
  Client client(*server);
  EXPECT_THAT(client.Send(kGet).Read(">"), StartsWith("HTTP/1.1 200 OK\r\n"));
  client.Send(
      "POST /b?c HTTP/1.1\r\nContent-Length: 1\r\n\r\nd"
      "GET /e HTTP/1.1\r\nConnection: close\r\n\r\n");
  EXPECT_THAT(client.Read(">"), EndsWith("</b|c|d>"));
  EXPECT_THAT(client.Read(), AllOf(HasSubstr("Connection: close"), EndsWith("</e||>")));
}

TEST(HttpServer, AnswersHeadWithTheLengthAndNoBody) {
  const auto server = Serve();
  EXPECT_THAT(Client(*server).Send("HEAD /a HTTP/1.0\r\n\r\n").Read(),
              AllOf(HasSubstr("Content-Length: 6\r\n"), EndsWith("\r\n\r\n")));
}

TEST(HttpServer, InvitesABodyThatTheClientHoldsBack) {
  const auto server = Serve();
  Client client(*server);
  client.Send("POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n");
  EXPECT_EQ(client.Read("\r\n\r\n"), "HTTP/1.1 100 Continue\r\n\r\n");
  EXPECT_THAT(client.Send("x").Read(">"), EndsWith("</||x>"));
}

TEST(HttpServer, KeepsAHeadersValueOnOneLine) {
  const auto server = Serve();
  Client client(*server);
  client.Send("POST / HTTP/1.1\r\nContent-Length: 7\r\n\r\na\r\nB: c");
  EXPECT_THAT(client.Read("\r\n\r\n"), HasSubstr("Echo: a  B: c\r\n"));
}

TEST(HttpServer, GetsItsRefusalToAClientThatSendsTheWholeBodyFirst) {
  const auto server = Serve();
  Client client(*server);
  client.Send("POST / HTTP/1.1\r\nContent-Length: 8000000\r\n\r\n" + std::string(8'000'000, 'x'));
  EXPECT_THAT(client.Read(), StartsWith("HTTP/1.1 413 "));
}

TEST(HttpServer, ServesOthersWhileOneIsSlowAndThenTimesItOut) {
  const auto server = Serve({.request_timeout = absl::Seconds(1)});
  Client slow(*server);
  slow.Send("POST / HTTP/1.1\r\nContent-Length: 5\r\n\r\nab");
  EXPECT_THAT(Client(*server).Send(kGet).Read(">"), HasSubstr("200 OK"));
  EXPECT_THAT(slow.Read(), AllOf(StartsWith("HTTP/1.1 408 "), EndsWith("in full within 1s\n")));
}

TEST(HttpServer, ClosesAnIdleConnectionWithoutAWord) {
  const auto server = Serve({.idle_timeout = absl::Milliseconds(50)});
  EXPECT_EQ(Client(*server).Read(), "");
}

TEST(HttpServer, GivesUpOnAHandlerThatNeverAnswers) {
  const auto server = Serve({.idle_timeout = absl::Seconds(1)}, [](auto, auto) {});
  EXPECT_THAT(Client(*server).Send(kGet).Read(), StartsWith("HTTP/1.1 503 "));
}

TEST(HttpServer, RefusesConnectionsPastItsLimitAndKeepsServingTheRest) {
  const auto server = Serve({.max_connections = 2});
  Client first(*server);
  Client second(*server);
  EXPECT_THAT(Client(*server).Send(kGet).Read(),
              AllOf(StartsWith("HTTP/1.1 429 "), HasSubstr("limited to 2 connections")));
  EXPECT_THAT(second.Send(kGet).Read(">"), HasSubstr("200 OK"));
}

TEST(HttpServer, TakesAnAnswerFromAnotherThreadEvenAfterItHasGone) {
  std::promise<HttpResponder> responders[2];
  auto server = Serve({}, [&responders, next = 0](auto, HttpResponder respond) mutable {
    responders[next++].set_value(std::move(respond));
  });
  Client client(*server);
  client.Send(kGet);
  responders[0].get_future().get()({.body = "soon"});
  EXPECT_THAT(client.Read("soon"), HasSubstr("200 OK"));

  client.Send(kGet);
  const HttpResponder late = responders[1].get_future().get();
  server.reset();
  late({.body = "late"});
  EXPECT_EQ(client.Read(), "");
}

TEST(HttpServer, SaysWhyItCannotListen) {
  const auto server = Serve();
  const std::string taken = absl::StrCat("127.0.0.1:", server->port());
  EXPECT_THAT(HttpServer::Start(taken, Echo).status().ToString(),
              AllOf(HasSubstr(taken), HasSubstr("already in use")));
  for (const char* address : {"7401", ":7401", "127.0.0.1:", "127.0.0.1:70000"}) {
    EXPECT_THAT(HttpServer::Start(address, Echo).status().ToString(), HasSubstr("HOST:PORT"));
  }
}

}  // namespace
}  // namespace berth
