#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <stop_token>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/mutex.h"
#include "server/modules/webhooks/sender.h"

namespace berth::webhooks {

// Signs requests and posts them. It adds a thread whenever none is idle, so a receiver that hangs
// delays no other. The dispatcher's limit on requests in flight bounds the number of threads.
class HttpSender final : public Sender {
 public:
  static constexpr absl::Duration kMaxRequestTime = absl::Seconds(15);

  // `report` is called on any thread. Destroying the sender abandons its requests unreported.
  explicit HttpSender(std::function<void(Attempt)> report) : report_(std::move(report)) {}

  // Only one thread may call this.
  void Send(Request request) override;

 private:
  void Work(const std::stop_token& stop);

  const std::function<void(Attempt)> report_;
  Mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<Request> waiting_ ABSL_GUARDED_BY(mutex_);
  size_t unfinished_ ABSL_GUARDED_BY(mutex_) = 0;  // The requests that wait or are being sent.
  std::vector<std::jthread> threads_;
};

// Checks that the webhooks' files can be used. They are read again for each request, so that a
// secret can be replaced without a reload.
absl::Status CheckFiles(const std::vector<WebhookSpec>& specs);

}  // namespace berth::webhooks
