#include "server/modules/instances/instance_view.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "scheduler/placement/explain/impairment_wording.h"
#include "server/rpc/timestamps.h"

namespace berth::instances {
namespace {

using ResourceList = google::protobuf::RepeatedPtrField<v1::Resource>;

std::string FaultOf(const Gpu& gpu) {
  if (!gpu.fault.empty()) return gpu.fault;
  return gpu.missing ? "the agent no longer finds it" : gpu.obstacle;
}

std::string AgentProblem(const Instance& instance) {
  if (!instance.active) return "";
  if (instance.connected)
    return instance.silent ? "Its agent has gone silent, so it gets no new tasks and no traffic."
                           : "";
  return instance.lost() ? "Its agent is lost. Its tasks stay until it returns or is deregistered."
                         : "Its agent is not connected.";
}

std::string StatusReason(const Instance& instance) {
  if (!instance.active || !instance.connected || instance.silent) return AgentProblem(instance);
  if (instance.unaccounted)
    return "It takes no new tasks until its agent has reported the tasks that it runs.";
  if (!instance.IsAccountedFor())
    return "It runs tasks that the server has no record of, and takes no new tasks until they end.";
  if (instance.impaired()) {
    return absl::StrCat(instance.drain ? "It is draining. " : "", DescribeImpairment(instance),
                        ".");
  }
  if (instance.drain)
    return instance.drain->completed() ? "Its drain has completed." : "It is draining.";
  if (instance.short_of_disk())
    return absl::StrCat("It is short of disk, and takes no new tasks: ", instance.disk_shortage,
                        ".");
  if (HasHappened(instance.drain_abandoned_at))
    return absl::StrCat("Its last drain was abandoned at its deadline.",
                        instance.abandoned_drain_blockers.empty() ? "" : " At that time: ",
                        instance.abandoned_drain_blockers);
  if (instance.cordoned) return "It is cordoned.";
  return instance.gated ? "It takes other tasks once its daemons are running." : "";
}

void ShowDrain(const Drain& drain, v1::Drain& out) {
  SetTime(drain.started_at, *out.mutable_started_at());
  if (HasHappened(drain.deadline)) SetTime(drain.deadline, *out.mutable_deadline());
  out.set_on_deadline(drain.force ? "force" : "abort");
  out.set_interrupted(drain.interrupted);
  if (drain.completed()) SetTime(drain.completed_at, *out.mutable_completed_at());
}

// Shows what the instance has left after `usage`. As in ECS, the ports listed are the taken ones.
void ShowResources(const Instance& instance, const Usage& usage, ResourceList& out) {
  const auto add = [&](const char* name, const char* type) -> v1::Resource& {
    v1::Resource& resource = *out.Add();
    resource.set_name(name);
    resource.set_type(type);
    return resource;
  };
  const auto add_scalar = [&](Resource resource) {
    add(InfoOf(resource).name, "INTEGER")
        .set_integer_value(instance.capacity[resource] - usage.resources[resource]);
  };
  add_scalar(Resource::kCpu);
  add_scalar(Resource::kMemory);
  v1::Resource& tcp = add("PORTS", "STRINGSET");
  v1::Resource& udp = add("PORTS_UDP", "STRINGSET");
  absl::btree_set<HostPort> ports(usage.ports.begin(), usage.ports.end());
  ports.insert(usage.dynamic_ports.begin(), usage.dynamic_ports.end());
  ports.insert(instance.reserved_ports.begin(), instance.reserved_ports.end());
  for (const HostPort port : ports) {
    (IsUdp(port) ? udp : tcp).add_string_set_value(absl::StrCat(PortNumber(port)));
  }
  if (!instance.gpus.empty()) {
    v1::Resource& gpus = add("GPU", "STRINGSET");
    for (const Gpu& gpu : instance.gpus) {
      if (gpu.in_service() && usage.GpuMilli(gpu.id) == 0) gpus.add_string_set_value(gpu.id);
    }
  }
  for (const Resource resource : kScalarResources) {
    if (resource > Resource::kGpu) add_scalar(resource);
  }
}

}  // namespace

void ShowUnknownTask(TaskId id, const UnknownTask& task, v1::UnknownTask& out) {
  out.set_task_id(id.ToString());
  if (!task.family().empty()) {
    out.set_task_definition(absl::StrCat(task.family(), ":", task.revision()));
  }
  out.set_cpu(task.reservation().cpu());
  out.set_memory_mib(task.reservation().memory_mib());
  for (const store::v1::GpuGrant& grant : task.gpus()) out.add_gpu_ids(grant.gpu_id());
  for (const HostPort port : task.reservation().ports()) out.add_ports(PortName(port));
  if (task.address() != 0) out.set_address(FormatIpv4(task.address()));
  out.set_job_id(task.job());
  if (task.started_at() != 0) {
    SetTime(absl::FromUnixMicros(task.started_at()), *out.mutable_started_at());
  }
  out.set_stopping(task.stop());
}

const char* StatusOf(const Instance& instance) {
  if (!instance.active) return "INACTIVE";
  return instance.drain ? "DRAINING" : "ACTIVE";
}

void ShowInstanceRecord(const Arns& arns, const Instance& instance, v1::ContainerInstance& out) {
  out.set_container_instance_arn(arns.OfInstance(instance.cluster, instance.id));
  out.set_ec2_instance_id(instance.host_id);
  out.set_version(instance.version);
  out.mutable_version_info()->set_agent_version(instance.agent_version);
  out.mutable_version_info()->set_docker_version(instance.runtime_version);
  out.set_status(StatusOf(instance));
  out.set_status_reason(StatusReason(instance));
  out.set_capacity_provider_name(instance.provider);
  out.set_cordoned(instance.cordoned);
  out.set_set_aside(instance.impaired());
  if (instance.set_aside && instance.set_aside->trial_at() != 0) {
    SetTime(absl::FromUnixMicros(instance.set_aside->trial_at()), *out.mutable_next_trial_at());
  }
  for (const auto& [id, task] : instance.unknown_tasks)
    ShowUnknownTask(id, task, *out.add_unknown_tasks());
  out.set_address(instance.address);
  if (instance.drain) ShowDrain(*instance.drain, *out.mutable_drain());
  out.set_agent_connected(instance.connected);
  SetTime(instance.registered_at, *out.mutable_registered_at());
  if (instance.lost()) SetTime(instance.lost_at, *out.mutable_lost_at());
  ShowResources(instance, Usage(), *out.mutable_registered_resources());
  for (const auto& [name, value] : MergedAttributes(instance)) {
    v1::Attribute& attribute = *out.add_attributes();
    attribute.set_name(name);
    attribute.set_value(value);
  }
  for (const Gpu& gpu : instance.gpus) {
    v1::GpuDevice& device = *out.add_gpus();
    device.set_id(gpu.id);
    device.set_model(gpu.model);
    device.set_memory_mib(gpu.memory_mib);
    device.set_used(static_cast<double>(instance.usage.GpuMilli(gpu.id)) / kWholeGpu);
    device.set_fault(FaultOf(gpu));
  }
}

void ShowInstance(const Arns& arns, const Instance& instance, v1::ContainerInstance& out) {
  ShowInstanceRecord(arns, instance, out);
  ShowResources(instance, instance.usage, *out.mutable_remaining_resources());
  // Hooks end a host once both counts are 0, so every task that is on the host is in one of them.
  const auto pending = std::ranges::count_if(instance.tasks, [](const auto& entry) {
    return entry.second->status == TaskStatus::kPending;
  });
  out.set_pending_tasks_count(static_cast<int32_t>(pending));
  out.set_running_tasks_count(static_cast<int32_t>(std::ssize(instance.tasks) - pending +
                                                   std::ssize(instance.unknown_tasks)));
}

void ShowInstanceHealth(const Instance& instance, v1::ContainerInstanceHealthStatus& out) {
  out.set_overall_status("OK");
  const auto add = [&](const char* type, const std::string& trouble) {
    v1::InstanceHealthCheckResult& check = *out.add_details();
    check.set_type(type);
    check.set_status(trouble.empty() ? "OK" : "IMPAIRED");
    check.set_status_reason(trouble);
    if (!trouble.empty()) out.set_overall_status("IMPAIRED");
  };
  add("AGENT_CONNECTIVITY", AgentProblem(instance));
  if (instance.impaired() || instance.short_of_disk()) {
    add("CONTAINER_RUNTIME",
        instance.impaired() ? CauseOfImpairment(instance) : instance.disk_shortage);
  }
  if (instance.gpus.empty()) return;
  std::vector<std::string> faults;
  for (const Gpu& gpu : instance.gpus) {
    if (!gpu.in_service()) faults.push_back(absl::StrCat(gpu.id, ": ", FaultOf(gpu)));
  }
  add("ACCELERATED_COMPUTE", absl::StrJoin(faults, "; "));
}

}  // namespace berth::instances
