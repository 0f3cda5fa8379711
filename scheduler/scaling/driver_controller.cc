#include "scheduler/scaling/driver_controller.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/log.h"

namespace berth {
namespace {

using absl::StrCat;

constexpr absl::Duration kSlowListing = absl::Seconds(30);
constexpr absl::Duration kFastListing = absl::Seconds(5);
constexpr absl::Duration kUrgentListing = absl::Seconds(1);

// A launch call that a restart cut off may still take effect. The machine has this long to show in
// a listing before the call is repeated.
constexpr absl::Duration kLaunchGrace = absl::Seconds(30);

// A machine that is still listed this long after it was terminated is terminated again.
constexpr absl::Duration kTimeToDisappear = absl::Minutes(1);

constexpr size_t kMaxProtectedPerCall = 50;

// The names are in the order of DriverCall::Verb.
constexpr std::array kVerbNames{"list", "launch", "terminate", "resize", "protect"};

std::string FailureOf(const absl::Status& status) {
  return StrCat("the driver failed: ", DriverMessage(status.message()));
}

}  // namespace

absl::Time DriverController::MakeDueCalls() {
  if (group_.machines.empty() && ProvidersOf(state_, group_).empty()) return absl::InfiniteFuture();
  const bool picks = group_.spec->picks_machines;
  const auto busy = [&] { return picks && std::accumulate(calls_.begin(), calls_.end(), 0) > 0; };
  if (calls_[DriverCall::kList] == 0 && !busy() && NextListing() <= transaction_.now()) {
    last_asked_to_list_ = transaction_.now();
    list_within_ = absl::InfiniteDuration();
    StartCall({.verb = DriverCall::kList});
  }
  absl::Time next = absl::InfiniteFuture();
  if (!picks) {
    MakeMachineCalls(next);
  } else if (!busy()) {
    MakeSizeCalls(next);
  }
  return calls_[DriverCall::kList] > 0 || busy() ? next : std::min(next, NextListing());
}

void DriverController::OnUnknownAgent() { ListWithin(kUrgentListing); }

absl::Time DriverController::NextListing() const {
  if (list_within_ < kFastListing) return last_asked_to_list_ + list_within_;
  const bool picks = group_.spec->picks_machines;
  const bool eager = std::ranges::any_of(group_.machines, [&](const auto& entry) {
    const Machine::Phase phase = entry.second->phase();
    return !in_call_.contains(entry.first) &&
           (phase == Machine::PHASE_LAUNCHING || (picks && phase == Machine::PHASE_PLANNED));
  });
  return last_asked_to_list_ + (eager || listing_.has_missing() ? kFastListing : kSlowListing);
}

void DriverController::MakeMachineCalls(absl::Time& next) {
  for (const auto& [id, machine] : group_.machines) {
    if (in_call_.contains(id)) continue;
    const bool may_launch = calls_[DriverCall::kLaunch] < kMaxCalls;
    if (machine->phase() == Machine::PHASE_PLANNED && may_launch) {
      Launch(*machine);
    } else if (machine->phase() == Machine::PHASE_LAUNCHING && may_launch) {
      const absl::Duration discrepancy = std::min(kLaunchGrace, group_.spec->join_timeout / 2);
      if (listing_.asked_at() >= absl::FromUnixMicros(machine->launched_at()) + discrepancy)
        Launch(*machine);
    } else if (machine->phase() == Machine::PHASE_TERMINATING &&
               calls_[DriverCall::kTerminate] < kMaxCalls &&
               IsDue({DriverCall::kTerminate, id}, next)) {
      StartCall({.verb = DriverCall::kTerminate}, machine);
    }
  }
}

void DriverController::Launch(const Machine& machine) {
  Log(LogLevel::kInfo, "launching machine",
      {{"group", machine.group()},
       {"machine", machine.id()},
       {"type", machine.type()},
       {"zone", machine.zone()}});
  lifecycle_.SetPhase(machine, Machine::PHASE_LAUNCHING);
  StartCall({.verb = DriverCall::kLaunch}, &machine);
}

void DriverController::MakeSizeCalls(absl::Time& next) {
  if (!listing_.size()) return;
  for (const Machine* machine : MachinesOf(group_, Machine::PHASE_TERMINATING)) {
    // Terminating one that the group has given up already would lower its size a second time.
    const ListedMachine* member = listing_.Find(machine->id());
    if (member == nullptr || member->leaving ||
        !IsDue({DriverCall::kTerminate, machine->id()}, next))
      continue;
    return StartCall({.verb = DriverCall::kTerminate}, machine);
  }
  const std::vector<const Provider*> providers = ProvidersOf(state_, group_);
  if (providers.empty()) return;
  if (providers.front()->managed_scaling() && IsDue({DriverCall::kResize, ""}, next)) {
    BeginLaunches();
    listing_.NameLaunches();
    if (const int32_t size = listing_.SizeToAskFor(); size != listing_.size()->desired) {
      return StartCall({.verb = DriverCall::kResize, .size = size});
    }
  }
  if (!providers.front()->termination_protection() || !IsDue({DriverCall::kProtect, ""}, next))
    return;
  DriverCall protect{.verb = DriverCall::kProtect};
  for (const auto& [id, machine] : group_.machines) {
    const ListedMachine* member = listing_.Find(id);
    if (member == nullptr || member->scale_in_protected || member->leaving ||
        machine->instance().empty() || machine->phase() == Machine::PHASE_TERMINATING) {
      continue;
    }
    if (protect.machines.size() < kMaxProtectedPerCall) protect.machines.push_back(id);
  }
  if (!protect.machines.empty()) StartCall(std::move(protect));
}

bool DriverController::IsDue(const Subject& subject, absl::Time& next) const {
  const auto retry = retries_.find(subject);
  if (retry == retries_.end() || retry->second.at <= transaction_.now()) return true;
  next = std::min(next, retry->second.at);
  return false;
}

void DriverController::StartCall(DriverCall call, const Machine* machine) {
  call.group = group_.name();
  if (machine != nullptr) {
    call.cluster = machine->cluster();
    call.machines = {machine->id()};
    call.zone = machine->zone();
    const MachineType* type = group_.spec->FindType(machine->type());
    call.type = type != nullptr ? *type : MachineType{machine->type()};
    in_call_.insert(machine->id());
  } else if (const std::vector<const Provider*> providers = ProvidersOf(state_, group_);
             !providers.empty()) {
    call.cluster = state_.ClusterOf(*providers.front())->name();
  } else {
    call.cluster = group_.machines.begin()->second->cluster();
  }
  ++calls_[call.verb];
  send_(std::move(call));
}

void DriverController::OnResult(const DriverCall& call, absl::Time asked_at,
                                const DriverResult& result) {
  --calls_[call.verb];
  if (call.verb == DriverCall::kList) {
    NoteOutcome({DriverCall::kList, ""}, result.status);
    if (result.status.ok()) {
      listing_.Apply(result, asked_at, in_call_);
    } else if (group_.spec->picks_machines && !listing_.size()) {
      BeginLaunches();
      listing_.FailLaunches(FailureOf(result.status), absl::InfiniteFuture());
    } else {
      listing_.OnNoListing();
    }
    absl::erase_if(retries_, [&](const auto& entry) {
      return entry.second.at + absl::Hours(1) < transaction_.now();
    });
  } else if (call.verb == DriverCall::kResize) {
    OnResized(call, result.status);
  } else if (call.verb == DriverCall::kProtect) {
    NoteOutcome({DriverCall::kProtect, ""}, result.status);
    if (result.status.ok()) listing_.OnProtected(call.machines);
  } else {
    in_call_.erase(call.machines.front());
    const Machine* machine = state_.FindMachine(call.machines.front());
    if (machine == nullptr) return;
    call.verb == DriverCall::kLaunch ? OnLaunched(*machine, result.status)
                                     : OnTerminated(*machine, result.status);
  }
}

// The machine's agent may have joined meanwhile, which overrides what the driver says.
void DriverController::OnLaunched(const Machine& machine, const absl::Status& status) {
  if (machine.phase() != Machine::PHASE_LAUNCHING) return;
  if (!status.ok()) {
    return lifecycle_.FailLaunch(machine, BackoffScope::kOffering, FailureOf(status));
  }
  ClearBackoff(transaction_, machine, BackoffScope::kOffering);
  lifecycle_.SetPhase(machine, Machine::PHASE_BOOTING);
}

void DriverController::OnTerminated(const Machine& machine, const absl::Status& status) {
  const Subject subject(DriverCall::kTerminate, machine.id());
  NoteOutcome(subject, status);
  if (status.ok()) {
    retries_[subject].at = transaction_.now() + kTimeToDisappear;
    if (!group_.spec->picks_machines) ListWithin(absl::ZeroDuration());
    return listing_.OnTerminated(machine);
  }
  // The usual reason is that there is no such machine, which a listing will tell.
  listing_.OnTerminateFailed(machine.id());
  if (retries_[subject].failures == 1) ListWithin(kUrgentListing);
}

void DriverController::OnResized(const DriverCall& call, const absl::Status& status) {
  NoteOutcome({DriverCall::kResize, ""}, status);
  status.ok() ? listing_.OnResized(call.size)
              : listing_.FailLaunches(FailureOf(status), absl::InfiniteFuture());
}

void DriverController::BeginLaunches() {
  for (const Machine* planned : MachinesOf(group_, Machine::PHASE_PLANNED)) {
    lifecycle_.SetPhase(*planned, Machine::PHASE_LAUNCHING);
  }
}

void DriverController::NoteOutcome(const Subject& subject, const absl::Status& status) {
  const DriverCall::Verb verb = subject.first;
  if (status.ok()) {
    retries_.erase(subject);
    failures_.erase(verb);
    return;
  }
  Retry& retry = retries_[subject];
  retry.at = transaction_.now() + PauseAfter(++retry.failures);
  std::string failure = StrCat(kVerbNames[verb], " failed: ", DriverMessage(status.message()));
  if (failures_[verb] == failure) return;
  Log(LogLevel::kWarning, "driver failed", {{"group", group_.name()}, {"reason", failure}});
  failures_[verb] = std::move(failure);
}

GroupStatus DriverController::status() const {
  GroupStatus status{.listed_at = listing_.asked_at(), .strays = listing_.Strays()};
  const bool terminating = !MachinesOf(group_, Machine::PHASE_TERMINATING).empty();
  std::vector<std::string> troubles;
  for (const DriverCall::Verb verb :
       {DriverCall::kList, DriverCall::kProtect, DriverCall::kResize, DriverCall::kTerminate}) {
    const auto failure = failures_.find(verb);
    if (failure == failures_.end() || (verb == DriverCall::kTerminate && !terminating)) continue;
    troubles.push_back(failure->second);
  }
  if (std::string discrepancy = listing_.DescribeDiscrepancy(kTimeToDisappear);
      !discrepancy.empty())
    troubles.push_back(std::move(discrepancy));
  status.driver_failure = absl::StrJoin(troubles, "; ");
  return status;
}

}  // namespace berth
