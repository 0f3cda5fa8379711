#pragma once

#include "absl/time/time.h"
#include "model/instance.h"
#include "scheduler/services/service_tasks.h"

// Decides what a task's failure counts towards: the circuit breaker, the backoff and flapping.
// These functions change only the ServiceTasks, from which RecordProgress updates the service's
// record.
namespace berth {

// A task that was ready, and fails within this time of its start, counts towards flapping. The
// count begins anew after this time too, and a service stops flapping after this long without such
// a task.
inline constexpr absl::Duration kFlappingWindow = absl::Minutes(10);

// Returns whether the agent has ended a task soon after it was given it, without any fault of the
// task's. A host that keeps doing so must not be given replacements without a pause.
bool WasDroppedAtOnce(const Task& task, absl::Time now);

// Notes a task that has just been judged unhealthy.
void NoteUnhealthyTask(ServiceTasks& tasks, const Task& task, const Instance& instance,
                       absl::Time now);

// Notes a task that has exited or failed to start. If `host_at_fault`, the failure says nothing
// about the deployment.
void NoteEndedTask(ServiceTasks& tasks, const Task& task, const Instance& instance,
                   bool host_at_fault, absl::Time now);

}  // namespace berth
