#pragma once

#include <span>

#include "berth/agent/v1/messages.pb.h"
#include "model/state.h"

namespace berth {

// Adds what an agent has to know of each task. One that has to stop, or is no longer live, is
// an order to stop.
void AddAssignments(const State& state, std::span<const TaskId> tasks, agent::v1::Assignments& out);

// An instance learns only of its own tasks.
agent::v1::TagsAnswer TagsFor(const State& state, InstanceId asker,
                              const agent::v1::TagsQuery& query);

// Adds an order to stop each of the instance's unknown tasks that an operator has chosen.
void AddStopsOfUnknownTasks(const Instance& instance, agent::v1::Assignments& out);

}  // namespace berth
