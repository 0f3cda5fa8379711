#pragma once

#include <span>

#include "berth/agent/v1/messages.pb.h"
#include "model/state.h"

namespace berth::agents {

// Adds an assignment for each task. For a task that has to stop, or is no longer live, the
// assignment is an order to stop.
void AddAssignments(const State& state, std::span<const TaskId> tasks, agent::v1::Assignments& out);

// Answers a query for tags. An instance is told only the tags of its own tasks.
agent::v1::TagsAnswer TagsFor(const State& state, InstanceId asker,
                              const agent::v1::TagsQuery& query);

// Adds an order to stop each unknown task of the instance that an operator has asked to stop.
void AddStopsOfUnknownTasks(const Instance& instance, agent::v1::Assignments& out);

}  // namespace berth::agents
