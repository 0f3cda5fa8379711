#include "scheduler/services/replica_plan.h"

#include <algorithm>
#include <tuple>

namespace berth {
namespace {

using enum Standing;

int32_t Exposed(const Roster& roster, Standing standing) {
  return static_cast<int32_t>(roster.exposed(standing).size());
}

// Groups the staying tasks by zone and host, and hands them out in the order of scale-in.
class Crowding {
 public:
  explicit Crowding(const Roster& roster) {
    const auto& strategies = roster.service.launch->record.shape().strategies();
    packs_ = !strategies.empty() && strategies[0].type() == "binpack";
    // Candidates are taken from the back, so a host's youngest starting task goes first.
    for (const Standing standing : {kHealthy, kStarting}) {
      for (const auto& [ordinal, task] : roster.shielded(standing)) HostOf(*task);
      for (const auto& [ordinal, task] : roster.exposed(standing))
        HostOf(*task).candidates.push_back(task);
    }
    for (auto& [name, zone] : zones_) {
      for (auto& [id, host] : zone.hosts) Line(zone, id, host);
    }
  }

  // Returns the next candidate that `accept` agrees to, or null if none is left. A rejected
  // candidate still counts towards its host and zone.
  const Task* Take(absl::FunctionRef<bool(const Task&)> accept) {
    while (Zone* zone = FullestZone()) {
      const InstanceId id = zone->line.extract(zone->line.begin()).value().second;
      Host& host = zone->hosts.at(id);
      const Task* task = host.candidates.back();
      host.candidates.pop_back();
      const bool taken = accept(*task);
      host.tasks -= taken ? 1 : 0;
      zone->tasks -= taken ? 1 : 0;
      Line(*zone, id, host);
      if (taken) return task;
    }
    return nullptr;
  }

 private:
  struct Host {
    int32_t tasks = 0;
    std::vector<const Task*> candidates;
  };

  struct Zone {
    int32_t tasks = 0;
    absl::btree_map<InstanceId, Host> hosts;
    absl::btree_set<std::pair<int32_t, InstanceId>> line;  // Hosts that have candidates.
  };

  Host& HostOf(const Task& task) {
    Zone& zone = zones_[packs_ ? "" : task.placement->host->zone];
    Host& host = zone.hosts[task.placement->instance];
    ++zone.tasks;
    ++host.tasks;
    return host;
  }

  void Line(Zone& zone, InstanceId id, const Host& host) const {
    if (!host.candidates.empty()) zone.line.insert({packs_ ? host.tasks : -host.tasks, id});
  }

  Zone* FullestZone() {
    Zone* fullest = nullptr;
    const auto crowding = [](const Zone& zone) {
      return std::pair(zone.tasks, -zone.line.begin()->first);
    };
    for (auto& [name, zone] : zones_) {
      if (!zone.line.empty() && (!fullest || crowding(zone) > crowding(*fullest))) fullest = &zone;
    }
    return fullest;
  }

  bool packs_ = false;
  absl::btree_map<std::string, Zone> zones_;
};

// Returns how many more tasks each capacity provider has than the strategy gives it. The result is
// empty if there is one provider, or if protected tasks may make the split impossible.
ProviderCounts SurplusOf(const Roster& roster) {
  const Launch& launch = *roster.service.launch;
  if (!IsSplit(launch) || !roster.shielded(kStarting).empty() || !roster.shielded(kHealthy).empty())
    return {};
  ProviderCounts due;
  for (int32_t task = 0; task < roster.desired(); ++task) ++due[NextProvider(launch, due)];
  ProviderCounts surplus = roster.by_provider();
  for (auto& [provider, tasks] : surplus) tasks -= due[provider];
  return surplus;
}

}  // namespace

// The rollout arithmetic. Deployments, drains and unhealthy tasks all use it, because each only
// moves tasks out of the "staying" categories, which leaves the service short of `desired`.
//
// The service starts the missing tasks first, as far as maximumPercent leaves room among the tasks
// that are present. While it can still start or scale in, it stops nothing else but lost tasks.
// After that, an unhealthy or outgoing task stops for one of two reasons. Either it is surplus,
// because `desired` tasks serve without it. Or a replacement is stuck, for lack of room or of
// maximumPercent, and no stop that is under way will free it. A stuck replacement costs an
// unhealthy task if there is one, and otherwise a serving one, but never below
// minimumHealthyPercent.
//
// For example, take 4 desired tasks with limits of 50% and 100%. No new task may start, so 4 are
// stuck and 2 old tasks are spare. Those 2 stop, 2 new ones start, and each new task that becomes
// healthy makes one more old task spare. With limits of 100% and 200%, all 4 new tasks start at
// once, and each that becomes healthy makes one old task surplus.
ReplicaPlan PlanReplicas(const Roster& roster, bool may_launch, bool replace_lost) {
  const Service& service = roster.service;
  const int32_t desired = roster.desired();
  const int32_t lost = roster.Count({kLost});
  const int32_t waiting = roster.Count({kWaiting});
  const int32_t missing = desired - roster.staying() - (replace_lost ? 0 : lost);
  ReplicaPlan plan;
  plan.scale_in = std::clamp(roster.staying() - desired, 0,
                             Exposed(roster, kStarting) + Exposed(roster, kHealthy));
  if (may_launch)
    plan.launch = std::max(std::min(missing, service.MaxTasks(desired) - roster.present()), 0);
  // A lost task may still be running, so it is stopped only once its replacement has been placed.
  plan.stop_lost = std::clamp(roster.staying() - waiting + lost - desired, 0, lost);
  if (plan.scale_in > 0 || plan.launch > 0) return plan;

  // `stuck` counts the replacements that can start only if something stops, less the stops that are
  // already under way.
  const int32_t stopping = roster.Count({kStopping, kOutgoingIdle});
  const int32_t stuck = (may_launch ? std::max(missing, 0) : 0) + waiting - stopping;
  const int32_t unhealthy = roster.Count({kUnhealthy});
  plan.stop_unhealthy = std::clamp(
      std::max(roster.serving() + unhealthy - desired, stuck > 0 && stopping == 0 ? 1 : 0), 0,
      unhealthy);
  // An outgoing task that has not settled counts as serving only because it would be stopped first.
  // A protected one would not be, so it does not count.
  const int32_t serving =
      roster.serving() - static_cast<int32_t>(roster.shielded(kOutgoingFresh).size());
  const int32_t spare = serving - service.MinHealthy(desired);
  plan.stop_outgoing =
      std::clamp(std::max(serving - desired, unhealthy > 0 ? 0 : std::min(stuck, spare)), 0,
                 Exposed(roster, kOutgoingFresh) + Exposed(roster, kOutgoingHealthy));
  return plan;
}

std::vector<const Task*> ChooseScaleIn(const Roster& roster, int32_t count) {
  std::vector<const Task*> chosen;
  Crowding crowding(roster);
  int32_t spare =
      roster.Count({kHealthy, kOutgoingHealthy}) - roster.service.MinHealthy(roster.desired());
  ProviderCounts surplus = SurplusOf(roster);
  while (std::ssize(chosen) < count) {
    const Task* task = crowding.Take([&](const Task& candidate) {
      const auto over = surplus.find(candidate.launch->record.capacity_provider());
      if (over != surplus.end() && over->second <= 0) return false;
      if (roster.StandingOf(candidate) == kHealthy && spare-- <= 0) return false;
      if (over != surplus.end()) --over->second;
      return true;
    });
    if (task == nullptr) break;
    chosen.push_back(task);
  }
  return chosen;
}

}  // namespace berth
