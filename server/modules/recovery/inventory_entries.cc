#include "server/modules/recovery/inventory_entries.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "base/text.h"

namespace berth::recovery {
namespace {

using agent::v1::HeldTask;

constexpr size_t kMaxFamilyBytes = 255;
constexpr int32_t kLastPort = 65535;

bool IsPort(int32_t port) { return port >= 0 && port <= kLastPort; }

// Whether the outline is safe to pass to ReservationOf. It subtracts the outline's host ports from
// `ports_left`, which bounds the cost of that call.
bool IsValidOutline(const v1::TaskDefinition& outline, int64_t& ports_left) {
  for (const v1::ContainerDefinition& container : outline.container_definitions()) {
    if (container.cpu() < 0 || container.memory() < 0) return false;
    for (const v1::PortMapping& mapping : container.port_mappings()) {
      const std::optional<PortRange> range = ParsePortRange(mapping.container_port_range());
      const bool held = outline.network_mode() == "host";
      if (held || mapping.host_port() != 0)
        ports_left -= held && range ? range->last - range->first + 1 : 1;
      if (ports_left < 0 || !IsPort(mapping.container_port()) || !IsPort(mapping.host_port()))
        return false;
    }
  }
  return !outline.family().empty();
}

// Returns the share that the container has of each of its GPUs, in thousandths.
int32_t GpuMilliOf(const v1::ContainerDefinition& container) {
  for (const v1::ResourceRequirement& requirement : container.resource_requirements()) {
    const std::optional<GpuRequest> request = ParseGpuRequest(requirement.value());
    if (request && request->share_milli > 0) return request->share_milli;
  }
  return kWholeGpu;
}

std::vector<GpuGrant> GrantsOf(const HeldTask& held, const Instance& instance) {
  constexpr size_t kMaxGrants = 256;
  const auto& containers = held.outline().container_definitions();
  std::vector<GpuGrant> grants;
  for (const agent::v1::GpuAssignment& gpus : held.gpus()) {
    const auto container =
        std::ranges::find(containers, gpus.container(), &v1::ContainerDefinition::name);
    if (container == containers.end()) continue;
    for (const std::string& id : gpus.gpu_ids()) {
      if (instance.FindGpu(id) == nullptr || grants.size() == kMaxGrants) continue;
      grants.push_back(
          {static_cast<int32_t>(container - containers.begin()), id, GpuMilliOf(*container)});
    }
  }
  return grants;
}

std::optional<Interface> InterfaceOf(const agent::v1::Interface& interface) {
  const std::optional<Cidr> range = Cidr::Parse(interface.cidr());
  const std::optional<Cidr> address = Cidr::Parse(interface.address() + "/32");
  if (!range || !address || interface.subnet_id().empty()) return std::nullopt;
  return Interface{.subnet_id = Excerpt(interface.subnet_id(), kMaxFamilyBytes),
                   .address = address->base,
                   .prefix_length = range->prefix_length,
                   .host_local = interface.host_local()};
}

}  // namespace

UnknownTask ToUnknownTask(TaskId id, const HeldTask& held, const Instance& instance,
                          ClaimBudget& budget) {
  UnknownTask task;
  task.set_id(id.ToBytes());
  task.set_leftover(held.leftover());
  task.set_started_at(std::max<int64_t>(held.status().started_at(), 0));
  if (!IsValidOutline(held.outline(), budget.ports)) return task;
  store::v1::Reservation reservation = ReservationOf(held.outline());
  budget.claimed.Add(ReadScalarResources(reservation));
  if (std::ranges::max(budget.claimed.amounts) > ClaimBudget::kMaxAmount) return task;

  task.set_family(Excerpt(held.outline().family(), kMaxFamilyBytes));
  task.set_revision(held.outline().revision());
  reservation.clear_gpus();
  *task.mutable_reservation() = std::move(reservation);
  const Placement placement = PlacementOf(held, instance);
  for (const GpuGrant& grant : placement.gpus) {
    store::v1::GpuGrant& stored = *task.add_gpus();
    stored.set_gpu_id(grant.gpu_id);
    stored.set_milli(grant.milli);
  }
  if (placement.interface) {
    task.set_address(placement.interface->address);
    task.set_host_local(placement.interface->host_local);
  }
  if (const std::optional<JobAttemptRef> mark = JobAttemptOf(held))
    task.set_job(mark->job.ToString());
  return task;
}

Placement PlacementOf(const HeldTask& held, const Instance& instance) {
  return {.instance = instance.id,
          .host = instance.facts,
          .gpus = GrantsOf(held, instance),
          .interface = InterfaceOf(held.interface())};
}

bool IsValidPlacementFor(const Placement& placement, const TaskTemplate& task_template) {
  const auto is_needed = [&](const GpuGrant& grant) {
    return std::ranges::count(task_template.reservation.gpus, grant.container,
                              &GpuNeed::container) > 0;
  };
  return std::ranges::all_of(placement.gpus, is_needed) &&
         placement.interface.has_value() == (task_template.reservation.resources.enis() > 0);
}

std::optional<JobAttemptRef> JobAttemptOf(const HeldTask& held) {
  if (held.outline().container_definitions().empty()) return std::nullopt;
  std::optional<JobRef> job;
  int32_t attempt = 0;
  for (const v1::KeyValuePair& variable : held.outline().container_definitions(0).environment()) {
    if (variable.name() == "AWS_BATCH_JOB_ID") job = JobRef::Parse(variable.value());
    if (variable.name() == "AWS_BATCH_JOB_ATTEMPT" && !absl::SimpleAtoi(variable.value(), &attempt))
      return std::nullopt;
  }
  if (!job || attempt < 1) return std::nullopt;
  return JobAttemptRef{*job, attempt};
}

}  // namespace berth::recovery
