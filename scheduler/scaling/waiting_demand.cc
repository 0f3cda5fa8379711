#include "scheduler/scaling/waiting_demand.h"

#include <deque>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/text.h"
#include "model/service_event.h"

namespace berth {
namespace {

constexpr int32_t kMaxMovesPerPlan = 1000;

WaitList::Queue* QueueOf(Placers& placers, const TaskTemplate& task_template) {
  const auto& queues = placers.For(task_template.record.cluster()).waiting().queues();
  const auto found = queues.find(task_template.shape_key);
  return found == queues.end() ? nullptr : found->second.get();
}

void Announce(Transaction& transaction, const TaskTemplate& task_template, const std::string& to,
              int32_t tasks, Feasibility feasibility) {
  const std::string& from = task_template.record.capacity_provider();
  const char* reason =
      feasibility == Feasibility::kNever ? "could never hold them" : "can launch no machine now";
  Log(LogLevel::kInfo, "tasks moved to another capacity provider",
      {{"tasks", tasks}, {"from", from}, {"to", to}, {"reason", absl::StrCat("it ", reason)}});
  if (!task_template.in_service()) return;
  const Cluster& cluster = *transaction.state().FindCluster(task_template.record.cluster());
  AddServiceEvent(transaction, *cluster.FindService(task_template.record.service()),
                  {.kind = ServiceEvent::kTasksMoved,
                   .count = tasks,
                   .place = from,
                   .subject = to,
                   .detail = reason});
}

}  // namespace

void WaitingDemand::AddDemand(const Cluster& cluster, std::vector<Demand>& demand) {
  for (const auto& [key, queue] : placers_.For(cluster.name()).waiting().queues()) {
    const std::shared_ptr<const TaskTemplate>& task_template = queue->first().task_template;
    if (!task_template->scales()) continue;
    demand.push_back({task_template, queue->shape, static_cast<int32_t>(queue->tasks.size()),
                      queue->position()});
  }
}

int32_t WaitingDemand::PlaceOn(const Instance& instance, const Demand& demand, int32_t count) {
  int32_t placed = 0;
  for (; placed < count; ++placed) {
    const WaitList::Queue* queue = QueueOf(placers_, *demand.task_template);
    if (queue == nullptr) break;
    // A machine whose agent was away is planned for too, and may have room reserved on it.
    const Site site = placers_.For(instance.cluster).SiteAt(instance, queue->position());
    if (!Fit(*demand.shape, site).empty()) break;
    transaction_.PlaceTask(queue->first(), Grant(*demand.shape, site));
  }
  return placed;
}

bool WaitingDemand::ApplyPlan(const Cluster& cluster, const std::vector<Demand>& demand,
                              const std::vector<Unserved>& unserved) {
  std::vector<bool> stuck(demand.size());
  int32_t budget = kMaxMovesPerPlan;
  for (const Unserved& each : unserved)
    stuck[each.demand] = !Move(demand[each.demand], each, budget);
  for (size_t index = 0; index < demand.size(); ++index) {
    if (WaitList::Queue* queue = QueueOf(placers_, *demand[index].task_template)) {
      placers_.For(cluster.name()).waiting().SetScaled(*queue, !stuck[index]);
    }
  }
  placers_.OnScalingPlanned(cluster.name());
  return budget < kMaxMovesPerPlan;
}

bool WaitingDemand::Move(const Demand& demand, const Unserved& unserved, int32_t& budget) {
  const State& state = transaction_.state();
  const WaitList::Queue* queue = QueueOf(placers_, *demand.task_template);
  if (queue == nullptr || demand.shape->providers.empty() ||
      !FeasibilityChecker::ShouldLeave(unserved.feasibility, *demand.shape)) {
    return false;
  }
  // The tasks at the front have machines coming, so those at the back move.
  std::deque<const Task*> tasks;
  for (auto task = queue->tasks.rbegin();
       task != queue->tasks.rend() && std::ssize(tasks) < unserved.count; ++task) {
    tasks.push_front(task->second);
  }
  // Free room is preferred to a launch, and a launch to waiting on another provider.
  for (const Feasibility least : {Feasibility::kOpen, Feasibility::kBlocked}) {
    for (const std::string& name : demand.shape->providers) {
      const Provider* provider = state.FindProvider(name);
      if (provider == nullptr || name == demand.shape->provider || tasks.empty()) continue;
      const std::optional<ProviderPool> pool = ProviderPool::Of(state, *provider);
      if (!pool) continue;
      const std::shared_ptr<const Shape> shape =
          placers_.ShapeOf(*OnProvider(state, *demand.task_template, name));
      const bool better = least > unserved.feasibility && checker_.Of(*pool, *shape) >= least;
      std::shared_ptr<const TaskTemplate> task_template;
      int32_t moved = 0;
      for (; !tasks.empty() && budget > 0; tasks.pop_front(), --budget, ++moved) {
        const Task& task = *tasks.front();
        std::shared_ptr<const TaskTemplate> there = OnProvider(state, *task.task_template, name);
        std::optional<Placement> placement = placers_.Place(*there, shape, budget);
        if (!placement && !better) break;
        if (moved == 0) task_template = task.task_template;
        transaction_.MoveTask(task, std::move(there));
        if (placement) transaction_.PlaceTask(task, *std::move(placement));
      }
      if (moved > 0) Announce(transaction_, *task_template, name, moved, unserved.feasibility);
    }
  }
  return tasks.empty();
}

}  // namespace berth
