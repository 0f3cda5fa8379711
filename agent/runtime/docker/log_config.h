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
// `router_socket` is the path on the host at which the task's FireLens router is reached, if it has
// one.
LogConfig LogConfigOf(const TaskSpec& spec, int index, const std::string& router_socket = "",
                      bool is_podman = false);

}  // namespace berth::agent
