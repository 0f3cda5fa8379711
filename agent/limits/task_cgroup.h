#pragma once

#include <filesystem>
#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "agent/limits/allowance.h"
#include "agent/limits/cgroup_setup.h"

// A task's own cgroup, which caps its containers together and counts what they use.
//
// Every container runs under one cgroup, kTaskCgroupPrefix, and its task's cgroup is in between. So
// each task is one child of the common cgroup, and its CPU shares weigh against those of every
// other task. The engine removes a container's cgroup as the container exits, but the task's stays
// until the task is released, and so has the counters of even the shortest run.
namespace berth::agent {

// Whether the task's cgroup has limits. A task's only container has them itself.
bool CapsContainersTogether(const CgroupSetup& setup, const TaskSpec& spec);
// Returns where the task's cgroup is in a hierarchy, if the task has one.
std::filesystem::path CgroupFolder(const CgroupSetup& setup, const std::filesystem::path& hierarchy,
                                   const std::string& task_id);
// Returns the CgroupParent of the task's containers, as the engine's driver spells it.
std::string CgroupParentOf(const CgroupSetup& setup, const TaskSpec& spec);

// These block, are safe to repeat, and any thread may call them.
absl::Status MakeTaskCgroup(const CgroupSetup& setup, const std::string& task_id,
                            const Allowance& allowance, const std::stop_token& stop);
// Does nothing if the task has no cgroup. Call it only when none of the task's containers runs.
absl::Status RemoveTaskCgroup(const CgroupSetup& setup, const std::string& task_id,
                              const std::stop_token& stop);

}  // namespace berth::agent
