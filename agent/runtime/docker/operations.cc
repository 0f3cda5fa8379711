#include "agent/runtime/docker/operations.h"

#include <unistd.h>

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "agent/firelens/router_config.h"
#include "agent/firelens/router_folder.h"
#include "agent/limits/task_cgroup.h"
#include "agent/runtime/docker/dynamic_port_range.h"
#include "agent/runtime/docker/pause_image.h"
#include "agent/runtime/docker/start_failures.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "base/waiting.h"
#include "protocol/firelens.h"

namespace berth::agent {
namespace {

constexpr absl::Duration kLateRequestTime = absl::Seconds(5);
// How long after its start a FireLens router is waited for, and how often it is looked at.
constexpr absl::Duration kRouterListenTime = absl::Seconds(20);
constexpr absl::Duration kRouterPollInterval = absl::Milliseconds(100);

absl::Status EnsureVolume(DockerClient& engine, const VolumeRequest& volume,
                          const std::stop_token& stop) {
  absl::Status found = engine.FindVolume(volume.name, stop);
  if (!absl::IsNotFound(found)) return found;
  if (volume.may_create) return engine.CreateVolume(volume.config, stop);
  return absl::NotFoundError(absl::StrCat("the host has no Docker volume ", Quote(volume.name),
                                          "; create it there, or set autoprovision"));
}

// The server places a task by the host's last report, which may be out of date.
absl::Status CheckNamedVolumes(VolumeChecker& checker, const TaskSpec& spec,
                               const std::stop_token& stop) {
  v1::VolumeList list;
  for (const v1::VolumeMount& mount : spec.assignment.volumes()) {
    if (mount.source().host_path().empty()) {
      return absl::FailedPreconditionError(
          absl::StrCat("the volume ", Quote(mount.volume()),
                       " is no longer among this cluster's `volumes` in the server's config"));
    }
    *list.add_volumes() = mount.source();
  }
  const v1::VolumeReport report = checker.Check(list, stop);
  for (const v1::VolumeState& state : report.volumes()) {
    if (state.problem().empty()) continue;
    return absl::FailedPreconditionError(
        absl::StrCat("the host lacks the volume ", Quote(state.name()), ": ", state.problem()));
  }
  return absl::OkStatus();
}

// The cgroup of a task with one container only weighs and counts. The engine would make it too,
// with a default weight, so such a task runs even if this fails.
absl::Status MakeCgroup(const HostSettings& host, const TaskSpec& spec,
                        const std::stop_token& stop) {
  if (!host.cgroups.can_make_cgroups()) return absl::OkStatus();
  const Allowance whole = AllowanceOfTask(spec, host.max_task_processes);
  if (CapsContainersTogether(host.cgroups, spec)) {
    return MakeTaskCgroup(host.cgroups, spec.id(), whole, stop);
  }
  const absl::Status made =
      MakeTaskCgroup(host.cgroups, spec.id(), {.cpu_shares = whole.cpu_shares}, stop);
  if (!made.ok() && !stop.stop_requested()) {
    Log(LogLevel::kWarning, "a task's CPU weight was not set",
        {{"task", spec.id()}, {"error", made.message()}});
  }
  return absl::OkStatus();
}

// A failure is only logged, since an empty cgroup holds nothing that another task could need.
void RemoveCgroup(const HostSettings& host, const TaskSpec& spec, const std::stop_token& stop) {
  const absl::Status removed = RemoveTaskCgroup(host.cgroups, spec.id(), stop);
  if (removed.ok() || stop.stop_requested()) return;
  Log(LogLevel::kWarning, "a task's cgroup was not removed",
      {{"task", spec.id()}, {"error", removed.message()}});
}

// A failure is only logged, so that files which cannot be deleted do not keep a task for ever.
void RemoveRouterFolder(const HostSettings& host, const TaskSpec& spec) {
  const absl::Status removed = RouterFolder(host.routers_folder, spec.id()).Remove();
  if (removed.ok()) return;
  Log(LogLevel::kWarning, "the files of a task's log router were not removed",
      {{"task", spec.id()}, {"error", removed.message()}});
}

// Makes the files that a FireLens router mounts, or finds its address for a container that uses it.
absl::Status PrepareLogRouting(DockerServices& docker, const TaskSpec& spec, int index,
                               CreationFacts& facts, const std::stop_token& stop) {
  const std::optional<int> router = firelens::RouterOf(*spec.definition);
  if (router == index) {
    RETURN_IF_ERROR(CheckRouterSecrets(spec));
    return RouterFolder(docker.host.routers_folder, spec.id())
        .Create(RouterConfig(spec, facts.instance_arn, docker.host.host_id));
  }
  if (router && firelens::SendsToRouter(spec.container(index).log_configuration())) {
    facts.router_address = InspectWithRetries(docker, ContainerName(spec, *router), stop).address;
  }
  return absl::OkStatus();
}

// This does not read the task definition, because a task that is only being cleaned up has none.
absl::Status RemovePause(DockerServices& docker, const TaskSpec& spec,
                         const std::stop_token& stop) {
  const absl::StatusOr<ContainerInspection> pause =
      docker.engine.InspectContainer(PauseName(spec), stop);
  RETURN_IF_ERROR(IgnoreNotFound(pause.status()));
  docker.network.Detach(spec.id(), pause.ok() ? pause->pid : 0, stop);
  return pause.ok() ? IgnoreNotFound(docker.engine.RemoveContainer(pause->id, stop))
                    : absl::OkStatus();
}

// No container of the task exists yet, so what an interrupted attempt has left is simply replaced.
absl::Status StartPause(DockerServices& docker, const TaskSpec& spec,
                        const std::string& instance_arn, const std::stop_token& stop) {
  DockerClient& engine = docker.engine;
  RETURN_IF_ERROR(RemovePause(docker, spec, stop));
  {
    const MutexLock lock(docker.pause_import);
    RETURN_IF_ERROR(EnsurePauseImage(engine, stop));
  }
  ASSIGN_OR_RETURN(
      const std::string id,
      engine.CreateContainer(PauseName(spec), PauseConfig(spec, docker.host, instance_arn), stop));
  RETURN_IF_ERROR(engine.StartContainer(id, stop));
  ASSIGN_OR_RETURN(const ContainerInspection pause, engine.InspectContainer(id, stop));
  if (pause.pid == 0) {
    return absl::UnknownError(
        absl::StrCat("the pause container exited with code ", pause.snapshot.exit_code));
  }
  if (!HasOwnNetwork(spec)) return absl::OkStatus();
  return docker.network.Attach(spec.id(), spec.assignment.interface(), pause.pid, stop);
}

// This lists containers, because an inspection waits for a start that is stuck.
absl::StatusOr<bool> HasEverStarted(DockerClient& engine, const std::string& id,
                                    const std::stop_token& stop) {
  ASSIGN_OR_RETURN(const std::vector<ContainerSummary> containers,
                   engine.ListLabelled("berth.task", /*only_running=*/false, stop));
  const auto found = std::ranges::find(containers, id, &ContainerSummary::id);
  return found != containers.end() && found->state != ContainerSnapshot::State::kCreated;
}

}  // namespace

absl::Status EnsurePauseImage(DockerClient& engine, const std::stop_token& stop) {
  absl::Status found = engine.InspectImage(kPauseImage, stop).status();
  if (!absl::IsNotFound(found)) return found;
  return engine.ImportImage(kPauseImage, PauseImageArchive(), stop);
}

absl::Status PrepareTask(DockerServices& docker, const TaskSpec& spec,
                         const std::string& instance_arn, const std::stop_token& stop) {
  RETURN_IF_ERROR(CheckNamedVolumes(docker.volumes, spec, stop));
  RETURN_IF_ERROR(MakeCgroup(docker.host, spec, stop));
  return RetryWhileUnavailable(stop, [&] {
    for (const VolumeRequest& volume : VolumeRequests(spec, docker.host)) {
      RETURN_IF_ERROR(EnsureVolume(docker.engine, volume, stop));
    }
    return NeedsPause(spec) ? StartPause(docker, spec, instance_arn, stop) : absl::OkStatus();
  });
}

absl::StatusOr<std::string> EnsureCreated(DockerServices& docker, const TaskSpec& spec, int index,
                                          CreationFacts facts,
                                          const std::vector<int32_t>& booked_ports,
                                          const std::stop_token& stop) {
  const std::string name = ContainerName(spec, index);
  facts.metadata_uri = docker.metadata_uri(spec.id(), index, stop);
  facts.dynamic_ports = DynamicPortRange(ReadFile(kEphemeralRangeFile).value_or(""), booked_ports);
  RETURN_IF_ERROR(PrepareLogRouting(docker, spec, index, facts, stop));
  // Some of the driver's files appear only with its first use, and Docker refuses a missing one.
  HostSettings host = docker.host;
  std::erase_if(host.gpu_nodes,
                [](const GpuNode& node) { return access(node.path.c_str(), F_OK) != 0; });
  absl::StatusOr<std::string> id;
  RETURN_IF_ERROR(RetryWhileUnavailable(stop, [&] {
    id = docker.engine.CreateContainer(name, ContainerConfig(spec, index, host, facts), stop);
    if (!absl::IsAlreadyExists(id.status())) return id.status();
    const absl::StatusOr<ContainerInspection> existing = docker.engine.InspectContainer(name, stop);
    if (existing.ok()) id = existing->id;
    // The name is taken before the container can be seen, while an earlier request still runs.
    return absl::IsNotFound(existing.status()) ? absl::UnavailableError("") : existing.status();
  }));
  return id;
}

// Docker keeps a container's output for a router that does not listen yet, but only until the
// container exits. A router with a config of its own may never listen, so the wait has an end.
absl::Status AwaitRouter(DockerServices& docker, const TaskSpec& spec, int index,
                         const std::stop_token& stop) {
  const std::optional<int> router = firelens::RouterOf(*spec.definition);
  if (!router || !firelens::SendsToRouter(spec.container(index).log_configuration())) {
    return absl::OkStatus();
  }
  const RouterFolder folder(docker.host.routers_folder, spec.id());
  do {
    ASSIGN_OR_RETURN(const bool listens, folder.LinkSocket());
    if (listens) return absl::OkStatus();
    const ContainerSnapshot run =
        InspectWithRetries(docker, ContainerName(spec, *router), stop).snapshot;
    if (run.state != ContainerSnapshot::State::kRunning) return absl::OkStatus();
    if (absl::Now() > absl::FromUnixMicros(run.started_at) + kRouterListenTime) {
      Log(LogLevel::kWarning, "a task's log router has made no socket; starting without it",
          {{"task", spec.id()}, {"container", spec.container(index).name()}});
      return absl::OkStatus();
    }
  } while (Sleep(kRouterPollInterval, stop));
  return absl::CancelledError("");
}

// Docker would start an exited container again, so each attempt inspects the container first.
absl::Status EnsureStarted(DockerServices& docker, const std::string& id, int64_t last_started_at,
                           const std::stop_token& stop) {
  absl::Status result = RetryWhileUnavailable(stop, [&]() -> absl::Status {
    ASSIGN_OR_RETURN(const ContainerInspection container, docker.engine.InspectContainer(id, stop));
    if (container.snapshot.started_at != last_started_at) return absl::OkStatus();
    return docker.engine.StartContainer(id, stop);
  });
  // A job whose start has failed is run elsewhere, so a timeout alone must not count as a failure.
  if (!absl::IsDeadlineExceeded(result) || last_started_at != 0) return result;
  const auto has_started = [&] { return HasEverStarted(docker.engine, id, stop); };
  return DidStartAfterAll(has_started, kLateRequestTime, stop) ? absl::OkStatus() : result;
}

ContainerInspection InspectWithRetries(DockerServices& docker, const std::string& id,
                                       const std::stop_token& stop) {
  ContainerInspection inspection;
  RetryUntilSuccess(stop, "inspecting container " + id, [&] {
    absl::StatusOr<ContainerInspection> container = docker.engine.InspectContainer(id, stop);
    if (container.ok()) inspection = std::move(*container);
    if (absl::IsNotFound(container.status())) {
      inspection.snapshot.state = ContainerSnapshot::State::kGone;
    }
    return IgnoreNotFound(container.status());
  }).IgnoreError();
  return inspection;
}

absl::Status StopWithRetries(DockerServices& docker, const std::string& id, absl::Duration grace,
                             const std::stop_token& stop) {
  const absl::Time kill_at = absl::Now() + grace;
  return RetryUntilSuccess(stop, "stopping container " + id, [&] {
    const absl::Duration left = std::clamp(kill_at - absl::Now(), absl::ZeroDuration(), grace);
    RETURN_IF_ERROR(IgnoreNotFound(docker.engine.StopContainer(id, left, stop)));
    const bool runs =
        InspectWithRetries(docker, id, stop).snapshot.state == ContainerSnapshot::State::kRunning;
    return runs ? absl::UnknownError("it is still running") : absl::OkStatus();
  });
}

absl::Status ReleaseTask(DockerServices& docker, const TaskSpec& spec,
                         const std::stop_token& stop) {
  return RetryUntilSuccess(stop, "releasing task " + spec.id(), [&]() -> absl::Status {
    RETURN_IF_ERROR(RemovePause(docker, spec, stop));
    // Stop any container that still runs, such as one that started after its start had timed out.
    ASSIGN_OR_RETURN(const std::vector<std::string> strays,
                     docker.engine.ListContainers(TaskLabel(spec), /*only_running=*/true, stop));
    for (const std::string& id : strays) {
      RETURN_IF_ERROR(IgnoreNotFound(docker.engine.StopContainer(id, absl::ZeroDuration(), stop)));
    }
    RemoveCgroup(docker.host, spec, stop);
    return absl::OkStatus();
  });
}

absl::Status RemoveTask(DockerServices& docker, const TaskSpec& spec, const std::stop_token& stop) {
  DockerClient& engine = docker.engine;
  return RetryUntilSuccess(stop, "removing task " + spec.id(), [&]() -> absl::Status {
    ASSIGN_OR_RETURN(const std::vector<std::string> containers,
                     engine.ListContainers(TaskLabel(spec), /*only_running=*/false, stop));
    for (const std::string& id : containers) {
      RETURN_IF_ERROR(IgnoreNotFound(engine.RemoveContainer(id, stop)));
    }
    ASSIGN_OR_RETURN(const std::vector<std::string> volumes,
                     engine.ListVolumes(TaskLabel(spec), stop));
    for (const std::string& name : volumes) {
      RETURN_IF_ERROR(IgnoreNotFound(engine.RemoveVolume(name, stop)));
    }
    RemoveRouterFolder(docker.host, spec);
    // An abandoned task was never released, and a container that is revived makes the cgroup again.
    RemoveCgroup(docker.host, spec, stop);
    return absl::OkStatus();
  });
}

absl::Status RemoveAbandonedTask(DockerServices& docker, const TaskSpec& spec,
                                 const std::stop_token& stop) {
  // The first removal waits for the engine. An engine that resumes still carries out the requests
  // that were in its socket, so the second removes what those have made in the meantime.
  RETURN_IF_ERROR(RemoveTask(docker, spec, stop));
  if (!Sleep(kLateRequestTime, stop)) return absl::CancelledError("");
  return RemoveTask(docker, spec, stop);
}

}  // namespace berth::agent
