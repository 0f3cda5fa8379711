#include "scheduler/jobs/job_classes.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "scheduler/jobs/job_templates.h"
#include "scheduler/placement/queue/barred_key.h"

namespace berth {

QueuePosition JobClass::PositionOf(const Job& job) const {
  return {-priority, job.ordinal, rank * (Job::kMaxPriority + 1) - job.priority};
}

JobClasses::Key JobClasses::KeyOf(const JobNeeds& needs) {
  return {needs.record.queue(), needs.record.share(), needs.encoded};
}

absl::Status JobClasses::Start() {
  for (const auto& [name, queue] : state_.jobs().queues()) {
    const JobNeeds* checked = nullptr;
    for (const JobStatus status : kJobStatuses) {
      for (const auto& [ordinal, job] : queue.jobs[status]) {
        if (std::exchange(checked, job->needs.get()) != job->needs.get()) {
          RETURN_IF_ERROR(CheckShapes(state_, placers_, job->needs->record));
        }
        Count(*job);
      }
    }
  }
  OnSetupChanged();
  return absl::OkStatus();
}

JobClass* JobClasses::Find(const JobNeeds& needs) {
  const auto found = classes_.find(KeyOf(needs));
  return found == classes_.end() ? nullptr : &found->second;
}

void JobClasses::Accept(const JobClass& job_class, const TargetEnvironment& target,
                        std::vector<Placement> placements) {
  const Job& job = job_class.first();
  attempts_.Begin(job, job.FirstRunnable(),
                  *state_.jobs().FindEnvironment(target.settings.environment),
                  std::move(placements));
}

void JobClasses::OnJobChanged(const Job& job) {
  if (job.ended()) return;
  Count(job);
  Rebalance(state_.jobs().QueueOf(job), job.needs->record.share());
}

void JobClasses::OnStatusChanged(const Job& job, int32_t index, JobStatus before) {
  if (!IsPlaced(before) || !IsPlaced(job.StatusOf(index))) OnJobChanged(job);
}

void JobClasses::Count(const Job& job) {
  const bool stopping = job.array && job.array->stop;
  const int32_t elements = stopping ? 0 : job.Count(JobStatus::kRunnable);
  const Key key = KeyOf(*job.needs);
  auto found = classes_.find(key);
  const bool is_new = found == classes_.end();
  if (is_new && elements == 0) return;
  if (is_new) found = classes_.emplace(key, JobClass{job.needs}).first;
  JobClass& job_class = found->second;
  const auto entry = job_class.jobs.try_emplace(job_class.jobs.end(), {-job.priority, job.ordinal},
                                                JobClass::Entry{&job});
  const int32_t change = elements - std::exchange(entry->second.elements, elements);
  if (elements == 0) job_class.jobs.erase(entry);
  if (change == 0) return;
  job_class.elements += change;
  if (job_class.jobs.empty()) {
    Withdraw(job_class);
    classes_.erase(found);
  } else if (is_new) {
    BuildTargets(job_class);
  } else if (change > 0 && LacksBars(job_class)) {
    Withdraw(job_class);
    BuildTargets(job_class);
  } else {
    Refresh(job_class);
  }
}

void JobClasses::ForEachClass(const std::string& queue, const std::string* share,
                              absl::FunctionRef<void(JobClass&)> visit) {
  for (auto job_class = classes_.lower_bound({queue, share ? *share : absl::string_view(), ""});
       job_class != classes_.end() && std::get<0>(job_class->first) == queue &&
       (!share || std::get<1>(job_class->first) == *share);
       ++job_class) {
    visit(job_class->second);
  }
}

TargetEnvironment* JobClass::PostedIn(const std::string& cluster) {
  for (TargetEnvironment& target : targets) {
    if (target.posted && target.settings.cluster == cluster) return &target;
  }
  return nullptr;
}

void JobClasses::ForEachPostedIn(const std::string& cluster,
                                 absl::FunctionRef<void(JobClass&, TargetEnvironment&)> visit) {
  // The classes of a queue have the same targets, so the first tells whether any can wait there.
  for (auto first = classes_.begin(); first != classes_.end();) {
    const std::string queue(std::get<0>(first->first));
    if (std::ranges::any_of(first->second.targets, [&](const TargetEnvironment& target) {
          return target.settings.cluster == cluster;
        })) {
      ForEachClass(queue, nullptr, [&](JobClass& job_class) {
        if (TargetEnvironment* target = job_class.PostedIn(cluster)) visit(job_class, *target);
      });
    }
    first = classes_.lower_bound({queue + '\0', "", ""});
  }
}

bool JobClasses::CanRun(const std::string& queue, const std::string& share) {
  bool can = false;
  ForEachClass(queue, &share, [&](const JobClass& job_class) {
    can = can || std::ranges::any_of(job_class.targets, [&](const TargetEnvironment& target) {
            if (!target.posted) return false;
            const WaitQueue& line =
                placers_.For(target.settings.cluster).waiting().QueueOf(target.request);
            return line.stage != WaitQueue::kInfeasible || line.scaled;
          });
  });
  return can;
}

// Whether computeReservation blocks the class. A share that holds nothing may use the reserve.
bool JobClasses::IsReserved(const JobClass& job_class) const {
  const store::v1::JobNeeds& needs = job_class.needs->record;
  return reserving_.contains(needs.queue()) &&
         state_.jobs().FindQueue(needs.queue())->shares.at(needs.share()).load.resources.cpu() > 0;
}

void JobClasses::Rebalance(const JobQueue& queue, const std::string& share) {
  if (queue.policy == nullptr) return;
  const std::string& name = queue.name();
  const bool spent = UnreservedCpu(state_.jobs(), queue).value_or(1) <= 0;
  const bool turned = spent ? reserving_.insert(name).second : reserving_.erase(name) > 0;
  if (spent || turned) {
    ForEachClass(name, turned ? nullptr : &share, [&](JobClass& job_class) {
      if (job_class.reserved == IsReserved(job_class)) return;
      job_class.reserved = !job_class.reserved;
      job_class.reserved ? Withdraw(job_class) : Post(job_class);
    });
  }
  FairShare& order = fair_shares_[name];
  const auto can_run = [&](const std::string& each) { return CanRun(name, each); };
  for (const std::string& moved : order.Update(state_, queue, share, transaction_.now(), can_run)) {
    ForEachClass(name, &moved, [&](JobClass& job_class) {
      job_class.rank = order.RankOf(moved);
      Refresh(job_class);
    });
  }
}

bool JobClasses::AwaitsPlacement(const JobQueue& queue) const {
  return std::ranges::any_of(queue.document().compute_environment_order(), [&](const auto& entry) {
    return placers_.HasWorkIn(
        state_.jobs().FindEnvironment(entry.compute_environment())->cluster());
  });
}

void JobClasses::RankAgain(int32_t& budget) {
  for (auto name = untried_.begin(); name != untried_.end() && budget > 0;) {
    const JobQueue* queue = state_.jobs().FindQueue(*name);
    if (queue != nullptr && AwaitsPlacement(*queue)) {
      ++name;
      continue;
    }
    name = untried_.erase(name);
    if (queue != nullptr && !queue->shares.empty()) Rebalance(*queue, queue->shares.begin()->first);
    --budget;
  }
}

void JobClasses::OnSetupChanged() {
  const JobState& jobs = state_.jobs();
  std::erase_if(fair_shares_, [&](const auto& entry) { return !jobs.FindQueue(entry.first); });
  std::erase_if(reserving_, [&](const std::string& queue) { return !jobs.FindQueue(queue); });
  for (auto& [key, job_class] : classes_) {
    if (std::ranges::equal(SettingsFor(*job_class.needs), job_class.targets, {}, {},
                           &TargetEnvironment::settings))
      continue;
    Withdraw(job_class);
    BuildTargets(job_class);
  }
  for (auto& [name, order] : fair_shares_) order.Expire();
  for (const auto& [name, queue] : jobs.queues()) {
    if (!queue.shares.empty()) Rebalance(queue, queue.shares.begin()->first);
  }
}

std::vector<TargetEnvironment::Settings> JobClasses::SettingsFor(const JobNeeds& needs) const {
  const JobQueue& queue = *state_.jobs().FindQueue(needs.record.queue());
  std::vector<TargetEnvironment::Settings> settings;
  for (const v1::ComputeEnvironmentOrder* entry : queue.EnvironmentsInOrder()) {
    const ComputeEnvironment& environment =
        *state_.jobs().FindEnvironment(entry->compute_environment());
    const v1::ComputeEnvironmentDetail& document = environment.document();
    const int64_t max_cpu = int64_t{document.compute_resources().maxv_cpus()} * kCpuUnitsPerVcpu;
    settings.push_back(
        {.environment = entry->compute_environment(),
         .cluster = environment.cluster(),
         .enabled = document.state() == "ENABLED" && !queue.record.deleting(),
         .too_small = document.has_compute_resources() && needs.resources.cpu() > max_cpu,
         .priority = queue.document().priority()});
  }
  return settings;
}

// The class must have no request posted.
void JobClasses::BuildTargets(JobClass& job_class) {
  const store::v1::JobNeeds& needs = job_class.needs->record;
  const auto order = fair_shares_.find(needs.queue());
  job_class.rank = order == fair_shares_.end() ? 0 : order->second.RankOf(needs.share());
  job_class.reserved = IsReserved(job_class);
  if (!needs.share().empty()) untried_.insert(needs.queue());
  job_class.targets.clear();
  for (TargetEnvironment::Settings& settings : SettingsFor(*job_class.needs))
    job_class.targets.push_back({std::move(settings)});
  for (TargetEnvironment& target : job_class.targets) {
    job_class.priority = target.settings.priority;
    PlacementRequest& request = target.request;
    for (const store::v1::JobPart& part : needs.parts()) {
      auto task_template =
          SampleTemplate(state_, part, target.settings.cluster, job_class.priority);
      absl::StrAppend(&request.key, part.count(), " ", task_template->record.max_run_seconds(), " ",
                      task_template->shape_key.size(), " ", task_template->shape_key);
      std::shared_ptr<const Shape> shape = placers_.ShapeOf(*task_template);
      request.parts.push_back({std::move(shape), part.count()});
      request.sample_tasks.push_back({.task_template = std::move(task_template)});
    }
    // Jobs that wait for a sound host get a queue of their own, so that they hold up no others.
    request.key += KeySuffixForBars(request.parts);
    request.failed_on = [this, &job_class] { return FailedHostsOfNext(job_class); };
    request.accept = [this, &job_class, &target](std::vector<Placement> placements) {
      if (!YieldsToEarlier(job_class, target)) Accept(job_class, target, std::move(placements));
    };
  }
  Refresh(job_class);
  if (!job_class.reserved) Post(job_class);
}

// Returns whether the class's jobs have begun to fail to start since its requests were made.
bool JobClasses::LacksBars(const JobClass& job_class) const {
  for (const TargetEnvironment& target : job_class.targets) {
    const PlacementRequest& request = target.request;
    for (size_t part = 0; part < request.parts.size(); ++part) {
      const auto bars = placers_.host_health().BarsOf(*request.sample_tasks[part].task_template);
      if (bars != nullptr && bars != request.parts[part].shape->barred) return true;
    }
  }
  return false;
}

std::vector<InstanceId> JobClasses::FailedHostsOfNext(const JobClass& job_class) const {
  std::vector<InstanceId> hosts;
  const Job& job = job_class.first();
  const JobRun* run = state_.jobs().FindRun(job, job.FirstRunnable());
  if (run == nullptr) return hosts;
  for (const store::v1::JobAttempt& attempt : run->attempts()) {
    if (const auto id = InstanceId::FromBytes(attempt.tasks(attempt.main()).instance())) {
      hosts.push_back(*id);
    }
  }
  return hosts;
}

// Updates the class's requests after a change to its jobs or its rank.
void JobClasses::Refresh(JobClass& job_class) {
  const Job& first = job_class.first();
  const QueuePosition position = job_class.PositionOf(first);
  for (TargetEnvironment& target : job_class.targets) {
    for (Task& stand_in : target.request.sample_tasks) stand_in.id = {first.id.high, first.id.low};
    if (!target.posted) {
      target.request.position = position;
      continue;
    }
    if (position != target.request.position)
      placers_.Requeue(target.settings.cluster, target.request, position);
    scaler_.MarkDemand(target.settings.cluster);
  }
}

void JobClasses::Post(JobClass& job_class) {
  for (TargetEnvironment& target : job_class.targets) {
    if (!target.open()) continue;
    target.posted = true;
    placers_.AddRequest(target.settings.cluster, target.request);
    scaler_.MarkDemand(target.settings.cluster);
  }
}

// A class posts a request in all its environments at once, so that it keeps its position in each.
// If a later environment offers room while an earlier one has unserved work, this serves the
// earlier one for one step and returns true, and the offer is declined. That step can start the
// class's last element, and so destroy the class.
bool JobClasses::YieldsToEarlier(const JobClass& job_class, const TargetEnvironment& target) {
  for (const TargetEnvironment* earlier = job_class.targets.data(); earlier != &target; ++earlier) {
    ClusterPlacer& cluster = placers_.For(earlier->settings.cluster);
    // Two queues can have the same environments in opposite orders.
    if (!earlier->posted || !cluster.waiting().has_work() ||
        std::ranges::count(yielding_, earlier->settings.cluster) > 0)
      continue;
    yielding_.push_back(target.settings.cluster);
    int32_t budget = 1;
    cluster.ServeWaiting(transaction_, random_, budget);
    yielding_.pop_back();
    return true;
  }
  return false;
}

void JobClasses::Withdraw(JobClass& job_class) {
  for (TargetEnvironment& target : job_class.targets) {
    if (!std::exchange(target.posted, false)) continue;
    placers_.RemoveRequest(target.settings.cluster, target.request);
    scaler_.MarkDemand(target.settings.cluster);
  }
}

}  // namespace berth
