#include "model/stop_cause.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>

namespace berth {
namespace {

// The place of an argument in a sentence.
constexpr absl::string_view kGap = "{}";

struct Wording {
  StopCause::Kind kind;
  StopCode code;
  absl::string_view sentence;
  // If this is set, the sentence follows ECS's "Host EC2 (instance ID) stopped." or "terminated."
  absl::string_view host_was;
};

// Clients and users' retry rules match on these sentences. Where ECS has words for a cause, the
// sentence begins with them.
constexpr auto kWordings = std::to_array<Wording>({
    {StopCause::kNone, StopCode::kNone, ""},
    {StopCause::kUserRequest, StopCode::kUserInitiated, "{}"},
    {StopCause::kRunTimeLimit, StopCode::kUserInitiated,
     "Timeout: the task reached its run time limit of {}"},
    {StopCause::kJobEnding, StopCode::kUserInitiated, "Its job is ending: {}"},
    {StopCause::kInstanceDeregistered, StopCode::kUserInitiated,
     "Container instance deregistration forced by user ({})"},
    {StopCause::kWaitTimeLimit, StopCode::kFailedToStart,
     "TaskFailedToStart: {} after waiting {}. {}"},
    {StopCause::kFailedToStart, StopCode::kFailedToStart, "{}"},
    {StopCause::kEssentialContainerExited, StopCode::kEssentialContainerExited, "{}"},
    {StopCause::kOutcomeUnknown, StopCode::kInfrastructureHealth,
     "It ended after the backup that the store was restored from, and its outcome is not known"},
    {StopCause::kStartedAfterBackup, StopCode::kInfrastructureHealth,
     "It was started on {} after the backup that the store was restored from, and is left alone "
     "there"},
    {StopCause::kGpuFailed, StopCode::kInfrastructureHealth, "GPU {} on {} failed: {}", "stopped"},
    {StopCause::kJobInstanceLost, StopCode::kInfrastructureHealth, "Its instance was lost for {}",
     "terminated"},
    {StopCause::kMachineRejoined, StopCode::kInfrastructureHealth,
     "Its machine has come back as a new instance", "stopped"},
    {StopCause::kMachineHasOtherInstance, StopCode::kInfrastructureHealth,
     "Its machine has another instance", "terminated"},
    {StopCause::kMachineVanished, StopCode::kInfrastructureHealth, "Its machine, {}, has gone: {}",
     "terminated"},
    {StopCause::kHostFailure, StopCode::kInfrastructureHealth, "{}", "stopped"},
    {StopCause::kUnhealthy, StopCode::kServiceSchedulerInitiated,
     "Task failed container health checks{}"},
    {StopCause::kScaling, StopCode::kServiceSchedulerInitiated,
     "Scaling activity initiated by (deployment {})"},
    {StopCause::kInstanceDraining, StopCode::kServiceSchedulerInitiated,
     "Service {}: container instance is in DRAINING state ({})"},
    {StopCause::kDrainForced, StopCode::kServiceSchedulerInitiated,
     "The drain of {} was forced at its deadline", "stopped"},
    {StopCause::kConstraintsUnmet, StopCode::kServiceSchedulerInitiated,
     "Its instance, {}, no longer matches its constraints"},
    {StopCause::kMovedForDaemon, StopCode::kServiceSchedulerInitiated,
     "It was moved to make room for daemon {}"},
    {StopCause::kLostAndReplaced, StopCode::kServiceSchedulerInitiated,
     "Its instance was lost, and the task was replaced", "stopped"},
    {StopCause::kServiceDeleted, StopCode::kServiceSchedulerInitiated, "Its service was deleted"},
    {StopCause::kMachineTerminated, StopCode::kServiceSchedulerInitiated,
     "Its machine, {}, was terminated: {}", "terminated"},
    {StopCause::kOtherSchedulerStop, StopCode::kServiceSchedulerInitiated, "{}"},
    {StopCause::kEngineUnavailable, StopCode::kFailedToStart, "{}"},
    {StopCause::kNotAnswering, StopCode::kServiceSchedulerInitiated,
     "Task failed ELB health checks in ({}): {}"},
    {StopCause::kInterrupted, StopCode::kTerminationNotice, "Its host had an interruption notice",
     "terminated"},
    {StopCause::kStorageExceeded, StopCode::kEssentialContainerExited, "{}"},
});
static_assert(std::ranges::all_of(kWordings, [](const Wording& row) {
  return &row == &kWordings.at(row.kind);  // A kind's number is the index of its row.
}));

// The sentences of Berth 0.1.0, as shell patterns. A record without a known kind gets that of the
// first row that matches and has the record's stop code.
constexpr auto kOldSentences = std::to_array<std::pair<StopCause::Kind, const char*>>({
    {StopCause::kRunTimeLimit, "Timeout: the task reached its run time limit of *"},
    {StopCause::kUserRequest, "*"},
    {StopCause::kWaitTimeLimit, "TaskFailedToStart: * after waiting *"},
    {StopCause::kFailedToStart, "*"},
    {StopCause::kEssentialContainerExited, "*"},
    {StopCause::kOutcomeUnknown, "It ended after the backup *"},
    {StopCause::kStartedAfterBackup, "It was started on * after the backup *"},
    {StopCause::kGpuFailed, "GPU * failed: *"},
    {StopCause::kJobInstanceLost, "Its instance was lost for *"},
    {StopCause::kMachineRejoined, "Its machine has come back as a new instance"},
    {StopCause::kMachineHasOtherInstance, "Its machine has another instance"},
    {StopCause::kMachineVanished, "Its machine, *, has gone: *"},
    {StopCause::kHostFailure, "*"},
    {StopCause::kUnhealthy, "Task failed container health checks"},
    {StopCause::kScaling, "Scaling activity initiated by *"},
    {StopCause::kInstanceDraining, "Its instance, *, is draining"},
    {StopCause::kDrainForced, "The drain of * was forced at its deadline"},
    {StopCause::kConstraintsUnmet, "Its instance, *, no longer matches its constraints"},
    {StopCause::kMovedForDaemon, "It was moved to make room for daemon *"},
    {StopCause::kLostAndReplaced, "Its instance was lost, and the task was replaced"},
    {StopCause::kServiceDeleted, "Its service was deleted"},
    {StopCause::kMachineTerminated, "Its machine, *, was terminated: *"},
    {StopCause::kOtherSchedulerStop, "*"},
    {StopCause::kInterrupted, "*"},
});

StopCause::Kind KindOf(const store::v1::Task& record, bool past_run_limit) {
  if (record.stop_cause() > StopCause::kNone && record.stop_cause() < std::ssize(kWordings)) {
    return static_cast<StopCause::Kind>(record.stop_cause());
  }
  for (const auto& [kind, pattern] : kOldSentences) {
    if (kWordings[kind].code == static_cast<StopCode>(record.stop_code()) &&
        (kind != StopCause::kRunTimeLimit || past_run_limit) &&
        fnmatch(pattern, record.stop_reason().c_str(), 0) == 0) {
      return kind;
    }
  }
  return StopCause::kNone;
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
    case StopCode::kTerminationNotice:
      return "TerminationNotice";
    case StopCode::kNone:
      break;
  }
  return "";
}

StopCause StopCause::Decode(const store::v1::Task& record, bool past_run_limit) {
  StopCause cause;
  cause.kind = KindOf(record, past_run_limit);
  cause.sentence = record.stop_reason();
  return cause;
}

// The code is written too, for a server of another version that takes the lead during a rolling
// upgrade.
void StopCause::Encode(store::v1::Task& record) const {
  if (kind == kNone) return;
  record.set_stop_cause(kind);
  record.set_stop_code(static_cast<int32_t>(code()));
  record.set_stop_reason(sentence);
}

StopCode StopCause::code() const { return kWordings[kind].code; }

bool StopCause::is_hosts_doing() const {
  return !kWordings[kind].host_was.empty() || kind == kInstanceDeregistered ||
         kind == kEngineUnavailable;
}

StopCause StopCause::OnHost(absl::string_view host_id) const {
  StopCause cause = *this;
  if (const absl::string_view host_was = kWordings[kind].host_was; !host_was.empty()) {
    cause.sentence = absl::StrCat("Host EC2 (instance ", host_id, ") ", host_was, ". ", sentence);
  }
  return cause;
}

std::string StopCause::SentenceOf(Kind kind, std::initializer_list<std::string> arguments) {
  std::string text;
  absl::string_view rest = kWordings[kind].sentence;
  const std::string* argument = arguments.begin();
  for (size_t gap = rest.find(kGap); gap != rest.npos; gap = rest.find(kGap)) {
    absl::StrAppend(&text, rest.substr(0, gap), argument == arguments.end() ? "" : *argument++);
    rest.remove_prefix(gap + kGap.size());
  }
  absl::StrAppend(&text, rest);
  return text;
}

}  // namespace berth
