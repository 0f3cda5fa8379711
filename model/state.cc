#include "model/state.h"

#include "absl/strings/str_cat.h"
#include "base/check.h"
#include "model/job_state.h"

namespace berth {
namespace {

template <typename Map, typename Key>
auto* FindOwned(const Map& map, const Key& key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : found->second.get();
}

template <typename Map>
auto* FindNamed(const Map& map, absl::string_view name) {
  const auto found = map.find(std::string_view(name.data(), name.size()));
  return found == map.end() ? nullptr : &found->second;
}

template <typename Map, typename Key, typename Value>
void Count(Map& index, const Key& key, const Value* value, int32_t sign) {
  if (sign > 0) {
    index.emplace_hint(index.end(), key, value);
  } else {
    index.erase(key);
  }
}

void CountUnavailableRoom(const Instance& instance, int32_t sign, ClusterTotals& totals) {
  if (instance.available()) return;
  totals.unavailable.Add(instance.capacity, sign).Add(instance.usage.resources, -sign);
}

}  // namespace

const Service* Cluster::FindService(absl::string_view name) const {
  return FindOwned(services, name);
}

State::State(Subnets subnets, const std::vector<GroupSpec>& groups, HostAccess host_access)
    : host_access_(std::move(host_access)), jobs_(std::make_unique<JobState>(*this)) {
  Configure(std::move(subnets), groups);
}

State::~State() = default;

void State::Configure(Subnets subnets, const std::vector<GroupSpec>& groups) {
  for (auto& [name, group] : groups_) group.spec.reset();
  for (const GroupSpec& spec : groups) MutableGroup(spec.name).spec = spec;
  subnets_ = std::move(subnets);
  for (const auto& [id, instance] : instances_) {
    for (const auto& [ordinal, task] : instance->tasks) {
      const std::optional<Interface>& interface = task->placement->interface;
      if (interface && !interface->host_local) subnets_.Take(interface->address);
    }
    if (!instance->active) continue;
    for (const auto& [task_id, task] : instance->unknown_tasks) {
      if (task.address() != 0 && !task.host_local()) subnets_.Take(task.address());
    }
  }
}

const Cluster* State::FindCluster(absl::string_view name) const {
  return FindOwned(clusters_, name);
}

const Definition* State::FindDefinition(absl::string_view family, int32_t revision) const {
  const auto found = families_.find(family);
  if (found == families_.end() || revision < 1 || revision > std::ssize(found->second)) {
    return nullptr;
  }
  return &found->second[revision - 1];
}

const Instance* State::FindInstance(InstanceId id) const { return FindOwned(instances_, id); }

const Task* State::FindTask(TaskId id) const { return FindOwned(tasks_, id); }

const Provider* State::FindProvider(absl::string_view name) const {
  return FindNamed(providers_, name);
}

const Group* State::FindGroup(absl::string_view name) const { return FindNamed(groups_, name); }

const Machine* State::FindMachine(absl::string_view id) const { return FindNamed(machines_, id); }

const SecurityGroup* State::FindSecurityGroup(absl::string_view id) const {
  return FindNamed(security_groups_, id);
}

const Cluster* State::ClusterOf(const Provider& provider) const {
  const auto found = provider_clusters_.find(provider.name());
  return found == provider_clusters_.end() ? nullptr : found->second;
}

const Instance* State::InstanceOf(const Machine& machine) const {
  const std::optional<InstanceId> id = InstanceId::FromBytes(machine.instance());
  const Instance* instance = id ? FindInstance(*id) : nullptr;
  return instance != nullptr && instance->active ? instance : nullptr;
}

Group& State::MutableGroup(const std::string& name) {
  Group& group = groups_[name];
  group.record.set_name(name);
  return group;
}

Machine& State::StoreMachine(Machine record) {
  Machine& machine = machines_[record.id()];
  machine = std::move(record);
  MutableGroup(machine.group()).machines[machine.id()] = &machine;
  return machine;
}

Cluster& State::MutableCluster(absl::string_view name) {
  Cluster* cluster = FindOwned(clusters_, name);
  BERTH_CHECK(cluster != nullptr);
  return *cluster;
}

Instance& State::MutableInstance(InstanceId id) {
  Instance* instance = FindOwned(instances_, id);
  BERTH_CHECK(instance != nullptr);
  return *instance;
}

void State::StoreCluster(store::v1::Cluster record) {
  std::unique_ptr<Cluster>& cluster = clusters_[record.name()];
  if (cluster == nullptr) cluster = std::make_unique<Cluster>();
  for (const std::string& provider : cluster->record.capacity_providers()) {
    if (cluster->record.active()) provider_clusters_.erase(provider);
  }
  cluster->record = std::move(record);
  for (const std::string& provider : cluster->record.capacity_providers()) {
    if (cluster->record.active()) provider_clusters_[provider] = cluster.get();
  }
}

Definition& State::AppendDefinition(store::v1::Definition record) {
  auto document = std::make_shared<const v1::TaskDefinition>(std::move(*record.mutable_document()));
  record.clear_document();
  Family& family = families_[document->family()];
  return family.emplace_back(Definition{std::move(record), std::move(document)});
}

void State::ComputeAttributes(Instance& instance) const {
  Attributes values = MergedAttributes(instance);
  std::string key;
  for (const auto& [name, value] : values) absl::StrAppend(&key, name, "\n", value, "\n");
  instance.attributes = attribute_classes_.Find(key);
  if (instance.attributes == nullptr) {
    instance.attributes =
        attribute_classes_.Add({++last_attribute_class_, std::move(values), std::move(key)});
  }
  instance.facts = std::make_shared<const HostFacts>(HostFacts{
      instance.host_id, std::string(instance.attributes->Find(kZoneAttribute).value_or("")),
      std::string(instance.attributes->Find(kArchitectureAttribute).value_or(""))});
}

void State::CountInstance(Instance& instance, int32_t sign) {
  if (!instance.active) return;
  if (sign > 0) ComputeAttributes(instance);
  Cluster& cluster = MutableCluster(instance.cluster);
  Count(cluster.instances, instance.ordinal, &instance, sign);
  if (instance.drain && !instance.drain->completed())
    Count(cluster.draining, instance.ordinal, &instance, sign);
  if (instance.impaired()) Count(cluster.impaired, instance.ordinal, &instance, sign);
  ClusterTotals& totals = cluster.totals;
  (instance.connected ? totals.connected_instances
   : instance.lost()  ? totals.lost_instances
                      : totals.disconnected_instances) += sign;
  if (instance.connected && instance.silent) totals.silent_instances += sign;
  if (instance.cordoned && !instance.drain) totals.cordoned_instances += sign;
  if (instance.drain && instance.drain->completed()) totals.drained_instances += sign;
  if (instance.in_outage) totals.instances_in_outage += sign;
  if (instance.short_of_disk()) totals.instances_short_of_disk += sign;
  const int32_t gpus = instance.GpusInService();
  totals.failed_gpus += sign * (static_cast<int32_t>(instance.gpus.size()) - gpus);
  if (instance.unaccounted) totals.unaccounted_instances += sign;
  // The room is counted while the usage includes the unknown tasks.
  if (sign < 0) CountUnavailableRoom(instance, sign, totals);
  CountUnknownTasks(instance, sign);
  instance.capacity[Resource::kGpu] = gpus * kWholeGpu;
  totals.registered.Add(instance.capacity, sign);
  if (sign > 0) CountUnavailableRoom(instance, sign, totals);
}

void State::CountUnknownTasks(Instance& instance, int32_t sign) {
  for (const auto& [id, task] : instance.unknown_tasks) {
    instance.usage.Count(task, sign);
    if (task.address() != 0 && !task.host_local()) {
      sign > 0 ? subnets_.Take(task.address()) : subnets_.Release(task.address());
    }
    ClusterTotals& totals = MutableCluster(instance.cluster).totals;
    totals.unknown_tasks += sign;
    totals.used.Add(ResourcesTaken(task), sign);
  }
}

void State::CountStatus(const Task& task, int32_t sign) {
  if (task.status == TaskStatus::kStopped) return;
  ClusterTotals& totals = MutableCluster(task.cluster()).totals;
  if (task.unreachable()) totals.unreachable_tasks += sign;
  if (task.placement && !task.containers.empty())
    MutableInstance(task.placement->instance).usage.CountDynamicPorts(task, sign);
  if (task.status == TaskStatus::kRunning) {
    totals.running_tasks += sign;
    MutableInstance(task.placement->instance).usage.running_tasks += sign;
  } else {
    (task.waiting()                        ? totals.provisioning_tasks
     : task.status == TaskStatus::kPending ? totals.pending_tasks
                                           : totals.stopping_tasks) += sign;
  }
}

void State::CountInTaskLists(const Task& task, int32_t sign) {
  Cluster& cluster = MutableCluster(task.cluster());
  Count(task.wanted() ? cluster.wanted_tasks : cluster.stopping_tasks,
        task.wanted() ? task.ordinal : task.stop_ordinal, &task, sign);
  if (task.wanted()) cluster.wanted_by_label.Count(task, sign);
  const store::v1::Launch& task_template = task.task_template->record;
  families_.at(task_template.family())[task_template.revision() - 1].live_tasks += sign;
  if (task.task_template->in_service()) return;
  cluster.totals.promised_tasks += sign;
  promised_tasks_ += sign;
}

void State::CountCohort(const Task& task, int32_t sign) {
  Instance& instance = MutableInstance(task.placement->instance);
  instance.usage.CountWanted(*task.task_template, sign);
  auto& cohorts = MutableCluster(task.cluster()).cohorts;
  auto& cohort = cohorts[task.task_template->cohort()];
  if ((cohort[instance.ordinal] += sign) == 0) cohort.erase(instance.ordinal);
  if (cohort.empty()) cohorts.erase(task.task_template->cohort());
}

void State::CountReservation(const Task& task, int32_t sign) {
  const TaskTemplate& task_template = *task.task_template;
  const Placement& placement = *task.placement;
  Instance& instance = MutableInstance(placement.instance);
  Count(instance.tasks, task.ordinal, &task, sign);
  const bool shared_address = placement.interface && !placement.interface->host_local;
  if (sign > 0) {
    instance.usage.Add(task_template, placement);
    if (shared_address) subnets_.Take(placement.interface->address);
  } else {
    instance.usage.Remove(task_template, placement);
    if (shared_address) subnets_.Release(placement.interface->address);
  }

  if (task.wanted()) CountCohort(task, sign);

  ClusterTotals& totals = MutableCluster(task.cluster()).totals;
  const Resources taken = ResourcesTaken(task_template.reservation, placement);
  totals.used.Add(taken, sign);
  if (!instance.available()) totals.unavailable.Add(taken, -sign);
}

}  // namespace berth
