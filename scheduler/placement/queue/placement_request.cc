#include "scheduler/placement/queue/placement_request.h"

#include <algorithm>
#include <numeric>

#include "absl/container/flat_hash_set.h"

namespace berth {
namespace {

// A time limit counts neither the start of a task nor the 30 seconds that it gets to stop.
constexpr absl::Duration kStartAndStop = absl::Minutes(1);

absl::Time ExpectedEnd(const Task& task) {
  const int32_t seconds = task.task_template->record.max_run_seconds();
  if (seconds == 0 || !task.wanted()) return absl::InfinitePast();
  const absl::Time limit = RunLimitOf(task);
  return limit != absl::InfiniteFuture() ? limit : task.placed_at + absl::Seconds(seconds);
}

}  // namespace

int32_t TasksIn(std::span<const RequestPart> parts) {
  int32_t tasks = 0;
  for (const RequestPart& part : parts) tasks += part.count;
  return tasks;
}

absl::Time PlacementRequest::EndsBy(absl::Time now) const {
  const int32_t seconds = sample_tasks.front().task_template->record.max_run_seconds();
  return seconds > 0 ? now + absl::Seconds(seconds) + kStartAndStop : absl::InfiniteFuture();
}

GangPlacement PlaceGang(const Cluster& cluster, std::span<const RequestPart> parts,
                        absl::FunctionRef<InstanceCost(const Shape&, const Instance&)> cost_of) {
  using Candidate = std::pair<InstanceCost::value_type, const Instance*>;
  std::vector<std::vector<Candidate>> candidates(parts.size());
  for (const auto& [ordinal, instance] : cluster.instances) {
    for (size_t part = 0; part < parts.size(); ++part) {
      if (const InstanceCost cost = cost_of(*parts[part].shape, *instance)) {
        candidates[part].emplace_back(*cost, instance);
      }
    }
  }
  std::vector<size_t> order(parts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(
      order, {}, [&](size_t part) { return std::ssize(candidates[part]) - parts[part].count; });
  const auto better = [](const Candidate& one, const Candidate& other) {
    return std::tie(one.first, one.second->ordinal) < std::tie(other.first, other.second->ordinal);
  };
  GangPlacement gang_placement;
  gang_placement.instances.resize(parts.size());
  absl::flat_hash_set<const Instance*> taken;
  for (const size_t part : order) {
    std::vector<Candidate>& choice = candidates[part];
    std::erase_if(choice, [&](const Candidate& each) { return taken.contains(each.second); });
    const auto last = choice.begin() + std::min<int64_t>(parts[part].count, std::ssize(choice));
    std::partial_sort(choice.begin(), last, choice.end(), better);
    for (auto each = choice.begin(); each != last; ++each, ++gang_placement.placed) {
      gang_placement.instances[part].push_back(each->second);
      taken.insert(each->second);
    }
  }
  return gang_placement;
}

absl::Time RoomExpectedAt(const Shape& shape, const Site& site) {
  std::vector<const Task*> tasks;
  for (const auto& [ordinal, task] : site.instance.tasks) {
    if (!task->task_template->daemon()) tasks.push_back(task);
  }
  std::ranges::stable_sort(tasks, {}, [](const Task* task) { return ExpectedEnd(*task); });
  Usage usage = site.usage;
  absl::Time at = absl::InfinitePast();
  for (const Task* task : tasks) {
    if (Fit(shape, {site.instance, usage, site.subnets}).empty()) break;
    usage.Remove(*task->task_template, *task->placement);
    at = ExpectedEnd(*task);
  }
  return at;
}

}  // namespace berth
