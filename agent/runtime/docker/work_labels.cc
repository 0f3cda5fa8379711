#include "agent/runtime/docker/work_labels.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "agent/core/inventory.h"
#include "agent/core/task_arns.h"

namespace berth::agent {
namespace {

// The server names a job in the variables of its first container. Of two with one name, the later
// takes effect.
std::string JobVariable(const TaskSpec& spec, absl::string_view name) {
  if (!spec.assignment.is_job()) return "";
  std::string value;
  for (const auto& variable : spec.container(0).environment()) {
    if (variable.name() == name) value = variable.value();
  }
  return value;
}

}  // namespace

std::map<std::string, std::string> WorkLabels(const TaskSpec& spec,
                                              const std::string& container_name,
                                              const std::string& instance_arn) {
  const TaskArns arns(instance_arn, spec.id());
  return {{"com.amazonaws.ecs.cluster", arns.cluster()},
          {"com.amazonaws.ecs.container-name", container_name},
          {"com.amazonaws.ecs.task-arn", arns.TaskArn()},
          {"com.amazonaws.ecs.task-definition-family", spec.definition->family()},
          {"com.amazonaws.ecs.task-definition-version", absl::StrCat(spec.definition->revision())},
          {"berth.service", spec.assignment.service_name()},
          {"berth.job", JobVariable(spec, kJobIdVariable)},
          {"berth.queue", JobVariable(spec, "AWS_BATCH_JQ_NAME")}};
}

}  // namespace berth::agent
