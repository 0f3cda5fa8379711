#include "agent/docker_api/http.h"

#include <curl/curl.h>

#include <chrono>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/text.h"

namespace berth::agent {
namespace {

using SteadyClock = std::chrono::steady_clock;

constexpr size_t kMaxBodyBytes = size_t{64} << 20;
constexpr int kPollMillis = 250;

class Transfer {
 public:
  Transfer(const std::string& socket_path, const HttpRequest& request)
      : socket_path_(socket_path), request_(request) {
    AddHeader("Expect:");
    AddHeader(absl::StrCat("Content-Type: ", request.content_type));
    for (const std::string& header : request.headers) AddHeader(header);
    curl_easy_setopt(easy_, CURLOPT_HTTPHEADER, headers_);
    curl_easy_setopt(easy_, CURLOPT_UNIX_SOCKET_PATH, socket_path.c_str());
    curl_easy_setopt(easy_, CURLOPT_URL, ("http://docker" + request.target).c_str());
    curl_easy_setopt(easy_, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy_, CURLOPT_PROXY, "");
    curl_easy_setopt(easy_, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy_, CURLOPT_CUSTOMREQUEST, request.method);
    if (absl::string_view(request.method) == "POST") {
      curl_easy_setopt(easy_, CURLOPT_POSTFIELDSIZE, static_cast<long>(request.body.size()));
      curl_easy_setopt(easy_, CURLOPT_POSTFIELDS, request.body.data());
    }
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

  // This uses libcurl's multi interface, because only that can be woken immediately by a stop.
  absl::StatusOr<HttpResponse> Perform(const std::stop_token& stop) {
    if (curl_multi_add_handle(multi_, easy_) != CURLM_OK) return Failure(CURLE_FAILED_INIT);
    const std::stop_callback wake(stop, [this] { curl_multi_wakeup(multi_); });
    while (!stop.stop_requested()) {
      int count = 0;
      if (curl_multi_perform(multi_, &count) != CURLM_OK) return Failure(CURLE_FAILED_INIT);
      if (const CURLMsg* ended = curl_multi_info_read(multi_, &count)) {
        if (ended->data.result != CURLE_OK) return Failure(ended->data.result);
        return std::move(response_);
      }
      const absl::Duration timeout =
          response_.code == 0 ? request_.answer_timeout : request_.idle_timeout;
      if (absl::FromChrono(SteadyClock::now() - last_heard_) > timeout) {
        return absl::DeadlineExceededError(
            absl::StrCat("the Docker engine said nothing for ", ShortDuration(timeout)));
      }
      curl_multi_poll(multi_, nullptr, 0, kPollMillis, nullptr);
    }
    return Failure(CURLE_WRITE_ERROR);
  }

 private:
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
    return response_.body.size() <= kMaxBodyBytes;
  }

  void AddHeader(const std::string& header) {
    headers_ = curl_slist_append(headers_, header.c_str());
  }

  absl::Status Failure(CURLcode code) const {
    if (code == CURLE_WRITE_ERROR) return absl::CancelledError("the request was abandoned");
    long os_error = 0;
    curl_easy_getinfo(easy_, CURLINFO_OS_ERRNO, &os_error);
    return absl::UnavailableError(
        absl::StrCat("cannot talk to the Docker engine at ", Printable(socket_path_), ": ",
                     os_error != 0 ? std::generic_category().message(static_cast<int>(os_error))
                                   : curl_easy_strerror(code)));
  }

  const std::string& socket_path_;
  const HttpRequest& request_;
  CURL* const easy_ = curl_easy_init();
  CURLM* const multi_ = curl_multi_init();
  curl_slist* headers_ = nullptr;
  SteadyClock::time_point last_heard_ = SteadyClock::now();
  HttpResponse response_;
};

}  // namespace

absl::StatusOr<HttpResponse> SendHttpRequest(const std::string& socket_path,
                                             const HttpRequest& request,
                                             const std::stop_token& stop) {
  [[maybe_unused]] static const CURLcode initialised = curl_global_init(CURL_GLOBAL_DEFAULT);
  return Transfer(socket_path, request).Perform(stop);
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

}  // namespace berth::agent
