#include "server/modules/capacity/group_view.h"

#include "base/listing.h"
#include "base/text.h"
#include "scheduler/scaling/offerings.h"
#include "scheduler/scheduler.h"
#include "server/rpc/timestamps.h"

namespace berth::capacity {
namespace {

constexpr int kMaxStraysShown = 100;

void ShowAmounts(const Resources& capacity, v1::MachineResources& out) {
  WriteScalarResources(capacity, out);
  out.set_gpus(capacity.Whole(Resource::kGpu));
}

void ShowSpec(const Group& group, v1::InstanceGroup& out) {
  const GroupSpec& spec = *group.spec;
  out.set_driver(spec.driver);
  out.set_min(spec.min);
  out.set_max(spec.max);
  out.mutable_zones()->Assign(spec.zones.begin(), spec.zones.end());
  out.set_join_timeout_seconds(static_cast<int32_t>(absl::ToInt64Seconds(spec.join_timeout)));
  out.set_idle_seconds(static_cast<int32_t>(absl::ToInt64Seconds(spec.idle_time)));
  out.set_consolidate(spec.consolidate);
  for (const MachineType& type : spec.types) {
    v1::MachineType& shown = *out.add_types();
    shown.set_name(type.name);
    shown.set_price(type.price);
    ShowAmounts(type.capacity, *shown.mutable_declared());
    if (const store::v1::Correction* real = CorrectionOf(group, type)) {
      ShowAmounts(CapacityOf(*real), *shown.mutable_registered());
    }
  }
}

void ShowGroupProblems(const Call& call, const Group& group, v1::InstanceGroup& out) {
  for (const store::v1::LaunchBackoff& backoff : group.record.launch_backoffs()) {
    v1::LaunchFailure& failure = *out.add_launch_failures();
    failure.set_type(backoff.type());
    failure.set_zone(backoff.zone());
    failure.set_reason(backoff.reason());
    failure.set_rounds(backoff.rounds());
    SetTime(absl::FromUnixMicros(backoff.at()), *failure.mutable_at());
  }
  const GroupStatus& status = call.scheduler.scaler().StatusOf(group);
  out.set_driver_failure(status.driver_failure);
  if (HasHappened(status.listed_at)) SetTime(status.listed_at, *out.mutable_listed_at());
  out.set_stray_count(static_cast<int32_t>(status.strays.size()));
  out.mutable_strays()->Assign(
      status.strays.begin(), status.strays.begin() + std::min(out.stray_count(), kMaxStraysShown));
}

}  // namespace

std::string KnownGroups(const State& state) {
  std::vector<std::string> names;
  for (const auto& [name, group] : state.groups()) {
    if (group.spec) names.push_back(name);
  }
  if (names.empty()) return "declare it under instanceGroups in the server's --config file";
  return absl::StrCat("the server's config has ", Listed(names));
}

void ShowPool(const Call& call, const Provider& provider, v1::MachinePool& out) {
  out.set_capacity_provider(provider.name());
  out.set_group(provider.group());
  const Cluster* cluster = call.state.ClusterOf(provider);
  if (cluster != nullptr) out.set_cluster(cluster->name());
  PoolStatus status = call.scheduler.scaler().StatusOf(provider);
  if (const Group* group = call.state.FindGroup(provider.group()); group && cluster == nullptr) {
    status.leaving =
        static_cast<int32_t>(std::ranges::count_if(group->machines, [&](const auto& entry) {
          return entry.second->provider() == provider.name();
        }));
  }
  out.set_busy(status.busy);
  out.set_idle(status.idle);
  out.set_coming(status.coming);
  out.set_leaving(status.leaving);
  out.set_unavailable(status.unavailable);
  out.set_needed(status.needed);
  out.set_target(status.target);
  out.set_reservation(status.reservation());
}

void ShowGroup(const Call& call, const Group& group, v1::InstanceGroup& out) {
  out.set_name(group.name());
  out.set_size(static_cast<int32_t>(group.machines.size()));
  if (group.spec) ShowSpec(group, out);
  for (const auto& [name, provider] : call.state.providers()) {
    if (provider.group() != group.name()) continue;
    v1::MachinePool pool;
    ShowPool(call, provider, pool);
    const int32_t size =
        pool.busy() + pool.idle() + pool.coming() + pool.leaving() + pool.unavailable();
    if (!provider.active() && size == 0) continue;
    out.set_target(out.target() + pool.target());
    *out.add_pools() = std::move(pool);
  }
  ShowGroupProblems(call, group, out);
}

void ShowMachine(const Call& call, const Machine& machine, v1::GroupMachine& out) {
  out.set_id(machine.id());
  out.set_phase(std::string(NameOf(machine.phase())));
  out.set_type(machine.type());
  out.set_zone(machine.zone());
  out.set_capacity_provider(machine.provider());
  if (const Instance* instance = call.state.InstanceOf(machine)) {
    out.set_container_instance_arn(call.arns.OfInstance(instance->cluster, instance->id));
  }
  out.set_adopted(machine.adopted());
  out.set_reason(machine.reason());
  SetTime(absl::FromUnixMicros(machine.created_at()), *out.mutable_created_at());
  SetTime(absl::FromUnixMicros(machine.phase_at()), *out.mutable_phase_at());
  if (const absl::Time since = call.scheduler.scaler().IdleSince(machine); HasHappened(since)) {
    SetTime(since, *out.mutable_idle_at());
  }
}

}  // namespace berth::capacity
