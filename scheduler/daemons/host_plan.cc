#include "scheduler/daemons/host_plan.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "model/task_failure.h"
#include "scheduler/daemons/daemon_room.h"
#include "scheduler/placement/explain/wording.h"
#include "scheduler/services/health_monitor.h"

namespace berth {
namespace {

using absl::StrCat;

// One daemon's tasks on the instance.
struct Copies {
  const Task* wanted() const { return current != nullptr ? current : old; }
  bool ready() const { return wanted() != nullptr && wanted()->ready(); }

  std::shared_ptr<const Shape> shape;
  bool matches = false;
  const Task* current = nullptr;  // The wanted copy of the primary deployment.
  const Task* old = nullptr;      // The wanted copy of an older deployment.
  std::vector<const Task*> all;   // Every copy, including those that are stopping.
};

void AddName(std::string& names, const std::string& name) {
  absl::StrAppend(&names, names.empty() ? "" : ", ", name);
}

class HostPlanner {
 public:
  HostPlanner(const State& state, const Instance& instance, const ServiceTracker& tracker,
              Placers& placers, absl::Time now)
      : cluster_(*state.FindCluster(instance.cluster)),
        instance_(instance),
        site_{instance, instance.usage, state.subnets()},
        tracker_(tracker),
        now_(now),
        room_(site_, now) {
    for (const auto& [name, service] : cluster_.daemons)
      copies_[name].shape = placers.ShapeOf(*service->task_template);
    for (const auto& [ordinal, task] : instance.tasks) Count(*task);
    if (instance.MayHaveUnknownWork()) ++work_;
    for (auto& [name, copies] : copies_) copies.matches = Matches(copies);
  }

  HostPlan Plan() && {
    for (const Service* service : InClaimOrder()) {
      const std::string& name = service->name();
      DaemonPlan& daemon = plan_.daemons.emplace_back(DaemonPlan{service});
      const Copies& copies = copies_.at(name);
      daemon.should_run = copies.matches && OutlastsDrain(*service);
      if (!daemon.should_run) {
        PlanStop(daemon, copies);
        continue;
      }
      const UnknownTask* unknown = copies.wanted() == nullptr ? UnknownCopy(*service) : nullptr;
      const bool is_up = unknown != nullptr ? !unknown->stop() : copies.ready();
      if (instance_.gated && service->policy.gate && !is_up) AddName(plan_.claims.gate_for, name);
      if (unknown != nullptr) {
        daemon.blocker = "the host runs a copy that the server has no record of";
        continue;
      }
      if (copies.current != nullptr) {
        CheckCurrentCopy(daemon, *copies.current);
      } else {
        PlanStart(daemon, copies);
      }
      const bool has_no_working_copy = copies.old == nullptr && !daemon.ready;
      daemon.excused = daemon.too_small || (has_no_working_copy &&
                                            (instance_.impaired() || KeepsFailing(daemon, copies)));
    }
    plan_.claims.room = room_.kept();
    plan_.claims.evictions = room_.evictions();
    plan_.drained = instance_.drain && drain_waits_for_ == 0 && !instance_.MayHaveUnknownWork();
    plan_.next = std::min(plan_.next, room_.next());
    return std::move(plan_);
  }

 private:
  // Whether the instance meets the daemon's constraints. The daemon's own copy is left out, since
  // it could otherwise make the instance stop matching.
  bool Matches(const Copies& copies) {
    if (!copies.shape->ReadsTasks()) return (Fit(*copies.shape, site_) & kMatchChecks).empty();
    plan_.claims.follows_tasks = true;
    const Usage others = UsageWithout(instance_.usage, copies.all);
    return (Fit(*copies.shape, {instance_, others, site_.subnets}) & kMatchChecks).empty();
  }

  // Whether the instance keeps failing to start a daemon that starts elsewhere. The failures are
  // not stored, so they count only while the daemon is being retried, which would repeat them after
  // a restart. A daemon that now waits for something else, such as room, is held up by that.
  bool KeepsFailing(const DaemonPlan& daemon, const Copies& copies) const {
    if (!daemon.start && !daemon.backs_off && copies.all.empty()) return false;
    const ServiceTasks& tasks = tracker_.Of(*daemon.service);
    const auto backoff = tasks.host_backoffs.find(instance_.ordinal);
    return tasks.blamed_instances.contains(instance_.id) && backoff != tasks.host_backoffs.end() &&
           backoff->second.impaired() && tasks.Count({TaskCategory::kHealthy}) > 0;
  }

  const UnknownTask* UnknownCopy(const Service& daemon) const {
    for (const auto& [id, task] : instance_.unknown_tasks) {
      if (task.family() == daemon.task_template->record.family()) return &task;
    }
    return nullptr;
  }

  // Daemons that already have a copy here come first, so that they keep their room.
  std::vector<const Service*> InClaimOrder() const {
    std::vector<const Service*> daemons;
    for (const auto& [name, service] : cluster_.daemons) daemons.push_back(service);
    std::ranges::stable_sort(daemons, {}, [&](const Service* daemon) {
      return std::pair(copies_.at(daemon->name()).all.empty(), ClaimOrder(*daemon));
    });
    return daemons;
  }

  // Whether any daemon that depends on this one through berth:after, directly or not, still has a
  // copy here.
  bool HasFollowerLeft(const std::string& name) const {
    std::vector<std::string> chain{name};
    for (size_t next = 0; next < chain.size(); ++next) {
      for (const auto& [other, service] : cluster_.daemons) {
        if (std::ranges::count(service->policy.after, chain[next]) == 0) continue;
        if (!copies_.at(other).all.empty()) return true;
        if (std::ranges::count(chain, other) == 0) chain.push_back(other);
      }
    }
    return false;
  }

  void Count(const Task& task) {
    const auto copies = task.task_template->daemon()
                            ? copies_.find(task.task_template->record.service())
                            : copies_.end();
    if (copies == copies_.end()) {
      ++work_;
      ++drain_waits_for_;
      if (task.task_template->in_service() && !task.stop_ordered()) ++serving_replicas_;
      return;
    }
    const Service& service = *cluster_.daemons.at(copies->first);
    if (service.policy.drain == DrainMode::kWithTasks) ++work_;
    if (service.policy.drain != DrainMode::kKeep) ++drain_waits_for_;
    copies->second.all.push_back(&task);
    if (!task.wanted()) return;
    const bool current = task.task_template->record.deployment() == service.record.primary();
    (current ? copies->second.current : copies->second.old) = &task;
  }

  bool OutlastsDrain(const Service& service) const {
    if (!instance_.drain) return true;
    // A daemon that was created after the drain began does not start here.
    if (absl::FromUnixMicros(service.record.created_at()) > instance_.drain->started_at)
      return false;
    if (service.policy.drain == DrainMode::kWithTasks) return serving_replicas_ > 0;
    return service.policy.drain == DrainMode::kKeep || work_ > 0;
  }

  void PlanStop(DaemonPlan& daemon, const Copies& copies) const {
    if (copies.wanted() == nullptr) return;
    if (copies.matches && HasFollowerLeft(daemon.service->name())) return;
    daemon.stop = copies.wanted();
    daemon.stop_cause = copies.matches ? StopCause(StopCause::kInstanceDraining,
                                                   daemon.service->name(), instance_.host_id)
                                       : StopCause(StopCause::kConstraintsUnmet, instance_.host_id);
  }

  void CheckCurrentCopy(DaemonPlan& daemon, const Task& copy) {
    if (tracker_.Of(*daemon.service).CategoryOf(copy) == TaskCategory::kUnhealthy)
      return PlanRestart(daemon, copy);
    daemon.ready = copy.ready();
    if (daemon.ready) return;
    daemon.starting = !copy.unreachable();
    daemon.blocker = StrCat("its task ", copy.id.Short(), " ",
                            copy.unreachable() ? "cannot be reached" : WhyNotReady(copy));
  }

  // A daemon's copy must stop before its replacement starts, so when several are unhealthy at once,
  // one is restarted as a trial.
  void PlanRestart(DaemonPlan& daemon, const Task& copy) {
    daemon.blocker = StrCat("its task ", copy.id.Short(), " ", WhyNotReady(copy));
    if (daemon.service->primary().rollout() == Deployment::ROLLOUT_FAILED) return;
    const std::optional<uint32_t> trial = tracker_.Of(*daemon.service).host_on_trial;
    const absl::Time given_up_at = copy.unhealthy_at + kTimeToRecover;
    daemon.awaits_trial = trial && trial != instance_.ordinal && now_ < given_up_at;
    if (daemon.awaits_trial) {
      plan_.next = std::min(plan_.next, given_up_at);
      absl::StrAppend(&daemon.blocker,
                      "; it is restarted once a restart has cured another copy, or in ",
                      ShortDuration(given_up_at - now_));
      return;
    }
    daemon.restarts = true;
    daemon.stop = &copy;
    daemon.stop_cause = UnhealthyCause(copy);
  }

  // Returns the first obstacle to a new copy other than room, or "" if there is none.
  std::string StartBlocker(DaemonPlan& daemon) {
    const Service& service = *daemon.service;
    if (!instance_.connected || instance_.silent) return "the agent is away";
    if (!instance_.engine_problem.empty())
      return "the container engine cannot be used: " + instance_.engine_problem;
    if (!instance_.IsAccountedFor()) return "the host has not reported its running tasks";
    if (service.primary().rollout() == Deployment::ROLLOUT_FAILED) {
      return "its deployment has failed; deploy a revision that works";
    }
    for (const std::string& name : service.policy.after) {
      const auto earlier = copies_.find(name);
      if (earlier == copies_.end() || !earlier->second.matches ||
          !OutlastsDrain(*cluster_.daemons.at(name))) {
        daemon.skipped.push_back(name);
      } else if (!earlier->second.ready()) {
        return StrCat("it starts after daemon ", name, ", which is not up");
      }
    }
    const auto& backoffs = tracker_.Of(service).host_backoffs;
    const auto backoff = backoffs.find(instance_.ordinal);
    if (backoff == backoffs.end() || backoff->second.until() <= now_) return "";
    plan_.next = std::min(plan_.next, backoff->second.until());
    daemon.backs_off = true;
    return StrCat("it keeps failing, and is tried again in ",
                  ShortDuration(backoff->second.until() - now_), "; the last was ",
                  backoff->second.reason());
  }

  void PlanStart(DaemonPlan& daemon, const Copies& copies) {
    const Service& service = *daemon.service;
    const bool failed = service.primary().rollout() == Deployment::ROLLOUT_FAILED;
    const DaemonRoom::Answer room =
        failed ? DaemonRoom::Answer()
               : room_.Claim(*service.task_template, *copies.shape, copies.all);
    if (room.claimed) AddName(plan_.claims.room_for, service.name());
    if (!room.shortfall.empty()) {
      daemon.verdict = room.claimed ? Verdict::kFull : Verdict::kNeverFits;
      daemon.too_small = !room.claimed && copies.old == nullptr;
      daemon.blocker =
          room.shortfall + (copies.old ? "; its old copy keeps running until then" : "");
      return;
    }
    daemon.blocker = StartBlocker(daemon);
    if (!daemon.blocker.empty()) return;
    if (copies.old != nullptr) return PlanUpgrade(daemon, *copies.old);
    if (!copies.all.empty()) daemon.blocker = OverlapBlocker(service, copies);
    daemon.start = daemon.blocker.empty();
  }

  std::string OverlapBlocker(const Service& service, const Copies& copies) const {
    const std::string old = copies.all.front()->id.Short();
    if (!service.policy.overlap) return StrCat("its old copy ", old, " is still stopping");
    const std::vector<Shortfall> lacks = Shortfalls(*copies.shape, site_);
    if (lacks.empty()) return "";
    return StrCat("it cannot overlap its old copy ", old,
                  ", which is still stopping: ", Describe(lacks));
  }

  void PlanUpgrade(DaemonPlan& daemon, const Task& old) const {
    if (old.ready() && tracker_.PrefetchEnd(*daemon.service, instance_) > now_) {
      daemon.prefetches = daemon.starting = true;
      daemon.blocker = "its old copy runs until the host has pulled the new images";
      return;
    }
    const ServiceTasks& tasks = tracker_.Of(*daemon.service);
    // Old copies that have not settled can replace each other in the count, but not a healthy copy.
    const bool fresh = tasks.CategoryOf(old) == TaskCategory::kOutgoingFresh;
    const int32_t stand_ins = fresh ? tasks.Count({TaskCategory::kOutgoingFresh}) : 0;
    daemon.awaits_health = old.ready() && SpareCopies(tasks) + stand_ins <= 0;
    if (daemon.awaits_health) {
      daemon.blocker =
          StrCat("stopping its old copy would go below minimumHealthyPercent, which is ",
                 daemon.service->limits().minimum_healthy_percent());
      return;
    }
    daemon.stop = &old;
    daemon.stop_cause = ScalingCause(*daemon.service);
  }

  const Cluster& cluster_;
  const Instance& instance_;
  const Site site_;
  const ServiceTracker& tracker_;
  const absl::Time now_;
  DaemonRoom room_;
  absl::btree_map<std::string, Copies> copies_;
  int32_t serving_replicas_ = 0;
  int32_t work_ = 0;             // Tasks that the `last` daemons outlive.
  int32_t drain_waits_for_ = 0;  // Tasks that a drain waits for.
  HostPlan plan_;
};

}  // namespace

const DaemonPlan* HostPlan::Of(const Service& service) const {
  const auto found = std::ranges::find(daemons, &service, &DaemonPlan::service);
  return found == daemons.end() ? nullptr : &*found;
}

int32_t SpareCopies(const ServiceTasks& tasks) {
  // There can be more copies than desired, for example while a host drains.
  const int32_t copies = tasks.present() - tasks.Count({TaskCategory::kStopping});
  const int32_t healthy = tasks.Count({TaskCategory::kHealthy, TaskCategory::kOutgoingHealthy});
  return healthy - tasks.service.MinHealthy(std::max(tasks.desired(), copies));
}

HostPlan PlanHost(const State& state, const Instance& instance, const ServiceTracker& tracker,
                  Placers& placers, absl::Time now) {
  return HostPlanner(state, instance, tracker, placers, now).Plan();
}

}  // namespace berth
