#pragma once

#include <map>
#include <string>

#include "agent/core/task_spec.h"

namespace berth::agent {

// Returns the labels that tell log and metrics agents which work a container belongs to: ECS's own,
// and those for its service, job and queue. One that does not apply is empty rather than absent,
// because Docker would take an absent label from the image.
std::map<std::string, std::string> WorkLabels(const TaskSpec& spec,
                                              const std::string& container_name,
                                              const std::string& instance_arn);

}  // namespace berth::agent
