#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace berth::agent {

// The names by which AWS's clients know a task. They follow from the ARN of its instance.
class TaskArns {
 public:
  TaskArns(absl::string_view instance_arn, std::string task_id);

  const std::string& cluster() const { return cluster_; }
  std::string TaskArn() const;
  std::string ContainerArn(int index) const;

 private:
  std::string task_id_;
  std::string prefix_;
  std::string cluster_;
};

}  // namespace berth::agent
