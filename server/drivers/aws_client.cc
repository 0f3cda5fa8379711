#include "server/drivers/aws_client.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/backoff.h"
#include "base/status.h"
#include "base/text.h"
#include "base/waiting.h"
#include "server/drivers/aws_credentials.h"

namespace berth {
namespace {

using absl::StrCat;

constexpr size_t kMaxMessageBytes = 400;
constexpr int kMaxPages = 1000;
constexpr absl::Duration kRequestTimeout = absl::Seconds(30);

// These are the AWS SDKs' values, except that the SDKs make three attempts. More are affordable
// here, because nobody waits at a terminal for these calls.
constexpr int kMaxAttempts = 5;
constexpr Backoff kTransientBackoff{.first = absl::Milliseconds(50), .longest = absl::Seconds(20)};
constexpr Backoff kThrottledBackoff{.first = absl::Seconds(1), .longest = absl::Seconds(20)};
constexpr absl::string_view kThrottlingCodes[] = {
    "Throttling",           "ThrottlingException",       "ThrottledException",
    "RequestThrottled",     "RequestThrottledException", "TooManyRequestsException",
    "RequestLimitExceeded", "PriorRequestNotComplete",   "SlowDown"};
constexpr absl::string_view kTransientCodes[] = {"RequestTimeout", "RequestTimeoutException",
                                                 "ResourceContention", "ScalingActivityInProgress"};
constexpr long kTransientStatuses[] = {500, 502, 503, 504};
constexpr long kTooManyRequests = 429;

absl::Status ErrorIn(pugi::xml_node reply, long http_status) {
  const pugi::xml_node error = reply.child("ErrorResponse").child("Error");
  const absl::string_view code = error.child_value("Code");
  const std::string message =
      code.empty() ? StrCat("HTTP status ", http_status)
                   : Excerpt(StrCat(code, ": ", error.child_value("Message")), kMaxMessageBytes);
  if (http_status == kTooManyRequests || std::ranges::count(kThrottlingCodes, code) > 0) {
    return absl::ResourceExhaustedError(message);
  }
  const bool transient = std::ranges::count(kTransientStatuses, http_status) > 0 ||
                         std::ranges::count(kTransientCodes, code) > 0;
  return transient ? absl::UnavailableError(message) : absl::FailedPreconditionError(message);
}

absl::Status WithAction(absl::string_view action, const absl::Status& failure) {
  return {failure.code(), StrCat(action, ": ", failure.message())};
}

}  // namespace

absl::StatusOr<HttpClientResponse> AwsClient::Post(std::string form) const {
  ASSIGN_OR_RETURN(const AwsCredentials credentials, FindAwsCredentials());
  HttpClientRequest request{.method = "POST",
                            .body = std::move(form),
                            .content_type = "application/x-www-form-urlencoded; charset=utf-8",
                            .total_timeout = std::min(kRequestTimeout, deadline_.left())};
  const HttpOrigin origin = AwsOrigin(endpoint_, region_ + ":autoscaling", credentials, request);
  absl::StatusOr<HttpClientResponse> response = SendHttp(origin, request, deadline_.stop());
  if (!absl::IsUnavailable(response.status())) return response;
  return absl::UnavailableError(
      StrCat("no reply from ", endpoint_, ": ", response.status().message()));
}

absl::StatusOr<pugi::xml_node> AwsClient::Request(const std::string& action,
                                                  const Parameters& parameters) {
  std::string form = StrCat("Action=", action, "&Version=2011-01-01");
  for (const auto& [name, value] : parameters) {
    absl::StrAppend(&form, "&", name, "=", UrlEscape(value));
  }
  const absl::StatusOr<HttpClientResponse> reply = Post(std::move(form));
  if (!reply.ok()) return WithAction(action, reply.status());
  const std::string& body = reply->body;

  const bool parsed =
      reply_.load_buffer(body.data(), body.size(), pugi::parse_default | pugi::parse_trim_pcdata);
  if (reply->code != 200) return WithAction(action, ErrorIn(reply_, reply->code));
  const pugi::xml_node response = reply_.child((action + "Response").c_str());
  if (!parsed || !response) {
    return absl::UnavailableError(
        StrCat(action, ": the reply is cut short, or is not Auto Scaling's: ", Quote(body)));
  }
  return response.child((action + "Result").c_str());
}

absl::Status AwsClient::Retry(absl::FunctionRef<absl::Status()> attempt) {
  for (int attempts = 1;; ++attempts) {
    absl::Status status = attempt();
    const bool throttled = absl::IsResourceExhausted(status);
    if (!throttled && !absl::IsUnavailable(status)) return status;

    const Backoff& backoff = throttled ? kThrottledBackoff : kTransientBackoff;
    const absl::Duration pause = WithJitter(backoff.Delay(attempts - 1), 0);
    if (attempts == kMaxAttempts || pause >= deadline_.left()) {
      // The code is changed so that an enclosing Retry does not multiply the attempts.
      return absl::AbortedError(StrCat(status.message(), " (", Counted(attempts, "attempt"), ")"));
    }
    if (!Sleep(pause, deadline_.stop())) return absl::CancelledError("the server is stopping");
  }
}

absl::Status AwsClient::ForEachPage(const std::string& action, const Parameters& parameters,
                                    absl::FunctionRef<bool(pugi::xml_node)> read) {
  Parameters request = parameters;
  for (int pages = 0; pages < kMaxPages; ++pages) {
    pugi::xml_node page;
    RETURN_IF_ERROR(Retry([&]() -> absl::Status {
      ASSIGN_OR_RETURN(page, Request(action, request));
      return absl::OkStatus();
    }));
    const std::string token = page.child_value("NextToken");
    if (!read(page) || token.empty()) return absl::OkStatus();
    request = parameters;
    request.emplace_back("NextToken", token);
  }
  return absl::DataLossError(StrCat(action, ": the reply goes on for over ", kMaxPages, " pages"));
}

}  // namespace berth
