#pragma once

#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "agent/limits/allowance.h"
#include "agent/limits/cgroup_setup.h"

// The cgroup that caps a task's containers together.
//
// Every container runs under one cgroup, kTaskCgroupPrefix. A task with several containers has a
// cgroup of its own in between, and one with a single container needs none. So each task is one
// child of the common cgroup, and its CPU shares weigh against those of every other task.
namespace berth::agent {

bool HasOwnCgroup(const CgroupSetup& setup, const TaskSpec& spec);
// Returns the CgroupParent of the task's containers, as the engine's driver spells it.
std::string CgroupParentOf(const CgroupSetup& setup, const TaskSpec& spec);

// These block, are safe to repeat, and any thread may call them.
absl::Status MakeTaskCgroup(const CgroupSetup& setup, const std::string& task_id,
                            const Allowance& allowance, const std::stop_token& stop);
// Does nothing if the task has no cgroup. Call it only when none of the task's containers runs.
absl::Status RemoveTaskCgroup(const CgroupSetup& setup, const std::string& task_id,
                              const std::stop_token& stop);

}  // namespace berth::agent
