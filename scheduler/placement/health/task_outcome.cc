#include "scheduler/placement/health/task_outcome.h"

#include <algorithm>

namespace berth {
namespace {

using agent::v1::ContainerStatus;

constexpr absl::Duration kEarlyExit = absl::Seconds(30);

bool CannotStartAnywhere(const Task& task) {
  return std::ranges::any_of(task.containers, &ContainerStatus::cannot_start_anywhere);
}

bool RanAContainer(const Task& task) {
  return HasStarted(task) || std::ranges::any_of(task.containers, [](const ContainerStatus& each) {
           return each.has_exit_code() || each.phase() == agent::v1::PHASE_RUNNING;
         });
}

bool ExitedWithError(const Task& task) {
  const auto& definitions = task.task_template->definition->container_definitions();
  for (int index = 0; index < std::ssize(task.containers); ++index) {
    if (definitions[index].essential() && task.containers[index].exit_code() != 0) return true;
  }
  return false;
}

}  // namespace

bool HasStarted(const Task& task) {
  return HasHappened(task.started_at) ||
         task.stop_cause.code() == StopCode::kEssentialContainerExited;
}

bool FailedToStartOnHost(const Task& task) {
  return task.stop_cause.kind == StopCause::kFailedToStart && task.placement &&
         !CannotStartAnywhere(task) && !RanAContainer(task);
}

bool Crashed(const Task& task, absl::Time now) {
  const TaskTemplate& task_template = *task.task_template;
  switch (task.stop_cause.kind) {
    case StopCause::kFailedToStart:
      return !CannotStartAnywhere(task) && RanAContainer(task);
    case StopCause::kEssentialContainerExited: {
      const bool is_node = IsJob(task_template) && task_template.record.shape().distinct_instance();
      const bool early = !HasHappened(task.started_at) || now - task.started_at <= kEarlyExit;
      return task_template.in_service() || ((is_node || early) && ExitedWithError(task));
    }
    case StopCause::kUnhealthy:
    case StopCause::kNotAnswering:
    case StopCause::kEngineUnavailable:
      return true;
    default:
      return false;
  }
}

bool IsUnwell(const Task& task) {
  return task.task_template->in_service() && task.wanted() &&
         std::ranges::any_of(task.containers, [](const ContainerStatus& container) {
           return container.health() == agent::v1::HEALTH_UNHEALTHY ||
                  container.probe() == agent::v1::PROBE_STATE_FAILING;
         });
}

bool Succeeded(const Task& task) {
  return task.stop_cause.kind == StopCause::kEssentialContainerExited && !ExitedWithError(task);
}

bool FailedToPull(const Task& task) {
  return std::ranges::any_of(task.containers, &ContainerStatus::pull_failed);
}

bool StartedFromCache(const Task& task) {
  return std::ranges::any_of(task.containers, &ContainerStatus::image_from_cache);
}

bool DependsOnHostSetup(const TaskTemplate& task_template) {
  const auto is_on_host = [](const v1::Volume& volume) {
    return !volume.host().source_path().empty() || volume.has_docker_volume_configuration();
  };
  const auto maps_devices = [](const v1::ContainerDefinition& container) {
    return !container.linux_parameters().devices().empty();
  };
  const v1::TaskDefinition& definition = *task_template.definition;
  return !task_template.reservation.ports.empty() ||
         std::ranges::any_of(definition.volumes(), is_on_host) ||
         std::ranges::any_of(definition.container_definitions(), maps_devices);
}

}  // namespace berth
