#include "model/task_failure.h"

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "model/failing_check.h"
#include "protocol/reasons.h"

namespace berth {
namespace {

const v1::ContainerDefinition& ContainerAt(const Task& task, int index) {
  return task.task_template->definition->container_definitions(index);
}

}  // namespace

StopCause ExitCause(const Task& task, std::span<const agent::v1::ContainerStatus> containers) {
  std::string sentence(kEssentialExited);
  for (int index = 0; index < std::ssize(containers); ++index) {
    const agent::v1::ContainerStatus& container = containers[index];
    if (!ContainerAt(task, index).essential() || container.exit_code() == 0 ||
        container.phase() != agent::v1::PHASE_STOPPED ||
        container.reason() == kStoppedWithItsTask) {
      continue;
    }
    std::vector<absl::string_view> notes;
    if (containers.size() > 1) notes.emplace_back(ContainerAt(task, index).name());
    if (!container.reason().empty()) notes.emplace_back(container.reason());
    absl::StrAppend(&sentence, " with code ", container.exit_code());
    if (!notes.empty()) absl::StrAppend(&sentence, " (", absl::StrJoin(notes, ": "), ")");
    if (!container.last_line().empty())
      absl::StrAppend(&sentence, ", and last printed \"", container.last_line(), "\"");
    break;
  }
  return {StopCause::kEssentialContainerExited, sentence};
}

std::string TrafficSourceOf(const store::v1::Launch& launch) {
  if (launch.load_balancers().empty()) return absl::StrCat("service ", launch.service());
  const v1::LoadBalancer& first = launch.load_balancers(0);
  return first.target_group_arn().empty() ? "elb " + first.load_balancer_name()
                                          : "target-group " + first.target_group_arn();
}

StopCause UnhealthyCause(const Task& task) {
  const std::optional<FailingCheck> check =
      FailingCheck::OfTask(*task.task_template->definition, task.containers);
  const std::string detail = check ? check->StopDetail() : "";
  if (detail.empty()) return StopCause::kUnhealthy;
  if (!check->is_probe()) return {StopCause::kUnhealthy, ": " + detail};
  return {StopCause::kNotAnswering, TrafficSourceOf(task.task_template->record), detail};
}

}  // namespace berth
