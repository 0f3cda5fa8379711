#include "scheduler/placement/placers.h"

#include "absl/strings/str_cat.h"
#include "base/check.h"
#include "base/status.h"
#include "base/text.h"

namespace berth {
namespace {

constexpr absl::Duration kAnswerLife = absl::Seconds(1);

bool HoldsRoom(TaskStatus status) {
  return status != TaskStatus::kProvisioning && status != TaskStatus::kStopped;
}

}  // namespace

absl::Status Placers::Start() {
  for (const auto& [name, cluster] : state_.clusters()) {
    for (const auto& [service_name, service] : cluster->services) {
      RETURN_IF_ERROR(Compile(*service->launch).status());
    }
    for (const auto& [ordinal, task] : cluster->wanted_tasks) {
      if (!task->waiting()) {
        CountInSplit(*task->launch, +1);
        continue;
      }
      RETURN_IF_ERROR(Compile(*task->launch).status());
      OnTaskChanged(*task, std::nullopt);
    }
    RecallGpuMix(name, *cluster);
  }
  return absl::OkStatus();
}

// The GPU mix is not stored, so it is rebuilt from the newest placed tasks. Waiting tasks add
// themselves when they are tried.
void Placers::RecallGpuMix(const std::string& name, const Cluster& cluster) {
  uint64_t recalled = 0;
  for (auto entry = cluster.wanted_tasks.rbegin();
       entry != cluster.wanted_tasks.rend() && recalled < GpuMix::kHorizon; ++entry) {
    const Task& task = *entry->second;
    if (!task.placement || task.placement->gpus.empty()) continue;
    ++recalled;
    if (const auto shape = Compile(*task.launch); shape.ok()) For(name).Recall(*shape);
  }
}

std::shared_ptr<const Shape> Placers::ShapeOf(const Launch& launch) {
  absl::StatusOr<std::shared_ptr<const Shape>> shape = Compile(launch);
  BERTH_CHECK(shape.ok());
  return *std::move(shape);
}

ClusterScheduler& Placers::For(const std::string& cluster) {
  std::unique_ptr<ClusterScheduler>& scheduler = clusters_[cluster];
  if (scheduler == nullptr) {
    scheduler =
        std::make_unique<ClusterScheduler>(*state_.FindCluster(cluster), state_.subnets(), amend);
  }
  return *scheduler;
}

std::optional<Placement> Placers::Place(const Launch& launch,
                                        const std::shared_ptr<const Shape>& shape) {
  return For(launch.record.cluster()).Place(shape, Turn::Last(launch.record.priority()), random_);
}

std::shared_ptr<const Launch> Placers::OnNextProvider(const Launch& launch) const {
  const auto split = splits_.find(Joined(launch.record.cluster(), launch.record.group()));
  return OnProvider(
      state_, launch,
      NextProvider(launch, split == splits_.end() ? ProviderCounts() : split->second));
}

void Placers::CountInSplit(const Launch& launch, int32_t sign) {
  if (!IsSplit(launch) || launch.in_service()) return;
  const auto split =
      splits_.try_emplace(Joined(launch.record.cluster(), launch.record.group())).first;
  const std::string& provider = launch.record.capacity_provider();
  if ((split->second[provider] += sign) == 0) split->second.erase(provider);
  if (split->second.empty()) splits_.erase(split);
}

const Task& Placers::Create(std::shared_ptr<const Launch> launch, absl::Time accepted_at,
                            std::optional<Placement> placement) {
  return transaction_.AddTask(TaskId::Generate(random_), std::move(launch), accepted_at,
                              std::move(placement));
}

void Placers::Post(const std::string& cluster, const Bid& bid) {
  For(cluster).waiting().Post(bid);
  NoteWork(cluster, For(cluster));
}

void Placers::Requeue(const std::string& cluster, Bid& bid, Turn turn) {
  For(cluster).waiting().Requeue(bid, turn);
  NoteWork(cluster, For(cluster));
}

void Placers::Withdraw(const std::string& cluster, const Bid& bid) {
  For(cluster).waiting().Withdraw(bid);
  NoteWork(cluster, For(cluster));
}

void Placers::SetScaled(const std::string& cluster, const Bid& bid, bool scaled) {
  WaitList& waiting = For(cluster).waiting();
  waiting.SetScaled(waiting.QueueOf(bid), scaled);
  NoteWork(cluster, For(cluster));
}

bool Placers::ServeWaiting(int32_t& budget) {
  while (has_work()) {
    const auto [name, cluster] = *clusters_with_work_.begin();
    if (!cluster->ServeWaiting(transaction_, random_, budget)) return false;
    clusters_with_work_.erase(name);
  }
  return true;
}

Diagnosis Placers::Explain(const Task& task) {
  ClusterScheduler& cluster = For(task.cluster());
  const WaitList::Queue& queue = *cluster.waiting().queues().at(task.launch->shape_key);
  Diagnosis diagnosis = cluster.Explain(*queue.shape, Turn::Of(task));
  const auto ahead = std::distance(queue.tasks.begin(), queue.tasks.find(Turn::Of(task)));
  amend(*task.launch, *queue.shape, static_cast<int32_t>(ahead), diagnosis);
  if (ahead > 0) {
    absl::StrAppend(&diagnosis.summary, " It is behind ", Counted(ahead, "task"),
                    " with the same needs.");
  }
  return diagnosis;
}

const Diagnosis& Placers::ExplainQueue(const Task& task) {
  return For(task.cluster()).ExplainQueue(task, transaction_.now(), kAnswerLife);
}

void Placers::NoteWork(const std::string& name, ClusterScheduler& cluster) {
  if (cluster.waiting().has_work()) clusters_with_work_.try_emplace(name, &cluster);
}

void Placers::OnOutlookChanged(const std::string& cluster) {
  For(cluster).OnOutlookChanged();
  NoteWork(cluster, For(cluster));
}

void Placers::OnLaunchChanged(const Task& task, const Launch& before) {
  ClusterScheduler& cluster = For(task.cluster());
  cluster.waiting().Remove(task, before);
  cluster.waiting().Add(task, ShapeOf(*task.launch));
  CountInSplit(before, -1);
  CountInSplit(*task.launch, +1);
  NoteWork(task.cluster(), cluster);
}

void Placers::OnInstanceChanged(const Instance& instance) {
  ClusterScheduler& cluster = For(instance.cluster);
  cluster.OnInstanceChanged(instance);
  NoteWork(instance.cluster, cluster);
}

void Placers::OnTaskChanged(const Task& task, std::optional<TaskStage> before) {
  if (before && before->status == task.status && before->wanted == task.wanted()) return;
  ClusterScheduler& cluster = For(task.cluster());
  if (!before || before->wanted != task.wanted()) CountInSplit(*task.launch, before ? -1 : +1);
  if (task.waiting() && !before) {
    cluster.waiting().Add(task, ShapeOf(*task.launch));
  } else if (!task.waiting() && before && before->status == TaskStatus::kProvisioning) {
    cluster.waiting().Remove(task, *task.launch);
  }
  if (task.placement) {
    const bool held = before && HoldsRoom(before->status);
    const bool freed = held && !HoldsRoom(task.status);
    const int32_t joined_cohort = int32_t{task.wanted()} - int32_t{held && before->wanted};
    cluster.OnTasksChanged(*state_.FindInstance(task.placement->instance), task, joined_cohort,
                           freed, transaction_.now());
    if (freed && task.placement->interface) OnAddressFreed(*task.placement->interface);
  }
  NoteWork(task.cluster(), cluster);
}

// An address is the only resource whose release gives room on other instances, in any cluster.
void Placers::OnAddressFreed(const Interface& interface) {
  const Subnet* subnet = state_.subnets().Holding(interface.address);
  if (subnet == nullptr || subnet->addresses.free() != 1) return;
  for (auto& [name, cluster] : clusters_) {
    cluster->waiting().OnAddressFreed();
    NoteWork(name, *cluster);
  }
}

}  // namespace berth
