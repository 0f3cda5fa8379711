#include "server/modules/logs/log_intake.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "server/logs/log_names.h"
#include "server/lookup/lookup.h"
#include "server/rpc/answer_in_steps.h"

namespace berth::logs {

LogIntake::LogIntake(const Call& call, agents::AgentHub& agents, Outbox& outbox, LogGroups& groups,
                     LogService* service)
    : call_(call), agents_(agents), outbox_(outbox), groups_(groups), service_(service) {
  if (service != nullptr)
    agents.OnMessage(agent::v1::AgentMessage::kLogBatch,
                     std::bind_front(&LogIntake::OnBatch, this));
}

void LogIntake::OnBatch(const Instance& from, agent::v1::AgentMessage& message) {
  LogDelivery delivery{from.id.ToString(), std::move(*message.mutable_log_batch())};
  LogService::Answer answer = [send = agents_.SenderTo(from.id)](agent::v1::LogAck ack) {
    agent::v1::ServerMessage reply;
    *reply.mutable_log_ack() = std::move(ack);
    send(std::move(reply));
  };
  if (std::ranges::none_of(delivery.batch.chunks(), &agent::v1::LogChunk::open))
    return service_->Append(std::move(delivery), std::move(answer));

  // A task may have stopped already, and then it is read from the history.
  auto step = [this, delivery = std::move(delivery), answer = std::move(answer),
               next = 0]() mutable {
    for (StepItems items(next, delivery.batch.chunks_size()); items.Take(); ++next) {
      const agent::v1::LogChunk& chunk = delivery.batch.chunks(next);
      if (!chunk.open()) continue;
      absl::StatusOr<std::optional<LogOrigin>> origin = OriginOf(delivery.instance_id, chunk);
      if (IsColdRead(origin.status())) return Steps::kMore;
      if (origin.ok() && *origin) delivery.origins.push_back(**std::move(origin));
    }
    if (next < delivery.batch.chunks_size()) return Steps::kMore;
    outbox_.Add(
        [service = service_, delivery = std::move(delivery), answer = std::move(answer)]() mutable {
          service->Append(std::move(delivery), std::move(answer));
        });
    return Steps::kDone;
  };
  call_.steps.Start(FlowOf(from.cluster), std::move(step));
}

absl::StatusOr<std::optional<LogOrigin>> LogIntake::OriginOf(const std::string& instance_id,
                                                             const agent::v1::LogChunk& chunk) {
  const std::optional<TaskId> id = TaskId::Parse(chunk.task_id());
  if (!id) return std::nullopt;
  ASSIGN_OR_RETURN(const TaskPtr task, FindTask(call_, *id));
  if (task == nullptr || !task->placement || task->placement->instance.ToString() != instance_id)
    return std::nullopt;
  const auto& containers = task->task_template->definition->container_definitions();
  const auto container =
      std::ranges::find(containers, chunk.container(), &berth::v1::ContainerDefinition::name);
  if (container == containers.end()) return std::nullopt;
  LogOrigin origin = LogOriginOf(*id, task->task_template->record, *container);
  origin.set_instance_id(instance_id);
  origin.set_created_at(absl::ToUnixMicros(task->created_at));
  origin.set_group_cleared_at(groups_.ClearedAt(origin.group()));
  // The host still has the container, but its output was deleted with its group.
  if (task->status == TaskStatus::kStopped &&
      absl::ToUnixMicros(task->stopped_at) < origin.group_cleared_at())
    return std::nullopt;
  // If there are too many groups for another, `berth logs` still finds the stream.
  groups_.Use(origin.group(), origin.cluster()).IgnoreError();
  return origin;
}

}  // namespace berth::logs
