#pragma once

#include "absl/strings/string_view.h"

namespace berth {

// The cgroup of every container that has its host's network has a parent whose name begins with
// this. A server without keys recognises a task's processes by it.
inline constexpr absl::string_view kTaskCgroupPrefix = "berth_tasks";

}  // namespace berth
