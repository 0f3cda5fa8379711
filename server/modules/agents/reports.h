#pragma once

#include "berth/agent/v1/messages.pb.h"
#include "model/transaction.h"

// Applies an agent's reports to the state. A repeated or outdated report does no harm, because a
// task's status only moves forward.
namespace berth::agents {

// The longest agent error about logs or exec that a caller is shown.
inline constexpr size_t kMaxAgentErrorBytes = 1024;

// Requires that the task holds resources on the instance that reports it.
void ApplyTaskStatus(Transaction& transaction, const Task& task,
                     const agent::v1::TaskStatus& status);

// Drains a host that will be taken away after `notice`, with a forced deadline that leaves its
// tasks time to stop. A second notice can make that deadline earlier, but never later.
void ApplyInterruption(Transaction& transaction, const Instance& instance, absl::Duration notice);

// Takes the device out of service, and stops the tasks that use it.
void ApplyGpuFault(Transaction& transaction, const Instance& instance,
                   const agent::v1::GpuFault& fault);

// `shortage` is the agent's description of the shortage, or empty when the host has room.
void ApplyDiskShortage(Transaction& transaction, const Instance& instance,
                       absl::string_view shortage);

// Notes why the host cannot use its container engine, or with an empty `problem` that it can.
void ApplyEngineProblem(Transaction& transaction, const Instance& instance,
                        absl::string_view problem);

void ApplyUnstoredOutput(Transaction& transaction, const Instance& instance, bool has_some);

}  // namespace berth::agents
