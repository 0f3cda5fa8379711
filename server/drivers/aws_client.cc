#include "server/drivers/aws_client.h"

#include <curl/curl.h>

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

constexpr size_t kMaxBodyMib = 64;
constexpr size_t kMaxMessageBytes = 400;
constexpr int kMaxPages = 1000;
constexpr absl::Duration kConnectTimeout = absl::Seconds(10);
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

CURL* NewHandle() {
  [[maybe_unused]] static const CURLcode initialised = curl_global_init(CURL_GLOBAL_DEFAULT);
  return curl_easy_init();
}

std::string Escaped(const std::string& text) {
  const std::unique_ptr<char, decltype(&curl_free)> escaped(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  return escaped.get();
}

size_t Collect(char* data, size_t, size_t size, void* sink) {
  std::string& body = *static_cast<std::string*>(sink);
  body.append(data, size);
  return body.size() <= kMaxBodyMib << 20 ? size : CURL_WRITEFUNC_ERROR;
}

int ShouldAbort(void* deadline, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return static_cast<const CallDeadline*>(deadline)->stop().stop_requested() ? 1 : 0;
}

long Millis(absl::Duration duration) {
  // To curl, 0 means for ever.
  return std::max<long>(absl::ToInt64Milliseconds(duration), 1);
}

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

absl::StatusOr<long> AwsClient::Post(const std::string& form, std::string& body) const {
  ASSIGN_OR_RETURN(const AwsCredentials credentials, FindAwsCredentials());
  curl_slist* list =
      curl_slist_append(nullptr, "Content-Type: application/x-www-form-urlencoded; charset=utf-8");
  if (!credentials.session_token.empty()) {
    list = curl_slist_append(list, ("X-Amz-Security-Token: " + credentials.session_token).c_str());
  }
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(list,
                                                                            curl_slist_free_all);
  char detail[CURL_ERROR_SIZE] = {};
  // A new connection each time: when one that was kept open dies, curl repeats the request unasked.
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(NewHandle(), curl_easy_cleanup);
  CURL* const curl = handle.get();
  curl_easy_setopt(curl, CURLOPT_URL, endpoint_.c_str());
  curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, StrCat("aws:amz:", region_, ":autoscaling").c_str());
  curl_easy_setopt(curl, CURLOPT_USERNAME, credentials.access_key_id.c_str());
  curl_easy_setopt(curl, CURLOPT_PASSWORD, credentials.secret_access_key.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "berth/" BERTH_VERSION);
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, form.c_str());
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, Millis(kConnectTimeout));
  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, Millis(std::min(kRequestTimeout, deadline_.left())));
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Collect);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &body);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, ShouldAbort);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &deadline_);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);
  if (const std::string bundle = GetEnvOr("AWS_CA_BUNDLE", ""); !bundle.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, bundle.c_str());
  }
  const CURLcode code = curl_easy_perform(curl);
  long http_status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &http_status);

  if (code == CURLE_OK) return http_status;
  if (code == CURLE_WRITE_ERROR) {
    return absl::DataLossError(StrCat("the reply is over ", kMaxBodyMib, " MiB"));
  }
  return absl::UnavailableError(StrCat("no reply from ", endpoint_, ": ",
                                       Printable(*detail ? detail : curl_easy_strerror(code))));
}

absl::StatusOr<pugi::xml_node> AwsClient::Request(const std::string& action,
                                                  const Parameters& parameters) {
  std::string form = StrCat("Action=", action, "&Version=2011-01-01");
  for (const auto& [name, value] : parameters) {
    absl::StrAppend(&form, "&", name, "=", Escaped(value));
  }
  std::string body;
  const absl::StatusOr<long> http_status = Post(form, body);
  if (!http_status.ok()) return WithAction(action, http_status.status());

  const bool parsed =
      reply_.load_buffer(body.data(), body.size(), pugi::parse_default | pugi::parse_trim_pcdata);
  if (*http_status != 200) return WithAction(action, ErrorIn(reply_, *http_status));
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
