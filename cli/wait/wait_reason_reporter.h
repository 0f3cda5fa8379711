#pragma once

#include <stop_token>
#include <string>

#include "absl/time/time.h"
#include "berth/v1/explanation.pb.h"
#include "cli/client/api_client.h"

namespace berth::cli {

// Tells someone who waits for a task or a job why it has not started, each time that this changes.
class WaitReasonReporter {
 public:
  // `already_shown` is the explanation that the user has already seen, if any.
  explicit WaitReasonReporter(const v1::Explanation& already_shown = {});

  // This may be called at any rate while `id` waits. It asks the server less and less often.
  void Update(ApiClient& client, const std::string& id, const std::stop_token& stop);

 private:
  std::string shown_key_;
  absl::Duration pause_;
  absl::Time ask_at_;
};

}  // namespace berth::cli
