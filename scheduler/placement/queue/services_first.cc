#include "scheduler/placement/queue/services_first.h"

#include "absl/functional/function_ref.h"
#include "model/instance.h"

namespace berth {
namespace {

bool HasRoomWithout(const Shape& shape, const Site& site,
                    absl::FunctionRef<bool(const Task&)> ends) {
  Usage usage = site.usage;
  for (const auto& [ordinal, task] : site.instance.tasks) {
    if (task->wanted() && !ends(*task)) continue;
    usage.Remove(*task->task_template, *task->placement);
    usage.CountDynamicPorts(*task, -1);
  }
  constexpr Checks kRoom = kResourceChecks | Checks{Check::kPort, Check::kDaemonRoom};
  return (Fit(shape, {site.instance, usage, site.subnets}) & kRoom).empty();
}

}  // namespace

bool IsSureToEnd(const Task& task) {
  const store::v1::Launch& launch = task.task_template->record;
  return IsOfJob(launch) || launch.max_run_seconds() > 0;
}

RoomOutlook OutlookFor(const Shape& shape, const Site& site) {
  if (HasRoomWithout(shape, site, IsSureToEnd)) return RoomOutlook::kSurely;
  const auto may_end = [](const Task& task) { return !task.task_template->in_service(); };
  return HasRoomWithout(shape, site, may_end) ? RoomOutlook::kPerhaps : RoomOutlook::kNever;
}

}  // namespace berth
