#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "agent/core/task_spec.h"
#include "berth/agent/v1/state.pb.h"

// Pure functions that order a task's containers by dependsOn, links and volumesFrom, and put a
// FireLens router before the containers that log to it.
namespace berth::agent {

struct Readiness {
  // The values are ordered from best to worst.
  enum class Verdict { kReady, kWaiting, kNever, kTimedOut };

  Verdict verdict = Verdict::kReady;
  std::optional<int64_t> deadline;  // When a wait turns into kTimedOut, in microseconds.
  std::string reason;               // Set for kNever and kTimedOut.
};

// Whether the containers that this one names in links and volumesFrom exist yet, and the router
// whose address it is to be given has started.
bool MayCreate(const TaskSpec& spec, const v1::TaskProgress& progress, int index);

Readiness ReadinessToStart(const TaskSpec& spec, const v1::TaskProgress& progress, int index,
                           int64_t now);

// Whether every container that depends on this one has ended.
bool MayStop(const TaskSpec& spec, const v1::TaskProgress& progress, int index);

// Whether some containers wait for each other, so that none of them could ever start.
bool HasCircularDependency(const TaskSpec& spec);

}  // namespace berth::agent
