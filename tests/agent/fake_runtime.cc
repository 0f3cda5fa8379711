#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/agent/fakes.h"

namespace berth::agent {

using State = ContainerSnapshot::State;

class FakeRuntime::FakeSandbox final : public Sandbox {
 public:
  FakeSandbox(FakeRuntime& host, std::shared_ptr<const TaskSpec> spec, Observer& observer)
      : host_(host), spec_(std::move(spec)), observer_(observer), answers_(host.clock_) {
    host_.sandboxes_[spec_->id()] = this;
    if (host_.has_outage_) answers_.Do([this] { OnOutage(); });
  }

  ~FakeSandbox() override {
    host_.sandboxes_.erase(spec_->id());
    for (auto& [name, container] : host_.containers) {
      if (IsMine(name)) container.on_change = container.on_answers = nullptr;
    }
  }

  void OnOutage() { observer_.OnEngineOutage(); }
  void OnReading(const UsageReading& reading) { observer_.OnUsage(reading); }
  void OnResumed() {
    for (const auto& call : std::exchange(waiting_calls_, {})) call();
  }

  void Prepare() override {
    Call([this] {
      host_.prepared.insert(spec_->id());
      answers_.Do([this] { observer_.OnPrepared(host_.prepare_result); });
    });
  }

  void Pull(int index, const v1::ImagePin* pin) override {
    const std::string& name = spec_->container(index).image();
    if (name == "slow") return;
    Answer([this, index, name, pin = pin == nullptr ? v1::ImagePin() : *pin] {
      if (name == "missing") {
        return observer_.OnPulled(index, absl::InvalidArgumentError("no such image \xff"));
      }
      const std::string& digest = images_[index] = Resolve(name, pin);
      host_.images.insert(digest);
      observer_.OnPulled(
          index, PulledImage{.digest = digest, .id = digest, .is_in_registry = host_.has_registry});
    });
  }

  void Create(int index) override {
    Call([this, index] {
      const auto [container, is_new] = host_.containers.try_emplace(Name(index));
      if (is_new) container->second.image = images_[index];
      Watch(index, container->second);
      answers_.Do([this, index] { observer_.OnCreated(index, Name(index)); });
    });
  }

  void Adopt(int index, const std::string& runtime_id) override {
    if (host_.containers.contains(runtime_id)) Watch(index, host_.containers[runtime_id]);
    Look(index);
  }

  void Start(int index, int64_t last_started_at) override {
    Call([this, index, last_started_at] {
      absl::Status failure = host_.start_failure;
      if (!host_.containers.contains(Name(index)))
        failure.Update(absl::UnknownError("no such file"));
      if (Command(index) == "broken") failure.Update(absl::InvalidArgumentError("no such file"));
      if (!failure.ok()) {
        return answers_.Do([this, index, failure] { observer_.OnStartFailed(index, failure); });
      }
      if (host_.containers[Name(index)].snapshot.started_at == last_started_at) BeginRun(index);
      Look(index);
    });
  }

  void Stop(int index, absl::Duration grace) override {
    Call([this, index, grace] {
      host_.history.push_back("signal " + Name(index));
      const absl::Duration time =
          host_.time_to_stop ? host_.time_to_stop(*spec_) : absl::Milliseconds(1);
      const bool stubborn = Command(index) == "stubborn";
      host_.engine_.Do(
          [&host = host_, name = Name(index), stubborn] { host.Exit(name, stubborn ? 137 : 143); },
          stubborn ? grace : time);
    });
  }

  void Release() override {
    Call([this] {
      for (const auto& [name, container] : host_.containers) {
        if (IsMine(name)) host_.Exit(name, 137);
      }
      host_.prepared.erase(spec_->id());
      answers_.Do([this] {
        if (auto last = host_.last_readings.extract(spec_->id())) OnReading(last.mapped());
        observer_.OnReleased();
      });
    });
  }

  void Abandon() override {
    answers_.Forget();
    waiting_calls_.clear();
    host_.prepared.erase(spec_->id());
    Call([this] { EraseContainers(); });
    answers_.Do([this] { observer_.OnReleased(); });
  }

  void Remove() override {
    Call([this] {
      EraseContainers();
      answers_.Do([this] { observer_.OnRemoved(); });
    });
  }

  bool HasOutput(int) const override { return host_.has_output; }

  std::unique_ptr<OutputReader> ReadOutput(int index, const std::string&,
                                           const OutputRequest& request,
                                           std::function<void()> on_ready) override {
    if (host_.containers.contains(Name(index)))
      host_.containers.at(Name(index)).on_output = std::move(on_ready);
    return std::make_unique<Reader>(host_, Name(index), request);
  }

 private:
  // Its cursor is an offset in the container's output.
  class Reader final : public OutputReader {
   public:
    Reader(FakeRuntime& host, std::string name, const OutputRequest& request)
        : host_(host),
          name_(std::move(name)),
          follow_(request.follow),
          last_time_(request.last_time) {
      if (!request.cursor.empty()) offset_ = std::stoul(request.cursor);
    }

    State state() const override {
      if (container() != nullptr && container()->output_hangs) return State::kEmpty;
      if (HasEnded()) return State::kFullOrEnded;
      return offset_ < container()->output.size() ? State::kHasLines : State::kEmpty;
    }

    Batch Take() override {
      Batch batch{LogLines(last_time_)};
      if (container() != nullptr) {
        batch.lines.AddText(LineKind::kStdout, host_.clock_.NowMicros(),
                            container()->output.substr(offset_));
        offset_ = container()->output.size();
      }
      batch.cursor = std::to_string(offset_);
      if (HasEnded())
        batch.end = container() ? absl::OkStatus() : absl::NotFoundError("no such container");
      return batch;
    }

    void StopFollowing() override { follow_ = false; }

   private:
    const Container* container() const {
      return host_.containers.contains(name_) ? &host_.containers.at(name_) : nullptr;
    }
    bool HasEnded() const { return !follow_ || !host_.IsRunning(name_); }

    FakeRuntime& host_;
    const std::string name_;
    bool follow_;
    const int64_t last_time_;
    size_t offset_ = 0;
  };

  std::string Name(int index) const { return spec_->id() + "/" + spec_->container(index).name(); }
  bool IsMine(const std::string& name) const { return absl::StartsWith(name, spec_->id() + "/"); }
  std::string Command(int index) const {
    const auto& words = spec_->container(index).command();
    return words.empty() ? "" : words[0];
  }

  // Makes a call to the engine, which waits while the engine hangs.
  void Call(std::function<void()> call) {
    if (host_.is_hung_) return waiting_calls_.push_back(std::move(call));
    call();
  }

  void Answer(std::function<void()> answer) {
    Call([this, answer = std::move(answer)] { answers_.Do(answer); });
  }

  std::string Resolve(const std::string& name, const v1::ImagePin& pin) const {
    if (!pin.digest().empty()) return pin.digest();
    for (const std::string& id : pin.ids()) {
      if (host_.images.contains(id)) return id;
    }
    std::string content = host_.tags.contains(name) ? host_.tags.at(name) : name;
    std::erase_if(content, [](char c) { return !absl::ascii_isalnum(c); });
    return "sha256:" + content;
  }

  void EraseContainers() {
    std::erase_if(host_.containers, [&](const auto& entry) { return IsMine(entry.first); });
  }

  void BeginRun(int index) {
    const std::string name = Name(index);
    Container& container = host_.containers[name];
    container.snapshot = {.state = State::kRunning, .started_at = host_.clock_.NowMicros()};
    const absl::Duration delay = host_.time_to_answer && !spec_->ProbesOf(index).empty()
                                     ? host_.time_to_answer(*spec_)
                                     : absl::ZeroDuration();
    container.answers = delay == absl::ZeroDuration();
    ++container.starts;
    if (!container.answers && delay != absl::InfiniteDuration()) {
      host_.engine_.Do(
          [&host = host_, name, run = container.starts] {
            if (host.IsRunning(name) && host.containers[name].starts == run)
              host.SetAnswering(name, true);
          },
          delay);
    }
    host_.history.push_back("start " + name);
    if (host_.on_start) host_.on_start(*spec_, name);
  }

  void Watch(int index, Container& container) {
    container.on_change = [this, index] { Look(index); };
    container.on_answers = [this, index] { Probe(index); };
  }

  void Look(int index) {
    Answer([this, index] {
      const auto found = host_.containers.find(Name(index));
      const ContainerSnapshot snapshot = found == host_.containers.end()
                                             ? ContainerSnapshot{.state = State::kGone}
                                             : found->second.snapshot;
      observer_.OnSnapshot(index, snapshot);
      if (snapshot.state != State::kRunning) {
        probes_.erase(index);
      } else if (!spec_->ProbesOf(index).empty() &&
                 probes_.try_emplace(index, host_.clock_).second) {
        Probe(index);
      }
    });
  }

  void Probe(int index) {
    const auto timer = probes_.find(index);
    if (timer == probes_.end()) return;
    if (host_.IsAnswering(Name(index))) {
      return timer->second.Set(absl::Milliseconds(1),
                               [this, index] { observer_.OnProbed(index, {}); });
    }
    timer->second.Set(kProbeFailureTime, [this, index] {
      const int port = spec_->ProbesOf(index).front().port();
      observer_.OnProbed(index, {.kind = ProbeVerdict::Kind::kFails,
                                 .failure = absl::StrCat("port ", port, ": connection refused")});
    });
  }

  FakeRuntime& host_;
  const std::shared_ptr<const TaskSpec> spec_;
  Observer& observer_;
  Later answers_;
  std::vector<std::function<void()>> waiting_calls_;
  std::map<int, std::string> images_;  // What each container's pull gave.
  std::map<int, Timer> probes_;        // The next verdict of each container that is being probed.
};

std::unique_ptr<Sandbox> FakeRuntime::Open(std::shared_ptr<const TaskSpec> spec,
                                           Sandbox::Observer& observer) {
  return std::make_unique<FakeSandbox>(*this, std::move(spec), observer);
}

std::unique_ptr<VolumeWatch> FakeRuntime::WatchVolumes(const v1::VolumeList& list,
                                                       const VolumeWatch::OnReport& on_report) {
  return Runtime::WatchVolumes(list, [&](v1::VolumeReport report) {
    for (v1::VolumeState& volume : *report.mutable_volumes()) volume.set_problem(volume_problem);
    on_report(report);
  });
}

void FakeRuntime::Exit(const std::string& name, int code, bool out_of_memory) {
  if (!IsRunning(name)) return;
  Container& container = containers.at(name);
  container.snapshot.state = State::kExited;
  container.snapshot.finished_at = clock_.NowMicros();
  container.snapshot.exit_code = code;
  container.snapshot.out_of_memory = out_of_memory;
  container.snapshot.last_output = container.output;
  history.push_back("exit " + name);
  SetAnswering(name, false);
  if (container.on_change) container.on_change();
}

void FakeRuntime::SetHealth(const std::string& name, v1::Health health, const std::string& output) {
  containers.at(name).snapshot.health_output = output;
  containers.at(name).snapshot.health = health;
  if (containers.at(name).on_change) containers.at(name).on_change();
}

void FakeRuntime::SetAnswering(const std::string& name, bool answers) {
  Container& container = containers.at(name);
  if (std::exchange(container.answers, answers) != answers && container.on_answers) {
    container.on_answers();
  }
}

void FakeRuntime::Print(const std::string& name, const std::string& text) {
  Container& container = containers.at(name);
  container.output += text;
  if (container.on_output) container.on_output();
}

void FakeRuntime::Measure(const std::string& task_id, const UsageReading& reading) {
  sandboxes_.at(task_id)->OnReading(reading);
}

void FakeRuntime::Delete(const std::string& name) {
  const Container container = containers.extract(name).mapped();
  if (container.on_change) container.on_change();
}

bool FakeRuntime::IsRunning(const std::string& name) const {
  return containers.contains(name) && containers.at(name).snapshot.state == State::kRunning;
}

bool FakeRuntime::IsAnswering(const std::string& name) const {
  return IsRunning(name) && containers.at(name).answers;
}

void FakeRuntime::HangEngine() {
  if (std::exchange(is_hung_, true)) return;
  hang_timer_.Set(kEngineSilenceLimit, [this] {
    SetEngineProblem("the Docker engine does not answer");
    hang_timer_.Set(kEngineOutageLimit - kEngineSilenceLimit, [this] {
      has_outage_ = true;
      for (const auto& [task, sandbox] : sandboxes_) sandbox->OnOutage();
    });
  });
}

void FakeRuntime::ResumeEngine() {
  is_hung_ = has_outage_ = false;
  hang_timer_.Cancel();
  SetEngineProblem("");
  for (const auto& [task, sandbox] : sandboxes_) sandbox->OnResumed();
}

void FakeRuntime::SetEngineProblem(std::string problem) {
  if (problem == engine_problem_) return;
  engine_problem_ = std::move(problem);
  if (on_engine_problem) on_engine_problem(engine_problem_);
}

}  // namespace berth::agent
