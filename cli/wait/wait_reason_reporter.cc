#include "cli/wait/wait_reason_reporter.h"

#include "absl/time/clock.h"
#include "base/backoff.h"
#include "cli/output/format.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

// An explanation examines every instance, so the requests for one back off.
constexpr Backoff kExplainBackoff{
    .first = absl::Milliseconds(250), .longest = absl::Seconds(10), .factor = 1.5};

// Returns the verdict and causes without the text, whose times and counts change all the time.
std::string ChangeKey(const v1::Explanation& explanation) {
  std::string key = explanation.verdict();
  for (const v1::GroupFinding& finding : explanation.groups()) {
    absl::StrAppend(&key, " ", finding.group(), "=", finding.cause());
  }
  return key;
}

bool IsWait(const std::string& verdict) {
  return verdict == "NEVER_FITS" || verdict == "FULL" || verdict == "CAPACITY_COMING" ||
         verdict == "HELD";
}

}  // namespace

WaitReasonReporter::WaitReasonReporter(const v1::Explanation& already_shown)
    : shown_key_(ChangeKey(already_shown)),
      pause_(kExplainBackoff.first),
      ask_at_(absl::Now() + pause_) {}

void WaitReasonReporter::Update(ApiClient& client, const std::string& id,
                                const std::stop_token& stop) {
  if (absl::Now() < ask_at_) return;
  pause_ = kExplainBackoff.After(pause_);
  ask_at_ = absl::Now() + pause_;
  v1::ExplainRequest request;
  request.set_id(id);
  const auto response = client.Call<v1::ExplainResponse>(request, stop);
  // The caller's own calls report an error that matters.
  if (!response.ok() || !IsWait(response->explanation().verdict())) return;
  v1::Explanation explanation = response->explanation();
  std::string key = ChangeKey(explanation);
  if (key == shown_key_) return;
  shown_key_ = std::move(key);
  explanation.clear_timeline();
  PrintError(RenderExplanation(explanation));
}

}  // namespace berth::cli
