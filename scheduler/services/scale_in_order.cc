#include "scheduler/services/scale_in_order.h"

#include <tuple>

namespace berth {

bool IsPacked(const Service& service) {
  const auto& strategies = service.task_template->record.shape().strategies();
  return !strategies.empty() && strategies[0].type() == "binpack";
}

void ScaleInOrder::Count(const Task& task, Membership membership, int32_t sign) {
  const bool packed = membership.is_packed;
  const auto entry = zones_.try_emplace({packed, packed ? "" : task.placement->host->zone}).first;
  Zone& zone = entry->second;
  const InstanceId id = task.placement->instance;
  Host& host = zone.hosts[id];
  const auto place = [&] { return std::pair(packed ? host.tasks : -host.tasks, id); };

  for (const auto& [kind, tasks] : host.candidates) zone.lines[kind].erase(place());
  host.tasks += sign;
  zone.tasks += sign;
  if (!membership.is_protected) {
    const Kind kind{task.task_template->record.capacity_provider(), membership.is_starting};
    auto& tasks = host.candidates[kind];
    if (sign > 0) {
      tasks.emplace(task.ordinal, &task);
    } else if (tasks.erase(task.ordinal); tasks.empty()) {
      host.candidates.erase(kind);
    }
  }
  for (const auto& [kind, tasks] : host.candidates) zone.lines[kind].insert(place());

  if (host.tasks == 0) zone.hosts.erase(id);
  if (zone.tasks == 0) zones_.erase(entry);
}

const Task* ScaleInOrder::First(absl::FunctionRef<bool(const Kind&)> allowed) const {
  const Task* first = nullptr;
  std::tuple<int32_t, int32_t, int32_t, InstanceId, bool> least;
  for (int32_t zone_number = 0; const auto& [name, zone] : zones_) {
    ++zone_number;
    for (const auto& [kind, line] : zone.lines) {
      if (line.empty() || !allowed(kind)) continue;
      const auto [host_rank, id] = *line.begin();
      const std::tuple rank(-zone.tasks, host_rank, zone_number, id, !kind.is_starting);
      if (first != nullptr && least <= rank) continue;
      first = zone.hosts.at(id).candidates.at(kind).rbegin()->second;
      least = rank;
    }
  }
  return first;
}

}  // namespace berth
