#include "tests/agent/fakes.h"

#include "absl/strings/match.h"
#include "base/check.h"

namespace berth::agent {

using State = ContainerSnapshot::State;

void FakeClock::Advance(absl::Duration duration) {
  const absl::Duration end = elapsed_ + duration;
  while (timers_.NextDue() <= end) {
    elapsed_ = timers_.NextDue();
    timers_.RunOne(elapsed_);
  }
  elapsed_ = end;
}

void FakeStore::SaveInstance(const v1::SavedInstance& saved) {
  writes.Do([this, saved] { instance = saved; });
}

void FakeStore::SaveTask(const TaskSpec& spec, const v1::TaskProgress& progress,
                         std::function<void(const absl::Status&)> done) {
  v1::SavedTask task;
  *task.mutable_assignment() = spec.assignment;
  *task.mutable_definition() = *spec.definition;
  *task.mutable_progress() = progress;
  writes.Do([this, task, done = std::move(done)] {
    if (is_full) return done(absl::ResourceExhaustedError("No space left on device"));
    tasks[task.assignment().task_id()] = task;
    done(absl::OkStatus());
  });
}

void FakeStore::EraseTask(const std::string& task_id) {
  writes.Do([this, task_id] { tasks.erase(task_id); });
}

void FakeStore::EraseInstance() {
  writes.Do([this] { instance.Clear(); });
}

SavedState FakeStore::Load() const {
  SavedState state{.instance = instance};
  for (const auto& [id, task] : tasks) state.tasks.push_back(task);
  return state;
}

class FakeRuntime::FakeSandbox final : public Sandbox {
 public:
  FakeSandbox(FakeRuntime& host, std::shared_ptr<const TaskSpec> spec, Observer& observer)
      : host_(host), spec_(std::move(spec)), observer_(observer), answers_(host.clock_) {}

  ~FakeSandbox() override {
    for (auto& [name, container] : host_.containers) {
      if (IsMine(name)) container.on_change = nullptr;
    }
  }

  void Prepare() override {
    host_.prepared.insert(spec_->id());
    answers_.Do([this] { observer_.OnPrepared(host_.prepare_result); });
  }

  void Pull(int index) override {
    const std::string& image = spec_->container(index).image();
    if (image == "slow") return;
    absl::StatusOr<std::string> digest = "sha256:" + image;
    if (image == "missing") digest = absl::NotFoundError("no such image \xff");
    answers_.Do([this, index, digest] { observer_.OnPulled(index, digest); });
  }

  void Create(int index) override {
    Watch(index, host_.containers[Name(index)]);
    answers_.Do([this, index] { observer_.OnCreated(index, Name(index)); });
  }

  void Adopt(int index, const std::string& runtime_id) override {
    if (host_.containers.contains(runtime_id)) Watch(index, host_.containers[runtime_id]);
    Look(index);
  }

  void Start(int index, int64_t last_started_at) override {
    if (Command(index) == "broken" || !host_.containers.contains(Name(index))) {
      return answers_.Do(
          [this, index] { observer_.OnStartFailed(index, absl::UnknownError("no such file")); });
    }
    Container& container = host_.containers[Name(index)];
    if (container.snapshot.started_at == last_started_at) {
      container.snapshot = {.state = State::kRunning, .started_at = host_.clock_.NowMicros()};
      ++container.starts;
      host_.history.push_back("start " + Name(index));
      if (host_.on_start) host_.on_start(*spec_, Name(index));
    }
    Look(index);
  }

  void Stop(int index, absl::Duration grace) override {
    host_.history.push_back("signal " + Name(index));
    const absl::Duration time =
        host_.time_to_stop ? host_.time_to_stop(*spec_) : absl::Milliseconds(1);
    const bool stubborn = Command(index) == "stubborn";
    host_.engine_.Do(
        [&host = host_, name = Name(index), stubborn] { host.Exit(name, stubborn ? 137 : 143); },
        stubborn ? grace : time);
  }

  void Release() override {
    for (const auto& [name, container] : host_.containers) {
      if (IsMine(name)) host_.Exit(name, 137);
    }
    host_.prepared.erase(spec_->id());
    answers_.Do([this] { observer_.OnReleased(); });
  }

  void Remove() override {
    std::erase_if(host_.containers, [&](const auto& entry) { return IsMine(entry.first); });
    answers_.Do([this] { observer_.OnRemoved(); });
  }

  std::unique_ptr<OutputReader> ReadOutput(int index, const std::string&,
                                           const OutputRequest& request,
                                           std::function<void()> on_ready) override {
    Container& container = host_.containers.at(Name(index));
    container.on_output = std::move(on_ready);
    if (request.tail_lines)
      container.unread_output = LastLines(container.output, *request.tail_lines);
    return std::make_unique<Reader>(container, request.follow);
  }

 private:
  class Reader final : public OutputReader {
   public:
    Reader(Container& container, bool follow)
        : container_(container), follow_(follow), run_(container.starts) {}

    Batch Take() override {
      if (container_.output_hangs) return {};
      if (container_.starts != run_) return {.end = absl::OkStatus()};
      Batch batch;
      if (!container_.unread_output.empty()) {
        batch.chunks.push_back({.data = std::exchange(container_.unread_output, "")});
      }
      if (!follow_ || container_.snapshot.state != State::kRunning) batch.end = absl::OkStatus();
      return batch;
    }

   private:
    Container& container_;
    const bool follow_;
    const int run_;
  };

  static std::string LastLines(const std::string& text, int count) {
    size_t start = text.size();
    for (; count > 0 && start > 0; --count) start = start < 2 ? 0 : text.rfind('\n', start - 2) + 1;
    return text.substr(start);
  }

  std::string Name(int index) const { return spec_->id() + "/" + spec_->container(index).name(); }
  bool IsMine(const std::string& name) const { return absl::StartsWith(name, spec_->id() + "/"); }
  std::string Command(int index) const {
    const auto& words = spec_->container(index).command();
    return words.empty() ? "" : words[0];
  }

  void Watch(int index, Container& container) {
    container.on_change = [this, index] { Look(index); };
  }

  void Look(int index) {
    answers_.Do([this, index] {
      const auto found = host_.containers.find(Name(index));
      observer_.OnSnapshot(index, found == host_.containers.end()
                                      ? ContainerSnapshot{.state = State::kGone}
                                      : found->second.snapshot);
    });
  }

  FakeRuntime& host_;
  const std::shared_ptr<const TaskSpec> spec_;
  Observer& observer_;
  Later answers_;
};

std::unique_ptr<Sandbox> FakeRuntime::Open(std::shared_ptr<const TaskSpec> spec,
                                           Sandbox::Observer& observer) {
  return std::make_unique<FakeSandbox>(*this, std::move(spec), observer);
}

void FakeRuntime::Exit(const std::string& name, int code, bool out_of_memory) {
  if (!IsRunning(name)) return;
  Container& container = containers.at(name);
  container.snapshot.state = State::kExited;
  container.snapshot.finished_at = clock_.NowMicros();
  container.snapshot.exit_code = code;
  container.snapshot.out_of_memory = out_of_memory;
  history.push_back("exit " + name);
  if (container.on_change) container.on_change();
}

void FakeRuntime::SetHealth(const std::string& name, v1::Health health) {
  containers.at(name).snapshot.health = health;
  if (containers.at(name).on_change) containers.at(name).on_change();
}

void FakeRuntime::Print(const std::string& name, const std::string& text) {
  Container& container = containers.at(name);
  container.output += text;
  container.unread_output += text;
  if (container.on_output) container.on_output();
}

void FakeRuntime::Delete(const std::string& name) {
  const Container container = containers.extract(name).mapped();
  if (container.on_change) container.on_change();
}

bool FakeRuntime::IsRunning(const std::string& name) const {
  return containers.contains(name) && containers.at(name).snapshot.state == State::kRunning;
}

void FakeServer::Open(Observer& observer) {
  observer_ = &observer;
  dials.push_back(clock_.Now());
  if (!is_up) HangUp();
}

void FakeServer::Send(const v1::AgentMessage& message) {
  if (is_up && !is_silent) wire_.Do([this, message] { Receive(message); });
}

void FakeServer::Close() {
  observer_ = nullptr;
  welcomed_ = false;
  wire_.Forget();
}

void FakeServer::Assign(const std::string& task_id, const TaskDefinition& definition) {
  desired_[task_id] = {.definition = definition};
  if (IsConnected()) SendAssignments(task_id);
}

void FakeServer::Stop(const std::string& task_id) {
  desired_[task_id].stop = true;
  if (IsConnected()) SendAssignments(task_id);
}

void FakeServer::Deliver(v1::ServerMessage message) {
  if (message.store_id().empty()) {
    message.set_store_id(store_id);
    message.set_epoch(epoch);
    message.set_generation(generation_);
  }
  wire_.Do([this, message]() mutable { observer_->OnMessage(message); });
}

void FakeServer::Dismiss(v1::Dismissal::Reason reason) {
  v1::ServerMessage message;
  message.mutable_dismissal()->set_reason(reason);
  message.mutable_dismissal()->set_message("go away");
  Deliver(message);
}

void FakeServer::HangUp() {
  if (observer_ == nullptr) return;
  wire_.Do([this] { observer_->OnClosed(absl::UnavailableError("hung up")); });
}

void FakeServer::Receive(const v1::AgentMessage& message) {
  BERTH_CHECK(message.has_hello() ? !welcomed_ : welcomed_ && message.generation() == generation_);
  v1::ServerMessage answer;
  if (message.has_hello()) {
    hellos.push_back(message.hello());
    ++generation_;
    welcomed_ = true;
    answer.mutable_welcome()->set_heartbeat_millis(5000);
    answer.mutable_welcome()->set_tail_bytes(tail_bytes);
    Deliver(answer);
    SendAssignments("");
  } else if (message.has_resync()) {
    ++resyncs;
    SendAssignments("");
  } else if (message.has_heartbeat()) {
    answer.mutable_heartbeat();
    Deliver(answer);
  } else if (message.has_report()) {
    Record(message.report());
    answer.mutable_report_ack()->set_id(message.report().id());
    if (acknowledges) Deliver(answer);
  } else {
    log_data.push_back(message.log_data());
  }
}

void FakeServer::Record(const v1::Report& report) {
  reports.push_back(report);
  for (const v1::TaskStatus& status : report.tasks()) {
    BERTH_CHECK(status.phase() >= statuses[status.task_id()].phase());
    statuses[status.task_id()] = status;
    if (status.phase() == v1::PHASE_STOPPED) desired_.erase(status.task_id());
  }
}

void FakeServer::SendAssignments(const std::string& only_task_id) {
  v1::ServerMessage message;
  v1::Assignments& assignments = *message.mutable_assignments();
  assignments.set_full(only_task_id.empty());
  assignments.set_base_version(version);
  assignments.set_version(++version);
  for (const auto& [id, task] : desired_) {
    if (!assignments.full() && id != only_task_id) continue;
    v1::Assignment& assignment = *assignments.add_tasks();
    assignment.set_task_id(id);
    assignment.set_stop(task.stop);
    assignment.set_started(statuses.contains(id) && statuses[id].phase() == v1::PHASE_RUNNING);
    if (task.stop) continue;
    assignment.set_definition(assignments.definitions_size());
    *assignments.add_definitions() = task.definition;
  }
  Deliver(message);
}

}  // namespace berth::agent
