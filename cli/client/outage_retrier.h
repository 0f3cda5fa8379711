#pragma once

#include <stop_token>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace berth::cli {

inline constexpr absl::Duration kRetryInterval = absl::Milliseconds(250);

// Paces the retries of a command while the server is unavailable. It tells the user once when the
// outage begins, and once when it ends.
class OutageRetrier {
 public:
  // Sleeps and returns true if the call should be retried. Returns false if `status` is not a
  // temporary failure, or if a stop was requested.
  bool ShouldRetry(const absl::Status& status, const std::stop_token& stop);
  void End();

  absl::Duration length() const;

 private:
  absl::Time began_ = absl::InfiniteFuture();
};

}  // namespace berth::cli
