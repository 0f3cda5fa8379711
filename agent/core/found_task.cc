#include "agent/core/found_task.h"

#include <algorithm>

#include "agent/core/task.h"

namespace berth::agent {
namespace {

bool Runs(const FoundContainer& container) {
  return container.state == ContainerSnapshot::State::kRunning;
}

}  // namespace

const FoundContainer* FoundTask::Find(absl::string_view name) const {
  const auto found = std::ranges::find(containers, name, &FoundContainer::name);
  return found == containers.end() ? nullptr : &*found;
}

bool FoundTask::IsRunning() const { return std::ranges::any_of(containers, Runs); }

TaskDefinition StandInDefinition(const FoundTask& found) {
  TaskDefinition definition = found.outline.outline();
  if (definition.container_definitions().empty()) {
    for (const FoundContainer& container : found.containers) {
      definition.add_container_definitions()->set_name(container.name);
    }
  }
  if (!found.IsRunning()) return definition;
  // The labels of release 0.1.0 do not say which containers are essential. In any case, one that
  // has ended must not stop a task that only an operator may stop.
  for (ContainerDefinition& container : *definition.mutable_container_definitions()) {
    const FoundContainer* existing = found.Find(container.name());
    if (existing == nullptr || !Runs(*existing)) container.set_essential(false);
  }
  return definition;
}

FoundTask ContainersOf(const TaskSpec& spec, const v1::TaskStatus& status) {
  using State = ContainerSnapshot::State;
  FoundTask found{.id = spec.id(), .created_at = status.pull_started_at()};
  for (int index = 0; index < spec.container_count(); ++index) {
    const v1::ContainerStatus& container = status.containers(index);
    if (container.runtime_id().empty()) continue;
    found.containers.push_back(
        {spec.container(index).name(), container.runtime_id(),
         container.phase() == v1::PHASE_STOPPED ? State::kExited : State::kRunning});
  }
  return found;
}

v1::TaskProgress AdoptedProgress(const TaskSpec& spec, const FoundTask& found, bool may_start,
                                 const std::string& boot_id) {
  const std::string& created_in = found.owner.home().boot_id();
  v1::TaskProgress progress =
      Task::NewProgress(spec, created_in.empty() || found.IsRunning() ? boot_id : created_in);
  // Containers are created only once the volumes and the network exist.
  progress.set_prepared(!found.containers.empty() || !may_start);
  progress.mutable_status()->set_pull_started_at(found.created_at);
  for (int index = 0; index < spec.container_count(); ++index) {
    v1::ContainerStatus& status = *progress.mutable_status()->mutable_containers(index);
    v1::ContainerProgress& run = *progress.mutable_containers(index);
    const FoundContainer* container = found.Find(spec.container(index).name());
    if (container != nullptr &&
        (may_start || container->state != ContainerSnapshot::State::kCreated)) {
      status.set_runtime_id(container->runtime_id);
      run.set_pulled(true);
    } else if (!may_start) {
      status.set_phase(v1::PHASE_STOPPED);
      status.set_reason("The agent lost its records, and found no trace of a run of the container");
      // It may have run and been removed, so its task must not count as one that never started.
      if (container == nullptr && spec.assignment.started()) run.set_started_at(found.created_at);
    }
  }
  return progress;
}

v1::HeldTask InventoryEntryOf(const FoundTask& found) {
  v1::HeldTask held = found.outline;
  v1::TaskStatus& status = *held.mutable_status();
  status.set_task_id(found.id);
  // Nothing has probed a service's task yet, and as RUNNING it would get traffic.
  status.set_phase(found.IsRunning() && !held.has_membership() ? v1::PHASE_RUNNING
                                                               : v1::PHASE_PENDING);
  if (found.IsRunning()) status.set_started_at(found.created_at);
  return held;
}

}  // namespace berth::agent
