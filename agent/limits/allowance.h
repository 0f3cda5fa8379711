#pragma once

#include <cstdint>

#include "agent/core/task_spec.h"

// Pure functions that work out what a task, and each of its containers, may use.
namespace berth::agent {

inline constexpr int64_t kBytesPerMib = 1 << 20;
inline constexpr int64_t kCpuPeriodMicros = 100'000;

// A limit of 0 means that there is none.
struct Allowance {
  int64_t cpu_shares = 0;        // Its weight when the CPU is contended.
  int64_t cpu_quota_micros = 0;  // In each kCpuPeriodMicros.
  int64_t memory_mib = 0;
  int64_t swap_mib = 0;  // On top of the memory. Here 0 means no swap.
  int64_t processes = 0;
};

// Returns what the containers may use together.
Allowance AllowanceOfTask(const TaskSpec& spec, int64_t max_processes);
// For a container that is its task's only one, or that shares a cgroup with the others. It may use
// all that the task has, unless it has a memory limit of its own.
Allowance AllowanceOfContainer(const TaskSpec& spec, int index, int64_t max_processes);
// For a container that shares no cgroup with the others. It gets a fixed part of what the task has,
// so that the parts add up to no more than that.
Allowance DividedAllowance(const TaskSpec& spec, int index, int64_t max_processes);

// Whether the definition has a `memory` for the task as a whole.
bool HasTaskMemory(const TaskSpec& spec);

// Returns a quarter of the processes and threads that the kernel allows, within a bound.
int64_t DefaultMaxProcesses();

// Returns the highest limit on open files that the engine can be relied on to give a container.
int64_t MostOpenFiles(bool engine_is_rootless);

}  // namespace berth::agent
