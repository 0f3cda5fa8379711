#include "absl/container/flat_hash_set.h"
#include "base/status.h"
#include "model/state_tables.h"
#include "model/task_labels.h"
#include "scheduler/core/budget.h"
#include "scheduler/placement/explain/wording.h"
#include "scheduler/scheduler.h"
#include "server/lookup/lookup.h"
#include "server/modules/tasks/module.h"
#include "server/modules/tasks/task_view.h"
#include "server/rpc/answer_in_steps.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"
#include "server/rpc/page.h"
#include "storage/archive.h"

namespace berth::tasks {
namespace {

constexpr int kMaxStopsPerCall = 10'000;
constexpr size_t kMaxReasonLength = 1024;
// Explaining a wait can look at every instance, so one call explains only a few tasks.
constexpr size_t kMaxExplanationsPerCall = 10;

// Reading a task from the archive costs this many times as much as looking at a live one, and
// once more for each of its KiB.
constexpr int32_t kArchiveScanCost = 4;

// Fills one page of ListTasks.
class TaskLister {
 public:
  TaskLister(const Call& call, const Cluster& cluster, const v1::ListTasksRequest& request,
             std::optional<InstanceId> instance, Page& page, v1::ListTasksResponse& response)
      : call_(call),
        cluster_(cluster),
        request_(request),
        instance_(instance),
        page_(page),
        response_(response),
        filters_{{TaskLabel::kStartedBy, request.started_by()},
                 {TaskLabel::kService, std::string(NameIn(request.service_name(), "service"))},
                 {TaskLabel::kInstance, instance ? instance->ToBytes() : ""},
                 {TaskLabel::kFamily, request.family()},
                 {TaskLabel::kLaunchType, request.launch_type()}} {
    std::erase_if(filters_, [](const auto& filter) { return filter.second.empty(); });
  }

  void ListWanted() {
    const Instance* instance = instance_ ? call_.state.FindInstance(*instance_) : nullptr;
    if (instance_ && instance == nullptr) return;
    // Any one filter's tasks include all that match, so the shortest list is the one to go through.
    const TasksByOrdinal* tasks = instance != nullptr ? &instance->tasks : &cluster_.wanted_tasks;
    for (const auto& [label, value] : filters_) {
      if (label == TaskLabel::kInstance) continue;
      const TasksByOrdinal& labelled = cluster_.wanted_by_label.With(label, value);
      if (labelled.size() < tasks->size()) tasks = &labelled;
    }
    for (auto it = tasks->upper_bound(ReadBigEndian(page_.after())); it != tasks->end(); ++it) {
      if (it->second->wanted() && !Offer(it->first, *it->second, 1)) return;
    }
  }

  // A task keeps its stop ordinal when it moves from memory to the archive. Merging the two by that
  // ordinal therefore shows each task once, even if it moves between two pages.
  absl::Status ListStopped() {
    const uint64_t before = page_.after().empty() ? UINT64_MAX : ReadBigEndian(page_.after());
    if (before == 0) return absl::OkStatus();
    auto live = std::make_reverse_iterator(cluster_.stopping_tasks.lower_bound(before));
    const auto offer_live_above = [&](uint64_t number) {
      for (; live != cluster_.stopping_tasks.rend() && live->first > number; ++live) {
        if (!Offer(live->first, *live->second, 1)) return false;
      }
      return true;
    };
    const ArchiveTable& stopped = call_.archive.Of(kStoppedTaskTable);
    bool open = true;
    const auto visit = [&](const ArchiveEntry& entry) {
      const absl::StatusOr<Task> task = call_.state.DecodeTask(entry.record);
      if (!stopped.IsSound(entry, task.status())) return true;
      const int32_t cost = kArchiveScanCost + static_cast<int32_t>(entry.record.size() / 1024);
      open = offer_live_above(entry.number) && Offer(entry.number, *task, cost);
      return open;
    };
    const std::string label =
        filters_.empty() ? ArchiveLabel(cluster_.name(), TaskLabel::kCluster, "")
                         : ArchiveLabel(cluster_.name(), filters_[0].first, filters_[0].second);
    RETURN_IF_ERROR(stopped.ScanLabel(label, before - 1, Direction::kBackward, visit));
    if (open) offer_live_above(0);
    return absl::OkStatus();
  }

 private:
  bool Offer(uint64_t position, const Task& task, int32_t scan_cost) {
    const bool matches = Matches(task);
    if (!page_.Admit(BigEndian(position), matches, scan_cost)) return false;
    if (matches) response_.add_task_arns(call_.arns.OfTask(cluster_.name(), task.id));
    return true;
  }

  bool Matches(const Task& task) const {
    const store::v1::Launch& launch = task.task_template->record;
    return launch.cluster() == cluster_.name() &&
           PassesFilter(request_.family(), launch.family()) &&
           PassesFilter(request_.started_by(), launch.started_by()) &&
           PassesFilter(request_.launch_type(), launch.launch_type()) &&
           PassesFilter(NameIn(request_.service_name(), "service"), launch.service()) &&
           (!instance_ || (task.placement && task.placement->instance == *instance_));
  }

  const Call& call_;
  const Cluster& cluster_;
  const v1::ListTasksRequest& request_;
  const std::optional<InstanceId> instance_;
  Page& page_;
  v1::ListTasksResponse& response_;
  // The one that usually matches the fewest tasks comes first.
  std::vector<std::pair<TaskLabel, std::string>> filters_;
};

// Visits the tasks of one step, and adds a failure for each reference that names none.
absl::Status VisitTasksOfStep(Call& call, const Cluster& cluster,
                              const google::protobuf::RepeatedPtrField<std::string>& references,
                              StepItems& items,
                              google::protobuf::RepeatedPtrField<v1::Failure>& failures,
                              absl::FunctionRef<void(int index, const Task&)> visit) {
  while (const std::optional<int> index = items.Take()) {
    ASSIGN_OR_RETURN(const TaskPtr task, FindTask(call, cluster, references[*index]));
    if (task == nullptr) {
      SetMissing(call, cluster, "task", references[*index], *failures.Add());
      continue;
    }
    visit(*index, *task);
    items.Charge(CostOfChanging(*task->task_template) - 1);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status StopTask(Call& call, const v1::StopTaskRequest& request,
                      v1::StopTaskResponse& response) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, request.cluster()));
  RETURN_IF_ERROR(CheckLength("reason", request.reason(), kMaxReasonLength));
  ASSIGN_OR_RETURN(const TaskPtr task, RequireTask(call, *cluster, "task", request.task()));
  call.transaction.StopTask(*task, StopCause::ByUser(request.reason()));
  ShowTask(call.arns, *task, /*with_tags=*/false, *response.mutable_task());
  return absl::OkStatus();
}

absl::Status StopTasks(Call& call, const v1::StopTasksRequest& request, const Reply& reply) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, request.cluster()));
  RETURN_IF_ERROR(CheckCount("tasks", request.tasks_size(), 1, kMaxStopsPerCall));
  RETURN_IF_ERROR(CheckLength("reason", request.reason(), kMaxReasonLength));
  const auto stop = [cluster, request](Call& call, StepItems& items,
                                       v1::StopTasksResponse& response) {
    return VisitTasksOfStep(call, *cluster, request.tasks(), items, *response.mutable_failures(),
                            [&](int /*index*/, const Task& task) {
                              response.add_task_ids(task.id.ToString());
                              call.transaction.StopTask(task, StopCause::ByUser(request.reason()));
                            });
  };
  call.steps.Add(FlowOf(cluster->name()),
                 AnswerInSteps<v1::StopTasksResponse>(call, request.tasks_size(), reply, stop));
  return absl::OkStatus();
}

absl::Status DescribeTasks(Call& call, const v1::DescribeTasksRequest& request,
                           const Reply& reply) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, request.cluster()));
  RETURN_IF_ERROR(CheckCount("tasks", request.tasks_size(), 1, kMaxNamesPerCall));
  auto describe = [cluster, request, explained = absl::flat_hash_set<int>()](
                      Call& call, StepItems& items, v1::DescribeTasksResponse& response) mutable {
    const auto show = [&](int index, const Task& task) {
      v1::Task& shown = *response.add_tasks();
      ShowTask(call.arns, task, Includes(request, "TAGS"), shown);
      if (!task.waiting() || call.wire == Wire::kGrpc) return;
      if (explained.size() < kMaxExplanationsPerCall) explained.insert(index);
      ShowWhyWaiting(explained.contains(index)
                         ? SummaryOf(call.scheduler.placers().Explain(task))
                         : "It is waiting for room. Describe this task by itself to see why.",
                     shown);
    };
    return VisitTasksOfStep(call, *cluster, request.tasks(), items, *response.mutable_failures(),
                            show);
  };
  call.steps.AddUnlessDone(FlowOf(cluster->name()),
                           AnswerInSteps<v1::DescribeTasksResponse>(call, request.tasks_size(),
                                                                    reply, std::move(describe)));
  return absl::OkStatus();
}

absl::Status ListTasks(Call& call, const v1::ListTasksRequest& request,
                       v1::ListTasksResponse& response) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, request.cluster()));
  const bool stopped = request.desired_status() == "STOPPED";
  ASSIGN_OR_RETURN(Page page, Page::For(stopped ? "stopped-tasks" : "tasks", request));
  // The id is not looked up, since a caller may want the stopped tasks of a former instance.
  const std::optional<InstanceId> instance =
      InstanceId::Parse(NameIn(request.container_instance(), "container-instance"));
  if (!instance && !request.container_instance().empty()) {
    return RequireInstance(call, *cluster, "containerInstance", request.container_instance())
        .status();
  }
  TaskLister lister(call, *cluster, request, instance, page, response);
  if (stopped) {
    RETURN_IF_ERROR(lister.ListStopped());
  } else if (request.desired_status() != "PENDING") {
    lister.ListWanted();
  }
  response.set_next_token(page.NextToken());
  return absl::OkStatus();
}

}  // namespace berth::tasks
