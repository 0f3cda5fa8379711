#pragma once

#include "scheduler/placement/placers.h"
#include "scheduler/scaling/machine_lifecycle.h"

namespace berth {

// Drains one of the pool's machines if it runs only daemons and replicas, and those replicas fit on
// the other machines. The drain starts each replacement before it stops the replica. Nothing
// happens unless every machine is busy and the pool could do with one fewer.
void Consolidate(const ProviderPool& pool, Transaction& transaction, Placers& placers,
                 MachineLifecycle& lifecycle);

}  // namespace berth
