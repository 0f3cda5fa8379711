#include "scheduler/tasks/admission_queue.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "model/restore.h"
#include "protocol/error_cause.h"
#include "scheduler/core/budget.h"

namespace berth {

void AdmissionQueue::Start() {
  grace_ends_ = transaction_.now() + kReconnectGrace;
  for (const auto& [name, cluster] : state_.clusters()) {
    if (cluster->totals.disconnected_instances > 0) reconnecting_.insert(name);
  }
}

absl::Status AdmissionQueue::Submit(Admission admission) {
  // Scheduling is paused after a restore. A call is queued only if that pause should end soon.
  if (state_.scheduling_paused() &&
      (state_.meta().restore().manual() || transaction_.now() > grace_ends_)) {
    return WithErrorCause(absl::UnavailableError(SchedulingPauseReason(state_)), kPausedCause);
  }
  ASSIGN_OR_RETURN(std::shared_ptr<const Shape> shape, placers_.Compile(*admission.task_template));
  const std::string cluster = admission.task_template->record.cluster();
  calls_[cluster].queue.push_back({std::move(admission), std::move(shape), transaction_.now()});
  ++size_;
  rotation_.Mark(cluster, transaction_.now());
  return absl::OkStatus();
}

bool AdmissionQueue::Any(absl::FunctionRef<bool(const TaskTemplate&)> test) const {
  const auto passes = [&](const Pending& pending) {
    return test(*pending.admission.task_template);
  };
  return std::ranges::any_of(calls_, [&](const auto& entry) {
    return std::ranges::any_of(entry.second.queue, passes) ||
           std::ranges::any_of(entry.second.deferred, passes);
  });
}

absl::Time AdmissionQueue::next(const std::string& cluster) const {
  const auto calls = calls_.find(cluster);
  if (calls == calls_.end()) return absl::InfiniteFuture();
  return calls->second.queue.empty() ? grace_ends_ : transaction_.now();
}

void AdmissionQueue::OnInstanceChanged(const Instance& instance) {
  if (state_.FindCluster(instance.cluster)->totals.disconnected_instances == 0) {
    reconnecting_.erase(instance.cluster);
  }
  if (const auto calls = calls_.find(instance.cluster); calls != calls_.end()) {
    calls->second.Resume();
    rotation_.Mark(instance.cluster, transaction_.now());
  }
}

bool AdmissionQueue::AdmitNext(const std::string& cluster, int32_t& budget) {
  const auto found = calls_.find(cluster);
  if (found == calls_.end()) return false;
  Calls& calls = found->second;
  if (transaction_.now() >= grace_ends_) calls.Resume();
  if (calls.queue.empty()) return false;
  Pending pending = std::move(calls.queue.front());
  calls.queue.pop_front();
  --size_;

  const Progress progress =
      pending.admission.targets.empty() ? Admit(pending, budget) : AdmitToTargets(pending, budget);
  placers_.For(cluster).Charge(budget);
  pending.outcome.complete = progress == Progress::kDone;
  pending.admission.on_progress(pending.outcome);
  // A large call goes to the back, so that small ones are not stuck behind it.
  if (progress != Progress::kDone) {
    (progress == Progress::kMore ? calls.queue : calls.deferred).push_back(std::move(pending));
    ++size_;
  }
  if (calls.queue.empty() && calls.deferred.empty()) calls_.erase(cluster);
  return true;
}

const Task& AdmissionQueue::Create(Pending& pending, std::optional<Placement> placement,
                                   int32_t& budget) {
  const Task& task =
      placers_.Create(pending.admission.task_template, pending.accepted_at, std::move(placement));
  pending.outcome.tasks.push_back(task.id);
  budget -= CostOfChanging(*task.task_template);
  return task;
}

bool AdmissionQueue::AwaitsAgents(const Pending& pending) const {
  return transaction_.now() < grace_ends_ && reconnecting_.contains(pending.cluster());
}

AdmissionQueue::Progress AdmissionQueue::Admit(Pending& pending, int32_t& budget) {
  const TaskTemplate& task_template = *pending.admission.task_template;
  if (IsSplit(task_template)) return AdmitSplit(pending, budget);
  AdmissionResult& outcome = pending.outcome;
  const auto remaining = [&] {
    return pending.admission.count - static_cast<int32_t>(outcome.tasks.size());
  };
  while (true) {
    if (remaining() == 0) return Progress::kDone;
    if (budget <= 0) return Progress::kMore;
    std::optional<Placement> placement = placers_.Place(task_template, pending.shape, budget);
    if (!placement) break;
    Create(pending, std::move(placement), budget);
  }

  if (task_template.record.waits()) {
    const Task* last = nullptr;
    do {
      last = &Create(pending, std::nullopt, budget);
    } while (remaining() > 0 && budget > 0);
    outcome.waiting = placers_.ExplainQueue(*last);
    return remaining() == 0 ? Progress::kDone : Progress::kMore;
  }
  if (AwaitsAgents(pending)) return Progress::kDeferred;
  outcome.refusals.push_back(
      {remaining(),
       placers_.For(pending.cluster()).Explain(*pending.shape, QueuePosition::Last(0))});
  placers_.explain_scaling(task_template, *pending.shape, 0, outcome.refusals.back().diagnosis);
  --budget;
  return Progress::kDone;
}

// A task that names a capacity provider always waits, so none is refused.
AdmissionQueue::Progress AdmissionQueue::AdmitSplit(Pending& pending, int32_t& budget) {
  AdmissionResult& outcome = pending.outcome;
  const Task* waiting = nullptr;
  while (std::ssize(outcome.tasks) < pending.admission.count && budget > 0) {
    const std::shared_ptr<const TaskTemplate> task_template =
        placers_.OnNextProvider(*pending.admission.task_template);
    const Task& task =
        placers_.Create(task_template, pending.accepted_at,
                        placers_.Place(*task_template, placers_.ShapeOf(*task_template), budget));
    budget -= CostOfChanging(*task_template);
    outcome.tasks.push_back(task.id);
    if (task.waiting()) waiting = &task;
  }
  if (waiting != nullptr) outcome.waiting = placers_.ExplainQueue(*waiting);
  return std::ssize(outcome.tasks) == pending.admission.count ? Progress::kDone : Progress::kMore;
}

AdmissionQueue::Progress AdmissionQueue::AdmitToTargets(Pending& pending, int32_t& budget) {
  const std::vector<InstanceId>& targets = pending.admission.targets;
  const auto away = [&](InstanceId id) {
    const Instance* instance = state_.FindInstance(id);
    return instance != nullptr && !instance->connected;
  };
  if (AwaitsAgents(pending) && std::ranges::any_of(targets, away)) return Progress::kDeferred;
  const ClusterPlacer& cluster = placers_.For(pending.cluster());
  for (const InstanceId id : targets) {
    // The instance may have been deregistered since the call was checked.
    std::vector<AlikeSites> site;
    if (const Instance* instance = state_.FindInstance(id); instance && instance->active) {
      site.push_back({cluster.SiteAt(*instance, QueuePosition::Last(0))});
    }
    Diagnosis diagnosis = Diagnose(*pending.shape, site);
    if (diagnosis.verdict == Verdict::kFits) {
      Create(pending, Grant(*pending.shape, site.front().site), budget);
    } else {
      pending.outcome.refusals.push_back({1, std::move(diagnosis)});
      --budget;
    }
  }
  return Progress::kDone;
}

}  // namespace berth
