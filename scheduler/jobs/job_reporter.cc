#include "scheduler/jobs/job_reporter.h"

#include <algorithm>
#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "model/held_work.h"
#include "scheduler/jobs/job_demand.h"
#include "scheduler/jobs/job_readiness.h"
#include "scheduler/placement/explain/wording.h"

namespace berth {
namespace {

using absl::StrCat;

// The scaler's verdict depends on a job's position only near the front of its class.
constexpr int64_t kMaxCountedForVerdict = 1000;

JobWait Held(std::string summary, std::string remedy = "") {
  return {.diagnosis = {.verdict = Verdict::kHeld},
          .obstacle = JobWait::Obstacle{std::move(summary), std::move(remedy)}};
}

std::string Vcpus(int64_t cpu) {
  if (cpu % kCpuUnitsPerVcpu == 0) return Counted(cpu / kCpuUnitsPerVcpu, "vCPU");
  return StrCat(static_cast<double>(cpu) / kCpuUnitsPerVcpu, " vCPUs");
}

// Returns text such as "4 vCPUs, 8,192 MiB and 1 GPU".
std::string SizeOf(const Reservation& reservation) {
  const std::string memory = WithCommas(reservation.resources.memory_mib()) + " MiB";
  if (reservation.gpus.empty()) return StrCat(Vcpus(reservation.resources.cpu()), " and ", memory);
  return StrCat(Vcpus(reservation.resources.cpu()), ", ", memory, " and ",
                GpuAmount(reservation.resources.gpu_milli()));
}

// A job's wait is explained by the environment with the best outlook, which is the highest value.
int OutlookOf(const JobWait& wait) {
  switch (wait.diagnosis.verdict) {
    case Verdict::kFits:
      return 5;
    case Verdict::kCapacityComing:
      return 4;
    case Verdict::kNeverFits:
      return wait.code == kNoCapacity ? 1 : 0;
    default:
      return wait.cluster.empty() ? 2 : 3;
  }
}

}  // namespace

std::string JobWait::Summary() const {
  if (!obstacle) return preface + SummaryOf(diagnosis);
  return StrCat(preface, obstacle->summary, obstacle->remedy.empty() ? "" : " ", obstacle->remedy);
}

std::string JobWait::Remedy() const { return obstacle ? obstacle->remedy : RemedyOf(diagnosis); }

std::string JobWait::StatusReason() const {
  return code.empty() ? Summary() : StrCat(code, " - ", Summary());
}

JobWait JobReporter::OnElement(const Job& job, int32_t index) {
  if (const store::v1::JobStop* stop = state_.jobs().FindStop(job, index)) {
    return Held(StrCat("It is being stopped: ", stop->reason()));
  }
  if (job.StatusOf(index) == JobStatus::kPending) {
    if (HasUnknownOutcome(state_, job, index)) {
      return Held("It fails when scheduling resumes, unless a host reports a later attempt.");
    }
    if (IsHeld(state_, job, index)) {
      return Held(HeldReason(state_, *ClusterHolding(state_, job)), std::string(kHeldWorkRemedy));
    }
    const std::optional<BlockingDependency> blocker = BlockingDependencyOf(job, index);
    if (!blocker) return Held("Its dependencies have just ended.");
    return Held(StrCat("It depends on job ", blocker->job.ToString(), ", which is ",
                       NameOf(blocker->status), "."));
  }
  const JobClass& job_class = *classes_.Find(*job.needs);
  return OnClass(job_class,
                 CountAhead(job_class, job_class.PositionOf(job), kMaxCountedForVerdict) +
                     ChildrenAhead(job, index));
}

JobWait JobReporter::OnClass(const JobClass& job_class, int64_t ahead) {
  const JobQueue& queue = *state_.jobs().FindQueue(job_class.needs->record.queue());
  if (queue.record.deleting()) return Held("Its queue is being deleted.");
  std::optional<JobWait> best;
  for (const TargetEnvironment& target : job_class.targets) {
    JobWait wait = OnTarget(job_class, target, ahead);
    if (job_class.targets.size() > 1 && !wait.cluster.empty()) {
      wait.preface.insert(0, StrCat("In environment ", target.settings.environment, ": "));
    }
    if (!best || OutlookOf(wait) > OutlookOf(*best)) best = std::move(wait);
  }
  if (!job_class.reserved || best->diagnosis.verdict == Verdict::kNeverFits)
    return *std::move(best);
  return Held(StrCat("Its queue's jobs hold ", Vcpus(queue.load.resources.cpu()),
                     ", and the rest is reserved for shares that are not active."),
              StrCat("Lower the computeReservation of policy ",
                     queue.document().scheduling_policy_arn(), " to use more."));
}

const JobReporter::Finding& JobReporter::Examine(const TargetEnvironment& target) {
  const auto [entry, is_new] = findings_.try_emplace(&target);
  Finding& finding = entry->second;
  if (!is_new) return finding;
  const PlacementRequest& request = target.request;
  const Cluster& cluster = *state_.FindCluster(target.settings.cluster);
  ClusterPlacer& scheduler = placers_.For(cluster.name());
  const absl::Time now = transaction_.now();
  GangPlacement gang_placement;
  finding.most = finding.most_now = 1;
  if (TasksIn(request.parts) > 1) {
    gang_placement = scheduler.PlaceGangNow(request, now);
    finding.placed = gang_placement.placed;
    finding.most = MaxPlaceableTasks(cluster, request, placers_, scaler_);
    finding.most_now = MaxPlaceableTasksNow(state_, cluster, request, scaler_);
    while (finding.part + 1 < request.parts.size() &&
           std::ssize(gang_placement.instances[finding.part]) ==
               request.parts[finding.part].count) {
      ++finding.part;
    }
    if (gang_placement.placed == TasksIn(request.parts)) gang_placement = {};
  }
  finding.diagnosis = scheduler.Explain(request, finding.part, gang_placement, now);
  effort_ += static_cast<int64_t>(scheduler.TakeChecks() / 4);
  return finding;
}

JobWait JobReporter::OnTarget(const JobClass& job_class, const TargetEnvironment& target,
                              int64_t ahead) {
  const std::string& name = target.settings.environment;
  if (target.settings.too_small) {
    const auto& resources = state_.jobs().FindEnvironment(name)->document().compute_resources();
    JobWait wait =
        Held(StrCat("It needs ", Vcpus(job_class.needs->resources.cpu()), ", and the maxvCpus of ",
                    "environment ", name, " is ", resources.maxv_cpus(), "."),
             "Raise maxvCpus, or ask for less.");
    wait.code = kEnvironmentTooSmall;
    wait.diagnosis.verdict = Verdict::kNeverFits;
    return wait;
  }
  const Finding& finding = Examine(target);
  const Shape& shape = *target.request.parts[finding.part].shape;
  const int32_t tasks = TasksIn(target.request.parts);
  JobWait wait{.cluster = target.settings.cluster, .diagnosis = finding.diagnosis};
  Diagnosis& diagnosis = wait.diagnosis;
  const int64_t tasks_ahead = ahead * tasks + std::max(tasks - finding.placed - 1, 0);
  scaler_.ExplainScaling(*target.request.sample_tasks[finding.part].task_template, shape,
                         static_cast<int32_t>(std::min<int64_t>(tasks_ahead, INT32_MAX)),
                         diagnosis);
  effort_ += 5 + std::ssize(state_.machines()) / 10;
  // A cluster with no instances and no scaling gives no evidence that the job is too large.
  const bool bare = state_.FindCluster(wait.cluster)->instances.empty() &&
                    std::ranges::all_of(diagnosis.groups, [](const GroupFinding& group) {
                      return std::holds_alternative<outlook::NotScaled>(group.reason);
                    });
  if (tasks > 1 && finding.most > 0 && finding.most < tasks) {
    diagnosis = {.verdict = Verdict::kNeverFits};
    wait.obstacle = {StrCat("It needs ", tasks, " instances at once, and at most ", finding.most,
                            " could ever hold its nodes."),
                     "Add instances, raise a group's max or the environment's maxvCpus, or ask for "
                     "fewer nodes."};
    wait.code = kEnvironmentTooSmall;
  } else if (diagnosis.verdict == Verdict::kNeverFits && (target.settings.enabled || !bare)) {
    wait.preface = StrCat(tasks > 1 ? "A node" : "It", " needs ", SizeOf(shape.reservation), ". ");
    wait.code = bare ? kNoCapacity : kJobTooLarge;
  } else if (!target.settings.enabled) {
    return Held(StrCat("Environment ", name, " is DISABLED."), "Enable it.");
  } else if (finding.most_now < tasks && diagnosis.verdict == Verdict::kCapacityComing) {
    diagnosis.verdict = Verdict::kFull;
    diagnosis.groups.clear();
    wait.obstacle = {
        StrCat("It needs ", tasks, " instances at once, and can have at most ", finding.most_now,
               " while others are cordoned, draining, lost or set "
               "aside. No machine is launched for it until it can have them all."),
        "Bring back or deregister those instances, or raise a group's max."};
    wait.code = kNoCapacity;
  } else {
    if (tasks > 1) {
      wait.preface = StrCat("Its ", tasks, " nodes start together, and there is room ", "for ",
                            finding.placed, ". For the next: ");
    }
    if (diagnosis.verdict == Verdict::kFull) wait.code = kNoCapacity;
  }
  return wait;
}

int64_t JobReporter::CountAhead(const JobClass& job_class, QueuePosition position, int64_t limit) {
  int64_t ahead = 0;
  int64_t steps = 0;
  for (const auto& [key, entry] : job_class.jobs) {
    if (ahead >= limit || job_class.PositionOf(*entry.job) >= position) break;
    ahead += entry.elements;
    ++steps;
  }
  effort_ += steps / 50;
  return ahead;
}

int64_t JobReporter::ChildrenAhead(const Job& job, int32_t index) {
  const int32_t first = job.FirstRunnable();
  effort_ += (index - first) / 1000;
  return std::count(job.statuses.begin() + first, job.statuses.begin() + index,
                    static_cast<char>(JobStatus::kRunnable));
}

std::string JobReporter::DescribePosition(const Job& job, int32_t index) {
  const JobClass* own = classes_.Find(*job.needs);
  if (job.StatusOf(index) != JobStatus::kRunnable || state_.jobs().FindStop(job, index)) return "";
  const JobQueue& queue = state_.jobs().QueueOf(job);
  int64_t ahead = 0;
  classes_.ForEachClass(queue.name(), nullptr, [&](const JobClass& job_class) {
    ahead += CountAhead(job_class, own->PositionOf(job), kMaxCounted - ahead);
  });
  const std::string number = WithCommas(ahead + ChildrenAhead(job, index) + 1);
  return StrCat("It is number ", number, ahead >= kMaxCounted ? " or later" : "", " of ",
                Counted(queue.load.elements[JobStatus::kRunnable], "RUNNABLE job"), " in queue ",
                queue.name(), queue.policy ? ", given the shares' current usage." : ".");
}

}  // namespace berth
