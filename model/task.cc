#include "model/task.h"

#include <algorithm>

#include "absl/strings/str_format.h"

namespace berth {
namespace {

bool IsChecked(const v1::ContainerDefinition& container) {
  return container.essential() && container.has_health_check();
}

}  // namespace

absl::string_view NameOf(TaskStatus status) {
  switch (status) {
    case TaskStatus::kProvisioning:
      return "PROVISIONING";
    case TaskStatus::kPending:
      return "PENDING";
    case TaskStatus::kRunning:
      return "RUNNING";
    case TaskStatus::kStopping:
      return "STOPPING";
    case TaskStatus::kStopped:
      return "STOPPED";
  }
  return "";
}

absl::string_view NameOf(StopCode code) {
  switch (code) {
    case StopCode::kFailedToStart:
      return "TaskFailedToStart";
    case StopCode::kEssentialContainerExited:
      return "EssentialContainerExited";
    case StopCode::kUserInitiated:
      return "UserInitiated";
    case StopCode::kInfrastructureHealth:
      return "InfrastructureHealth";
    case StopCode::kServiceSchedulerInitiated:
      return "ServiceSchedulerInitiated";
    case StopCode::kNone:
      break;
  }
  return "";
}

bool Task::has_health_check() const {
  return std::ranges::any_of(task_template->definition->container_definitions(), IsChecked);
}

agent::v1::Health Task::health() const {
  bool any_healthy = false;
  bool any_unknown = containers.empty();
  for (int index = 0; index < std::ssize(containers); ++index) {
    if (!IsChecked(task_template->definition->container_definitions(index))) continue;
    const agent::v1::Health health = containers[index].health();
    if (health == agent::v1::HEALTH_UNHEALTHY) return health;
    (health == agent::v1::HEALTH_HEALTHY ? any_healthy : any_unknown) = true;
  }
  return any_healthy && !any_unknown ? agent::v1::HEALTH_HEALTHY : agent::v1::HEALTH_UNSPECIFIED;
}

bool Task::ready() const {
  return wanted() && status == TaskStatus::kRunning && !unreachable() &&
         (!has_health_check() || health() == agent::v1::HEALTH_HEALTHY);
}

std::string Interface::MacAddress() const {
  return absl::StrFormat("0a:be:%02x:%02x:%02x:%02x", address >> 24, address >> 16 & 0xFF,
                         address >> 8 & 0xFF, address & 0xFF);
}

}  // namespace berth
