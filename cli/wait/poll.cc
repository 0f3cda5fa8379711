#include "cli/wait/poll.h"

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/backoff.h"
#include "base/waiting.h"
#include "berth/v1/explanation.pb.h"
#include "cli/client/outage_retrier.h"
#include "cli/framework/signals.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

constexpr absl::Duration kShortestCheckPause = absl::Milliseconds(100);
// An explanation examines every instance, so the requests for one back off.
constexpr Backoff kStallBackoff{.first = absl::Seconds(1), .longest = absl::Seconds(30)};
constexpr size_t kMaxExplained = 10;

// Prints what blocks progress. A blocker is printed once for as long as it lasts.
class BlockerReporter {
 public:
  void Show(ApiClient& client, std::span<const std::string> ids, const std::stop_token& stop) {
    absl::flat_hash_set<std::string> current;
    for (const std::string& id : ids.first(std::min(ids.size(), kMaxExplained))) {
      v1::ExplainRequest request;
      request.set_id(id);
      const auto response = client.Call<v1::ExplainResponse>(request, stop);
      // An error is ignored here. If it lasts, the next check reports it.
      if (!response.ok()) return;
      const v1::Explanation& explanation = response->explanation();
      bool any_new = false;
      for (const std::string& blocker : explanation.blockers()) {
        const std::string key = id + ChangeKey(blocker);
        current.insert(key);
        if (shown_.contains(key)) continue;
        any_new = true;
        PrintError(absl::StrCat("  - ", Wrapped(Printable(blocker), 4), "\n"));
      }
      if (any_new && !explanation.remedy().empty()) {
        PrintError(absl::StrCat("  ", Wrapped(Printable(explanation.remedy()), 2), "\n"));
      }
    }
    shown_ = std::move(current);
  }

 private:
  // Returns `blocker` without its durations, so that the passing of time does not count as a
  // change.
  static std::string ChangeKey(const std::string& blocker) {
    std::string key;
    for (const absl::string_view word : absl::StrSplit(blocker, absl::ByAnyChar(" ,.;()"))) {
      const bool is_time = !word.empty() && absl::ascii_isdigit(word[0]) &&
                           word.find_first_not_of("0123456789dhms") == word.npos &&
                           !absl::ascii_isdigit(word.back());
      if (!is_time) absl::StrAppend(&key, " ", word);
    }
    return key;
  }

  absl::flat_hash_set<std::string> shown_;
};

}  // namespace

CommandResult PollUntilDone(
    ApiClient& client,
    absl::FunctionRef<absl::StatusOr<WaitProgress>(const std::stop_token&)> check,
    absl::string_view interrupt_message) {
  const std::stop_token stop = StopOnSignal();
  OutageRetrier outage;
  BlockerReporter blockers;
  std::string shown;
  absl::Duration poll = kShortestCheckPause;
  absl::Duration stall = kStallBackoff.first;
  absl::Time explain_at = absl::InfiniteFuture();
  do {
    const absl::StatusOr<WaitProgress> progress = check(stop);
    if (outage.ShouldRetry(progress.status(), stop)) continue;
    if (stop.stop_requested()) break;
    RETURN_IF_ERROR(progress.status());
    outage.End();

    poll = kPollBackoff.After(poll);
    if (progress->line != shown) {
      shown = progress->line;
      if (!shown.empty()) PrintNote(shown);
      poll = kShortestCheckPause;
      stall = kStallBackoff.first;
      explain_at = absl::Now() + stall;
    }
    if (progress->exit_code) return *progress->exit_code;
    if (absl::Now() >= explain_at) {
      blockers.Show(client, progress->to_explain, stop);
      stall = kStallBackoff.After(stall);
      explain_at = absl::Now() + stall;
    }
  } while (Sleep(poll, stop));
  PrintNote(interrupt_message);
  return kInterrupted;
}

}  // namespace berth::cli
