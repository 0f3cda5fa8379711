#pragma once

#include <vector>

#include "agent/core/task_spec.h"

// Builds the inventory: the list of a host's tasks, for a server that may have no record of them.
namespace berth::agent {

// Returns a task's inventory entry without its status. The entry has none of the task's commands or
// secrets, so it is safe to put in a container label.
v1::HeldTask OutlineOf(const TaskSpec& spec);

// Splits an inventory into one or more messages, each within the protocol's limits.
std::vector<v1::Inventory> InventoryParts(std::vector<v1::HeldTask> tasks);

}  // namespace berth::agent
