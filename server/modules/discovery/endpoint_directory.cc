#include "server/modules/discovery/endpoint_directory.h"

#include <utility>

#include "server/modules/discovery/endpoint_view.h"
#include "server/modules/discovery/traffic_names.h"

namespace berth::discovery {
namespace {

// When many instances change at once, about this many of their tasks are looked at in each turn.
constexpr size_t kMaxTasksPerTurn = 300;

bool Same(const EndpointPtr& one, const EndpointPtr& other) {
  if (one == nullptr || other == nullptr) return one == other;
  return one->SerializeAsString() == other->SerializeAsString();
}

// In an outage even a lost host is probably serving, and only the server cannot reach it.
bool TakesTraffic(const State& state, const Task& task) {
  if (!task.reported_ready()) return false;
  const Instance& instance = *state.FindInstance(task.placement->instance);
  // All that is known of a host that has not been heard since a restore is as old as the backup.
  const bool is_unheard = instance.owes_outcomes && instance.unaccounted && !instance.connected;
  return !instance.silent && ((!task.unreachable() && !is_unheard) || instance.in_outage);
}

}  // namespace

bool EndpointJournal::Put(TaskId task, EndpointPtr endpoint) {
  const auto known = versions_.find(task);
  const auto entry = known == versions_.end() ? entries_.end() : entries_.find(known->second);
  const EndpointPtr before =
      entry == entries_.end() || entry->second.removed ? nullptr : entry->second.endpoint;
  if (Same(before, endpoint)) return false;

  if (entry != entries_.end()) entries_.erase(entry);
  const bool removed = endpoint == nullptr;
  versions_[task] = ++last_version_;
  entries_[last_version_] = {task, removed ? before : endpoint, removed};
  if (removed) removals_.push_back(last_version_);
  if (removals_.size() > kMaxRemovals) DropOldestRemoval();
  return true;
}

void EndpointJournal::DropOldestRemoval() {
  if (const auto entry = entries_.find(removals_.front()); entry != entries_.end()) {
    last_dropped_ = entry->first;
    versions_.erase(entry->second.task);
    entries_.erase(entry);
  }
  removals_.pop_front();
}

absl::Status EndpointDirectory::Start() {
  for (const auto& [name, cluster] : state_.clusters()) {
    for (const auto& [service_name, service] : cluster->services) OnServiceChanged(*service);
    for (const auto& [ordinal, task] : cluster->wanted_tasks) Mark(*task);
  }
  return absl::OkStatus();
}

void EndpointDirectory::OnInstanceChanged(const Instance& instance) {
  // The instance's address may have changed, or whether it is silent.
  changed_instances_.insert(instance.id);
}

absl::Time EndpointDirectory::next_due() const {
  return changed_instances_.empty() ? absl::InfiniteFuture() : absl::InfinitePast();
}

// Readers who were told nothing after a restore must be told everything at once, so nothing is left
// over from a turn that may have ended that wait.
void EndpointDirectory::MarkTasksOfChangedInstances() {
  size_t tasks = 0;
  while (!changed_instances_.empty() && (tasks < kMaxTasksPerTurn || clusters_changed_)) {
    const Instance* instance =
        state_.FindInstance(changed_instances_.extract(changed_instances_.begin()).value());
    if (instance == nullptr) continue;
    for (const auto& [ordinal, task] : instance->tasks) Mark(*task);
    tasks += 1 + instance->tasks.size();
  }
}

void EndpointDirectory::OnServiceChanged(const Service& service) {
  EndpointSnapshot::ServiceChange& change = changes_.services.emplace_back();
  change.cluster = service.cluster();
  change.service = service.name();
  if (!service.active()) return;
  for (const v1::LoadBalancer& balancer : service.task_template->record.load_balancers()) {
    change.target_groups.emplace_back(TargetGroupName(balancer));
  }
}

void EndpointDirectory::OnTaskChanged(const Task& task, std::optional<TaskLifecycle> /*before*/) {
  Mark(task);
}

void EndpointDirectory::Mark(const Task& task) {
  if (task.task_template->in_service() && task.status >= TaskStatus::kRunning) {
    marked_.try_emplace(task.id, state_.FindCluster(task.cluster()));
  }
}

void EndpointDirectory::NoteClusters() {
  for (const auto& [name, cluster] : state_.clusters()) {
    const bool withheld = cluster->record.recovery().endpoints_unknown();
    journals_[cluster.get()].set_withheld(withheld);
    changes_.clusters.push_back({name, withheld});
  }
}

void EndpointDirectory::AfterCommit() {
  MarkTasksOfChangedInstances();
  if (std::exchange(clusters_changed_, false)) NoteClusters();
  for (const auto& [id, cluster] : std::exchange(marked_, {})) {
    const Task* task = state_.FindTask(id);
    EndpointPtr endpoint;
    if (task != nullptr && TakesTraffic(state_, *task)) {
      endpoint = std::make_shared<const v1::Endpoint>(EndpointOf(state_, *task));
    }
    if (journals_[cluster].Put(id, endpoint)) {
      changes_.tasks.push_back({cluster->name(), id, std::move(endpoint)});
    }
  }
  if (changes_.empty()) return;
  outbox_.Add([this, changes = std::exchange(changes_, {})]() mutable {
    snapshot_->Apply(std::move(changes));
  });
}

}  // namespace berth::discovery
