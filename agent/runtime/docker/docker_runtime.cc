#include "agent/runtime/docker/docker_runtime.h"

#include <variant>

#include "agent/runtime/docker/exec_process.h"
#include "agent/runtime/docker/output_reader.h"
#include "base/log.h"
#include "base/waiting.h"

namespace berth::agent {
namespace {

constexpr absl::Duration kReconnectDelay = absl::Milliseconds(250);
// Every container is inspected this often, because Docker drops events for a slow listener.
constexpr absl::Duration kSweepInterval = absl::Minutes(1);

// One of: Docker's version, when it becomes reachable; the error, when it stops being reachable; or
// an event.
using DockerUpdate = std::variant<std::string, absl::Status, DockerEvent>;

void WatchDockerEvents(DockerServices& docker, const std::stop_token& stop,
                       const std::function<void(DockerUpdate)>& emit) {
  bool is_known_down = false;
  do {
    const absl::StatusOr<std::string> version = docker.engine.Negotiate(stop);
    const auto on_open = [&] {
      is_known_down = false;
      emit(*version);
    };
    const absl::Status failure =
        version.ok() ? docker.engine.FollowEvents(InstanceLabel(docker.host), on_open, emit, stop)
                     : version.status();
    if (!std::exchange(is_known_down, true)) emit(failure);
  } while (Sleep(kReconnectDelay, stop));
}

}  // namespace

class DockerRuntime::DockerSandbox final : public Sandbox {
 public:
  DockerSandbox(DockerRuntime& runtime, std::shared_ptr<const TaskSpec> spec, Observer& observer)
      : runtime_(runtime),
        spec_(std::move(spec)),
        observer_(observer),
        containers_(spec_->container_count()),
        background_(runtime.workers_) {
    for (int index = 0; index < spec_->container_count(); ++index) {
      containers_[index].image = runtime.puller_.AcquireLease(spec_->container(index).image());
    }
  }

  ~DockerSandbox() override {
    for (const Container& container : containers_) runtime_.watched_.erase(container.id);
  }

  void Prepare() override {
    Run([spec = spec_](auto& docker, auto& stop) { return PrepareTask(docker, *spec, stop); },
        [this](const absl::Status& result) { observer_.OnPrepared(result); });
  }

  void Pull(int index) override {
    containers_[index].pull = runtime_.puller_.Pull(
        PullRequestFor(*spec_, index),
        [this, index](const auto& digest) { observer_.OnPulled(index, digest); });
  }

  void Create(int index) override {
    Run([spec = spec_, index](auto& docker,
                              auto& stop) { return EnsureCreated(docker, *spec, index, stop); },
        [this, index](const absl::StatusOr<std::string>& id) {
          if (id.ok()) Watch(index, *id);
          observer_.OnCreated(index, id);
        });
  }

  void Adopt(int index, const std::string& runtime_id) override {
    Watch(index, runtime_id);
    Refresh(index);
  }

  void Start(int index, int64_t last_started_at) override {
    containers_[index].ran_out_of_memory = false;
    Run([id = containers_[index].id, last_started_at](
            auto& docker, auto& stop) { return EnsureStarted(docker, id, last_started_at, stop); },
        [this, index](const absl::Status& result) {
          if (!result.ok()) return observer_.OnStartFailed(index, result);
          Refresh(index);
        });
  }

  void Stop(int index, absl::Duration grace) override {
    Run([id = containers_[index].id, grace](
            auto& docker, auto& stop) { return StopWithRetries(docker, id, grace, stop); },
        [this, index](const absl::Status&) { Refresh(index); });
  }

  void Release() override {
    released_ = true;
    for (Container& container : containers_) container.pull = nullptr;
    Run([spec = spec_](auto& docker, auto& stop) { return ReleaseTask(docker, *spec, stop); },
        [this](const absl::Status&) { observer_.OnReleased(); });
  }

  void Remove() override {
    Run([spec = spec_](auto& docker, auto& stop) { return RemoveTask(docker, *spec, stop); },
        [this](const absl::Status&) { observer_.OnRemoved(); });
  }

  std::unique_ptr<OutputReader> ReadOutput(int index, const std::string& runtime_id,
                                           const OutputRequest& request,
                                           std::function<void()> on_ready) override {
    return ReadContainerOutput(runtime_.workers_, runtime_.docker_.engine, runtime_id,
                               spec_->container(index).pseudo_terminal(), request,
                               std::move(on_ready));
  }

  std::unique_ptr<Process> Exec(const std::string& runtime_id, const ::berth::v1::ExecStart& start,
                                const std::function<void()>& on_ready) override {
    return ExecInContainer(runtime_.workers_, runtime_.docker_.engine, runtime_id, start, on_ready);
  }

  // Inspects the container. Only one inspection runs at a time, so that results stay in order.
  void Refresh(int index) {
    Container& container = containers_[index];
    container.is_stale = std::exchange(container.is_inspecting, true);
    if (container.is_stale) return;
    Run([id = container.id](auto& docker,
                            auto& stop) { return InspectWithRetries(docker, id, stop); },
        [this, index](ContainerSnapshot snapshot) { OnInspected(index, std::move(snapshot)); });
  }

  bool released() const { return released_; }

  // Records an OOM event. Docker does not always set OOMKilled when the kill and the exit come
  // close together.
  void NoteOutOfMemory(int index) { containers_[index].ran_out_of_memory = true; }

 private:
  struct Container {
    std::string id;
    ImageLedger::Lease image;
    ImagePuller::Ticket pull;
    bool is_inspecting = false;
    bool is_stale = false;  // An event has arrived since the current inspection began.
    bool ran_out_of_memory = false;
  };

  template <typename Step, typename Done>
  void Run(Step step, Done done) {
    background_.Run([&docker = runtime_.docker_, step = std::move(step)](
                        const std::stop_token& stop) { return step(docker, stop); },
                    std::move(done));
  }

  void Watch(int index, const std::string& id) {
    containers_[index].id = id;
    runtime_.watched_[id] = {.sandbox = this, .index = index};
  }

  void OnInspected(int index, ContainerSnapshot snapshot) {
    Container& container = containers_[index];
    container.is_inspecting = false;
    if (container.is_stale) Refresh(index);
    if (released_ && snapshot.state == ContainerSnapshot::State::kRunning)
      return StopRevived(index);
    snapshot.out_of_memory |= container.ran_out_of_memory;
    if (spec_->definition->network_mode() == "host") {
      snapshot.bindings = RequestedBindings(*spec_, index);
    }
    observer_.OnSnapshot(index, snapshot);
  }

  // Stops a container that something like `docker restart` has started after its task stopped. Its
  // memory, ports and GPUs may belong to another task by now.
  void StopRevived(int index) {
    Log(LogLevel::kWarning, "something else started a stopped task's container; stopping it",
        {{"task", spec_->id()}, {"container", spec_->container(index).name()}});
    Stop(index, absl::ZeroDuration());
  }

  DockerRuntime& runtime_;
  const std::shared_ptr<const TaskSpec> spec_;
  Observer& observer_;
  std::vector<Container> containers_;
  bool released_ = false;
  BackgroundWork background_;
};

DockerRuntime::DockerRuntime(WorkerPool& workers, DockerServices& docker, ImageServices& images,
                             Observer& observer)
    : workers_(workers),
      docker_(docker),
      puller_(workers, images),
      sweep_(workers.loop()),
      background_(workers) {
  FollowEngine(observer);
}

std::unique_ptr<Sandbox> DockerRuntime::Open(std::shared_ptr<const TaskSpec> spec,
                                             Sandbox::Observer& observer) {
  return std::make_unique<DockerSandbox>(*this, std::move(spec), observer);
}

void DockerRuntime::FollowEngine(Observer& observer) {
  background_.RunStreaming<DockerUpdate>(
      [&docker = docker_](const auto& stop, const auto& emit) {
        WatchDockerEvents(docker, stop, emit);
      },
      [this, &observer](const DockerUpdate& update) {
        if (const auto* event = std::get_if<DockerEvent>(&update)) return OnEvent(*event);
        if (const auto* why = std::get_if<absl::Status>(&update))
          return observer.OnEngineDown(*why);
        RefreshAll();
        observer.OnEngineUp(std::get<std::string>(update));
      });
}

void DockerRuntime::OnEvent(const DockerEvent& event) {
  const auto found = watched_.find(event.container_id);
  if (found == watched_.end()) return;
  const auto [sandbox, index] = found->second;
  if (event.out_of_memory) sandbox->NoteOutOfMemory(index);
  sandbox->Refresh(index);
}

void DockerRuntime::RefreshAll() {
  for (const auto& [id, watched] : watched_) {
    if (!watched.sandbox->released()) watched.sandbox->Refresh(watched.index);
  }
  sweep_.Set(kSweepInterval, [this] { RefreshAll(); });
}

}  // namespace berth::agent
