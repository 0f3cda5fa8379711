#include "scheduler/jobs/job_demand.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "scheduler/scaling/provider_pool.h"

namespace berth {
namespace {

// This is more than any plan launches machines for. It keeps the sums of counts from overflowing.
constexpr int64_t kMaxDemandPerShape = 1'000'000;

uint64_t ShapeIdOf(const PlacementRequest& request, size_t part) {
  return request.sample_tasks[part].task_template->shape_id;
}

// Returns whether the instance will take no work until something other than the scaler's demand
// changes. A machine that is only being scaled in is kept if work wants it.
bool IsOutOfUse(const State& state, const Instance& instance) {
  if (instance.lost() || instance.impaired()) return true;
  const Machine* machine = state.FindMachine(instance.machine);
  if (machine == nullptr || machine->phase() != Machine::PHASE_RETIRING) return instance.closed();
  return instance.drain && instance.drain->interrupted;
}

// Returns how many of the request's tasks have a seat, or could get one on a new machine. For each
// part, `unusable` machines take up a place in their group and offer no seat.
int32_t SeatsWithLaunches(const GangPlacement& gang_placement, const PlacementRequest& request,
                          const std::vector<int32_t>& unusable, Scaler& scaler) {
  int32_t machines = 0;  // The chosen instances that the scaler launched.
  int32_t more = 0;
  int32_t most = 0;
  for (size_t part = 0; part < request.parts.size(); ++part) {
    const std::vector<const Instance*>& seats = gang_placement.instances[part];
    const auto launched = static_cast<int32_t>(
        std::ranges::count_if(seats, [](const Instance* seat) { return !seat->machine.empty(); }));
    const int32_t limit = std::max(scaler.MostMachinesFor(*request.sample_tasks[part].task_template,
                                                          *request.parts[part].shape) -
                                       unusable[part],
                                   0);
    const int32_t missing = request.parts[part].count - static_cast<int32_t>(seats.size());
    more += std::clamp(limit - launched, 0, missing);
    machines += launched;
    most += limit;
  }
  // A group that serves several parts is counted once for each, so the result may be too high.
  return gang_placement.placed + std::clamp(most - machines, 0, more);
}

}  // namespace

int32_t MaxPlaceableTasks(const Cluster& cluster, const PlacementRequest& request, Placers& placers,
                          Scaler& scaler) {
  return SeatsWithLaunches(placers.For(cluster.name()).PlaceGangIfEmpty(request), request,
                           std::vector<int32_t>(request.parts.size()), scaler);
}

int32_t MaxPlaceableTasksNow(const State& state, const Cluster& cluster,
                             const PlacementRequest& request, Scaler& scaler) {
  const auto could_hold = [&](const Shape& shape, const Instance& instance) {
    return FitsWhenEmpty(shape, {instance, instance.usage, state.subnets()});
  };
  std::vector<int32_t> unusable(request.parts.size());
  for (const auto& [ordinal, instance] : cluster.instances) {
    if (instance->machine.empty() || !IsOutOfUse(state, *instance)) continue;
    for (size_t part = 0; part < request.parts.size(); ++part) {
      if (could_hold(*request.parts[part].shape, *instance)) ++unusable[part];
    }
  }
  const GangPlacement gang_placement = PlaceGang(
      cluster, request.parts, [&](const Shape& shape, const Instance& instance) -> InstanceCost {
        if (IsOutOfUse(state, instance) || !could_hold(shape, instance)) return std::nullopt;
        return {{instance.machine.empty() ? 0.0 : 1.0}};
      });
  return SeatsWithLaunches(gang_placement, request, unusable, scaler);
}

// A machine for a job that cannot get all its nodes would stand idle, be ended, and be launched
// again.
bool JobDemand::CanGrowFor(const TargetEnvironment& target) {
  const Cluster& cluster = *state_.FindCluster(target.settings.cluster);
  const int32_t tasks = TasksIn(target.request.parts);
  return target.posted && !ProvidersOf(state_, cluster).empty() &&
         (tasks == 1 || MaxPlaceableTasksNow(state_, cluster, target.request, scaler_) == tasks);
}

int64_t JobDemand::ElementsFor(const JobClass& job_class, const TargetEnvironment& target) {
  if (!CanGrowFor(target)) return 0;
  int64_t elements = job_class.elements;
  const JobQueue& queue = *state_.jobs().FindQueue(job_class.needs->record.queue());
  if (const std::optional<int64_t> cpu = UnreservedCpu(state_.jobs(), queue)) {
    elements = std::clamp<int64_t>(
        (*cpu + job_class.needs->resources.cpu() - 1) / job_class.needs->resources.cpu(), 1,
        elements);
  }
  for (const TargetEnvironment* earlier = job_class.targets.data(); earlier != &target; ++earlier) {
    if (CanGrowFor(*earlier)) elements = std::min(elements, earlier->unserved);
  }
  return elements;
}

void JobDemand::AddDemand(const Cluster& cluster, std::vector<Demand>& demand) {
  absl::flat_hash_map<uint64_t, int64_t> totals;  // By shape.
  classes_.ForEachPostedIn(cluster.name(), [&](JobClass& job_class, TargetEnvironment& target) {
    const int64_t elements = ElementsFor(job_class, target);
    if (elements <= 0) return;
    const PlacementRequest& request = target.request;
    GangPlacement gang_placement;
    if (TasksIn(request.parts) > 1)
      gang_placement = placers_.For(cluster.name()).PlaceGangNow(request, transaction_.now());
    gang_placement.instances.resize(request.parts.size());
    for (size_t part = 0; part < request.parts.size(); ++part) {
      int64_t& total = totals[ShapeIdOf(request, part)];
      const int64_t count = std::min(
          elements * request.parts[part].count - std::ssize(gang_placement.instances[part]),
          kMaxDemandPerShape - total);
      if (count <= 0) continue;
      total += count;
      demand.push_back({request.sample_tasks[part].task_template, request.parts[part].shape,
                        static_cast<int32_t>(count), request.position});
    }
  });
}

// Places single-task jobs only. The nodes of a multi-node job must start together, so the new
// machine is reserved for that job instead.
int32_t JobDemand::PlaceOn(const Instance& instance, const Demand& demand, int32_t count) {
  std::vector<std::shared_ptr<const JobNeeds>> candidates;
  classes_.ForEachPostedIn(instance.cluster, [&](JobClass& job_class, TargetEnvironment& target) {
    if (TasksIn(target.request.parts) == 1 &&
        ShapeIdOf(target.request, 0) == demand.task_template->shape_id) {
      candidates.push_back(job_class.needs);
    }
  });
  int32_t placed = 0;
  for (; placed < count; ++placed) {
    const JobClass* first = nullptr;
    const TargetEnvironment* its_target = nullptr;
    for (const auto& needs : candidates) {
      JobClass* job_class = classes_.Find(*needs);
      const TargetEnvironment* target = job_class ? job_class->PostedIn(instance.cluster) : nullptr;
      if (target == nullptr ||
          (first != nullptr && its_target->request.position < target->request.position))
        continue;
      std::tie(first, its_target) = std::pair(job_class, target);
    }
    if (first == nullptr) break;
    const Site site = placers_.For(instance.cluster).SiteAt(instance, its_target->request.position);
    if (!Fit(*demand.shape, site).empty()) break;
    classes_.Accept(*first, *its_target, {Grant(*demand.shape, site)});
  }
  return placed;
}

void JobDemand::OnPlanned(const Cluster& cluster, const std::vector<Demand>& demand,
                          const std::vector<Unserved>& unserved) {
  struct Tally {
    int64_t asked = 0;
    int64_t unserved = 0;
    int64_t unclaimed = 0;  // The part of `unserved` not yet assigned to a class.
  };
  absl::flat_hash_map<uint64_t, Tally> tallies;  // By shape.
  for (const Demand& each : demand) tallies[each.task_template->shape_id].asked = each.count;
  for (const Unserved& each : unserved) {
    Tally& tally = tallies[demand[each.demand].task_template->shape_id];
    tally.unserved = tally.unclaimed = each.count;
  }
  // Classes whose requests have the same key share a queue in the wait list, and some of them may
  // have asked for nothing in this cluster.
  absl::btree_map<absl::string_view, std::pair<const PlacementRequest*, bool>> scaled;
  classes_.ForEachPostedIn(cluster.name(), [&](JobClass& job_class, TargetEnvironment& target) {
    const PlacementRequest& request = target.request;
    const int64_t asked = ElementsFor(job_class, target);
    int64_t elements = 0;
    bool all_served = asked > 0;
    bool some_served = false;
    for (size_t part = 0; part < request.parts.size(); ++part) {
      Tally& tally = tallies[ShapeIdOf(request, part)];
      const int64_t count = request.parts[part].count;
      const int64_t tasks = std::min(tally.unclaimed, asked * count);
      tally.unclaimed -= tasks;
      elements = std::max(elements, (tasks + count - 1) / count);
      all_served = all_served && tally.unserved == 0;
      some_served = some_served || (asked > 0 && tally.unserved < tally.asked);
    }
    bool& verdict = scaled.try_emplace(request.key, &request, false).first->second.second;
    verdict = verdict || (TasksIn(request.parts) > 1 ? some_served : all_served);
    if (std::exchange(target.unserved, elements) == elements) return;
    for (const TargetEnvironment& other : job_class.targets) {
      if (&other > &target) scaler_.MarkDemand(other.settings.cluster);
    }
  });
  for (const auto& [key, entry] : scaled)
    placers_.SetScaled(cluster.name(), *entry.first, entry.second);
}

}  // namespace berth
