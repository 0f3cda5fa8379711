#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "berth/config/v1/config.pb.h"
#include "server/config/event_pattern.h"

namespace berth {

// Where a webhook's requests go, and the files that sending one needs.
struct WebhookTarget {
  std::string url;   // It may hold a secret, so it must reach no log, error or metric.
  std::string host;  // The same goes for this part of it.
  std::string secret_file;
  std::string ca_file;
};

// A webhook of the config, after it has been checked.
struct WebhookSpec {
  std::string name;
  WebhookTarget target;
  EventPattern pattern;
  bool as_text = false;
};

// Reads no file.
absl::StatusOr<std::vector<WebhookSpec>> WebhooksFromConfig(const config::v1::ServerConfig& config);

}  // namespace berth
