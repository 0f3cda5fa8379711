#include "model/task.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "base/check.h"

namespace berth {
namespace {

bool IsChecked(const v1::ContainerDefinition& container) {
  return container.essential() && container.has_health_check();
}

}  // namespace

store::v1::Launch TaskTemplate::Decode() const {
  store::v1::Launch launch;
  BERTH_CHECK(launch.ParseFromString(encoded));
  return launch;
}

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

agent::v1::ProbeState Task::probe() const {
  for (const agent::v1::ProbeState state :
       {agent::v1::PROBE_STATE_FAILING, agent::v1::PROBE_STATE_WAITING,
        agent::v1::PROBE_STATE_ANSWERING}) {
    if (std::ranges::count(containers, state, &agent::v1::ContainerStatus::probe) > 0) return state;
  }
  return agent::v1::PROBE_STATE_UNSPECIFIED;
}

bool Task::reported_ready() const {
  const agent::v1::ProbeState state = probe();
  if (state == agent::v1::PROBE_STATE_WAITING || state == agent::v1::PROBE_STATE_FAILING)
    return false;
  return wanted() && status == TaskStatus::kRunning &&
         (!has_health_check() || health() == agent::v1::HEALTH_HEALTHY);
}

absl::Time RunLimitOf(const Task& task) {
  // The clock starts when the images are pulled. A task stays PENDING while some of its containers
  // wait for others, and those others could otherwise run for ever.
  const absl::Time began =
      HasHappened(task.pull_stopped_at) ? task.pull_stopped_at : task.started_at;
  const int32_t seconds = task.task_template->record.max_run_seconds();
  return HasHappened(began) && seconds > 0 ? began + absl::Seconds(seconds)
                                           : absl::InfiniteFuture();
}

std::string Interface::MacAddress() const {
  return absl::StrFormat("0a:be:%02x:%02x:%02x:%02x", address >> 24, address >> 16 & 0xFF,
                         address >> 8 & 0xFF, address & 0xFF);
}

}  // namespace berth
