#pragma once

#include <algorithm>

#include "scheduler/services/roster.h"

namespace berth {

// The state of an active service, as summaries give it.
enum class ServiceState { kSteady, kDegraded, kDeploying, kFailed };

// Returns how many tasks should be ready and are not.
inline int32_t MissingTasks(const Roster& roster) {
  return std::max(roster.desired() - roster.ready(), 0) +
         static_cast<int32_t>(roster.hosts_too_small.size());
}

inline ServiceState StateOf(const Roster& roster) {
  const Deployment::Rollout rollout = roster.service.primary().rollout();
  if (rollout == Deployment::ROLLOUT_FAILED) return ServiceState::kFailed;
  if (rollout == Deployment::ROLLOUT_IN_PROGRESS) return ServiceState::kDeploying;
  return MissingTasks(roster) > 0 ? ServiceState::kDegraded : ServiceState::kSteady;
}

}  // namespace berth
