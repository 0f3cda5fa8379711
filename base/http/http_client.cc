#include "base/http/http_client.h"

#include <curl/curl.h>

#include <algorithm>
#include <chrono>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"

namespace berth {
namespace {

using SteadyClock = std::chrono::steady_clock;

constexpr size_t kMaxBodyMib = 64;
constexpr int kPollMillis = 250;

// To curl, 0 means no limit.
long CurlMillis(absl::Duration limit) {
  return limit == absl::InfiniteDuration() ? 0
                                           : std::max<long>(absl::ToInt64Milliseconds(limit), 1);
}

CURL* NewEasyHandle() {
  [[maybe_unused]] static const CURLcode initialised = curl_global_init(CURL_GLOBAL_DEFAULT);
  return curl_easy_init();
}

class Transfer {
 public:
  Transfer(const HttpOrigin& origin, const HttpClientRequest& request)
      : origin_(origin), request_(request) {
    SetOrigin();
    SetRequest();
    curl_easy_setopt(easy_, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy_, CURLOPT_ERRORBUFFER, detail_);
    curl_easy_setopt(easy_, CURLOPT_HEADERFUNCTION, &Forward<&Transfer::OnHeader>);
    curl_easy_setopt(easy_, CURLOPT_HEADERDATA, this);
    curl_easy_setopt(easy_, CURLOPT_WRITEFUNCTION, &Forward<&Transfer::OnBody>);
    curl_easy_setopt(easy_, CURLOPT_WRITEDATA, this);
  }

  Transfer(const Transfer&) = delete;
  ~Transfer() {
    curl_multi_remove_handle(multi_, easy_);
    curl_easy_cleanup(easy_);
    curl_multi_cleanup(multi_);
    curl_slist_free_all(headers_);
  }

  CURL* easy() { return easy_; }

  // It uses curl's multi interface, because only that can be woken at once by a stop.
  absl::StatusOr<HttpClientResponse> Perform(const std::stop_token& stop) {
    if (curl_multi_add_handle(multi_, easy_) != CURLM_OK) return ErrorFor(CURLE_FAILED_INIT);
    const std::stop_callback wake(stop, [this] { curl_multi_wakeup(multi_); });
    while (!stop.stop_requested()) {
      int count = 0;
      if (curl_multi_perform(multi_, &count) != CURLM_OK) return ErrorFor(CURLE_FAILED_INIT);
      if (const CURLMsg* ended = curl_multi_info_read(multi_, &count)) {
        if (ended->data.result != CURLE_OK) return ErrorFor(ended->data.result);
        curl_easy_getinfo(easy_, CURLINFO_RESPONSE_CODE, &response_.code);
        return std::move(response_);
      }
      const absl::Duration limit =
          response_.code == 0 ? request_.answer_timeout : request_.idle_timeout;
      if (absl::FromChrono(SteadyClock::now() - last_heard_) > limit) {
        return absl::DeadlineExceededError("said nothing for " + ShortDuration(limit));
      }
      curl_multi_poll(multi_, nullptr, 0, kPollMillis, nullptr);
    }
    return ErrorFor(CURLE_WRITE_ERROR);
  }

 private:
  void SetOrigin() {
    const auto set_text = [this](CURLoption option, const std::string& text) {
      if (!text.empty()) curl_easy_setopt(easy_, option, text.c_str());
    };
    set_text(CURLOPT_URL, origin_.url + request_.target);
    set_text(CURLOPT_UNIX_SOCKET_PATH, origin_.unix_socket);
    set_text(CURLOPT_CAINFO, origin_.ca_file);
    set_text(CURLOPT_USERAGENT, origin_.user_agent);
    if (!origin_.use_proxy) curl_easy_setopt(easy_, CURLOPT_PROXY, "");
    curl_easy_setopt(easy_, CURLOPT_CONNECTTIMEOUT_MS, CurlMillis(origin_.connect_timeout));
    if (origin_.connection >= 0) UseConnection();
    if (origin_.aws.scope.empty()) return;
    set_text(CURLOPT_AWS_SIGV4, "aws:amz:" + origin_.aws.scope);
    set_text(CURLOPT_USERNAME, origin_.aws.key_id);
    set_text(CURLOPT_PASSWORD, origin_.aws.secret);
  }

  void UseConnection() {
    const curl_opensocket_callback open = [](void* self, curlsocktype, curl_sockaddr*) {
      return static_cast<Transfer*>(self)->origin_.connection;
    };
    const curl_sockopt_callback skip_connect = [](void*, curl_socket_t, curlsocktype) {
      return CURL_SOCKOPT_ALREADY_CONNECTED;
    };
    const curl_closesocket_callback leave_open = [](void*, curl_socket_t) { return 0; };
    curl_easy_setopt(easy_, CURLOPT_OPENSOCKETFUNCTION, open);
    curl_easy_setopt(easy_, CURLOPT_OPENSOCKETDATA, this);
    curl_easy_setopt(easy_, CURLOPT_SOCKOPTFUNCTION, skip_connect);
    curl_easy_setopt(easy_, CURLOPT_CLOSESOCKETFUNCTION, leave_open);
  }

  void SetRequest() {
    const auto add_header = [this](const std::string& header) {
      headers_ = curl_slist_append(headers_, header.c_str());
    };
    // This stops curl from waiting for "100 Continue" before it sends a large body. A signed
    // request goes without it, because curl would sign a header that it does not send.
    if (origin_.aws.scope.empty()) add_header("Expect:");
    add_header(absl::StrCat("Content-Type: ", request_.content_type));
    std::ranges::for_each(request_.headers, add_header);
    curl_easy_setopt(easy_, CURLOPT_HTTPHEADER, headers_);
    // Newer releases of curl refuse to sign a path that they may not normalise.
    if (origin_.aws.scope.empty()) curl_easy_setopt(easy_, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy_, CURLOPT_TIMEOUT_MS, CurlMillis(request_.total_timeout));
    curl_easy_setopt(easy_, CURLOPT_CUSTOMREQUEST, request_.method);
    if (absl::string_view(request_.method) != "POST" && request_.body.empty()) return;
    curl_easy_setopt(easy_, CURLOPT_POSTFIELDSIZE, static_cast<long>(request_.body.size()));
    curl_easy_setopt(easy_, CURLOPT_POSTFIELDS, request_.body.data());
  }

  template <bool (Transfer::*kHandler)(absl::string_view)>
  static size_t Forward(char* data, size_t, size_t size, void* self) {
    auto* transfer = static_cast<Transfer*>(self);
    const bool go_on = (transfer->*kHandler)(absl::string_view(data, size));
    transfer->last_heard_ = SteadyClock::now();
    return go_on ? size : CURL_WRITEFUNC_ERROR;
  }

  bool OnHeader(absl::string_view line) {
    if (line != "\r\n") return true;
    curl_easy_getinfo(easy_, CURLINFO_RESPONSE_CODE, &response_.code);
    return OnBody("");
  }

  bool OnBody(absl::string_view piece) {
    if (request_.on_body && response_.code / 100 == 2) return request_.on_body(piece);
    absl::StrAppend(&response_.body, piece);
    return !body_is_too_large();
  }

  bool body_is_too_large() const { return response_.body.size() > kMaxBodyMib << 20; }

  absl::Status ErrorFor(CURLcode code) const {
    if (body_is_too_large()) {
      return absl::DataLossError(absl::StrCat("the reply is over ", kMaxBodyMib, " MiB"));
    }
    if (code == CURLE_WRITE_ERROR) return absl::CancelledError("the request was abandoned");
    if (origin_.unix_socket.empty() && *detail_ != '\0') {
      return absl::UnavailableError(Printable(detail_));
    }
    // For a Unix socket, curl's detail would name a host and a port that were never dialled.
    long os_error = 0;
    curl_easy_getinfo(easy_, CURLINFO_OS_ERRNO, &os_error);
    return absl::UnavailableError(os_error != 0
                                      ? std::generic_category().message(static_cast<int>(os_error))
                                      : curl_easy_strerror(code));
  }

  const HttpOrigin& origin_;
  const HttpClientRequest& request_;
  CURL* const easy_ = NewEasyHandle();
  CURLM* const multi_ = curl_multi_init();
  curl_slist* headers_ = nullptr;
  char detail_[CURL_ERROR_SIZE] = {};
  SteadyClock::time_point last_heard_ = SteadyClock::now();
  HttpClientResponse response_;
};

}  // namespace

absl::StatusOr<HttpClientResponse> SendHttp(const HttpOrigin& origin,
                                            const HttpClientRequest& request,
                                            const std::stop_token& stop) {
  return Transfer(origin, request).Perform(stop);
}

absl::StatusOr<std::vector<std::string>> FetchCertificates(const HttpOrigin& origin,
                                                           const std::stop_token& stop) {
  const HttpClientRequest unsent;
  Transfer transfer(origin, unsent);
  curl_easy_setopt(transfer.easy(), CURLOPT_CONNECT_ONLY, 1L);
  curl_easy_setopt(transfer.easy(), CURLOPT_SSL_VERIFYPEER, 0L);
  curl_easy_setopt(transfer.easy(), CURLOPT_SSL_VERIFYHOST, 0L);
  curl_easy_setopt(transfer.easy(), CURLOPT_CERTINFO, 1L);
  RETURN_IF_ERROR(transfer.Perform(stop).status());
  curl_certinfo* chain = nullptr;
  curl_easy_getinfo(transfer.easy(), CURLINFO_CERTINFO, &chain);
  std::vector<std::string> certificates;
  for (int index = 0; chain != nullptr && index < chain->num_of_certs; ++index) {
    for (const curl_slist* fact = chain->certinfo[index]; fact != nullptr; fact = fact->next) {
      absl::string_view text = fact->data;
      if (absl::ConsumePrefix(&text, "Cert:")) certificates.emplace_back(text);
    }
  }
  return certificates;
}

std::string UrlEscape(absl::string_view text, absl::string_view also_keep) {
  std::string escaped;
  for (const char c : text) {
    if (absl::ascii_isalnum(c) || absl::StrContains("-._~", c) || absl::StrContains(also_keep, c)) {
      escaped += c;
    } else {
      absl::StrAppendFormat(&escaped, "%%%02X", static_cast<unsigned char>(c));
    }
  }
  return escaped;
}

}  // namespace berth
