#include "scheduler/scaling/scaler.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "scheduler/placement/health/task_outcome.h"
#include "scheduler/scaling/consolidation.h"
#include "scheduler/scaling/driver_controller.h"

namespace berth {
namespace {

// Scaling pauses this long for each task or machine that it has looked at. That is about ten times
// what the work takes, so a large fleet leaves the engine time for other things.
constexpr absl::Duration kRestPerEffort = absl::Microseconds(5);

// Looking at this many tasks or machines takes about as long as one placement.
constexpr int64_t kEffortPerPlacement = 10;
// No more passes begin in a slice once they have looked at this many machines.
constexpr int64_t kMaxEffortOfPasses = 2000;

constexpr absl::Duration kShortestConsolidationRest = absl::Seconds(5);

// All clusters share the subnets, so an address that is freed anywhere can let any of these launch
// a machine.
std::vector<const Cluster*> ScaledClustersWithSubnets(const State& state) {
  std::vector<const Cluster*> clusters;
  if (state.subnets().all().empty()) return clusters;
  for (const auto& [name, provider] : state.providers()) {
    if (const Cluster* cluster = state.ClusterOf(provider)) clusters.push_back(cluster);
  }
  return clusters;
}

}  // namespace

Scaler::Scaler(Transaction& transaction, ClusterRotation& rotation, Placers& placers,
               Random& random)
    : transaction_(transaction),
      state_(transaction.state()),
      rotation_(rotation),
      placers_(placers),
      lifecycle_(transaction, random) {
  transaction.changes().instance.Connect(this, &Scaler::OnInstanceChanged);
  transaction.changes().service.Connect(this, &Scaler::OnServiceChanged);
  transaction.changes().capacity.Connect(this, &Scaler::OnCapacityChanged);
  transaction.changes().config.Connect(this, &Scaler::OnConfigChanged);
  transaction.changes().task.Connect(this, &Scaler::OnTaskChanged);
  placers.explain_scaling = [this](const TaskTemplate& task_template, const Shape& shape,
                                   int32_t ahead, Diagnosis& diagnosis) {
    ExplainScaling(task_template, shape, ahead, diagnosis);
  };
  placers.host_health().changed.Connect(this, &Scaler::OnInstanceChanged);
  placers.host_health().most_machines = std::bind_front(&Scaler::MostMachinesFor, this);
  lifecycle_.machine_changed.Connect([this](const Machine& machine) {
    MarkGroup(machine.group());
    MarkDemand(machine.cluster());
    // Another cluster may be waiting for this machine's place in the group.
    if (machine.phase() != Machine::PHASE_TERMINATING && !machine.provider().empty()) return;
    for (const Provider* provider : ProvidersOf(state_, *state_.FindGroup(machine.group()))) {
      MarkDemand(state_.ClusterOf(*provider)->name());
    }
  });
}

Scaler::~Scaler() = default;

void Scaler::Start() {
  lifecycle_.Start();
  OnConfigChanged();
  OnCapacityChanged();
}

// A group without machines starts afresh, because its name may now stand for another driver.
void Scaler::OnConfigChanged() {
  const auto send = [this](DriverCall call) {
    call.id = ++last_call_;
    pending_calls_[call.id] = {call, transaction_.now()};
    calls_.push_back(std::move(call));
  };
  for (const auto& [name, group] : state_.groups()) {
    if ((!group.spec || group.machines.empty()) && drivers_.erase(name) > 0) {
      passes_.Forget(name);
      absl::erase_if(pending_calls_, [&group = name](const auto& pending) {
        return pending.second.call.group == group;
      });
    }
    if (group.spec && !drivers_.contains(name))
      drivers_[name] = std::make_unique<DriverController>(transaction_, lifecycle_, group, send);
  }
}

void Scaler::MarkPlan(const std::string& cluster, absl::Time time) {
  plans_.Mark(cluster, time);
  rotation_.Mark(cluster, time);
}

void Scaler::MarkDemand(const std::string& cluster) {
  if (state_.providers().empty()) return;
  MarkPlan(cluster, std::max(transaction_.now() + kPlanDelay, next_plan_at_[cluster]));
}

void Scaler::MarkGroup(const std::string& name) {
  if (!drivers_.contains(name)) return;
  // A small group is not worth a wait.
  const int64_t hundreds = std::ssize(state_.FindGroup(name)->machines) / 100;
  passes_.Mark(name, transaction_.now() + 100 * hundreds * kRestPerEffort);
}

bool Scaler::IsListed(const std::string& group, const std::string& machine) {
  const auto driver = drivers_.find(group);
  if (driver == drivers_.end()) return false;
  const ListedMachine* member = driver->second->listing().Find(machine);
  if (member != nullptr) return !member->leaving;
  driver->second->OnUnknownAgent();
  MarkGroup(group);
  return false;
}

void Scaler::OnCapacityChanged() {
  offerings_.Forget();
  for (const auto& [name, driver] : drivers_) MarkGroup(name);
  for (const auto& [name, provider] : state_.providers()) {
    if (const Cluster* cluster = state_.ClusterOf(provider)) MarkDemand(cluster->name());
  }
}

void Scaler::OnServiceChanged(const Service& service) {
  if (!service.daemon()) return;
  offerings_.Forget();
  MarkDemand(service.cluster());
}

void Scaler::OnInstanceChanged(const Instance& instance) {
  if (drivers_.empty()) return;
  if (instance.active) arrivals_.Mark(instance.cluster, instance.id, transaction_.now());
  if (const Machine* machine = state_.FindMachine(instance.machine))
    lifecycle_.machine_changed.Emit(*machine);
  // The change may be the end of an unknown task, which had an address.
  for (const Cluster* cluster : ScaledClustersWithSubnets(state_)) MarkDemand(cluster->name());
}

void Scaler::OnTaskChanged(const Task& task, std::optional<TaskLifecycle> before) {
  if (drivers_.empty() || task.task_template->daemon()) return;
  if (before && before->status == TaskStatus::kPending && HasStarted(task)) {
    const Instance& host = *state_.FindInstance(task.placement->instance);
    if (const Machine* machine = state_.FindMachine(host.machine)) lifecycle_.NoteStart(*machine);
  }
  const bool waited = before && before->status == TaskStatus::kProvisioning;
  const bool ended = task.status == TaskStatus::kStopped || (task.unreachable() && !task.wanted());
  if (before && !waited && !ended) return;
  const Instance* instance =
      task.placement ? state_.FindInstance(task.placement->instance) : nullptr;
  const bool on_machine = instance != nullptr && !instance->machine.empty();
  if (on_machine && ended) lifecycle_.NoteWork(*instance);
  if (on_machine || (task.task_template->scales() && (waited || task.waiting())))
    MarkDemand(task.cluster());
  if (!ended || task.task_template->reservation.resources.enis() == 0) return;
  for (const Cluster* cluster : ScaledClustersWithSubnets(state_)) MarkDemand(cluster->name());
}

std::vector<Demand> Scaler::DemandOf(const Cluster& cluster) {
  std::vector<Demand> all;
  for (DemandSource* source : sources_) source->AddDemand(cluster, all);
  std::ranges::sort(all, {}, [](const Demand& each) {
    return std::pair(each.position, each.task_template->shape_id);
  });
  std::vector<Demand> merged;
  absl::flat_hash_map<uint64_t, size_t> by_shape;
  for (Demand& each : all) {
    const auto [known, is_new] = by_shape.try_emplace(each.task_template->shape_id, merged.size());
    if (is_new) {
      merged.push_back(std::move(each));
    } else {
      merged[known->second].count += each.count;
    }
  }
  return merged;
}

bool Scaler::ServeNewMachines(const std::string& cluster, int32_t& budget) {
  std::optional<std::vector<Demand>> demand;
  for (; budget > 0; --budget) {
    const std::optional<InstanceId> id = arrivals_.Take(cluster, transaction_.now());
    if (!id) return true;
    const Instance* instance = state_.FindInstance(*id);
    if (instance == nullptr || !instance->active || !instance->connected) continue;
    if (instance->machine.empty()) MatchToMachine(*instance);
    const Machine* machine = state_.FindMachine(instance->machine);
    if (machine == nullptr || machine->phase() > Machine::PHASE_READY || !TakesWork(*instance))
      continue;
    if (!machine->manifest().empty()) {
      if (!demand) demand = DemandOf(*state_.FindCluster(cluster));
      budget -= PlaceManifest(*machine, *instance, *demand);
      transaction_.UpdateMachine(*machine, [](Machine& record) { record.clear_manifest(); });
    }
    if (machine->phase() == Machine::PHASE_BOOTING) lifecycle_.BecomeReady(*machine);
  }
  return false;
}

void Scaler::MatchToMachine(const Instance& instance) {
  for (const auto& [name, driver] : drivers_) driver->OnAgent(instance);
  const Machine* machine = state_.FindMachine(instance.host_id);
  if (machine == nullptr) {
    for (const Provider* provider : ProvidersOf(state_, *state_.FindCluster(instance.cluster))) {
      if (!drivers_.contains(provider->group())) continue;
      drivers_.at(provider->group())->OnUnknownAgent();
      MarkGroup(provider->group());
    }
    return;
  }
  if (machine->cluster() != instance.cluster) return;
  // If two instances claim the machine, the first keeps it until its agent is seen to disconnect. A
  // machine that is being terminated has no work to keep, and the newcomer must get none.
  const Instance* former = state_.InstanceOf(*machine);
  if (former == nullptr || !former->connected || machine->phase() == Machine::PHASE_TERMINATING)
    lifecycle_.Join(*machine, instance);
}

int32_t Scaler::PlaceManifest(const Machine& machine, const Instance& instance,
                              const std::vector<Demand>& demand) {
  int32_t placed = 0;
  const auto place = [&](const Demand& work, int32_t count) {
    for (DemandSource* source : sources_) {
      const int32_t started = count > 0 ? source->PlaceOn(instance, work, count) : 0;
      count -= started;
      placed += started;
    }
  };
  std::vector<std::pair<const Demand*, int32_t>> planned;
  int32_t negated_priority = INT32_MAX;
  for (const PlannedTasks& tasks : machine.manifest()) {
    const auto work = std::ranges::find(
        demand, tasks.shape(), [](const Demand& each) { return each.task_template->shape_id; });
    if (work == demand.end()) continue;
    planned.emplace_back(&*work, tasks.count());
    negated_priority = std::min(negated_priority, work->position.negated_priority);
  }
  // Work of a higher priority goes before the plan, as it goes before everything.
  for (const Demand& work : demand) {
    if (planned.empty() || work.position.negated_priority >= negated_priority) break;
    place(work, work.count);
  }
  for (const auto& [work, count] : planned) place(*work, count);
  return placed;
}

void Scaler::PlanIfDue(const std::string& cluster, int32_t& budget) {
  if (plans_.TimeOf(cluster) > transaction_.now()) return;
  budget -= static_cast<int32_t>(Plan(*state_.FindCluster(cluster)) / kEffortPerPlacement);
}

void Scaler::RunPasses() {
  const absl::Time now = transaction_.now();
  const auto is_unsettled = [&](const Provider* provider) {
    const std::string& cluster = state_.ClusterOf(*provider)->name();
    return placers_.HasWorkIn(cluster) || next(cluster) <= now;
  };
  std::vector<std::string> postponed;
  for (int64_t effort = 0; effort < kMaxEffortOfPasses;) {
    const std::optional<std::string> name = passes_.Take(now);
    if (!name) break;
    const Group& group = *state_.FindGroup(*name);
    if (std::ranges::any_of(ProvidersOf(state_, group), is_unsettled)) {
      postponed.push_back(*name);
      continue;
    }
    ReconcileGroup(group);
    effort += kEffortPerPlacement + std::ssize(group.machines);
  }
  for (const std::string& name : postponed) passes_.Mark(name, now);
}

int64_t Scaler::Plan(const Cluster& cluster) {
  for (const auto& [name, group] : state_.groups()) {
    if (!group.machines.empty() && ProvidersOf(state_, group).empty()) MarkGroup(name);
  }
  // A cluster without providers needs one more plan, which gives up what the last one promised.
  if (!ProvidersOf(state_, cluster).empty()) {
    scaled_clusters_.insert(cluster.name());
  } else if (scaled_clusters_.erase(cluster.name()) == 0) {
    plans_.Forget(cluster.name());
    return 0;
  }
  const absl::Time now = transaction_.now();
  offerings_.Forget();
  const std::vector<Demand> demand = DemandOf(cluster);
  const ScaleOutResult result =
      ScaleOut(cluster, demand, transaction_, offerings_, checker_, lifecycle_, backlogs_);
  for (DemandSource* source : sources_) source->OnPlanned(cluster, demand, result.unserved);
  const bool moved = waiting_.ApplyPlan(cluster, demand, result.unserved);
  const absl::Time next_plan_at = next_plan_at_[cluster.name()] =
      now + result.effort * kRestPerEffort;
  // What the plan itself has changed is no reason for another.
  plans_.Forget(cluster.name());
  MarkPlan(cluster.name(), std::max({moved ? now : result.next, next_plan_at, now + kPlanDelay}));
  for (const Provider* provider : ProvidersOf(state_, cluster)) MarkGroup(provider->group());
  return result.effort;
}

void Scaler::ReconcileGroup(const Group& group) {
  const absl::Time now = transaction_.now();
  absl::Time next = ScaleIn(group, backlogs_, transaction_, placers_, lifecycle_);
  for (const Provider* provider : ProvidersOf(state_, group)) {
    if (!group.spec->consolidate || !provider->managed_scaling() || group.machines.size() < 2)
      continue;
    const absl::Duration rest = std::max(group.spec->idle_time, kShortestConsolidationRest);
    absl::Time& due = consolidate_at_.try_emplace(provider->name(), now + rest).first->second;
    if (due <= now) {
      due = now + rest;
      Consolidate(*ProviderPool::Of(state_, *provider), transaction_, placers_, lifecycle_);
    }
    next = std::min(next, due);
  }
  next = std::min(next, drivers_.at(group.name())->MakeDueCalls());
  passes_.Mark(group.name(), next);
}

void Scaler::OnResult(const DriverResult& result) {
  const auto asked = pending_calls_.extract(result.call);
  if (asked.empty()) return;
  const DriverCall& call = asked.mapped().call;
  drivers_.at(call.group)->OnResult(call, asked.mapped().at, result);
  MarkGroup(call.group);
}

PoolStatus Scaler::StatusOf(const Provider& provider) const {
  const std::optional<ProviderPool> pool = ProviderPool::Of(state_, provider);
  if (!pool) {
    PoolStatus unmanaged;
    for (const auto& [id, machine] : state_.machines())
      unmanaged.unavailable += machine.provider() == provider.name() ? 1 : 0;
    return unmanaged;
  }
  const auto backlog = backlogs_.find(provider.name());
  const int32_t needed = pool->in_use + (backlog == backlogs_.end() ? 0 : backlog->second.machines);
  return {.busy = pool->count(MachineRole::kBusy),
          .idle = pool->count(MachineRole::kIdle),
          .coming = pool->count(MachineRole::kComing),
          .leaving = pool->count(MachineRole::kLeaving),
          .unavailable = pool->count(MachineRole::kUnavailable),
          .needed = needed,
          .target = provider.managed_scaling() ? pool->SupplyFor(needed) : pool->supply()};
}

GroupStatus Scaler::StatusOf(const Group& group) const {
  const auto driver = drivers_.find(group.name());
  return driver == drivers_.end() ? GroupStatus() : driver->second->status();
}

absl::Time Scaler::IdleSince(const Machine& machine) const {
  return RoleOf(state_, machine) == MachineRole::kIdle ? lifecycle_.IdleSince(machine)
                                                       : absl::Time();
}

}  // namespace berth
