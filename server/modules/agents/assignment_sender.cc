#include "server/modules/agents/assignment_sender.h"

#include <absl/container/flat_hash_set.h>

#include "model/definition_secrets.h"
#include "server/modules/agents/assignments.h"

namespace berth::agents {

namespace {

// This many of a cluster's hosts are sent their assignments at once in each period of the delay.
constexpr int32_t kPromptHostsPerPeriod = 32;

// Work is counted in bytes. A message and a task each cost this much, beside what is in them.
constexpr size_t kCostOfMessage = size_t{16} << 10;
constexpr size_t kCostOfTask = size_t{1} << 10;
// A task's secrets are added later, so it is not known yet how large they are.
constexpr size_t kCostOfSecrets = size_t{16} << 10;
constexpr size_t kMaxCostOfPiece = size_t{512} << 10;
constexpr size_t kMaxCostOfTurn = size_t{1} << 20;

// Returns how many of the tasks make one piece, and adds their cost to `cost`.
size_t FillPiece(const State& state, std::span<const TaskId> tasks, size_t& cost) {
  absl::flat_hash_set<const v1::TaskDefinition*> definitions;
  size_t count = 0;
  for (; count < tasks.size() && cost < kMaxCostOfPiece; ++count) {
    cost += kCostOfTask;
    const Task* task = state.FindTask(tasks[count]);
    if (task == nullptr || task->stop_ordered()) continue;
    const v1::TaskDefinition& definition = *task->task_template->definition;
    cost += task->task_template->encoded.size();
    if (definitions.insert(&definition).second) cost += definition.ByteSizeLong();
    if (task->status == TaskStatus::kPending && NeedsSecrets(definition)) cost += kCostOfSecrets;
  }
  return count;
}

}  // namespace

AssignmentSender::AssignmentSender(Transaction& transaction, const Settings& settings,
                                   AgentHub& hub)
    : transaction_(transaction),
      state_(transaction.state()),
      delay_(settings.assignment_delay),
      hub_(hub) {
  using agent::v1::AgentMessage;
  transaction.changes().instance.Connect(this, &AssignmentSender::OnInstanceChanged);
  transaction.changes().task.Connect(this, &AssignmentSender::OnTaskChanged);
  hub.changes().connected.Connect(this, &AssignmentSender::OnConnected);
  hub.OnMessage(AgentMessage::kResync, [this](const Instance& from, AgentMessage& /*message*/) {
    Resend(from.id, std::nullopt);
  });
  hub.OnMessage(AgentMessage::kMoreAssignments,
                [this](const Instance& from, AgentMessage& /*message*/) {
                  Recipient& recipient = recipients_[from.id];
                  if (std::exchange(recipient.awaits_request, false)) Queue(from.id, recipient);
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
  if (task) {
    recipient.changed.push_back(*task);
  } else {
    recipient.send_all = true;
    recipient.awaits_request = false;
  }
  Queue(to, recipient);
}

void AssignmentSender::Queue(InstanceId id, Recipient& recipient) {
  if (recipient.awaits_request || std::exchange(recipient.is_queued, true)) return;
  const absl::Time now = transaction_.now();
  Pace& pace = paces_[state_.FindInstance(id)->cluster];
  if (now - pace.since >= delay_) pace = {now};
  if (++pace.hosts <= kPromptHostsPerPeriod) {
    prompt_.push_back(id);
  } else {
    delayed_.emplace_back(now + delay_, id);
  }
}

absl::Time AssignmentSender::next_due() const {
  if (!prompt_.empty()) return absl::InfinitePast();
  return delayed_.empty() ? absl::InfiniteFuture() : delayed_.front().first;
}

void AssignmentSender::AfterScheduling() {
  size_t cost = 0;
  for (; !prompt_.empty() && cost < kMaxCostOfTurn; prompt_.pop_front())
    cost += SendTo(prompt_.front());
  for (; next_due() <= transaction_.now() && cost < kMaxCostOfTurn; delayed_.pop_front())
    cost += SendTo(delayed_.front().second);
}

size_t AssignmentSender::SendTo(InstanceId id) {
  const auto found = recipients_.find(id);
  if (found == recipients_.end()) return 0;
  Recipient& recipient = found->second;
  recipient.is_queued = false;
  if (hub_.GenerationOf(id) != 0) return Send(*state_.FindInstance(id), recipient);
  recipient = {recipient.version};
  return 0;
}

size_t AssignmentSender::Send(const Instance& instance, Recipient& recipient) {
  std::vector<TaskId> tasks = std::exchange(recipient.changed, {});
  const bool full = std::exchange(recipient.send_all, false);
  const bool had_more = std::exchange(recipient.has_more, false);
  const bool has_stops =
      std::erase_if(tasks, [&](TaskId task) { return instance.unknown_tasks.contains(task); }) > 0;
  absl::flat_hash_set<TaskId> seen;
  std::erase_if(tasks, [&](TaskId changed) {
    const Task* task = state_.FindTask(changed);
    // An agent needs no order to stop a task that it has itself reported as stopping, unless it
    // may have lost the task since.
    const bool is_needless =
        task != nullptr && (full || (task->status >= TaskStatus::kStopping && !had_more));
    return is_needless || !seen.insert(changed).second;
  });
  if (full) {
    for (const auto& [ordinal, task] : instance.tasks) tasks.push_back(task->id);
  } else if (tasks.empty() && !has_stops && !had_more) {
    return 0;
  }

  size_t cost = 0;
  const size_t count = FillPiece(state_, tasks, cost);
  recipient.changed.assign(tasks.begin() + static_cast<ptrdiff_t>(count), tasks.end());
  recipient.awaits_request = recipient.has_more = count < tasks.size();
  tasks.resize(count);

  agent::v1::ServerMessage message;
  agent::v1::Assignments& assignments = *message.mutable_assignments();
  assignments.set_full(full);
  assignments.set_more(recipient.has_more);
  assignments.set_base_version(recipient.version);
  assignments.set_version(++recipient.version);
  AddAssignments(state_, tasks, assignments);
  for (const Decorator& decorate : decorators_) decorate(instance.id, assignments);
  AddStopsOfUnknownTasks(instance, assignments);
  hub_.Send(instance.id, std::move(message));
  return cost + kCostOfMessage;
}

}  // namespace berth::agents
