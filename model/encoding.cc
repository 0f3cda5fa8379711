#include "model/encoding.h"

#include "base/status.h"

namespace berth {
namespace {

using Pairs = google::protobuf::RepeatedPtrField<v1::KeyValuePair>;
using absl::FromUnixMicros;
using absl::ToUnixMicros;

template <typename IdType>
absl::StatusOr<IdType> DecodeId(const std::string& bytes) {
  if (const auto id = IdType::FromBytes(bytes)) return *id;
  return absl::DataLossError("a stored id does not have 16 bytes");
}

void EncodePlacement(const Placement& placement, store::v1::Placement& record) {
  record.set_instance(placement.instance.ToBytes());
  record.set_host_id(placement.host->host_id);
  record.set_zone(placement.host->zone);
  record.set_architecture(placement.host->architecture);
  for (const GpuGrant& grant : placement.gpus) {
    store::v1::GpuGrant& stored = *record.add_gpus();
    stored.set_container(grant.container);
    stored.set_gpu_id(grant.gpu_id);
    stored.set_milli(grant.milli);
  }
  if (placement.interface) {
    record.set_subnet_id(placement.interface->subnet_id);
    record.set_address(placement.interface->address);
    record.set_prefix_length(placement.interface->prefix_length);
    record.set_host_local(placement.interface->host_local);
  }
}

absl::StatusOr<Placement> DecodePlacement(const store::v1::Placement& record) {
  Placement placement{.host = std::make_shared<const HostFacts>(
                          HostFacts{record.host_id(), record.zone(), record.architecture()})};
  ASSIGN_OR_RETURN(placement.instance, DecodeId<InstanceId>(record.instance()));
  for (const store::v1::GpuGrant& grant : record.gpus()) {
    placement.gpus.push_back({grant.container(), grant.gpu_id(), grant.milli()});
  }
  if (!record.subnet_id().empty()) {
    placement.interface = {record.subnet_id(), record.address(), record.prefix_length(),
                           record.host_local()};
  }
  return placement;
}

void EncodeAttributes(const Attributes& attributes, Pairs& pairs) {
  for (const auto& [name, value] : attributes) {
    v1::KeyValuePair& pair = *pairs.Add();
    pair.set_name(name);
    pair.set_value(value);
  }
}

Attributes DecodeAttributes(const Pairs& pairs) {
  Attributes attributes;
  for (const v1::KeyValuePair& pair : pairs) attributes[pair.name()] = pair.value();
  return attributes;
}

}  // namespace

std::string EncodeTask(const Task& task, store::v1::Task& scratch) {
  store::v1::Task& record = scratch;
  record.Clear();
  record.set_id(task.id.ToBytes());
  record.set_ordinal(task.ordinal);
  record.set_stop_ordinal(task.stop_ordinal);
  record.set_released_in(task.released_in);
  record.set_launch(task.task_template->encoded);
  record.set_status(static_cast<int32_t>(task.status));
  record.set_version(task.version);
  if (task.placement) EncodePlacement(*task.placement, *record.mutable_placement());
  for (const auto& container : task.containers) *record.add_containers() = container;
  task.stop_cause.Encode(record);
  if (task.usage != nullptr) *record.mutable_usage() = *task.usage;
  record.set_created_at(ToUnixMicros(task.created_at));
  record.set_placed_at(ToUnixMicros(task.placed_at));
  record.set_pull_started_at(ToUnixMicros(task.pull_started_at));
  record.set_pull_stopped_at(ToUnixMicros(task.pull_stopped_at));
  record.set_started_at(ToUnixMicros(task.started_at));
  record.set_stopping_at(ToUnixMicros(task.stopping_at));
  record.set_execution_stopped_at(ToUnixMicros(task.execution_stopped_at));
  record.set_stopped_at(ToUnixMicros(task.stopped_at));
  record.set_unreachable_at(ToUnixMicros(task.unreachable_at));
  record.set_protected_until(ToUnixMicros(task.protected_until));
  record.set_probe_changed_at(ToUnixMicros(task.probe_changed_at));
  record.set_unhealthy_at(ToUnixMicros(task.unhealthy_at));
  record.set_deactivating_until(ToUnixMicros(task.deactivating_until));
  record.set_deactivating(task.deactivating);
  return record.SerializeAsString();
}

absl::StatusOr<Task> TaskFromRecord(store::v1::Task& record,
                                    std::shared_ptr<const TaskTemplate> task_template) {
  Task task{.ordinal = record.ordinal(),
            .stop_ordinal = record.stop_ordinal(),
            .released_in = record.released_in(),
            .task_template = std::move(task_template),
            .status = static_cast<TaskStatus>(record.status()),
            .version = record.version(),
            .containers = {std::make_move_iterator(record.mutable_containers()->begin()),
                           std::make_move_iterator(record.mutable_containers()->end())},
            .created_at = FromUnixMicros(record.created_at()),
            .placed_at = FromUnixMicros(record.placed_at()),
            .pull_started_at = FromUnixMicros(record.pull_started_at()),
            .pull_stopped_at = FromUnixMicros(record.pull_stopped_at()),
            .started_at = FromUnixMicros(record.started_at()),
            .stopping_at = FromUnixMicros(record.stopping_at()),
            .execution_stopped_at = FromUnixMicros(record.execution_stopped_at()),
            .stopped_at = FromUnixMicros(record.stopped_at()),
            .unreachable_at = FromUnixMicros(record.unreachable_at()),
            .protected_until = FromUnixMicros(record.protected_until()),
            .probe_changed_at = FromUnixMicros(record.probe_changed_at()),
            .unhealthy_at = FromUnixMicros(record.unhealthy_at()),
            .deactivating_until = FromUnixMicros(record.deactivating_until()),
            .deactivating = record.deactivating()};
  task.stop_cause = StopCause::Decode(record, task.stopping_at >= RunLimitOf(task));
  ASSIGN_OR_RETURN(task.id, DecodeId<TaskId>(record.id()));
  if (record.has_placement()) {
    ASSIGN_OR_RETURN(task.placement, DecodePlacement(record.placement()));
  }
  if (record.has_usage()) task.usage = std::make_shared<const v1::UsageSummary>(record.usage());
  if (NameOf(task.status).empty()) return absl::DataLossError("a stored task has no known status");
  return task;
}

std::string EncodeInstance(const Instance& instance) {
  store::v1::Instance record;
  record.set_id(instance.id.ToBytes());
  record.set_ordinal(instance.ordinal);
  record.set_cluster(instance.cluster);
  record.set_host_id(instance.host_id);
  record.set_active(instance.active);
  record.set_connected(instance.connected);
  record.set_version(instance.version);
  record.set_registered_at(ToUnixMicros(instance.registered_at));
  record.set_lost_at(ToUnixMicros(instance.lost_at));
  WriteScalarResources(instance.capacity, record);
  for (const Gpu& gpu : instance.gpus) {
    store::v1::Gpu& stored = *record.add_gpus();
    stored.set_id(gpu.id);
    stored.set_model(gpu.model);
    stored.set_memory_mib(gpu.memory_mib);
    stored.set_fault(gpu.fault);
    stored.set_missing(gpu.missing);
    stored.set_obstacle(gpu.obstacle);
  }
  record.mutable_reserved_ports()->Add(instance.reserved_ports.begin(),
                                       instance.reserved_ports.end());
  EncodeAttributes(instance.agent_attributes, *record.mutable_agent_attributes());
  EncodeAttributes(instance.custom_attributes, *record.mutable_custom_attributes());
  *record.mutable_tags() = instance.tags;
  record.set_agent_version(instance.agent_version);
  record.set_runtime_version(instance.runtime_version);
  record.mutable_features()->Add(instance.features.begin(), instance.features.end());
  record.mutable_volumes()->Add(instance.volumes.begin(), instance.volumes.end());
  record.set_address(instance.address);
  record.set_cordoned(instance.cordoned);
  record.set_gated(instance.gated);
  if (instance.drain) {
    store::v1::Drain& drain = *record.mutable_drain();
    drain.set_started_at(ToUnixMicros(instance.drain->started_at));
    drain.set_deadline(ToUnixMicros(instance.drain->deadline));
    drain.set_force(instance.drain->force);
    drain.set_interrupted(instance.drain->interrupted);
    drain.set_completed_at(ToUnixMicros(instance.drain->completed_at));
  }
  record.set_drain_abandoned_at(ToUnixMicros(instance.drain_abandoned_at));
  record.set_abandoned_drain_blockers(instance.abandoned_drain_blockers);
  if (instance.set_aside) *record.mutable_set_aside() = *instance.set_aside;
  record.set_seat(instance.seat);
  record.set_silent(instance.silent);
  record.set_in_outage(instance.in_outage);
  record.set_engine_problem(instance.engine_problem);
  record.set_provider(instance.provider);
  record.set_machine(instance.machine);
  record.set_unaccounted(instance.unaccounted);
  record.set_owes_outcomes(instance.owes_outcomes);
  for (const auto& [id, task] : instance.unknown_tasks) *record.add_unknown_tasks() = task;
  return record.SerializeAsString();
}

absl::StatusOr<Instance> DecodeInstance(absl::string_view encoded) {
  store::v1::Instance record;
  RETURN_IF_ERROR(ParseRecord(encoded, record));
  Instance instance{
      .ordinal = record.ordinal(),
      .cluster = record.cluster(),
      .host_id = record.host_id(),
      .active = record.active(),
      .connected = record.connected(),
      .version = record.version(),
      .registered_at = FromUnixMicros(record.registered_at()),
      .lost_at = FromUnixMicros(record.lost_at()),
      .capacity = ReadScalarResources(record),
      .reserved_ports = {record.reserved_ports().begin(), record.reserved_ports().end()},
      .agent_attributes = DecodeAttributes(record.agent_attributes()),
      .custom_attributes = DecodeAttributes(record.custom_attributes()),
      .tags = record.tags(),
      .agent_version = record.agent_version(),
      .runtime_version = record.runtime_version(),
      .features = {record.features().begin(), record.features().end()},
      .volumes = {record.volumes().begin(), record.volumes().end()},
      .address = record.address(),
      .cordoned = record.cordoned(),
      .gated = record.gated(),
      .drain_abandoned_at = FromUnixMicros(record.drain_abandoned_at()),
      .abandoned_drain_blockers = record.abandoned_drain_blockers(),
      .provider = record.provider(),
      .machine = record.machine()};
  if (record.has_drain()) {
    const store::v1::Drain& drain = record.drain();
    instance.drain = {FromUnixMicros(drain.started_at()), FromUnixMicros(drain.deadline()),
                      drain.force(), FromUnixMicros(drain.completed_at()), drain.interrupted()};
  }
  ASSIGN_OR_RETURN(instance.id, DecodeId<InstanceId>(record.id()));
  if (record.has_set_aside()) instance.set_aside = record.set_aside();
  instance.seat = record.seat();
  instance.silent = record.silent();
  instance.in_outage = record.in_outage();
  instance.engine_problem = record.engine_problem();
  instance.unaccounted = record.unaccounted();
  instance.owes_outcomes = record.owes_outcomes();
  for (const UnknownTask& task : record.unknown_tasks()) {
    ASSIGN_OR_RETURN(const TaskId id, DecodeId<TaskId>(task.id()));
    instance.unknown_tasks[id] = task;
  }
  for (const store::v1::Gpu& gpu : record.gpus()) {
    instance.gpus.push_back(
        {gpu.id(), gpu.model(), gpu.memory_mib(), gpu.fault(), gpu.missing(), gpu.obstacle()});
  }
  return instance;
}

}  // namespace berth
