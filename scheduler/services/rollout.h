#pragma once

#include "model/transaction.h"
#include "scheduler/services/service_tasks.h"

namespace berth {

// Updates the record of a replica or daemon service from its tasks. It adds events, counts failures
// for the circuit breaker, completes or fails the rollout, and notes a steady state.
void RecordProgress(Transaction& transaction, ServiceTasks& tasks);

}  // namespace berth
