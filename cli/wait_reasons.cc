#include "cli/wait_reasons.h"

#include "absl/time/clock.h"
#include "cli/format.h"
#include "cli/terminal.h"

namespace berth::cli {
namespace {

// An explanation examines every instance, so the requests for one back off.
constexpr absl::Duration kShortestPause = absl::Milliseconds(250);
constexpr absl::Duration kLongestPause = absl::Seconds(10);

// Returns the verdict and causes without the text, whose times and counts change all the time.
std::string Gist(const v1::Explanation& explanation) {
  std::string gist = explanation.verdict();
  for (const v1::GroupFinding& finding : explanation.groups()) {
    absl::StrAppend(&gist, " ", finding.group(), "=", finding.cause());
  }
  return gist;
}

bool IsWait(const std::string& verdict) {
  return verdict == "NEVER_FITS" || verdict == "FULL" || verdict == "CAPACITY_COMING" ||
         verdict == "HELD";
}

}  // namespace

WaitReasons::WaitReasons(const v1::Explanation& told)
    : told_(Gist(told)), pause_(kShortestPause), ask_at_(absl::Now() + pause_) {}

void WaitReasons::Update(Session& session, const std::string& id, const std::stop_token& stop) {
  if (absl::Now() < ask_at_) return;
  pause_ = std::min(pause_ * 1.5, kLongestPause);
  ask_at_ = absl::Now() + pause_;
  v1::ExplainRequest request;
  request.set_id(id);
  const auto response = session.Call<v1::ExplainResponse>(request, stop);
  // The caller's own calls report an error that matters.
  if (!response.ok() || !IsWait(response->explanation().verdict())) return;
  v1::Explanation explanation = response->explanation();
  std::string gist = Gist(explanation);
  if (gist == told_) return;
  told_ = std::move(gist);
  explanation.clear_timeline();
  PrintError(RenderExplanation(explanation));
}

}  // namespace berth::cli
