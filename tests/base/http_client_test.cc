#include "base/http/http_client.h"

#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "base/http/http_server.h"

namespace berth {
namespace {

absl::Status OutcomeOf(const HttpHandler& handler, const HttpClientRequest& request,
                       const std::stop_token& stop = {}) {
  const auto server = HttpServer::Start("127.0.0.1:0", handler).value();
  return SendHttp({.url = absl::StrCat("http://127.0.0.1:", server->port())}, request, stop)
      .status();
}

void NeverAnswer(const HttpRequest& /*request*/, const HttpResponder& /*respond*/) {}

TEST(HttpClient, TellsASilentServerFromARequestThatTookTooLong) {
  EXPECT_TRUE(
      absl::IsDeadlineExceeded(OutcomeOf(NeverAnswer, {.answer_timeout = absl::Milliseconds(10)})));
  EXPECT_TRUE(
      absl::IsUnavailable(OutcomeOf(NeverAnswer, {.total_timeout = absl::Milliseconds(10)})));
}

TEST(HttpClient, StopsWhileItWaitsForAnAnswer) {
  std::stop_source stop;
  EXPECT_TRUE(
      absl::IsCancelled(OutcomeOf([&](auto, auto) { stop.request_stop(); }, {}, stop.get_token())));
}

TEST(HttpClient, RefusesABodyThatIsTooLargeToKeep) {
  const auto flood = [](auto, const HttpResponder& respond) {
    respond({.body = std::string((size_t{64} << 20) + 1, 'x')});
  };
  EXPECT_EQ(OutcomeOf(flood, {}), absl::DataLossError("the reply is over 64 MiB"));
}

}  // namespace
}  // namespace berth
