#include "agent/core/task_arns.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "protocol/part_id.h"

namespace berth::agent {

// An instance's ARN is arn:aws:ecs:REGION:ACCOUNT:container-instance/CLUSTER/ID.
TaskArns::TaskArns(absl::string_view instance_arn, std::string task_id)
    : task_id_(std::move(task_id)), prefix_(instance_arn.substr(0, instance_arn.rfind(':') + 1)) {
  const std::vector<std::string> path = absl::StrSplit(instance_arn.substr(prefix_.size()), '/');
  if (path.size() == 3) cluster_ = path[1];
}

std::string TaskArns::TaskArn() const {
  return absl::StrCat(prefix_, "task/", cluster_, "/", task_id_);
}

std::string TaskArns::ContainerArn(int index) const {
  return absl::StrCat(prefix_, "container/", cluster_, "/", task_id_, "/",
                      PartId(task_id_, index + 1));
}

}  // namespace berth::agent
