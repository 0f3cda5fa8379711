#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/core/task_spec.h"
#include "berth/agent/v1/status.pb.h"

// The pages of ECS's task metadata endpoint, version 4, as JSON. Pure functions.
namespace berth::agent {

// A task at one moment, without its secrets.
struct TaskSnapshot {
  TaskSpec spec;
  v1::TaskStatus status;
  std::string instance_arn;  // The other ARNs are derived from it.
  std::string zone;
  // For each container, the engine's description of it; or empty, if there is none.
  std::vector<std::string> inspections;
};

std::string ContainerDocument(const TaskSnapshot& task, int index);
std::string TaskDocument(const TaskSnapshot& task);
// If `tags` does not have `found` set, the document says under "Errors" that the tags are missing.
std::string TaskDocumentWithTags(const TaskSnapshot& task, const v1::TagsAnswer& tags);

// The body of an error.
std::string ErrorDocument(absl::string_view message);

}  // namespace berth::agent
