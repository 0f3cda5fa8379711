#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "agent/core/task_spec.h"
#include "agent/docker/engine.h"

// Tasks that run on the host for an agent whose state folder is gone.
namespace berth::agent {

// Each container of a task has this label, from which a later agent learns what the task holds.
inline constexpr char kOutlineLabel[] = "berth.outline";
std::string OutlineLabelValue(const TaskSpec& spec);

// Those that `containers` belong to, other than this instance's own, in the order of their ids.
std::vector<v1::HeldTask> LeftoversAmong(const std::vector<ContainerSummary>& containers,
                                         const std::string& instance_id);

// Gives `emit` the leftovers as soon as the engine answers, and again whenever one has ended.
// Blocks until there are none.
void WatchLeftovers(Engine& engine, const std::string& instance_id, const std::stop_token& stop,
                    const std::function<void(std::vector<v1::HeldTask>)>& emit);

}  // namespace berth::agent
