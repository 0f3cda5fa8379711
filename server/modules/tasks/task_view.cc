#include "server/modules/tasks/task_view.h"

#include "absl/strings/str_cat.h"
#include "protocol/part_id.h"
#include "server/modules/networking/interfaces.h"
#include "server/rpc/timestamps.h"

namespace berth::tasks {
namespace {

using agent::v1::ContainerStatus;

const ContainerStatus& ContainerStatusOf(const Task& task, int index) {
  return index < std::ssize(task.containers) ? task.containers[index]
                                             : ContainerStatus::default_instance();
}

const char* HealthName(agent::v1::Health health) {
  if (health == agent::v1::HEALTH_HEALTHY) return "HEALTHY";
  return health == agent::v1::HEALTH_UNHEALTHY ? "UNHEALTHY" : "UNKNOWN";
}

// A task is healthy only if both its health checks and its probes say so.
agent::v1::Health HealthWithProbes(const Task& task) {
  const agent::v1::ProbeState probe = task.probe();
  const agent::v1::Health checked = task.health();
  if (probe == agent::v1::PROBE_STATE_UNSPECIFIED || checked == agent::v1::HEALTH_UNHEALTHY)
    return checked;
  if (probe == agent::v1::PROBE_STATE_ANSWERING)
    return task.has_health_check() ? checked : agent::v1::HEALTH_HEALTHY;
  return probe == agent::v1::PROBE_STATE_FAILING || HasHappened(task.unhealthy_at)
             ? agent::v1::HEALTH_UNHEALTHY
             : agent::v1::HEALTH_UNSPECIFIED;
}

void ShowAttachment(const Task& task, v1::Attachment& out) {
  const auto add = [&](const char* name, const std::string& value) {
    v1::KeyValuePair& detail = *out.add_details();
    detail.set_name(name);
    detail.set_value(value);
  };
  out.set_id(PartId(task.id.ToString(), 0));
  out.set_type("ElasticNetworkInterface");
  out.set_status(task.status == TaskStatus::kStopped ? "DELETED"
                 : HasHappened(task.started_at)      ? "ATTACHED"
                                                     : "PRECREATED");
  if (!task.placement || !task.placement->interface) return;
  const Interface& interface = *task.placement->interface;
  add("subnetId", interface.subnet_id);
  add("networkInterfaceId", networking::InterfaceIdOf(task.id));
  add("macAddress", interface.MacAddress());
  add("privateIPv4Address", FormatIpv4(interface.address));
}

void ShowContainer(const Task& task, int index, const v1::TaskOverride& overrides,
                   v1::Container& out) {
  const v1::ContainerDefinition& definition =
      task.task_template->definition->container_definitions(index);
  out.set_name(definition.name());
  out.set_image(definition.image());
  out.set_essential(definition.essential());
  out.set_cpu(absl::StrCat(definition.cpu()));
  if (definition.has_memory()) out.set_memory(absl::StrCat(definition.memory()));
  if (definition.has_memory_reservation()) {
    out.set_memory_reservation(absl::StrCat(definition.memory_reservation()));
  }

  for (const v1::ContainerOverride& changes : overrides.container_overrides()) {
    if (changes.name() != definition.name()) continue;
    if (changes.has_cpu()) out.set_cpu(absl::StrCat(changes.cpu()));
    if (changes.has_memory()) out.set_memory(absl::StrCat(changes.memory()));
    if (changes.has_memory_reservation())
      out.set_memory_reservation(absl::StrCat(changes.memory_reservation()));
  }

  const ContainerStatus& status = ContainerStatusOf(task, index);
  const bool stopped =
      task.status == TaskStatus::kStopped || status.phase() == agent::v1::PHASE_STOPPED;
  out.set_last_status(stopped                                      ? "STOPPED"
                      : status.phase() >= agent::v1::PHASE_RUNNING ? "RUNNING"
                                                                   : "PENDING");
  out.set_health_status(HealthName(status.health()));
  if (index < std::ssize(task.containers)) {
    out.set_runtime_id(status.runtime_id());
    out.set_image_digest(status.image_digest());
    if (status.has_exit_code()) out.set_exit_code(status.exit_code());
    out.set_reason(status.reason());
    out.set_restart_count(status.restart_count());
    *out.mutable_network_bindings() = status.bindings();
  }

  if (!task.placement) return;
  for (const GpuGrant& grant : task.placement->gpus) {
    if (grant.container == index) out.add_gpu_ids(grant.gpu_id);
  }
  if (task.placement->interface) {
    v1::NetworkInterface& interface = *out.add_network_interfaces();
    interface.set_attachment_id(PartId(task.id.ToString(), 0));
    interface.set_private_ipv4_address(FormatIpv4(task.placement->interface->address));
  }
}

void ShowPlacement(const Arns& arns, const Task& task, v1::Task& out) {
  const HostFacts& host = *task.placement->host;
  out.set_container_instance_arn(arns.OfInstance(task.cluster(), task.placement->instance));
  out.set_ec2_instance_id(host.host_id);
  out.set_availability_zone(host.zone);
  if (!host.architecture.empty()) {
    v1::Attribute& attribute = *out.add_attributes();
    attribute.set_name(std::string(kArchitectureAttribute));
    attribute.set_value(host.architecture);
  }
  const bool unreachable = task.unreachable();
  out.set_connectivity(unreachable ? "DISCONNECTED" : "CONNECTED");
  SetTime(unreachable ? task.unreachable_at : task.placed_at, *out.mutable_connectivity_at());
}

void ShowTimes(const Task& task, v1::Task& out) {
  const auto show = [&](absl::Time time, google::protobuf::Timestamp* (v1::Task::*field)()) {
    if (HasHappened(time)) SetTime(time, *(out.*field)());
  };
  show(task.created_at, &v1::Task::mutable_created_at);
  show(task.pull_started_at, &v1::Task::mutable_pull_started_at);
  show(task.pull_stopped_at, &v1::Task::mutable_pull_stopped_at);
  show(task.started_at, &v1::Task::mutable_started_at);
  show(task.stopping_at, &v1::Task::mutable_stopping_at);
  show(task.execution_stopped_at, &v1::Task::mutable_execution_stopped_at);
  show(task.stopped_at, &v1::Task::mutable_stopped_at);
}

}  // namespace

void ShowTask(const Arns& arns, const Task& task, bool with_tags, v1::Task& out) {
  const store::v1::Launch& launch = task.task_template->record;
  const std::string id = task.id.ToString();
  out.set_task_arn(arns.Of("task", launch.cluster(), id));
  out.set_cluster_arn(arns.OfCluster(launch.cluster()));
  const v1::TaskDefinition& shown = *task.task_template->definition;
  out.set_task_definition_arn(arns.OfDefinition(shown.family(), shown.revision()));
  const bool deactivating =
      task.status == TaskStatus::kRunning && HasHappened(task.deactivating_until);
  out.set_last_status(deactivating ? "DEACTIVATING" : std::string(NameOf(task.status)));
  out.set_desired_status(task.wanted() ? "RUNNING" : "STOPPED");
  out.set_health_status(HealthName(HealthWithProbes(task)));
  out.set_cpu(absl::StrCat(task.task_template->reservation.resources.cpu()));
  out.set_memory(absl::StrCat(task.task_template->reservation.resources.memory_mib()));
  out.set_group(launch.group());
  out.set_started_by(launch.started_by());
  out.set_launch_type(launch.launch_type());
  out.set_capacity_provider_name(launch.capacity_provider());
  out.set_platform_version(launch.platform_version());
  out.set_enable_execute_command(launch.enable_execute_command());
  out.set_version(task.version);
  if (!task.wanted()) {
    out.set_stop_code(std::string(NameOf(task.stop_cause.code())));
    out.set_stopped_reason(task.stop_cause.Text());
  }
  if (with_tags) *out.mutable_tags() = launch.tags();
  ShowTimes(task, out);
  if (task.usage != nullptr) *out.mutable_usage() = *task.usage;
  if (task.placement) ShowPlacement(arns, task, out);
  if (task.task_template->reservation.resources.enis() > 0)
    ShowAttachment(task, *out.add_attachments());

  v1::TaskOverride& overrides = *out.mutable_overrides();
  if (task.task_template->has_overrides)
    overrides.Swap(task.task_template->Decode().mutable_overrides());
  const bool names_only = overrides.container_overrides().empty();
  for (int index = 0; index < task.task_template->definition->container_definitions_size();
       ++index) {
    v1::Container& container = *out.add_containers();
    container.set_task_arn(out.task_arn());
    container.set_container_arn(
        arns.Of("container", launch.cluster(), absl::StrCat(id, "/", PartId(id, index + 1))));
    ShowContainer(task, index, overrides, container);
    // ECS lists each container here even if nothing was overridden.
    if (names_only) overrides.add_container_overrides()->set_name(container.name());
  }
}

void ShowWhyWaiting(const std::string& summary, v1::Task& out) {
  for (v1::Container& container : *out.mutable_containers()) container.set_reason(summary);
}

}  // namespace berth::tasks
