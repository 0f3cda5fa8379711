#include "scheduler/admission.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "model/restore.h"

namespace berth {
namespace {

// Explaining a refusal costs one unit of the budget for each this many instances.
constexpr int32_t kInstancesPerUnit = 25;

}  // namespace

void Admissions::Start() {
  grace_ends_ = transaction_.now() + kReconnectGrace;
  for (const auto& [name, cluster] : state_.clusters()) {
    if (cluster->totals.disconnected_instances > 0) reconnecting_.insert(name);
  }
}

absl::Status Admissions::Submit(Admission admission) {
  // Scheduling is paused after a restore. A call is queued only if that pause should end soon.
  if (state_.holding() && (state_.meta().restore().manual() || transaction_.now() > grace_ends_)) {
    return absl::UnavailableError(HoldReason(state_));
  }
  ASSIGN_OR_RETURN(std::shared_ptr<const Shape> shape, placers_.Compile(*admission.launch));
  line_.push_back({std::move(admission), std::move(shape), transaction_.now()});
  return absl::OkStatus();
}

bool Admissions::Any(absl::FunctionRef<bool(const Launch&)> test) const {
  const auto passes = [&](const Pending& pending) { return test(*pending.admission.launch); };
  return std::ranges::any_of(line_, passes) || std::ranges::any_of(deferred_, passes);
}

bool Admissions::AnyFor(absl::string_view cluster) const {
  return Any([&](const Launch& launch) { return launch.record.cluster() == cluster; });
}

absl::Time Admissions::next() const {
  if (!line_.empty()) return absl::InfinitePast();
  return deferred_.empty() ? absl::InfiniteFuture() : grace_ends_;
}

void Admissions::OnInstanceChanged(const Instance& instance) {
  if (state_.FindCluster(instance.cluster)->totals.disconnected_instances == 0) {
    reconnecting_.erase(instance.cluster);
  }
  Resume();
}

void Admissions::Resume() {
  for (; !deferred_.empty(); deferred_.pop_back()) line_.push_front(std::move(deferred_.back()));
}

bool Admissions::AdmitNext(int32_t& budget) {
  if (transaction_.now() >= grace_ends_) Resume();
  if (line_.empty()) return false;
  Pending pending = std::move(line_.front());
  line_.pop_front();
  const Progress progress =
      pending.admission.targets.empty() ? Admit(pending, budget) : AdmitToTargets(pending, budget);
  pending.outcome.complete = progress == Progress::kDone;
  pending.admission.on_progress(pending.outcome);
  // A large call goes to the back, so that small ones are not stuck behind it.
  if (progress != Progress::kDone) {
    (progress == Progress::kMore ? line_ : deferred_).push_back(std::move(pending));
  }
  return true;
}

const Task& Admissions::Create(Pending& pending, std::optional<Placement> placement) {
  const Task& task =
      placers_.Create(pending.admission.launch, pending.accepted_at, std::move(placement));
  pending.outcome.tasks.push_back(task.id);
  return task;
}

bool Admissions::AwaitsAgents(const Pending& pending) const {
  return transaction_.now() < grace_ends_ && reconnecting_.contains(pending.cluster());
}

Admissions::Progress Admissions::Admit(Pending& pending, int32_t& budget) {
  const Launch& launch = *pending.admission.launch;
  if (IsSplit(launch)) return AdmitSplit(pending, budget);
  Outcome& outcome = pending.outcome;
  const auto remaining = [&] {
    return pending.admission.count - static_cast<int32_t>(outcome.tasks.size());
  };
  for (; remaining() > 0 && budget > 0; --budget) {
    std::optional<Placement> placement = placers_.Place(launch, pending.shape);
    if (!placement) break;
    Create(pending, std::move(placement));
  }
  if (remaining() == 0) return Progress::kDone;
  if (budget <= 0) return Progress::kMore;

  if (launch.record.waits()) {
    const Task* last = nullptr;
    for (; remaining() > 0 && budget > 0; --budget) last = &Create(pending, std::nullopt);
    outcome.waiting = placers_.ExplainQueue(*last);
    return remaining() == 0 ? Progress::kDone : Progress::kMore;
  }
  if (AwaitsAgents(pending)) return Progress::kDeferred;
  outcome.refusals.push_back(
      {remaining(), placers_.For(pending.cluster()).Explain(*pending.shape, Turn::Last(0))});
  placers_.amend(launch, *pending.shape, 0, outcome.refusals.back().diagnosis);
  budget -= 1 + outcome.refusals.back().diagnosis.instances / kInstancesPerUnit;
  return Progress::kDone;
}

// A task that names a capacity provider always waits, so none is refused.
Admissions::Progress Admissions::AdmitSplit(Pending& pending, int32_t& budget) {
  Outcome& outcome = pending.outcome;
  const Task* waiting = nullptr;
  for (; std::ssize(outcome.tasks) < pending.admission.count && budget > 0; --budget) {
    const std::shared_ptr<const Launch> launch = placers_.OnNextProvider(*pending.admission.launch);
    const Task& task = placers_.Create(launch, pending.accepted_at,
                                       placers_.Place(*launch, placers_.ShapeOf(*launch)));
    outcome.tasks.push_back(task.id);
    if (task.waiting()) waiting = &task;
  }
  if (waiting != nullptr) outcome.waiting = placers_.ExplainQueue(*waiting);
  return std::ssize(outcome.tasks) == pending.admission.count ? Progress::kDone : Progress::kMore;
}

Admissions::Progress Admissions::AdmitToTargets(Pending& pending, int32_t& budget) {
  const std::vector<InstanceId>& targets = pending.admission.targets;
  const auto away = [&](InstanceId id) {
    const Instance* instance = state_.FindInstance(id);
    return instance != nullptr && !instance->connected;
  };
  if (AwaitsAgents(pending) && std::ranges::any_of(targets, away)) return Progress::kDeferred;
  const ClusterScheduler& cluster = placers_.For(pending.cluster());
  for (const InstanceId id : targets) {
    // The instance may have been deregistered since the call was checked.
    std::vector<Site> site;
    if (const Instance* instance = state_.FindInstance(id); instance && instance->active) {
      site.push_back(cluster.SiteAt(*instance, Turn::Last(0)));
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
