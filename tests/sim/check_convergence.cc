#include "absl/strings/str_join.h"
#include "base/check.h"
#include "berth/v1/explanation.pb.h"
#include "model/held_work.h"
#include "model/job_state.h"
#include "scheduler/placement/queue/reserved_room.h"
#include "scheduler/scaling/launch_backoff.h"
#include "scheduler/scheduler.h"
#include "scheduler/services/health_monitor.h"
#include "tests/sim/checks.h"
#include "tests/support/placement_oracle.h"

namespace berth::sim {
namespace {

using absl::StrCat;

// One piece of waiting work: the first waiting task of its kind, or a job that is RUNNABLE.
struct Waiter {
  std::string id;
  Requirements ask;
  int nodes = 1;  // Every node has the same requirements.
};

std::vector<Waiter> Waiters(const State& state) {
  std::vector<Waiter> waiters;
  std::set<const void*> kinds;
  for (const auto& [ordinal, task] : state.FindCluster("default")->wanted_tasks) {
    if (task->waiting() && !IsHeld(state, *task) && kinds.insert(task->task_template.get()).second)
      waiters.push_back({task->id.ToString(), RequirementsOf(task->task_template->record)});
  }
  for (const auto& [id, job] : state.jobs().jobs()) {
    if (job->Count(JobStatus::kRunnable) == 0 || !kinds.insert(job->needs.get()).second) continue;
    store::v1::Launch launch;
    BERTH_CHECK(launch.ParseFromString(job->needs->record.parts(0).launch()));
    int nodes = 0;
    for (const store::v1::JobPart& part : job->needs->record.parts()) nodes += part.count();
    waiters.push_back({job->RefTo(job->FirstRunnable()).ToString(), RequirementsOf(launch), nodes});
  }
  return waiters;
}

v1::Explanation Explain(Call& call, const std::string& id) {
  v1::ExplainRequest request;
  request.set_id(id);
  v1::ExplainResponse response;
  Read(call, "Explain", request, response);
  return std::move(*response.mutable_explanation());
}

std::vector<const Task*> CopiesOf(const Instance& instance, const std::string& daemon) {
  std::vector<const Task*> copies;
  for (const auto& [ordinal, task] : instance.tasks) {
    if (task->task_template->record.service() == daemon) copies.push_back(task);
  }
  return copies;
}

// Returns the daemons that belong on the instance and have no task of their primary deployment
// there.
std::vector<std::string> MissingDaemons(SimCluster& sim, const State& state,
                                        const Instance& instance) {
  std::vector<std::string> missing;
  for (const auto& [name, daemon] : state.FindCluster(instance.cluster)->daemons) {
    const auto is_current = [primary = daemon->record.primary()](const Task* copy) {
      return copy->wanted() && copy->task_template->record.deployment() == primary;
    };
    if (Matches(sim.workload.service_specs().at(name), instance) &&
        std::ranges::none_of(CopiesOf(instance, name), is_current)) {
      missing.push_back(name);
    }
  }
  return missing;
}

// Returns what is false in an explanation, or an empty string if all of it is true.
std::string ErrorInExplanation(SimCluster& sim, const State& state, const Waiter& waiter,
                               const v1::Explanation& why, bool& held) {
  std::map<std::string, int> told;
  for (const v1::FailedCheck& failed : why.failed_checks())
    told[failed.check()] = failed.instances();
  const int for_work = told["HELD"];
  const int for_daemons = told["DAEMON_ROOM"];
  const int for_failures = told["FAILED_START"];
  told.erase("FAILED_START");
  told.erase("HELD");
  told.erase("DAEMON_ROOM");
  const PlacementOracle oracle(state, waiter.ask);
  // When a job has more nodes than there are instances, the explanation lists no other checks.
  const bool too_few = waiter.nodes > 1 && why.verdict() == "NEVER_FITS";
  if (const std::map<std::string, int> truth = oracle.Failing(); told != truth && !too_few) {
    const auto counts = absl::PairFormatter(" on ");
    return StrCat("the checks that fail are ", absl::StrJoin(truth, ", ", counts), ", and not ",
                  absl::StrJoin(told, ", ", counts));
  }
  int fitting = 0;
  int lacking_daemons = 0;
  int could_hold = 0;
  int once_broken = 0;
  for (const auto& [id, host] : oracle.hosts()) {
    if (why.verdict() == "NEVER_FITS" && oracle.FitsWhenEmpty(host) && ++could_hold == waiter.nodes)
      return StrCat(host.instance->host_id, " could hold it");
    if (!oracle.Failures(host).empty()) continue;
    ++fitting;
    once_broken += sim.fleet.AlwaysSound(host.instance->id) ? 0 : 1;
    lacking_daemons += MissingDaemons(sim, state, *host.instance).empty() ? 0 : 1;
  }
  if (state.scheduling_paused()) return "";
  held |= fitting >= waiter.nodes && for_work > 0;
  const int kept =
      for_work + std::min(for_daemons, lacking_daemons) + std::min(for_failures, once_broken);
  return fitting - kept >= waiter.nodes ? "it fits" : "";
}

// Room that is reserved for work which could never use it keeps all later work out for ever.
void AuditReservedRoom(SimCluster& sim, Call& call) {
  const ReservedRoom& room = call.scheduler.placers().For("default").waiting().reserved_room();
  for (const auto& [id, instance] : call.state.instances()) {
    const WaitQueue* owner = room.OwnerOf(*instance);
    if (owner == nullptr || room.IsFrozen(*owner)) continue;
    int64_t memory = owner->shape->reservation.resources.memory_mib();
    for (const auto& [ordinal, task] : instance->tasks) {
      if (task->task_template->daemon() && task->wanted())
        memory += task->task_template->reservation.resources.memory_mib();
    }
    if (memory <= instance->capacity.memory_mib()) continue;
    sim.context.Fail(Invariant::kConvergence, instance->host_id,
                     " is reserved for work that cannot fit beside its daemons");
  }
}

std::string UnsettledHosts(SimCluster& sim, const State& state, absl::Time now) {
  for (Host* host : sim.fleet.Present()) {
    // A copy of a state folder names an instance that is another host's.
    const Instance* instance = state.FindInstance(host->instance());
    if (instance == nullptr || instance->host_id != host->name())
      return host->name() + " has not joined";
    if (const std::string wrong = host->firewall.DifferenceFrom(state); !wrong.empty())
      return host->name() + " " + wrong;
    for (const auto& [id, container] : host->Running()) {
      const Task* task = state.FindTask(id);
      if (container.finite || task == nullptr || !task->wanted())
        return StrCat(host->name(), " still runs task ", id.Short());
    }
  }
  for (const auto& [id, instance] : state.instances()) {
    if (!instance->connected || sim.fleet.Find(instance->host_id)->instance() != id)
      return instance->host_id + " is away";
    if (!instance->engine_problem.empty() ||
        (instance->set_aside && instance->set_aside->trial_at() != 0))
      return instance->host_id + " is repaired, and gets no work";
    if (instance->drain && !instance->drain->completed() &&
        (!instance->HasWork() || instance->drain->deadline > now)) {
      return instance->host_id + " is still draining";
    }
  }
  return "";
}

std::string UnsettledTasks(SimCluster& sim, const State& state, absl::Time now) {
  if (state.scheduling_paused()) return "scheduling stays paused";
  for (const auto& [id, task] : state.tasks()) {
    if (IsHeld(state, *task)) return StrCat("task ", id.Short(), " stays held");
    const store::v1::Launch& launch = task->task_template->record;
    // A service's task that is not ready is judged, and then kept for a time in case it recovers.
    const bool may_be_replaced =
        task->task_template->in_service() && !task->waiting() && !task->ready() &&
        (!HasHappened(task->unhealthy_at) || task->unhealthy_at + kTimeToRecover >= now);
    const bool has_timer =
        may_be_replaced ||
        (task->waiting() ? launch.wait_seconds() : launch.max_run_seconds()) > 0 ||
        (task->protected_until > now && task->protected_until < now + absl::Hours(1));
    const bool runs = task->status == TaskStatus::kRunning && task->wanted() &&
                      sim.fleet.Find(state.FindInstance(task->placement->instance)->host_id)
                          ->Running()
                          .contains(id);
    if (has_timer || !(runs || task->waiting()))
      return StrCat("task ", id.Short(), " stays ", NameOf(task->status));
  }
  int runnable = 0;
  for (const auto& [id, job] : state.jobs().jobs()) runnable += job->Count(JobStatus::kRunnable);
  for (const auto& [id, job] : state.jobs().jobs()) {
    for (int32_t index = 0; index < job->size(); ++index) {
      if (IsHeld(state, *job, index)) return StrCat("job ", id.Short(), " stays held");
    }
    if (job->Count(JobStatus::kStarting) + job->Count(JobStatus::kRunning) > 0 || runnable == 0)
      return StrCat("job ", id.Short(), " stays ", NameOf(job->status()));
  }
  return "";
}

std::string UnsettledWaits(Call& call) {
  for (const auto& [name, group] : call.state.groups()) {
    for (const LaunchBackoff& backoff : group.record.launch_backoffs()) {
      if (RetryTime(backoff) > call.now()) return "the launches of " + name + " keep failing";
    }
  }
  const std::vector<Waiter> waiters = Waiters(call.state);
  for (const Waiter& waiter : waiters) {
    const v1::Explanation why = Explain(call, waiter.id);
    bool stuck = why.verdict() == "CAPACITY_COMING";
    stuck |= std::ranges::count(why.failed_checks(), "FAILED_START", &v1::FailedCheck::check) > 0;
    for (const v1::GroupFinding& finding : why.groups()) {
      const Group& group = *call.state.FindGroup(finding.group());
      stuck |= finding.cause() == "GROUP_AT_MAX" && std::ssize(group.machines) < group.spec->max;
      stuck |= finding.cause() == "LAUNCH_FAILED" && why.verdict() == "FULL";
    }
    if (stuck) return StrCat(waiter.id, " waits for ever: ", why.summary());
  }
  return "";
}

// Returns whether the service is kept from its steady state by something that only its owner can
// change.
bool IsBlockedByItsOwner(SimCluster& sim, const State& state, const Service& service,
                         absl::Time now) {
  const ServiceSpec& spec = sim.workload.service_specs().at(service.name());
  if (!service.daemon()) {
    const int32_t desired = service.record.document().desired_count();
    return service.MaxTasks(desired) <= service.MinHealthy(desired) ||
           std::ranges::any_of(state.tasks(), [&](const auto& entry) {
             const Task& task = *entry.second;
             return task.task_template->record.service() == service.name() &&
                    (task.waiting() || task.protected_until > now);
           });
  }
  const PlacementOracle oracle(state, RequirementsOf(service.task_template->record));
  return std::ranges::any_of(oracle.hosts(), [&](const auto& entry) {
    const Instance& instance = *entry.second.instance;
    const std::vector<std::string> missing = MissingDaemons(sim, state, instance);
    if (std::ranges::count(missing, service.name()) == 0) return false;
    const bool is_needed = !CopiesOf(instance, service.name()).empty() && spec.min_percent > 0;
    return is_needed || missing.size() > 1 || !oracle.Failures(entry.second).empty();
  });
}

bool IsSteady(SimCluster& sim, const State& state, const Service& service) {
  int32_t ready = 0;
  for (const auto& [id, task] : state.tasks()) {
    if (task->task_template->record.service() != service.name()) continue;
    if (!task->ready() || task->task_template->record.deployment() != service.record.primary())
      return false;
    ++ready;
  }
  if (!service.daemon()) return ready == service.record.document().desired_count();
  return std::ranges::all_of(state.instances(), [&](const auto& entry) {
    return entry.second->drain ||
           std::ranges::count(MissingDaemons(sim, state, *entry.second), service.name()) == 0;
  });
}

std::string UnsettledServices(SimCluster& sim, Call& call) {
  for (const auto& [name, service] : call.state.FindCluster("default")->services) {
    if (service->record.status() == store::v1::Service::STATUS_INACTIVE) continue;
    const ServiceTasks& tasks = call.scheduler.service_tracker().Of(*service);
    if (tasks.backoff.until() > call.now()) return StrCat("service ", name, " keeps backing off");
    for (const auto& [host, backoff] : tasks.host_backoffs) {
      if (backoff.until() > call.now()) return StrCat("daemon ", name, " keeps backing off");
    }
    const v1::Explanation why = Explain(call, name);
    const bool blocked =
        why.verdict() == "HELD" || why.verdict() == "FULL" || why.verdict() == "NEVER_FITS";
    if (why.verdict() == "STEADY"
            ? !IsSteady(sim, call.state, *service)
            : !blocked || !IsBlockedByItsOwner(sim, call.state, *service, call.now())) {
      return StrCat("service ", name, " stays ", why.verdict(), ": ", why.summary());
    }
  }
  return "";
}

}  // namespace

Requirements RequirementsOf(const store::v1::Launch& launch) {
  const store::v1::Shape& shape = launch.shape();
  const Reservation need = Reservation::FromRecord(shape.reservation());
  const std::string rule = shape.member_of().empty() ? "" : shape.member_of(0);
  return {.cpu = need.resources.cpu(),
          .memory = need.resources.memory_mib(),
          .gpu_milli = need.resources.gpu_milli(),
          .port = !need.ports.empty(),
          .distinct = shape.distinct_instance(),
          .subnet = shape.subnets().empty() ? "" : shape.subnets(0),
          .rack = rule.substr(rule.rfind(' ') + 1),
          .group = launch.group(),
          .provider = shape.provider(),
          .daemon = shape.daemon(),
          .volume = !shape.volumes().empty()};
}

void AuditWaits(SimCluster& sim, Call& call) {
  if (!call.state.scheduling_paused()) AuditReservedRoom(sim, call);
  bool held = false;
  for (const Waiter& waiter : Waiters(call.state)) {
    sim.context.Cover(CoveragePoint::kWaitExplained);
    v1::Explanation why = Explain(call, waiter.id);
    sim.context.Note("explain", waiter.id.substr(0, 8), ": ", why.summary());
    if (sim.context.options.planted_bugs.explanation)
      sim.context.options.planted_bugs.explanation(why);
    const std::string error = why.verdict() == "FITS"
                                  ? "it fits"
                                  : ErrorInExplanation(sim, call.state, waiter, why, held);
    if (error.empty()) continue;
    sim.context.Fail(Invariant::kConvergence, waiter.id, " waits, but ", error,
                     "; Berth says: ", why.summary());
  }
  if (held) sim.context.Cover(CoveragePoint::kRoomReserved);
}

std::string Unsettled(SimCluster& sim, Call& call) {
  std::string reason = UnsettledHosts(sim, call.state, call.now());
  if (reason.empty()) reason = UnsettledTasks(sim, call.state, call.now());
  if (reason.empty()) reason = UnsettledWaits(call);
  return reason.empty() ? UnsettledServices(sim, call) : reason;
}

}  // namespace berth::sim
