#include "agent/runtime/docker/docker_sandbox.h"

#include <algorithm>
#include <optional>
#include <stop_token>
#include <utility>
#include <variant>

#include "agent/limits/task_cgroup.h"
#include "agent/probes/port_monitor.h"
#include "agent/probes/port_probe.h"
#include "agent/runtime/docker/exec_process.h"
#include "agent/runtime/docker/output_reader.h"
#include "agent/runtime/docker/start_failures.h"
#include "base/log.h"
#include "base/status.h"
#include "protocol/firelens.h"

namespace berth::agent {

// The probes of one run of a container. Destroying this ends them.
class DockerSandbox::Probing {
 public:
  Probing(WorkerPool& workers, std::vector<ProbeRoute> routes, std::vector<v1::Probe> probes,
          std::function<void(const ProbeVerdict&)> on_verdict)
      : routes_(std::move(routes)),
        probes_(std::move(probes)),
        monitor_(
            workers.loop(), [this] { Probe(); }, std::move(on_verdict)),
        background_(workers) {}

 private:
  void Probe() {
    background_.Run([routes = routes_, probes = probes_](
                        const std::stop_token& stop) { return ProbePorts(routes, probes, stop); },
                    [this](const ProbeResult& result) { monitor_.OnResult(result); });
  }

  const std::vector<ProbeRoute> routes_;
  const std::vector<v1::Probe> probes_;
  PortMonitor monitor_;
  BackgroundWork background_;
};

struct DockerSandbox::Container {
  std::string id;
  int pid = 0;  // Of the run that is under way, or 0.
  std::vector<ImageLedger::Lease> images;
  ImagePuller::Ticket pull;
  std::string pinned_image;  // The digest or the id to create it from, if its image is pinned.
  bool is_inspecting = false;
  bool is_stale = false;  // An event has arrived since the current inspection began.
  bool ran_out_of_memory = false;
  bool was_told_to_stop = false;
  int64_t ended_run = 0;   // The latest run whose end has been reported.
  int64_t ended_at = 0;    // When that run ended. Docker dates a start after its first output.
  int64_t probed_run = 0;  // The run that `probing` is for, or 0 if none is under way.
  std::unique_ptr<Probing> probing;
};

DockerSandbox::DockerSandbox(Shared& shared, std::shared_ptr<const TaskSpec> spec,
                             Observer& observer)
    : shared_(shared),
      spec_(std::move(spec)),
      observer_(observer),
      containers_(spec_->container_count()),
      background_(std::make_unique<BackgroundWork>(shared.workers)) {
  shared_.sandboxes.insert(this);
  for (int index = 0; index < spec_->container_count(); ++index) {
    Keep(index, spec_->container(index).image());
  }
}

DockerSandbox::~DockerSandbox() {
  shared_.sandboxes.erase(this);
  shared_.storage.Remove(spec_->id());
  shared_.usage.Remove(spec_->id());
  for (const Container& container : containers_) shared_.watched.erase(container.id);
}

template <typename Step, typename Done>
void DockerSandbox::Run(Step step, Done done) {
  background_->Run([&docker = shared_.docker, spec = spec_, step = std::move(step)](
                       const std::stop_token& stop) { return step(docker, *spec, stop); },
                   std::move(done));
}

// The pause container sends nothing, so the firewall is written while it starts.
void DockerSandbox::Prepare() {
  const auto on_done = std::bind_front(&DockerSandbox::OnPartPrepared, this);
  const v1::Interface& interface = spec_->assignment.interface();
  if (interface.filtered()) filter_ = shared_.firewall.Add(interface, on_done);
  parts_to_prepare_ = interface.filtered() ? 2 : 1;
  Run([arn = shared_.instance_arn()](auto& docker, auto& spec,
                                     auto& stop) { return PrepareTask(docker, spec, arn, stop); },
      on_done);
}

void DockerSandbox::OnPartPrepared(const absl::Status& result) {
  prepared_.Update(result);
  if (--parts_to_prepare_ == 0) observer_.OnPrepared(prepared_);
}

void DockerSandbox::Resume() {
  const v1::Interface& interface = spec_->assignment.interface();
  if (interface.filtered()) filter_ = shared_.firewall.Add(interface, nullptr);
}

void DockerSandbox::Pull(int index, const v1::ImagePin* pin) {
  PullRequest request = PullRequestFor(*spec_, index);
  if (pin != nullptr) request.pin = *pin;
  for (const std::string& name : PinnedNames(request)) Keep(index, name);
  containers_[index].pull = shared_.puller.Pull(
      request, [this, index, is_pinned = pin != nullptr](const absl::StatusOr<HostImage>& image) {
        if (!image.ok()) return observer_.OnPulled(index, image.status());
        containers_[index].pinned_image = is_pinned ? image->fixed_name : "";
        if (is_pinned) Keep(index, image->fixed_name);
        observer_.OnPulled(index, image->pulled);
      });
}

// Protects an image from clean-up for as long as the task is on the host.
void DockerSandbox::Keep(int index, const std::string& image) {
  containers_[index].images.push_back(shared_.puller.AcquireLease(image));
}

// Returns the fixed ports that the engine could give to this container before their owners have
// bound them. An owner that is restarted lets go of its port for a moment.
std::vector<int32_t> DockerSandbox::PortsToAvoid(int index) const {
  std::vector<int32_t> ports;
  if (std::ranges::count(RequestedBindings(*spec_, index), 0, &NetworkBinding::host_port) == 0)
    return ports;
  for (const DockerSandbox* owner : shared_.sandboxes) {
    if (owner->released_) continue;
    for (int each = 0; each < owner->spec_->container_count(); ++each) {
      const bool runs = owner->containers_[each].probed_run != 0;
      if (runs && !owner->spec_->container(each).restart_policy().enabled()) continue;
      for (const NetworkBinding& binding : RequestedBindings(*owner->spec_, each))
        ports.push_back(binding.host_port());
    }
  }
  return ports;
}

void DockerSandbox::Create(int index) {
  const CreationFacts facts{.instance_arn = shared_.instance_arn(),
                            .image = containers_[index].pinned_image};
  Run(
      [index, facts, booked_ports = PortsToAvoid(index)](auto& docker, auto& spec, auto& stop) {
        return EnsureCreated(docker, spec, index, facts, booked_ports, stop);
      },
      [this, index](const absl::StatusOr<std::string>& id) {
        if (!id.ok()) {
          return observer_.OnCreated(index, ClassifyStartFailure(id.status(), *spec_, index));
        }
        Watch(index, *id);
        observer_.OnCreated(index, id);
      });
}

void DockerSandbox::Adopt(int index, const std::string& runtime_id) {
  Watch(index, runtime_id);
  Refresh(index);
}

void DockerSandbox::Start(int index, int64_t last_started_at) {
  containers_[index].ran_out_of_memory = false;
  Run(
      [index, id = containers_[index].id, last_started_at](auto& docker, auto& spec,
                                                           auto& stop) -> absl::Status {
        RETURN_IF_ERROR(AwaitRouter(docker, spec, index, stop));
        return EnsureStarted(docker, id, last_started_at, stop);
      },
      [this, index](const absl::Status& result) {
        if (result.ok()) return Refresh(index);
        observer_.OnStartFailed(index, ClassifyStartFailure(result, *spec_, index));
      });
}

void DockerSandbox::Stop(int index, absl::Duration grace) {
  containers_[index].was_told_to_stop = true;
  containers_[index].probing = nullptr;
  Run([id = containers_[index].id, grace](
          auto& docker, auto&, auto& stop) { return StopWithRetries(docker, id, grace, stop); },
      [this, index](const absl::Status&) { Refresh(index); });
}

// The last reading comes first, because the release removes the task's cgroup.
void DockerSandbox::Release() {
  MarkReleased();
  Run([task = ToMeasure()](auto& docker, auto&,
                           auto&) { return ReadTaskCounters(docker.host.cgroups, task); },
      [this](const std::optional<UsageReading>& last) {
        if (last) observer_.OnUsage(*last);
        Run(ReleaseTask, [this](const absl::Status&) { OnNetworkGone(); });
      });
}

void DockerSandbox::OnNetworkGone() {
  filter_ = nullptr;
  observer_.OnReleased();
}

// The task's address is given up first, because the server may hand it to a task on another host.
void DockerSandbox::Abandon() {
  MarkReleased();
  may_have_late_requests_ = true;
  background_ = std::make_unique<BackgroundWork>(shared_.workers);
  Run(
      [](auto& docker, auto& spec, auto& stop) {
        docker.network.Detach(spec.id(), /*pid=*/0, stop);
        return absl::OkStatus();
      },
      [this](const absl::Status&) {
        OnNetworkGone();
        shared_.on_abandoned();
        Run(RemoveAbandonedTask, [this](const absl::Status&) { may_have_late_requests_ = false; });
      });
}

void DockerSandbox::MarkReleased() {
  released_ = true;
  router_link_ = nullptr;
  shared_.storage.Remove(spec_->id());
  shared_.usage.Remove(spec_->id());
  for (Container& container : containers_) {
    container.pull = nullptr;
    container.probing = nullptr;
  }
}

void DockerSandbox::Remove() {
  Run(may_have_late_requests_ ? RemoveAbandonedTask : RemoveTask,
      [this](const absl::Status&) { observer_.OnRemoved(); });
}

std::unique_ptr<OutputReader> DockerSandbox::ReadOutput(int index, const std::string& runtime_id,
                                                        const OutputRequest& request,
                                                        std::function<void()> on_ready) {
  return ReadContainerOutput(shared_.workers, shared_.docker.engine, runtime_id,
                             spec_->container(index).pseudo_terminal(), request,
                             std::move(on_ready));
}

std::unique_ptr<Process> DockerSandbox::Exec(const std::string& runtime_id,
                                             const ::berth::v1::ExecStart& start,
                                             const std::function<void()>& on_ready) {
  return ExecInContainer(shared_.workers, shared_.docker.engine, runtime_id, start, on_ready);
}

void DockerSandbox::Refresh(int index) {
  Container& container = containers_[index];
  container.is_stale = std::exchange(container.is_inspecting, true);
  if (container.is_stale) return;
  Run(
      [index, id = container.id, ended_run = container.ended_run, since = container.ended_at,
       was_told_to_stop = container.was_told_to_stop](auto& docker, auto& spec, auto& stop) {
        ContainerInspection inspection = InspectWithRetries(docker, id, stop);
        ContainerSnapshot& run = inspection.snapshot;
        if (run.state == ContainerSnapshot::State::kExited && run.exit_code != 0 &&
            run.started_at != ended_run && !was_told_to_stop) {
          run.last_output = ReadLastOutput(docker.engine, id,
                                           spec.container(index).pseudo_terminal(), since, stop);
        }
        return inspection;
      },
      [this, index](ContainerInspection inspection) { OnInspected(index, std::move(inspection)); });
}

void DockerSandbox::NoteOutOfMemory(int index) { containers_[index].ran_out_of_memory = true; }

void DockerSandbox::Watch(int index, const std::string& id) {
  containers_[index].id = id;
  shared_.watched[id] = {.sandbox = this, .index = index};
  if (released_) return;
  if (spec_->StorageLimitBytes() > 0) shared_.storage.Add(spec_->id(), *this);
  if (firelens::RouterOf(*spec_->definition) != index) return;
  router_link_ = std::make_unique<BackgroundWork>(shared_.workers);
  router_link_->RunStreaming<std::monostate>(
      [folder = FolderOfRouter()](const std::stop_token& stop, const auto& /*emit*/) {
        folder.KeepSocketLinked(stop);
      },
      nullptr);
}

RouterFolder DockerSandbox::FolderOfRouter() const {
  return {shared_.docker.host.routers_folder, spec_->id()};
}

TaskStorage DockerSandbox::Storage() const {
  TaskStorage storage{.other_volumes = ExternalVolumes(*spec_)};
  for (int index = 0; index < spec_->container_count(); ++index) {
    storage.containers.push_back(ContainerName(*spec_, index));
  }
  if (firelens::RouterOf(*spec_->definition)) {
    storage.folders.push_back(FolderOfRouter().run_path());
  }
  return storage;
}

void DockerSandbox::OnMeasured(int64_t bytes) {
  if (bytes > spec_->StorageLimitBytes()) observer_.OnStorageExceeded(bytes);
}

MeasuredTask DockerSandbox::ToMeasure() const {
  MeasuredTask task{.id = spec_->id()};
  if (HasOwnNetwork(*spec_)) task.network = MeasuredTask::Network::kShared;
  if (spec_->definition->network_mode() == "host") task.network = MeasuredTask::Network::kOfHost;
  for (const Container& container : containers_) {
    if (container.pid != 0) task.running.push_back({container.id, container.pid});
  }
  for (const v1::GpuAssignment& held : spec_->assignment.gpus()) {
    task.gpu_ids.insert(task.gpu_ids.end(), held.gpu_ids().begin(), held.gpu_ids().end());
  }
  return task;
}

void DockerSandbox::OnReading(UsageReading reading) { observer_.OnUsage(std::move(reading)); }

void DockerSandbox::OnInspected(int index, ContainerInspection inspection) {
  Container& container = containers_[index];
  ContainerSnapshot& snapshot = inspection.snapshot;
  container.is_inspecting = false;
  if (snapshot.state == ContainerSnapshot::State::kExited) {
    container.ended_run = snapshot.started_at;
    container.ended_at = snapshot.finished_at;
  }
  if (container.is_stale) Refresh(index);
  if (released_ && snapshot.state == ContainerSnapshot::State::kRunning) return StopRevived(index);
  container.pid = inspection.pid;
  if (container.pid != 0 && !released_) shared_.usage.Add(spec_->id(), *this);
  snapshot.out_of_memory |= container.ran_out_of_memory;
  // With cgroup v1, all the containers of a task hear that it is out of memory, not just the
  // victim.
  if (container.was_told_to_stop && CapsContainersTogether(shared_.docker.host.cgroups, *spec_)) {
    snapshot.out_of_memory = false;
  }
  if (spec_->definition->network_mode() == "host") {
    snapshot.bindings = RequestedBindings(*spec_, index);
  }
  FollowRun(index, inspection);
  observer_.OnSnapshot(index, snapshot);
}

// Each run is probed afresh, since a container that is started again can get another address.
void DockerSandbox::FollowRun(int index, const ContainerInspection& inspection) {
  Container& container = containers_[index];
  const bool runs = inspection.snapshot.state == ContainerSnapshot::State::kRunning;
  const int64_t run = runs && !container.was_told_to_stop ? inspection.snapshot.started_at : 0;
  if (std::exchange(container.probed_run, run) == run) return;
  container.probing = nullptr;
  std::vector<v1::Probe> probes = spec_->ProbesOf(index);
  if (run == 0 || probes.empty()) return;

  const std::string& mode = spec_->definition->network_mode();
  std::string address = inspection.address;
  if (mode == "awsvpc") address = spec_->assignment.interface().address();
  if (mode == "host") address = shared_.host_address();
  container.probing = std::make_unique<Probing>(
      shared_.workers, RoutesTo(mode, address, inspection.pid), std::move(probes),
      [this, index, address](const ProbeVerdict& verdict) {
        if (verdict.kind == ProbeVerdict::Kind::kOutOfReach) {
          Log(LogLevel::kWarning,
              "the agent cannot reach a container's network, so the container takes traffic "
              "unprobed; run the agent on the engine's own network",
              {{"task", spec_->id()}, {"address", address}});
        }
        observer_.OnProbed(index, verdict);
      });
}

// Stops a container that something like `docker restart` has started after its task stopped. Its
// memory, ports and GPUs may belong to another task by now.
void DockerSandbox::StopRevived(int index) {
  Log(LogLevel::kWarning, "something else started a stopped task's container; stopping it",
      {{"task", spec_->id()}, {"container", spec_->container(index).name()}});
  Stop(index, absl::ZeroDuration());
}

}  // namespace berth::agent
