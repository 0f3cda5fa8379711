#include "tests/sim/host.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "tests/sim/server.h"

namespace berth::sim {
namespace {

absl::string_view TextOf(const agent::TaskSpec& spec, absl::string_view name) {
  for (const v1::KeyValuePair& variable : spec.container(0).environment()) {
    if (variable.name() == name) return variable.value();
  }
  return "";
}

std::optional<int> Variable(const agent::TaskSpec& spec, absl::string_view name) {
  int value = 0;
  return absl::SimpleAtoi(TextOf(spec, name), &value) ? std::optional(value) : std::nullopt;
}

absl::Duration TimeToAnswer(const agent::TaskSpec& spec) {
  const int seconds = Variable(spec, "ANSWER").value_or(0);
  return seconds < 0 ? absl::InfiniteDuration() : absl::Seconds(seconds);
}

void RecordStart(const agent::TaskSpec& spec, absl::Duration now, Execution& execution) {
  const absl::string_view job = TextOf(spec, "AWS_BATCH_JOB_ID");
  execution.started_at = now;
  // After a restore, a host that has lost its state can start a task again.
  execution.answers_until = absl::InfiniteDuration();
  execution.job = std::string(job.substr(0, job.find('#')));
  execution.attempt = Variable(spec, "AWS_BATCH_JOB_ATTEMPT").value_or(0);
  execution.node = Variable(spec, "AWS_BATCH_JOB_NODE_INDEX").value_or(0);
  execution.nodes = Variable(spec, "AWS_BATCH_JOB_NUM_NODES").value_or(1);
  execution.tries = Variable(spec, "TRIES").value_or(0);
  execution.takes_traffic = Variable(spec, "ANSWER").has_value();
  if (execution.takes_traffic) execution.answers_from = now + TimeToAnswer(spec);
}

}  // namespace

Host::Host(Context& context, Server& server, std::string name, Hardware hardware,
           const Host* original)
    : clock(context),
      history(context, *this, server.settings().agent_lost_after),
      link(context, server, name, history),
      context_(context),
      name_(std::move(name)),
      hardware_(std::move(hardware)) {
  store_.instance.Clear();
  if (original != nullptr) {
    store_.instance = original->store_.instance;
    store_.tasks = original->store_.tasks;
    store_.ledger = original->store_.ledger;
  }
  runtime_.on_start = [this](const agent::TaskSpec& spec, const std::string& container) {
    OnStart(spec, container);
  };
  runtime_.time_to_stop = [](const agent::TaskSpec& spec) {
    return absl::Seconds(Variable(spec, "STOP").value_or(0));
  };
  runtime_.time_to_answer = TimeToAnswer;
  if (hardware_.rack != "r1") runtime_.volume_problem = "it is not mounted";
  runtime_.on_engine_problem = [this](const std::string& problem) {
    if (agent_) agent_->ReportEngineProblem(problem);
  };
  StartAgent();
}

void Host::Reboot(absl::Duration downtime, bool wipe) {
  if (gone_) return;
  link.Vanish();
  RestartAgent(downtime);
  ++boots_;
  history.Disturb();
  for (const auto& [task, container] : Running()) EndContainer(task, 255);
  if (!wipe) return;
  runtime_.containers.clear();
  EraseStateFolder();
}

void Host::PowerOff() {
  context_.Note(name_, "is switched off");
  Reboot(absl::ZeroDuration(), /*wipe=*/true);
  supervisor_.Cancel();
  gone_ = true;
}

void Host::OnStart(const agent::TaskSpec& spec, const std::string& container) {
  const TaskId task = TaskId::Parse(spec.id()).value();
  const std::optional<int> run = Variable(spec, "RUN");
  containers_[task] = {container, instance(), absl::StartsWith(spec.container(0).image(), "daemon"),
                       run.has_value()};
  context_.Note(name_, "starts task ", task.Short());
  if (!spec.definition->volumes().empty() && !runtime_.volume_problem.empty())
    context_.Fail(Invariant::kBookings, name_, " lacks the volume of task ", task.Short());
  Execution& execution = *history.Find(task);
  const bool again = execution.started();
  RecordStart(spec, context_.elapsed(), execution);
  on_start(execution, again);
  if (run) {
    context_.After(absl::Seconds(*run), [this, task, code = Variable(spec, "EXIT").value_or(0)] {
      if (Running().contains(task)) EndContainer(task, code);
    });
  }
  if (!spec.container(0).has_health_check()) return;
  context_.After(absl::Seconds(Variable(spec, "HEALTHY").value_or(0)), [this, container] {
    if (runtime_.IsRunning(container)) runtime_.SetHealth(container, agent::v1::HEALTH_HEALTHY);
  });
}

const std::map<TaskId, Host::Container>& Host::Running() {
  std::erase_if(containers_,
                [&](const auto& entry) { return !runtime_.IsRunning(entry.second.name); });
  return containers_;
}

bool Host::IsHungWithContainerOf(TaskId task) const {
  const auto saved = store_.tasks.find(task.ToString());
  if (!hung_ || saved == store_.tasks.end()) return false;
  const auto& containers = saved->second.progress().status().containers();
  return !containers.empty() && !containers[0].runtime_id().empty();
}

void Host::EndContainer(TaskId task, int code) {
  context_.Note(name_, "task ", task.Short(), " exits with ", code);
  Execution& execution = *history.Find(task);
  execution.succeeded = code == 0;
  execution.answers_until = std::min(execution.answers_until, context_.elapsed());
  runtime_.Exit(containers_.at(task).name, code);
}

void Host::CrashContainer(TaskId task) { EndContainer(task, 1); }

void Host::MuteContainer(TaskId task) {
  context_.Note(name_, "task ", task.Short(), " stops answering");
  Execution& execution = *history.Find(task);
  execution.answers_until = std::min(execution.answers_until, context_.elapsed());
  runtime_.SetAnswering(containers_.at(task).name, false);
}

void Host::MakeUnhealthy(TaskId task) {
  runtime_.SetHealth(containers_.at(task).name, agent::v1::HEALTH_UNHEALTHY);
}

void Host::FailEveryStart() {
  broken_ = was_broken_ = true;
  runtime_.start_failure = absl::InternalError("the runtime is broken");
}

void Host::HangEngine() {
  hung_ = was_hung_ = true;
  runtime_.HangEngine();
}

void Host::Repair() {
  if (sound()) return;
  context_.Note(name_, "is repaired");
  broken_ = false;
  runtime_.start_failure = absl::OkStatus();
  if (std::exchange(hung_, false)) runtime_.ResumeEngine();
}

void Host::FailGpu(int index) {
  agent::v1::GpuFault fault;
  fault.set_gpu_id(absl::StrCat("GPU-", index));
  fault.set_reason("Xid 79");
  history.Condemn();
  if (agent_) agent_->ReportGpuFault(std::move(fault));
}

void Host::NotifyInterruption(absl::Duration notice) {
  history.Condemn();
  if (agent_) agent_->ReportInterruption(clock.Now() + notice);
}

}  // namespace berth::sim
