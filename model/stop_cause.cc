#include "model/stop_cause.h"

#include <algorithm>
#include <array>
#include <optional>

#include "absl/strings/strip.h"

namespace berth {
namespace {

// The place of an argument in a sentence.
constexpr absl::string_view kGap = "{}";

struct Wording {
  StopCause::Kind kind;
  StopCode code;
  absl::string_view sentence;
};

// Clients and users' retry rules match on these sentences, so they must not change. A stored
// sentence is classified by the first row of its code that matches, so kUserRequest takes all of
// its code.
constexpr auto kWordings = std::to_array<Wording>({
    {StopCause::kNone, StopCode::kNone, ""},

    {StopCause::kUserRequest, StopCode::kUserInitiated, "{}"},
    {StopCause::kRunTimeLimit, StopCode::kUserInitiated,
     "Timeout: the task reached its run time limit of {}"},
    {StopCause::kJobEnding, StopCode::kUserInitiated, "Its job is ending: {}"},
    {StopCause::kInstanceDeregistered, StopCode::kUserInitiated,
     "Its instance, {}, was deregistered"},

    {StopCause::kWaitTimeLimit, StopCode::kFailedToStart,
     "TaskFailedToStart: {} after waiting {}. {}"},
    {StopCause::kFailedToStart, StopCode::kFailedToStart, "{}"},

    {StopCause::kEssentialContainerExited, StopCode::kEssentialContainerExited, "{}"},

    {StopCause::kOutcomeUnknown, StopCode::kInfrastructureHealth,
     "It ended after the backup that the store was restored from, and its outcome is not known"},
    {StopCause::kStartedAfterBackup, StopCode::kInfrastructureHealth,
     "It was started on {} after the backup that the store was restored from, and is left alone "
     "there"},
    {StopCause::kGpuFailed, StopCode::kInfrastructureHealth, "GPU {} on {} failed: {}"},
    {StopCause::kJobInstanceLost, StopCode::kInfrastructureHealth, "Its instance was lost for {}"},
    {StopCause::kMachineRejoined, StopCode::kInfrastructureHealth,
     "Its machine has come back as a new instance"},
    {StopCause::kMachineHasOtherInstance, StopCode::kInfrastructureHealth,
     "Its machine has another instance"},
    {StopCause::kMachineVanished, StopCode::kInfrastructureHealth, "Its machine, {}, has gone: {}"},
    {StopCause::kHostFailure, StopCode::kInfrastructureHealth, "{}"},

    {StopCause::kUnhealthy, StopCode::kServiceSchedulerInitiated,
     "Task failed container health checks"},
    {StopCause::kScaling, StopCode::kServiceSchedulerInitiated,
     "Scaling activity initiated by (deployment {})"},
    {StopCause::kInstanceDraining, StopCode::kServiceSchedulerInitiated,
     "Its instance, {}, is draining"},
    {StopCause::kDrainForced, StopCode::kServiceSchedulerInitiated,
     "The drain of {} was forced at its deadline"},
    {StopCause::kConstraintsUnmet, StopCode::kServiceSchedulerInitiated,
     "Its instance, {}, no longer matches its constraints"},
    {StopCause::kMovedForDaemon, StopCode::kServiceSchedulerInitiated,
     "It was moved to make room for daemon {}"},
    {StopCause::kLostAndReplaced, StopCode::kServiceSchedulerInitiated,
     "Its instance was lost, and the task was replaced"},
    {StopCause::kServiceDeleted, StopCode::kServiceSchedulerInitiated, "Its service was deleted"},
    {StopCause::kMachineTerminated, StopCode::kServiceSchedulerInitiated,
     "Its machine, {}, was terminated: {}"},
    {StopCause::kOtherSchedulerStop, StopCode::kServiceSchedulerInitiated, "{}"},
});

static_assert(std::ranges::all_of(kWordings, [](const Wording& row) {
  return &row == &kWordings.at(row.kind);  // A kind's number is the index of its row.
}));

// The reverse of StopCause::Text. Returns nothing if `text` is not a sentence of this kind.
std::optional<StopCause> ParseAs(StopCause::Kind kind, absl::string_view text) {
  StopCause cause(kind);
  absl::string_view rest = kWordings[kind].sentence;
  for (size_t gap = rest.find(kGap); gap != rest.npos; gap = rest.find(kGap)) {
    if (!absl::ConsumePrefix(&text, rest.substr(0, gap))) return std::nullopt;
    rest.remove_prefix(gap + kGap.size());
    const size_t next_gap = rest.find(kGap);
    const size_t end =
        next_gap == rest.npos ? text.rfind(rest) : text.find(rest.substr(0, next_gap));
    if (end == text.npos) return std::nullopt;
    cause.arguments.emplace_back(text.substr(0, end));
    text.remove_prefix(end);
  }
  return text == rest ? std::optional(cause) : std::nullopt;
}

StopCause ClassifyStop(StopCode code, absl::string_view text, bool past_run_limit) {
  if (code == StopCode::kUserInitiated && past_run_limit) {
    if (auto timeout = ParseAs(StopCause::kRunTimeLimit, text)) return *timeout;
  }
  for (const Wording& row : kWordings) {
    if (row.code != code) continue;
    if (auto cause = ParseAs(row.kind, text)) return *cause;
  }
  return {};
}

}  // namespace

absl::string_view NameOf(StopCode code) {
  switch (code) {
    case StopCode::kFailedToStart:
      return "TaskFailedToStart";
    case StopCode::kEssentialContainerExited:
      return "EssentialContainerExited";
    case StopCode::kUserInitiated:
      return "UserInitiated";
    case StopCode::kInfrastructureHealth:
      return "InfrastructureHealth";
    case StopCode::kServiceSchedulerInitiated:
      return "ServiceSchedulerInitiated";
    case StopCode::kNone:
      break;
  }
  return "";
}

StopCause StopCause::Decode(const store::v1::Task& record, bool past_run_limit) {
  const int32_t kind = record.stop_cause();
  if (kind <= kNone || kind >= std::ssize(kWordings)) {
    return ClassifyStop(static_cast<StopCode>(record.stop_code()), record.stop_reason(),
                        past_run_limit);
  }
  StopCause cause(static_cast<Kind>(kind));
  cause.arguments.assign(record.stop_arguments().begin(), record.stop_arguments().end());
  if (kWordings[kind].sentence == kGap) cause.arguments = {record.stop_reason()};
  return cause;
}

// The code and the sentence are written too, for a server of another version that takes the lead
// during a rolling upgrade.
void StopCause::Encode(store::v1::Task& record) const {
  if (kind == kNone) return;
  record.set_stop_cause(kind);
  record.set_stop_code(static_cast<int32_t>(code()));
  record.set_stop_reason(Text());
  if (kWordings[kind].sentence == kGap) return;
  for (const std::string& argument : arguments) record.add_stop_arguments(argument);
}

StopCode StopCause::code() const { return kWordings[kind].code; }

std::string StopCause::Text() const {
  std::string text;
  absl::string_view rest = kWordings[kind].sentence;
  for (const std::string& argument : arguments) {
    const size_t gap = rest.find(kGap);
    if (gap == rest.npos) break;
    absl::StrAppend(&text, rest.substr(0, gap), argument);
    rest.remove_prefix(gap + kGap.size());
  }
  absl::StrAppend(&text, rest);
  return text;
}

}  // namespace berth
