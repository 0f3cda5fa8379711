#pragma once

#include "model/task.h"

// What a task's start and end say about its host. These read only what the agent has reported, so
// they hold once the task is STOPPING, or for a start once it has left PENDING.
namespace berth {

// Returns whether the host ran the task's containers.
bool HasStarted(const Task& task);

// Returns whether the task failed before any container ran, for a reason that may be its host's.
bool FailedToStartOnHost(const Task& task);

// Returns whether the task failed in some other way that another host might spare it. The end of a
// task that nothing replaces counts only if it came soon after the start.
bool Crashed(const Task& task, absl::Time now);

// Returns whether a service's running task fails its health check or has stopped answering.
bool IsUnwell(const Task& task);

// Returns whether the task's essential containers exited with 0.
bool Succeeded(const Task& task);

bool FailedToPull(const Task& task);
bool StartedFromCache(const Task& task);

// Returns whether the task needs something that a sound host may lack, and that placement cannot
// see: a device, a folder, a volume driver or a port that another program may hold.
bool DependsOnHostSetup(const TaskTemplate& task_template);

// Only jobs leave the choice of a capacity provider open.
inline bool IsJob(const TaskTemplate& task_template) {
  return task_template.record.shape().any_provider();
}

inline bool IsReplica(const TaskTemplate& task_template) {
  return task_template.in_service() && !task_template.daemon();
}

}  // namespace berth
