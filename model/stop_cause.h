#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "berth/store/v1/records.pb.h"

namespace berth {

// ECS's stopCode, which sorts the causes into groups. The numbers are stored.
enum class StopCode : int32_t {
  kNone = 0,
  kFailedToStart = 1,
  kEssentialContainerExited = 2,
  kUserInitiated = 3,
  kInfrastructureHealth = 4,
  kServiceSchedulerInitiated = 5,
  kTerminationNotice = 6,
};

// Returns ECS's spelling, such as "TaskFailedToStart".
absl::string_view NameOf(StopCode code);

// Why a task stops. Decisions read only `kind` and code(). The sentence may hold a user's or an
// agent's own words, and is only shown.
struct StopCause {
  // The numbers are stored. stop_cause.cc has the sentence of each kind, and so its arguments.
  enum Kind : int32_t {
    kNone = 0,
    kUserRequest = 1,
    kRunTimeLimit = 2,
    kJobEnding = 3,
    kInstanceDeregistered = 4,
    kWaitTimeLimit = 5,
    kFailedToStart = 6,
    kEssentialContainerExited = 7,
    kOutcomeUnknown = 8,  // Its host ran it and forgot it after the backup that was restored.
    kStartedAfterBackup = 9,
    kGpuFailed = 10,
    kJobInstanceLost = 11,
    kMachineRejoined = 12,
    kMachineHasOtherInstance = 13,
    kMachineVanished = 14,
    kHostFailure = 15,
    kUnhealthy = 16,
    kScaling = 17,
    kInstanceDraining = 18,
    kDrainForced = 19,
    kConstraintsUnmet = 20,
    kMovedForDaemon = 21,
    kLostAndReplaced = 22,
    kServiceDeleted = 23,
    kMachineTerminated = 24,
    kOtherSchedulerStop = 25,  // A rare cause, which its sentence states in full.
    kEngineUnavailable = 26,   // It never started: its engine hung, or its host never got it.
    kNotAnswering = 27,
    kInterrupted = 28,
    kStorageExceeded = 29,
  };

  StopCause() = default;
  template <typename... Arguments>
  StopCause(Kind kind, const Arguments&... arguments)  // NOLINT(google-explicit-constructor)
      : kind(kind), sentence(SentenceOf(kind, {absl::StrCat(arguments)...})) {}

  // The cause of a StopTask call, whose `reason` may be empty.
  static StopCause ByUser(absl::string_view reason) {
    return {kUserRequest, reason.empty() ? "Task stopped by user" : reason};
  }

  // A record of Berth 0.1.0 has only a stop code and a sentence, and this classifies those. Any
  // user can write the sentence of a timeout, so it is believed only if `past_run_limit`.
  static StopCause Decode(const store::v1::Task& record, bool past_run_limit);
  void Encode(store::v1::Task& record) const;

  StopCode code() const;
  // Returns the task's stoppedReason.
  const std::string& Text() const { return sentence; }
  // Returns whether the task's host ended it: the host broke, vanished or was taken out of use.
  bool is_hosts_doing() const;
  // Returns the cause for a task on this host. ECS names the host when the host has stopped.
  StopCause OnHost(absl::string_view host_id) const;

  Kind kind = kNone;
  std::string sentence;

 private:
  static std::string SentenceOf(Kind kind, std::initializer_list<std::string> arguments);
};

}  // namespace berth
