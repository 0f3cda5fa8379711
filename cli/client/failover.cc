#include "cli/client/failover.h"

#include <google/protobuf/message.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "protocol/error_cause.h"

namespace berth::cli {
namespace {

constexpr std::array<absl::string_view, 11> kReadOnlyVerbs{
    "Describe", "Explain", "Filter",    "Get",    "List", "Map",
    "Resolve",  "Stream",  "Summarize", "Survey", "Watch"};

absl::Status UnknownOutcome(const std::string& server, const absl::Status& why) {
  return absl::UnavailableError(absl::StrCat(
      "the call to ", server, " failed (", why.message(), "). It may have taken effect, so it was ",
      "not sent to another server; check before you run the command again"));
}

}  // namespace

bool IsIdempotent(const google::protobuf::Message& request) {
  const google::protobuf::Descriptor& type = *request.GetDescriptor();
  const google::protobuf::FieldDescriptor* token = type.FindFieldByName("client_token");
  if (token != nullptr) return !request.GetReflection()->GetString(request, token).empty();
  return std::ranges::any_of(
      kReadOnlyVerbs, [&](absl::string_view verb) { return absl::StartsWith(type.name(), verb); });
}

absl::Status CallWithFailover(ServerRing& ring, bool is_idempotent,
                              absl::FunctionRef<CallAttempt()> attempt) {
  const size_t count = ring.servers().size();
  std::vector<std::string> unreached;
  // An error from a server that was reached is more useful than the news that another is down.
  absl::Status refusal;
  bool was_lost = false;
  for (size_t left = count; left > 0; --left) {
    const std::string& server = ring.current();
    auto [status, stage] = attempt();
    const bool has_failed = absl::IsUnavailable(status);
    if (!has_failed || stage == CallAttempt::kStreaming) ring.RecordSuccess();
    if (!has_failed || count == 1) return status;
    ring.Advance();
    if (stage == CallAttempt::kStreaming) return status;
    if (stage == CallAttempt::kNotSent) {
      unreached.emplace_back(status.message());
      continue;
    }
    refusal = status;
    if (HasErrorCause(status, kKeysUncheckedCause)) return status;
    if (HasErrorCause(status, kNoLeaderCause)) continue;
    if (!is_idempotent) return UnknownOutcome(server, status);
    if (stage == CallAttempt::kTimedOut) return status;
    // The lost server may have been the leader that this one forwarded to, so every server gets one
    // more try, including this one.
    if (!std::exchange(was_lost, true)) left = count + 1;
  }
  if (!refusal.ok()) return refusal;
  return absl::UnavailableError(absl::StrCat(
      "none of the ", count, " servers can be reached: ", absl::StrJoin(unreached, "; ")));
}

}  // namespace berth::cli
