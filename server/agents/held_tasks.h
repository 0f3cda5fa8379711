#pragma once

#include <cstdint>
#include <optional>

#include "berth/agent/v1/messages.pb.h"
#include "model/instance.h"
#include "model/jobs/job.h"

// Reads the entries of an agent's inventory. None of it trusts them.
namespace berth {

// What the unknown tasks of one instance may still claim, so that their sums stay small.
struct ClaimBudget {
  int64_t cpu = 1 << 30;
  int64_t memory_mib = 1 << 30;
  int64_t ports = 2 << 16;
};

// The record of a task that the store does not know. It has no family, and holds nothing, if the
// entry does not say what it holds or claims more than `budget`.
UnknownTask ToUnknownTask(TaskId id, const agent::v1::HeldTask& held, const Instance& instance,
                          ClaimBudget& budget);

// Where it runs, and with which GPUs and address.
Placement PlacementOf(const agent::v1::HeldTask& held, const Instance& instance);

// Whether a task of this launch could have been given the placement.
bool Suits(const Placement& placement, const Launch& launch);

struct JobMark {
  JobRef job;
  int32_t attempt = 0;
};

// Which attempt of which job it is, by the variables that Batch gives a container.
std::optional<JobMark> JobMarkOf(const agent::v1::HeldTask& held);

}  // namespace berth
