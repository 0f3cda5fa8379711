#include "scheduler/scaling/offerings.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "protocol/agent_features.h"
#include "scheduler/daemons/daemon_room.h"

namespace berth {
namespace {

using absl::StrCat;
using store::v1::Correction;

std::string Declaration(const GroupSpec& spec, const MachineType& type) {
  std::string text;
  for (const Resource resource : kAllResources)
    absl::StrAppend(&text, type.capacity.Whole(resource), " ");
  absl::StrAppend(&text, type.architecture, " ", type.gpu_model);
  for (const auto& [name, value] : spec.attributes) absl::StrAppend(&text, "\n", name, "=", value);
  return text;
}

// If any type lacks a price, all of the group's prices are estimated from size, in about EC2's
// proportions.
double PriceOf(const GroupSpec& spec, const MachineType& type) {
  const bool priced =
      std::ranges::all_of(spec.types, [](const MachineType& each) { return each.price > 0; });
  return priced ? type.price
                : 0.001 + type.capacity.cpu() / 1024.0 + type.capacity.memory_mib() / 8192.0 +
                      10 * type.gpus();
}

Instance Opened(Instance instance) {
  instance.connected = true;
  instance.gated = false;
  instance.planned = true;
  instance.drain.reset();
  instance.claims = {};
  return instance;
}

void SetCapacity(const Resources& capacity, Instance& instance) {
  instance.capacity = capacity;
  for (int32_t index = 0; index < capacity.Whole(Resource::kGpu); ++index) {
    instance.gpus.push_back({StrCat(index)});
  }
}

void Declare(const GroupSpec& spec, const MachineType& type, Instance& instance) {
  SetCapacity(type.capacity, instance);
  instance.agent_version = BERTH_VERSION;
  Attributes& attributes = instance.agent_attributes = PromisedAttributes(spec, type.name, "");
  attributes.insert({{"ecs.os-type", "linux"}, {"ecs.os-family", "LINUX"}});
  attributes.emplace(kArchitectureAttribute, type.architecture);
  if (!type.gpu_model.empty()) attributes.emplace("berth.gpu-model", type.gpu_model);
}

void Correct(const Correction& correction, Instance& instance) {
  SetCapacity(CapacityOf(correction), instance);
  instance.agent_version = correction.agent_version();
  instance.reserved_ports.assign(correction.reserved_ports().begin(),
                                 correction.reserved_ports().end());
  for (const v1::KeyValuePair& pair : correction.attributes()) {
    instance.agent_attributes[pair.name()] = pair.value();
  }
}

}  // namespace

const std::vector<Offering>& Offerings::Of(const ProviderPool& pool) {
  const auto [entry, is_new] = by_provider_.try_emplace(pool.provider->name());
  if (!is_new) return entry->second;
  const auto& allowed = pool.provider->instance_types();
  for (const MachineType& type : pool.spec().types) {
    if (!allowed.empty() && std::ranges::count(allowed, type.name) == 0) continue;
    if (pool.spec().zones.empty()) entry->second.push_back(MakeOffering(pool, type, ""));
    for (const std::string& zone : pool.spec().zones) {
      entry->second.push_back(MakeOffering(pool, type, zone));
    }
  }
  return entry->second;
}

Offering Offerings::MakeOffering(const ProviderPool& pool, const MachineType& type,
                                 const std::string& zone) {
  Offering offering{.type = &type, .zone = zone, .price = PriceOf(pool.spec(), type)};
  Instance& instance = offering.instance;
  instance.cluster = pool.cluster->name();
  instance.provider = pool.provider->name();
  instance.connected = true;
  instance.registered_at = transaction_.now();
  instance.planned = true;
  for (const absl::string_view feature : kAgentFeatures) instance.features.emplace_back(feature);
  // The group's machines are made alike, so a new one would lack what one of them lacks.
  for (const MachineRole role : {MachineRole::kBusy, MachineRole::kIdle}) {
    const auto& machines = pool.machines(role);
    const Instance* real = machines.empty() ? nullptr : state_.InstanceOf(**machines.rbegin());
    if (real == nullptr) continue;
    instance.features = real->features;
    instance.volumes = real->volumes;
  }
  if (const Correction* correction = CorrectionOf(*pool.group, type)) {
    Correct(*correction, instance);
    offering.corrected = true;
  } else {
    Declare(pool.spec(), type, instance);
  }
  if (!zone.empty()) instance.agent_attributes[kZoneAttribute] = zone;
  state_.ComputeAttributes(instance);
  offering.daemon_misfit = AddDaemons(instance);
  return offering;
}

Instance Offerings::WithType(const ProviderPool& pool, const Offering& offering,
                             const MachineType& type) {
  return MakeOffering(pool, type, offering.zone).instance;
}

Instance Offerings::WhenReady(const Instance& instance) {
  Instance future = Opened(instance);
  AddDaemons(future);
  return future;
}

Instance Offerings::WhenEmpty(const Instance& instance) {
  Instance bare = Opened(instance);
  bare.usage = Usage();
  AddDaemons(bare);
  return bare;
}

const std::vector<Instance>& Offerings::DistinctInstancesIn(const ProviderPool& pool) {
  const auto [entry, is_new] = distinct_instances_.try_emplace(pool.provider->name());
  if (!is_new) return entry->second;
  std::set<std::pair<uint64_t, Resources>> seen;
  for (const MachineRole role : {MachineRole::kBusy, MachineRole::kIdle, MachineRole::kComing}) {
    for (const Machine* machine : pool.machines(role)) {
      const Instance* real = state_.InstanceOf(*machine);
      if (real != nullptr && seen.emplace(real->attributes->id, real->capacity).second) {
        entry->second.push_back(WhenEmpty(*real));
      }
    }
  }
  return entry->second;
}

std::optional<outlook::DaemonMisfit> Offerings::AddDaemons(Instance& instance) {
  std::optional<outlook::DaemonMisfit> misfit;
  const Site site{instance, instance.usage, state_.subnets()};
  std::vector<const Service*> daemons;
  for (const auto& [name, daemon] : state_.FindCluster(instance.cluster)->daemons)
    daemons.push_back(daemon);
  std::ranges::stable_sort(daemons, {}, [](const Service* daemon) { return ClaimOrder(*daemon); });
  for (const Service* daemon : daemons) {
    if (instance.usage.TasksOfGroup(daemon->task_template->record.group()) > 0) continue;
    const std::shared_ptr<const Shape> shape = placers_.ShapeOf(*daemon->task_template);
    const Checks failed = Fit(*shape, site);
    if (failed.empty()) {
      instance.usage.Add(*daemon->task_template, Grant(*shape, site));
      ++instance.usage.running_tasks;
    } else if ((failed & kMatchChecks).empty() && daemon->policy.gate && !misfit) {
      misfit = {daemon->name(), Shortfalls(*shape, site)};
    }
  }
  return misfit;
}

bool CanHost(const Offering& offering, const Shape& shape, const Subnets& subnets) {
  return !offering.daemon_misfit &&
         Fit(shape, {offering.instance, offering.instance.usage, subnets}).empty();
}

bool CanHost(const ProviderPool& pool, const std::vector<Offering>& offerings, const Shape& shape,
             const Subnets& subnets) {
  const auto hosts = [&](const Offering& offering) { return CanHost(offering, shape, subnets); };
  return pool.spec().picks_machines ? !offerings.empty() && std::ranges::all_of(offerings, hosts)
                                    : std::ranges::any_of(offerings, hosts);
}

Attributes PromisedAttributes(const GroupSpec& spec, absl::string_view type,
                              absl::string_view zone) {
  Attributes attributes = spec.attributes;
  if (!type.empty()) attributes.emplace(kInstanceTypeAttribute, type);
  if (!zone.empty()) attributes.emplace(kZoneAttribute, zone);
  return attributes;
}

const Correction* CorrectionOf(const Group& group, const MachineType& type) {
  for (const Correction& correction : group.record.corrections()) {
    if (correction.type() == type.name && correction.declared() == Declaration(*group.spec, type)) {
      return &correction;
    }
  }
  return nullptr;
}

Resources CapacityOf(const Correction& correction) {
  Resources capacity = ReadScalarResources(correction);
  capacity[Resource::kGpu] = correction.gpus() * kWholeGpu;
  return capacity;
}

void LearnFrom(Transaction& transaction, const Machine& machine, const Instance& instance) {
  const Group& group = *transaction.state().FindGroup(machine.group());
  const MachineType* type = group.spec ? group.spec->FindType(machine.type()) : nullptr;
  if (type == nullptr) return;
  Correction seen;
  seen.set_type(type->name);
  seen.set_declared(Declaration(*group.spec, *type));
  WriteScalarResources(instance.capacity, seen);
  seen.set_gpus(static_cast<int32_t>(instance.gpus.size()));
  seen.set_agent_version(instance.agent_version);
  seen.mutable_reserved_ports()->Add(instance.reserved_ports.begin(),
                                     instance.reserved_ports.end());
  // What an operator has put on this one instance says nothing of the next.
  Attributes attributes = instance.agent_attributes;
  attributes.merge(PromisedAttributes(*group.spec, type->name, ""));
  if (!group.spec->zones.empty()) attributes.erase(kZoneAttribute);
  for (const auto& [name, value] : attributes) {
    v1::KeyValuePair& pair = *seen.add_attributes();
    pair.set_name(name);
    pair.set_value(value);
  }
  const Correction* known = CorrectionOf(group, *type);
  if (known != nullptr && known->SerializeAsString() == seen.SerializeAsString()) return;

  store::v1::Group record = group.record;
  auto& corrections = *record.mutable_corrections();
  const auto same_type = std::ranges::find(corrections, type->name, &Correction::type);
  (same_type == corrections.end() ? *corrections.Add() : *same_type) = std::move(seen);
  transaction.PutGroup(std::move(record));
}

}  // namespace berth
