#include "agent/runtime/docker/docker_runtime.h"

#include <functional>
#include <stop_token>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "agent/images/registry_logins.h"
#include "agent/volumes/folder_watch.h"
#include "base/text.h"
#include "base/waiting.h"

namespace berth::agent {
namespace {

constexpr absl::Duration kReconnectDelay = absl::Milliseconds(250);
// Every container is inspected this often, because Docker drops events for a slow listener.
constexpr absl::Duration kSweepInterval = absl::Minutes(1);
// Docker starts a few programs to find out its version, so that is asked for less often than a
// ping.
constexpr absl::Duration kContainerdCheckInterval = absl::Seconds(5);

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

// Gives the engine something to answer when the agent has nothing else to ask.
absl::Status KeepPinging(DockerClient& engine, const std::stop_token& stop) {
  do {
    engine.Ping(stop).IgnoreError();
  } while (Sleep(EngineWatch::kTick, stop));
  return absl::CancelledError("");
}

// Docker answers a ping by itself, but asks containerd for a part of its version.
void KeepAskingContainerd(DockerClient& engine, const std::stop_token& stop,
                          const std::function<void(std::monostate)>& on_answer) {
  do {
    if (engine.Negotiate(stop).ok()) on_answer({});
  } while (Sleep(kContainerdCheckInterval, stop));
}

}  // namespace

DockerRuntime::DockerRuntime(WorkerPool& workers, DockerServices& docker, ImageServices& images,
                             Firewall& firewall, Observer& observer)
    : shared_{.workers = workers,
              .docker = docker,
              .firewall = firewall,
              .puller = ImagePuller(workers, images),
              .storage = StorageMonitor(workers, docker.engine),
              .usage = UsageMonitor(workers, docker.host.cgroups, docker.gpu_driver),
              .host_address = [&observer] { return observer.HostAddress(); },
              .instance_arn = [&observer] { return observer.InstanceArn(); },
              .on_abandoned = [&observer] { observer.OnTaskAbandoned(); }},
      engine_watch_(workers.loop(), EngineCallbacks(observer)),
      containerd_watch_(workers.loop(), ContainerdCallbacks(observer)),
      sweep_(workers.loop()),
      background_(workers) {
  FollowEngine(observer);
  background_.Run(std::bind_front(KeepPinging, std::ref(docker.engine)),
                  [](const absl::Status&) {});
  background_.RunStreaming<std::monostate>(
      std::bind_front(KeepAskingContainerd, std::ref(docker.engine)),
      [this](std::monostate) { ++containerd_answers_; });
}

EngineWatch::Callbacks DockerRuntime::EngineCallbacks(Observer& observer) {
  return {.count_answers = [this] { return shared_.docker.engine.answer_count(); },
          .on_change =
              [this, &observer](bool is_silent) {
                engine_is_silent_ = is_silent;
                // Nothing could reach containerd meanwhile, so it is given its time again.
                if (!is_silent) {
                  containerd_hangs_ = false;
                  ++containerd_answers_;
                }
                ReportProblem(observer);
              },
          .on_outage = [this] { NoteOutage(); }};
}

// Only one kind of request counts here, and a busy host is slow with it. So it takes an outage, and
// not mere silence, to call containerd hung.
EngineWatch::Callbacks DockerRuntime::ContainerdCallbacks(Observer& observer) {
  return {.count_answers = [this] { return containerd_answers_; },
          .on_change =
              [this, &observer](bool is_silent) {
                containerd_hangs_ &= is_silent;
                ReportProblem(observer);
              },
          .on_outage =
              [this, &observer] {
                if (engine_is_silent_) return;
                containerd_hangs_ = true;
                ReportProblem(observer);
                NoteOutage();
              }};
}

void DockerRuntime::ReportProblem(Observer& observer) {
  std::string problem;
  if (engine_is_silent_ || containerd_hangs_) {
    problem = absl::StrCat(engine_is_silent_ ? "" : "the containerd of ", "the Docker engine at ",
                           Printable(shared_.docker.engine.socket_path()), " does not answer");
  }
  if (std::exchange(reported_problem_, problem) != problem) observer.OnEngineProblem(problem);
}

void DockerRuntime::NoteOutage() const {
  for (DockerSandbox* sandbox : shared_.sandboxes) sandbox->NoteEngineOutage();
}

std::unique_ptr<Sandbox> DockerRuntime::Open(std::shared_ptr<const TaskSpec> spec,
                                             Sandbox::Observer& observer) {
  return std::make_unique<DockerSandbox>(shared_, std::move(spec), observer);
}

std::unique_ptr<VolumeWatch> DockerRuntime::WatchVolumes(const v1::VolumeList& list,
                                                         const VolumeWatch::OnReport& on_report) {
  return WatchVolumeFolders(shared_.workers, shared_.docker.volumes, list, on_report);
}

void DockerRuntime::Prefetch(const v1::Prefetch& request, const std::function<void()>& done) {
  if (request.images().empty()) return done();
  const std::string& service = request.subject().service();
  const auto left = std::make_shared<int>(request.images_size());
  std::vector<ImagePuller::Ticket> tickets;
  for (const v1::PrefetchImage& image : request.images()) {
    PullRequest pull{.image = image.name()};
    if (image.has_login())
      pull.login = EncodeLogin(image.name(), image.login().username(), image.login().password());
    // A failure is left for the task's own pull to report.
    tickets.push_back(shared_.puller.Pull(pull, [this, service, left, done](const auto& /*image*/) {
      if (--*left > 0) return;
      done();
      prefetches_.erase(service);
    }));
  }
  prefetches_[service] = std::move(tickets);
}

void DockerRuntime::FollowEngine(Observer& observer) {
  background_.RunStreaming<DockerUpdate>(
      [&docker = shared_.docker](const auto& stop, const auto& emit) {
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
  const auto found = shared_.watched.find(event.container_id);
  if (found == shared_.watched.end()) return;
  const auto [sandbox, index] = found->second;
  if (event.out_of_memory) sandbox->NoteOutOfMemory(index);
  sandbox->Refresh(index);
}

void DockerRuntime::RefreshAll() {
  for (const auto& [id, watched] : shared_.watched) {
    if (!watched.sandbox->released()) watched.sandbox->Refresh(watched.index);
  }
  sweep_.Set(kSweepInterval, [this] { RefreshAll(); });
}

}  // namespace berth::agent
