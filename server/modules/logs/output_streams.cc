#include "server/modules/logs/output_streams.h"

#include <absl/strings/match.h>
#include <absl/strings/str_join.h>

#include <algorithm>

#include "base/status.h"
#include "base/text.h"
#include "server/lookup/lookup.h"
#include "server/modules/logs/log_queries.h"
#include "server/rpc/errors.h"
#include "server/rpc/steps.h"

namespace berth::logs {
namespace {

absl::Status CheckHasContainer(const Task& task, const std::string& container) {
  std::vector<std::string> names;
  for (const auto& each : task.task_template->definition->container_definitions())
    names.push_back(each.name());
  if (container.empty() || std::ranges::count(names, container) > 0) return absl::OkStatus();
  return InvalidParameter("container", "the task has no container ", Quote(container), "; it has ",
                          absl::StrJoin(names, ", "));
}

bool HasRunForReal(const agent::v1::ContainerStatus& container) {
  return (container.phase() == agent::v1::PHASE_RUNNING || container.has_exit_code()) &&
         !absl::StartsWith(container.runtime_id(), kSimulatedContainerPrefix);
}

}  // namespace

OutputStreams::OutputStreams(const Call& call, Outbox& outbox, LogService* service)
    : call_(call), outbox_(outbox), service_(service) {
  call.transaction.changes().task.Connect(this, &OutputStreams::OnTaskChanged);
  call.transaction.changes().instance.Connect(this, &OutputStreams::OnInstanceChanged);
}

void OutputStreams::Handle(StreamEvent event) {
  const StreamPeerPtr& peer = event.peer;
  if (service_ == nullptr) return peer->Close(NoLogStore());
  if (event.type == StreamEvent::kDrained) return service_->readers().OnDrained(*peer);
  if (event.type == StreamEvent::kClosed) {
    if (const auto closed = tasks_.extract(peer.get()))
      streams_.erase({closed.mapped(), peer.get()});
    return outbox_.Add([service = service_, peer] { service->readers().OnClosed(*peer); });
  }
  tasks_[peer.get()];
  call_.steps.Start(Steps::kOwnFlow, [this, peer, message = std::move(event.message)] {
    if (!tasks_.contains(peer.get())) return Steps::kDone;
    const absl::Status status =
        Open(peer, static_cast<const berth::v1::StreamLogsRequest&>(*message));
    if (IsColdRead(status)) return Steps::kMore;
    if (!status.ok()) outbox_.Add([peer, status] { peer->Close(status); });
    return Steps::kDone;
  });
}

absl::Status OutputStreams::Open(const StreamPeerPtr& peer, berth::v1::StreamLogsRequest request) {
  if (streams_.size() >= kMaxStreams)
    return absl::ResourceExhaustedError(
        absl::StrCat("there are already ", kMaxStreams, " log streams; close one first"));
  ASSIGN_OR_RETURN(const Cluster* cluster,
                   RequireClusterOf(call_, request.task(), request.cluster()));
  const std::optional<TaskId> id = TaskId::Parse(NameIn(request.task(), "task"));
  if (!id) return RequireTask(call_, *cluster, "task", request.task()).status();
  ASSIGN_OR_RETURN(const TaskPtr task, FindTask(call_, *cluster, request.task()));
  if (task != nullptr) RETURN_IF_ERROR(CheckHasContainer(*task, request.container()));
  request.set_cluster(cluster->name());
  request.set_task(id->ToString());
  ASSIGN_OR_RETURN(TaskOutput output, TaskOutput::For(request));

  tasks_[peer.get()] = *id;
  Stream& stream = streams_[{*id, peer.get()}] = {peer};
  const TaskOutlook outlook = task != nullptr ? OutlookOf(*task) : TaskOutlook();
  if (outlook.has_stopped && !outlook.is_over) stream.ended = *task;
  outbox_.Add([service = service_, peer, output = std::move(output), outlook]() mutable {
    service->readers().Open(peer, std::move(output), outlook);
  });
  return absl::OkStatus();
}

TaskOutlook OutputStreams::OutlookOf(const Task& task) const {
  const Instance* host =
      task.placement ? call_.state.FindInstance(task.placement->instance) : nullptr;
  TaskOutlook outlook{
      .is_known = true,
      .has_stopped = task.status == TaskStatus::kStopped || (task.unreachable() && !task.wanted())};
  outlook.is_over =
      outlook.has_stopped && !(host != nullptr && host->active && host->has_unstored_output);
  if (host != nullptr && !host->connected) outlook.absent_host = host->host_id;
  const auto& containers = task.task_template->definition->container_definitions();
  for (int index = 0; index < std::ssize(task.containers) && index < containers.size(); ++index) {
    if (HasRunForReal(task.containers[index])) outlook.started.push_back(containers[index].name());
  }
  return outlook;
}

void OutputStreams::Tell(Stream& stream, const Task& task) {
  TaskOutlook outlook = OutlookOf(task);
  if (!outlook.has_stopped) return;
  if (!outlook.is_over) {
    if (!stream.ended) stream.ended = task;
    return;
  }
  stream.ended.reset();
  outbox_.Add([service = service_, peer = stream.peer, outlook = std::move(outlook)] {
    service->readers().Update(*peer, outlook);
  });
}

void OutputStreams::OnTaskChanged(const Task& task, std::optional<TaskLifecycle> /*before*/) {
  for (auto next = streams_.lower_bound({task.id, nullptr});
       next != streams_.end() && next->first.first == task.id; ++next)
    Tell(next->second, task);
}

void OutputStreams::OnInstanceChanged(const Instance& instance) {
  if (instance.active && instance.has_unstored_output) return;
  for (auto& [key, stream] : streams_) {
    if (stream.ended && stream.ended->placement->instance == instance.id)
      Tell(stream, *stream.ended);
  }
}

}  // namespace berth::logs
