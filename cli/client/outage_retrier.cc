#include "cli/client/outage_retrier.h"

#include <algorithm>

#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/waiting.h"
#include "cli/output/terminal.h"
#include "protocol/error_cause.h"

namespace berth::cli {

bool OutageRetrier::ShouldRetry(const absl::Status& status, const std::stop_token& stop) {
  if (!absl::IsUnavailable(status) && !absl::IsResourceExhausted(status)) return false;
  if (began_ == absl::InfiniteFuture()) {
    began_ = absl::Now();
    const bool is_lost = absl::IsUnavailable(status) && !HasErrorCause(status, kPausedCause);
    PrintNote(
        "berth: ",
        is_lost ? "lost the connection to the server" : absl::StripSuffix(status.message(), "."),
        "; trying again");
  }
  return Sleep(kRetryInterval, stop);
}

void OutageRetrier::End() {
  if (began_ == absl::InfiniteFuture()) return;
  PrintNote("berth: the server is back after ", ShortDuration(length()));
  began_ = absl::InfiniteFuture();
}

absl::Duration OutageRetrier::length() const {
  return std::max(absl::Now() - began_, absl::ZeroDuration());
}

}  // namespace berth::cli
