#include "server/modules/webhooks/http_sender.h"

#include <string>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/crypto.h"
#include "base/http/http_client.h"
#include "base/status.h"
#include "base/text_file.h"
#include "server/config/listen_address.h"
#include "server/modules/webhooks/signature.h"
#include "server/rpc/errors.h"

namespace berth::webhooks {
namespace {

absl::StatusOr<std::string> ReadSigningKey(const std::string& file) {
  absl::StatusOr<std::string> key = ReadTextFile(file);
  if (key.ok()) key = KeyOfSecret(*key);
  return key.ok() ? key : InvalidParameter("secretFile", key.status().message());
}

absl::Status CheckFilesOf(const WebhookTarget& target) {
  if (!target.secret_file.empty()) RETURN_IF_ERROR(ReadSigningKey(target.secret_file).status());
  if (target.ca_file.empty()) return absl::OkStatus();
  const absl::StatusOr<std::string> pem = ReadTextFile(target.ca_file);
  if (!pem.ok()) return InvalidParameter("caFile", pem.status().message());
  if (HasCertificate(*pem)) return absl::OkStatus();
  return InvalidParameter("caFile", "the file holds no certificate in PEM");
}

// curl's errors name the host, and some services put the secret in that part of their URLs.
absl::Status WithoutHost(const absl::Status& error, absl::string_view host) {
  host = absl::StripSuffix(absl::StripPrefix(host, "["), "]");
  return {error.code(), absl::StrReplaceAll(error.message(), {{host, "the receiver"}})};
}

absl::StatusOr<int> SignAndPost(const Request& request, const std::stop_token& stop) {
  const WebhookTarget& target = request.target;
  ASSIGN_OR_RETURN(const std::string key, target.secret_file.empty()
                                              ? request.derived_key
                                              : ReadSigningKey(target.secret_file));
  const HttpOrigin origin{.url = target.url,
                          .use_proxy = !IsLoopback(target.host).value_or(false),
                          .ca_file = target.ca_file,
                          .user_agent = "berth/" BERTH_VERSION};
  const HttpClientRequest post{
      .method = "POST",
      .body = request.body,
      .headers = SignedHeaders(key, request.event_id, absl::Now(), request.body),
      .total_timeout = HttpSender::kMaxRequestTime,
      .on_body = [](absl::string_view /*unused*/) { return true; }};
  const absl::StatusOr<HttpClientResponse> response = SendHttp(origin, post, stop);
  if (!response.ok()) return WithoutHost(response.status(), target.host);
  return static_cast<int>(response->code);
}

}  // namespace

void HttpSender::Send(Request request) {
  const MutexLock lock(mutex_);
  waiting_.push_back(std::move(request));
  if (++unfinished_ > threads_.size())
    threads_.emplace_back([this](const std::stop_token& stop) { Work(stop); });
  posted_.notify_one();
}

void HttpSender::Work(const std::stop_token& stop) {
  MutexLock lock(mutex_);
  const auto has_work = [this]()
                            ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return !waiting_.empty(); };
  while (posted_.wait(lock, stop, has_work) && !stop.stop_requested()) {
    const Request request = std::move(waiting_.front());
    waiting_.pop_front();
    lock.Unlock();
    Attempt attempt{request.webhook, request.event_number, SignAndPost(request, stop)};
    if (!stop.stop_requested()) report_(std::move(attempt));
    lock.Lock();
    --unfinished_;
  }
}

absl::Status CheckFiles(const std::vector<WebhookSpec>& specs) {
  for (const WebhookSpec& spec : specs) {
    if (const absl::Status status = CheckFilesOf(spec.target); !status.ok())
      return InvalidParameter("webhook " + spec.name, status.message());
  }
  return absl::OkStatus();
}

}  // namespace berth::webhooks
