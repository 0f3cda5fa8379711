#pragma once

#include "berth/agent/v1/messages.pb.h"
#include "model/transaction.h"

// What an agent says of its host, applied to the state. A report may be repeated or out of date,
// and neither does any harm: a task only advances.
namespace berth {

// Of an agent's error about output or a command, as a caller is shown it.
inline constexpr size_t kMaxAgentErrorBytes = 1024;

// Requires that the task holds resources on the instance that reports it.
void ApplyTaskStatus(Transaction& transaction, const Task& task,
                     const agent::v1::TaskStatus& status);

// The host will be taken away after `notice`. Drains it, with a forced deadline that leaves its
// tasks the time to stop. A repeat can bring that deadline forward, but never put it back.
void ApplyInterruption(Transaction& transaction, const Instance& instance, absl::Duration notice);

// Takes the device out of service, and stops the tasks that use it.
void ApplyGpuFault(Transaction& transaction, const Instance& instance,
                   const agent::v1::GpuFault& fault);

// `shortage` is as an agent gives it: empty when the host has room.
void ApplyDiskShortage(Transaction& transaction, const Instance& instance,
                       absl::string_view shortage);

}  // namespace berth
