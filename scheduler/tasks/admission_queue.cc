#include "scheduler/tasks/admission_queue.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "model/restore.h"
#include "protocol/error_cause.h"

namespace berth {
namespace {

// Explaining a refusal costs one unit of the budget for each this many instances.
constexpr int32_t kInstancesPerUnit = 25;

}  // namespace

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
  queue_.push_back({std::move(admission), std::move(shape), transaction_.now()});
  return absl::OkStatus();
}

bool AdmissionQueue::Any(absl::FunctionRef<bool(const TaskTemplate&)> test) const {
  const auto passes = [&](const Pending& pending) {
    return test(*pending.admission.task_template);
  };
  return std::ranges::any_of(queue_, passes) || std::ranges::any_of(deferred_, passes);
}

bool AdmissionQueue::AnyFor(absl::string_view cluster) const {
  return Any(
      [&](const TaskTemplate& task_template) { return task_template.record.cluster() == cluster; });
}

absl::Time AdmissionQueue::next() const {
  if (!queue_.empty()) return absl::InfinitePast();
  return deferred_.empty() ? absl::InfiniteFuture() : grace_ends_;
}

void AdmissionQueue::OnInstanceChanged(const Instance& instance) {
  if (state_.FindCluster(instance.cluster)->totals.disconnected_instances == 0) {
    reconnecting_.erase(instance.cluster);
  }
  Resume();
}

void AdmissionQueue::Resume() {
  for (; !deferred_.empty(); deferred_.pop_back()) queue_.push_front(std::move(deferred_.back()));
}

bool AdmissionQueue::AdmitNext(int32_t& budget) {
  if (transaction_.now() >= grace_ends_) Resume();
  if (queue_.empty()) return false;
  Pending pending = std::move(queue_.front());
  queue_.pop_front();
  const Progress progress =
      pending.admission.targets.empty() ? Admit(pending, budget) : AdmitToTargets(pending, budget);
  pending.outcome.complete = progress == Progress::kDone;
  pending.admission.on_progress(pending.outcome);
  // A large call goes to the back, so that small ones are not stuck behind it.
  if (progress != Progress::kDone) {
    (progress == Progress::kMore ? queue_ : deferred_).push_back(std::move(pending));
  }
  return true;
}

const Task& AdmissionQueue::Create(Pending& pending, std::optional<Placement> placement) {
  const Task& task =
      placers_.Create(pending.admission.task_template, pending.accepted_at, std::move(placement));
  pending.outcome.tasks.push_back(task.id);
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
  for (; remaining() > 0 && budget > 0; --budget) {
    std::optional<Placement> placement = placers_.Place(task_template, pending.shape);
    if (!placement) break;
    Create(pending, std::move(placement));
  }
  if (remaining() == 0) return Progress::kDone;
  if (budget <= 0) return Progress::kMore;

  if (task_template.record.waits()) {
    const Task* last = nullptr;
    for (; remaining() > 0 && budget > 0; --budget) last = &Create(pending, std::nullopt);
    outcome.waiting = placers_.ExplainQueue(*last);
    return remaining() == 0 ? Progress::kDone : Progress::kMore;
  }
  if (AwaitsAgents(pending)) return Progress::kDeferred;
  outcome.refusals.push_back(
      {remaining(),
       placers_.For(pending.cluster()).Explain(*pending.shape, QueuePosition::Last(0))});
  placers_.explain_scaling(task_template, *pending.shape, 0, outcome.refusals.back().diagnosis);
  budget -= 1 + outcome.refusals.back().diagnosis.instances / kInstancesPerUnit;
  return Progress::kDone;
}

// A task that names a capacity provider always waits, so none is refused.
AdmissionQueue::Progress AdmissionQueue::AdmitSplit(Pending& pending, int32_t& budget) {
  AdmissionResult& outcome = pending.outcome;
  const Task* waiting = nullptr;
  for (; std::ssize(outcome.tasks) < pending.admission.count && budget > 0; --budget) {
    const std::shared_ptr<const TaskTemplate> task_template =
        placers_.OnNextProvider(*pending.admission.task_template);
    const Task& task =
        placers_.Create(task_template, pending.accepted_at,
                        placers_.Place(*task_template, placers_.ShapeOf(*task_template)));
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
    std::vector<Site> site;
    if (const Instance* instance = state_.FindInstance(id); instance && instance->active) {
      site.push_back(cluster.SiteAt(*instance, QueuePosition::Last(0)));
    }
    Diagnosis diagnosis = Diagnose(*pending.shape, site);
    if (diagnosis.verdict == Verdict::kFits) {
      Create(pending, Grant(*pending.shape, site.front()));
    } else {
      pending.outcome.refusals.push_back({1, std::move(diagnosis)});
    }
    --budget;
  }
  return Progress::kDone;
}

}  // namespace berth
