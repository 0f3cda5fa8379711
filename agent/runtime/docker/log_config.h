#pragma once

#include <map>
#include <string>

#include "agent/core/task_spec.h"

namespace berth::agent {

struct LogConfig {
  std::string driver;
  std::map<std::string, std::string> options;  // May hold secrets.
};

// Returns the log driver and its options for a container. The task's secrets must have arrived.
LogConfig LogConfigOf(const TaskSpec& spec, int index);

}  // namespace berth::agent
