#pragma once

#include <map>
#include <string>

#include "agent/core/task_spec.h"

namespace berth::agent {

struct LogConfig {
  std::string driver;
  std::map<std::string, std::string> options;  // May hold secrets.
};

// What the engine is to do with a container's output. Requires the task's secrets.
LogConfig LogConfigOf(const TaskSpec& spec, int index);

}  // namespace berth::agent
