#include "scheduler/placement/placers.h"

#include "base/check.h"
#include "base/status.h"
#include "base/text.h"
#include "model/held_work.h"
#include "scheduler/placement/queue/services_first.h"

namespace berth {
namespace {

constexpr absl::Duration kAnswerLife = absl::Seconds(1);

// Reserved room changes with every placement from a busy queue, so it is saved no more often than
// this. A crash loses only the reservations that are too young to have collected much.
constexpr absl::Duration kSaveDelay = absl::Seconds(5);

// Restored room stays frozen until every agent of its cluster is back, but no longer than this.
constexpr absl::Duration kLongestFreeze = absl::Seconds(30);

bool TakesRoom(TaskStatus status) {
  return status != TaskStatus::kProvisioning && status != TaskStatus::kStopped;
}

// A waiting task is in its cluster's wait list, unless it is held after a restore.
bool IsQueued(const State& state, const WaitList& waiting, const Task& task) {
  if (task.ordinal > state.meta().restore().last_task_ordinal()) return true;
  const auto queue = waiting.queues().find(task.task_template->shape_key);
  return queue != waiting.queues().end() && queue->second->tasks.contains(PositionOf(task));
}

const Diagnosis& HeldDiagnosis() {
  static const auto& held = *new Diagnosis{.verdict = Verdict::kHeld};
  return held;
}

}  // namespace

absl::Status Placers::Start() {
  health_.Start();
  for (const auto& [name, cluster] : state_.clusters()) {
    for (const auto& [service_name, service] : cluster->services) {
      RETURN_IF_ERROR(Compile(*service->task_template).status());
    }
    for (const auto& [ordinal, task] : cluster->wanted_tasks) {
      if (!task->waiting()) {
        CountInSplit(*task->task_template, +1);
        continue;
      }
      RETURN_IF_ERROR(Compile(*task->task_template).status());
      OnTaskChanged(*task, std::nullopt);
    }
    RestoreGpuMix(name, *cluster);
  }
  return absl::OkStatus();
}

void Placers::RestoreReservedRoom() {
  for (const auto& [name, cluster] : state_.clusters()) {
    if (cluster->record.reserved_room().empty()) continue;
    For(name).waiting().RestoreReservedRoom();
    frozen_until_[name] = transaction_.now() + kLongestFreeze;
    MarkToSave(name, For(name));
  }
}

void Placers::MarkToSave(const std::string& name, ClusterPlacer& cluster) {
  if (cluster.has_room_to_save()) to_save_.Mark(name, transaction_.now() + kSaveDelay);
}

void Placers::SaveReservedRoom(int32_t& budget) {
  for (; budget > 0; --budget) {
    const std::optional<std::string> name = to_save_.Take(transaction_.now());
    if (!name) return;
    const Cluster& cluster = *state_.FindCluster(*name);
    ClusterPlacer& placer = For(*name);
    store::v1::Cluster record = cluster.record;
    placer.waiting().reserved_room().Save(record);
    if (record.SerializeAsString() != cluster.record.SerializeAsString())
      transaction_.PutReservedRoom(std::move(record));
    const auto frozen = frozen_until_.find(*name);
    if (frozen == frozen_until_.end()) continue;
    if (cluster.totals.disconnected_instances == 0 || frozen->second <= transaction_.now()) {
      frozen_until_.erase(frozen);
      placer.waiting().UnfreezeReservedRoom();
      NoteWork(*name, placer);
    } else {
      to_save_.Mark(*name, transaction_.now() + kSaveDelay);
    }
  }
}

// The GPU mix is not stored, so it is rebuilt from the newest placed tasks. Waiting tasks add
// themselves when they are tried.
void Placers::RestoreGpuMix(const std::string& name, const Cluster& cluster) {
  uint64_t restored = 0;
  for (auto entry = cluster.wanted_tasks.rbegin();
       entry != cluster.wanted_tasks.rend() && restored < GpuMix::kHorizon; ++entry) {
    const Task& task = *entry->second;
    if (!task.placement || task.placement->gpus.empty()) continue;
    ++restored;
    if (const auto shape = Compile(*task.task_template); shape.ok())
      For(name).LearnGpuRequest(*shape);
  }
}

std::shared_ptr<const Shape> Placers::ShapeOf(const TaskTemplate& task_template) {
  absl::StatusOr<std::shared_ptr<const Shape>> shape = Compile(task_template);
  BERTH_CHECK(shape.ok());
  std::shared_ptr<const BarredHosts> bars = health_.BarsOf(task_template);
  if (bars == nullptr) return *std::move(shape);
  auto barred = std::make_shared<Shape>(**shape);
  barred->barred = std::move(bars);
  return barred;
}

ClusterPlacer& Placers::For(const std::string& cluster) {
  std::unique_ptr<ClusterPlacer>& scheduler = clusters_[cluster];
  if (scheduler == nullptr) {
    scheduler = std::make_unique<ClusterPlacer>(state_, *state_.FindCluster(cluster), health_,
                                                explain_scaling);
  }
  return *scheduler;
}

std::optional<Placement> Placers::Place(const TaskTemplate& task_template,
                                        const std::shared_ptr<const Shape>& shape,
                                        int32_t& budget) {
  ClusterPlacer& cluster = For(task_template.record.cluster());
  std::optional<Placement> placement =
      cluster.Place(shape, QueuePosition::Last(PriorityOf(task_template)),
                    health_.AversionOf(task_template), transaction_.now(), random_);
  cluster.Charge(budget);
  return placement;
}

std::shared_ptr<const TaskTemplate> Placers::OnNextProvider(
    const TaskTemplate& task_template) const {
  const auto split =
      splits_.find(Joined(task_template.record.cluster(), task_template.record.group()));
  return OnProvider(
      state_, task_template,
      NextProvider(task_template, split == splits_.end() ? ProviderCounts() : split->second));
}

void Placers::CountInSplit(const TaskTemplate& task_template, int32_t sign) {
  if (!IsSplit(task_template) || task_template.in_service()) return;
  const auto split =
      splits_.try_emplace(Joined(task_template.record.cluster(), task_template.record.group()))
          .first;
  const std::string& provider = task_template.record.capacity_provider();
  if ((split->second[provider] += sign) == 0) split->second.erase(provider);
  if (split->second.empty()) splits_.erase(split);
}

const Task& Placers::Create(std::shared_ptr<const TaskTemplate> task_template,
                            absl::Time accepted_at, std::optional<Placement> placement) {
  return transaction_.AddTask(TaskId::Generate(random_), std::move(task_template), accepted_at,
                              std::move(placement));
}

void Placers::AddRequest(const std::string& cluster, const PlacementRequest& request) {
  For(cluster).waiting().AddRequest(request);
  NoteWork(cluster, For(cluster));
}

void Placers::Requeue(const std::string& cluster, PlacementRequest& request,
                      QueuePosition position) {
  For(cluster).waiting().Requeue(request, position);
  NoteWork(cluster, For(cluster));
}

void Placers::RemoveRequest(const std::string& cluster, const PlacementRequest& request) {
  For(cluster).waiting().RemoveRequest(request);
  NoteWork(cluster, For(cluster));
}

void Placers::SetScaled(const std::string& cluster, const PlacementRequest& request, bool scaled) {
  WaitList& waiting = For(cluster).waiting();
  waiting.SetScaled(waiting.QueueOf(request), scaled);
  NoteWork(cluster, For(cluster));
}

bool Placers::HasWorkIn(const std::string& cluster) const {
  const auto placer = clusters_.find(cluster);
  return placer != clusters_.end() && placer->second->waiting().has_work();
}

bool Placers::ServeWaiting(const std::string& cluster, int32_t& budget) {
  if (!HasWorkIn(cluster)) return true;
  ClusterPlacer& placer = For(cluster);
  const bool finished = placer.ServeWaiting(transaction_, random_, budget);
  MarkToSave(cluster, placer);
  return finished;
}

Diagnosis Placers::Explain(const Task& task) {
  ClusterPlacer& cluster = For(task.cluster());
  if (!IsQueued(state_, cluster.waiting(), task)) return HeldDiagnosis();
  const WaitList::Queue& queue = *cluster.waiting().queues().at(task.task_template->shape_key);
  Diagnosis diagnosis = cluster.Explain(*queue.shape, PositionOf(task));
  const auto ahead = std::distance(queue.tasks.begin(), queue.tasks.find(PositionOf(task)));
  explain_scaling(*task.task_template, *queue.shape, static_cast<int32_t>(ahead), diagnosis);
  diagnosis.tasks_ahead = ahead;
  return diagnosis;
}

const Diagnosis& Placers::ExplainQueue(const Task& task) {
  ClusterPlacer& cluster = For(task.cluster());
  if (!IsQueued(state_, cluster.waiting(), task)) return HeldDiagnosis();
  return cluster.ExplainQueue(task, transaction_.now(), kAnswerLife);
}

// Marked for the distant past, the cluster goes before one whose RunTask could take a freed
// address. Among those in which work waits, the one that last got an address goes last.
void Placers::MarkAhead(const std::string& cluster) {
  rotation_.Mark(cluster, absl::UnixEpoch() + absl::Nanoseconds(last_address_of_[cluster]));
}

void Placers::NoteWork(const std::string& name, ClusterPlacer& cluster) {
  if (cluster.waiting().has_work()) MarkAhead(name);
  if (cluster.waiting().needs_addresses()) awaiting_addresses_.insert(name);
  MarkToSave(name, cluster);
}

void Placers::OnScalingPlanned(const std::string& cluster) {
  For(cluster).OnScalingPlanned();
  NoteWork(cluster, For(cluster));
}

void Placers::OnTemplateChanged(const Task& task, const TaskTemplate& before) {
  ClusterPlacer& cluster = For(task.cluster());
  cluster.waiting().Remove(task, before);
  cluster.waiting().Add(task, ShapeOf(*task.task_template));
  CountInSplit(before, -1);
  CountInSplit(*task.task_template, +1);
  NoteWork(task.cluster(), cluster);
}

void Placers::OnInstanceChanged(const Instance& instance) {
  ClusterPlacer& cluster = For(instance.cluster);
  cluster.OnInstanceChanged(instance);
  NoteWork(instance.cluster, cluster);
  if (instance.active) return;
  // The addresses of its unknown tasks are free once it is deregistered.
  for (const Subnet& subnet : state_.subnets().all()) OfferAddresses(subnet.id);
}

void Placers::OnTaskChanged(const Task& task, std::optional<TaskLifecycle> before) {
  if (before && before->status == task.status && before->wanted == task.wanted() &&
      !task.waiting()) {
    return;
  }
  ClusterPlacer& cluster = For(task.cluster());
  if (!before || before->wanted != task.wanted())
    CountInSplit(*task.task_template, before ? -1 : +1);
  const bool was_queued = before && before->status == TaskStatus::kProvisioning &&
                          IsQueued(state_, cluster.waiting(), task);
  const bool queues = task.waiting() && (task.wanted() ? !IsHeld(state_, task) : was_queued);
  if (queues && !was_queued) {
    cluster.waiting().Add(task, ShapeOf(*task.task_template));
  } else if (was_queued && !queues) {
    cluster.waiting().Remove(task, *task.task_template);
  }
  if (task.placement) {
    const bool held = before && TakesRoom(before->status);
    const bool freed = held && !TakesRoom(task.status);
    const int32_t joined_cohort = int32_t{task.wanted()} - int32_t{held && before->wanted};
    cluster.OnTasksChanged(*state_.FindInstance(task.placement->instance), task, joined_cohort,
                           freed, transaction_.now());
    if (!held && task.placement->interface) last_address_of_[task.cluster()] = ++addresses_taken_;
    if (freed && task.placement->interface) OnAddressFreed(*task.placement->interface);
  }
  NoteWork(task.cluster(), cluster);
}

// An address is the only resource whose release gives room on other instances, in any cluster.
void Placers::OnAddressFreed(const Interface& interface) {
  const Subnet* subnet = state_.subnets().Holding(interface.address);
  if (subnet != nullptr && subnet->addresses.free() == 1) OfferAddresses(subnet->id);
}

void Placers::OfferAddresses(const std::string& subnet) {
  absl::erase_if(awaiting_addresses_,
                 [&](const std::string& name) { return !For(name).waiting().needs_addresses(); });
  for (const std::string& name : awaiting_addresses_) {
    For(name).waiting().OnAddressFreed(subnet);
    MarkAhead(name);
  }
}

}  // namespace berth
