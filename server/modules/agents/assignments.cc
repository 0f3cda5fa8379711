#include "server/modules/agents/assignments.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "model/restore.h"
#include "server/modules/agents/probes.h"

namespace berth::agents {
namespace {

void AddMembership(const store::v1::Launch& launch, agent::v1::Assignment& out) {
  if (launch.deployment() == 0) return;
  agent::v1::Membership& membership = *out.mutable_membership();
  membership.set_deployment(launch.deployment());
  *membership.mutable_load_balancers() = launch.load_balancers();
  *membership.mutable_registries() = launch.registries();
}

void AddDevices(const Task& task, agent::v1::Assignment& out) {
  for (const GpuGrant& grant : task.placement->gpus) {
    const std::string& name =
        task.task_template->definition->container_definitions(grant.container).name();
    // A container's grants are adjacent.
    if (out.gpus().empty() || out.gpus().rbegin()->container() != name) {
      out.add_gpus()->set_container(name);
    }
    out.mutable_gpus()->rbegin()->add_gpu_ids(grant.gpu_id);
  }
  if (const std::optional<Interface>& interface = task.placement->interface) {
    agent::v1::Interface& shown = *out.mutable_interface();
    shown.set_subnet_id(interface->subnet_id);
    shown.set_cidr(Cidr::Around(interface->address, interface->prefix_length).ToString());
    shown.set_address(FormatIpv4(interface->address));
    shown.set_mac_address(interface->MacAddress());
    shown.set_host_local(interface->host_local);
    shown.set_filtered(true);
    *shown.mutable_security_groups() = task.task_template->record.security_groups();
  }
}

}  // namespace

void AddAssignments(const State& state, std::span<const TaskId> tasks,
                    agent::v1::Assignments& out) {
  absl::flat_hash_map<const v1::TaskDefinition*, uint32_t> indexes;
  for (const TaskId id : tasks) {
    agent::v1::Assignment& assignment = *out.add_tasks();
    assignment.set_task_id(id.ToString());
    const Task* task = state.FindTask(id);
    assignment.set_started(task != nullptr &&
                           (HasHappened(task->started_at) || WasPlacedBeforeRestore(state, *task)));
    if (task == nullptr || task->stop_ordered()) {
      assignment.set_stop(true);
      continue;
    }
    const v1::TaskDefinition& definition = *task->task_template->definition;
    const auto [index, is_new] = indexes.try_emplace(&definition, out.definitions_size());
    if (is_new) *out.add_definitions() = definition;
    assignment.set_definition(index->second);
    if (task->task_template->has_overrides)
      assignment.mutable_overrides()->Swap(task->task_template->Decode().mutable_overrides());
    assignment.set_service_name(task->task_template->record.service());
    assignment.set_is_job(IsOfJob(task->task_template->record));
    AddMembership(task->task_template->record, assignment);
    AddDevices(*task, assignment);
    AddProbes(*task->task_template, assignment);
  }
}

agent::v1::TagsAnswer TagsFor(const State& state, InstanceId asker,
                              const agent::v1::TagsQuery& query) {
  agent::v1::TagsAnswer answer;
  const std::optional<TaskId> id = TaskId::Parse(query.task_id());
  if (!id) return answer;
  answer.set_task_id(query.task_id());
  const Task* task = state.FindTask(*id);
  if (task == nullptr || !task->holds_resources() || task->placement->instance != asker) {
    return answer;
  }
  answer.set_found(true);
  *answer.mutable_task_tags() = task->task_template->record.tags();
  *answer.mutable_instance_tags() = state.FindInstance(asker)->tags;
  return answer;
}

void AddStopsOfUnknownTasks(const Instance& instance, agent::v1::Assignments& out) {
  for (const auto& [id, task] : instance.unknown_tasks) {
    if (!task.stop()) continue;
    agent::v1::Assignment& assignment = *out.add_tasks();
    assignment.set_task_id(id.ToString());
    assignment.set_stop(true);
  }
}

}  // namespace berth::agents
