#pragma once

#include <vector>

#include "agent/core/task_spec.h"

// Tells a server that may have no record of them which tasks a host holds.
namespace berth::agent {

// All but the status. It has none of the task's commands, variables or secrets, so it is fit to be
// a label.
v1::HeldTask OutlineOf(const TaskSpec& spec);

// At least one message, each within the protocol's bounds.
std::vector<v1::Inventory> InventoryParts(std::vector<v1::HeldTask> tasks);

}  // namespace berth::agent
