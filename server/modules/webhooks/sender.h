#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "server/config/webhook_settings.h"

namespace berth::webhooks {

// One POST of one event.
struct Request {
  std::string webhook;
  uint64_t event_number = 0;
  std::string event_id;
  std::string body;
  WebhookTarget target;
  // The key that signs the request, unless the target has a secret file.
  absl::StatusOr<std::string> derived_key = std::string();
};

// What came of a Request.
struct Attempt {
  std::string webhook;
  uint64_t event_number = 0;
  // The answer's HTTP status, or why there was no answer. The error names no part of the URL.
  absl::StatusOr<int> http_status;
};

// The engine's way to the webhooks' receivers.
class Sender {
 public:
  virtual ~Sender() = default;

  // Does not block, and lets no request wait for another. Each request leads to one call of
  // Dispatcher::OnAttempt, in a later turn.
  virtual void Send(Request request) = 0;
};

}  // namespace berth::webhooks
