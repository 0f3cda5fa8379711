#include "server/modules/agents/assignment_sender.h"

#include "server/modules/agents/assignments.h"

namespace berth::agents {

AssignmentSender::AssignmentSender(Transaction& transaction, AgentHub& hub)
    : state_(transaction.state()), hub_(hub) {
  using agent::v1::AgentMessage;
  transaction.changes().instance.Connect(this, &AssignmentSender::OnInstanceChanged);
  transaction.changes().task.Connect(this, &AssignmentSender::OnTaskChanged);
  hub.changes().connected.Connect(this, &AssignmentSender::OnConnected);
  hub.OnMessage(AgentMessage::kResync, [this](const Instance& from, AgentMessage& /*message*/) {
    Resend(from.id, std::nullopt);
  });
  hub.OnMessage(AgentMessage::kTagsQuery, [this](const Instance& from, AgentMessage& message) {
    agent::v1::ServerMessage answer;
    *answer.mutable_tags_answer() = TagsFor(state_, from.id, message.tags_query());
    hub_.Send(from.id, std::move(answer));
  });
}

void AssignmentSender::OnConnected(const Instance& instance, const agent::v1::Hello& /*hello*/) {
  Resend(instance.id, std::nullopt);
}

void AssignmentSender::OnInstanceChanged(const Instance& instance) {
  for (const auto& [id, task] : instance.unknown_tasks) {
    if (task.stop()) Resend(instance.id, id);
  }
  if (!instance.active) recipients_.erase(instance.id);
}

void AssignmentSender::OnTaskChanged(const Task& task, std::optional<TaskLifecycle> before) {
  if (!task.holds_resources()) return;
  const bool placed = !before || before->status == TaskStatus::kProvisioning;
  if (placed || before->stop_ordered != task.stop_ordered()) {
    Resend(task.placement->instance, task.id);
  }
}

void AssignmentSender::Resend(InstanceId to, std::optional<TaskId> task) {
  if (hub_.GenerationOf(to) == 0) return;
  Recipient& recipient = recipients_[to];
  if (!recipient.send_all && recipient.changed.empty()) to_update_.push_back(to);
  if (task) {
    recipient.changed.push_back(*task);
  } else {
    recipient.send_all = true;
  }
}

void AssignmentSender::AfterScheduling() {
  for (const InstanceId id : std::exchange(to_update_, {})) {
    const auto found = recipients_.find(id);
    if (found == recipients_.end()) continue;
    Recipient& recipient = found->second;
    std::vector<TaskId> tasks = std::exchange(recipient.changed, {});
    const bool full = std::exchange(recipient.send_all, false);
    if (hub_.GenerationOf(id) != 0)
      Send(*state_.FindInstance(id), recipient, full, std::move(tasks));
  }
}

void AssignmentSender::Send(const Instance& instance, Recipient& recipient, bool full,
                            std::vector<TaskId> tasks) {
  const bool has_stops =
      std::erase_if(tasks, [&](TaskId task) { return instance.unknown_tasks.contains(task); }) > 0;
  // An agent needs no order to stop a task that it has itself reported as stopping.
  std::erase_if(tasks, [&](TaskId changed) {
    const Task* task = state_.FindTask(changed);
    return task != nullptr && (full || task->status >= TaskStatus::kStopping);
  });
  if (full) {
    for (const auto& [ordinal, task] : instance.tasks) tasks.push_back(task->id);
  } else if (tasks.empty() && !has_stops) {
    return;
  }
  agent::v1::ServerMessage message;
  agent::v1::Assignments& assignments = *message.mutable_assignments();
  assignments.set_full(full);
  assignments.set_base_version(recipient.version);
  assignments.set_version(++recipient.version);
  AddAssignments(state_, tasks, assignments);
  for (const Decorator& decorate : decorators_) decorate(instance.id, assignments);
  AddStopsOfUnknownTasks(instance, assignments);
  hub_.Send(instance.id, std::move(message));
}

}  // namespace berth::agents
