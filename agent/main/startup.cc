#include "agent/main/startup.h"

#include <net/if.h>

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "agent/core/identity.h"
#include "agent/host/home.h"
#include "agent/host/json.h"
#include "agent/network/host_firewall.h"
#include "agent/registration/hello.h"
#include "agent/runtime/docker/leftovers.h"
#include "base/crypto.h"
#include "base/log.h"
#include "base/status.h"
#include "base/waiting.h"
#include "protocol/join_token.h"

namespace berth::agent {
namespace {

// An agent that has never joined gives up after this long without Docker, because a wrong socket
// path is more likely than a slow start of Docker.
constexpr absl::Duration kFirstDockerTimeout = absl::Seconds(5);
constexpr absl::Duration kDockerPollInterval = absl::Milliseconds(250);

absl::StatusOr<Surroundings> LookAround(const HostOptions& options, DockerInfo& info,
                                        const std::stop_token& stop) {
  DockerClient engine(options.docker_socket);
  RETURN_IF_ERROR(engine.Negotiate(stop).status());
  ASSIGN_OR_RETURN(info, engine.Describe(stop));
  ASSIGN_OR_RETURN(const std::vector<ContainerSummary> containers,
                   engine.ListLabelled("berth.task", /*only_running=*/false, stop));
  Surroundings here{.tasks = TasksAmong(containers)};
  // Before Docker 23, all the engines of one machine have the same id.
  ASSIGN_OR_RETURN(here.home,
                   DescribeHome(options.state_dir, absl::StrCat(info.id, " ", info.data_folder)));
  return here;
}

absl::StatusOr<Surroundings> WaitToLookAround(const HostOptions& options, bool has_joined,
                                              DockerInfo& info, const std::stop_token& stop) {
  const absl::Time give_up_at = absl::Now() + kFirstDockerTimeout;
  for (bool warned = false;;) {
    absl::StatusOr<Surroundings> here = LookAround(options, info, stop);
    if (here.ok() || stop.stop_requested()) return here;
    if (!has_joined && absl::Now() >= give_up_at) {
      return absl::UnavailableError(
          absl::StrCat(here.status().message(),
                       "; start Docker, or give --docker-socket a socket that this user may use"));
    }
    if (has_joined && !std::exchange(warned, true)) {
      Log(LogLevel::kWarning, "waiting for the Docker engine",
          {{"error", here.status().message()}});
    }
    if (!Sleep(kDockerPollInterval, stop)) return here;
  }
}

// Whether another state folder on this host still holds the task's instance. Its agent shares the
// engine, and is at most away for a while.
bool BelongsToNeighbour(const FoundTask& task, const v1::Home& home) {
  const std::string& path = task.owner.home().path();
  if (path.empty() || path == home.path()) return false;
  const absl::StatusOr<v1::SavedInstance> neighbour = StateFolder::PeekAtInstance(path);
  return neighbour.ok() && neighbour->instance_id() == task.instance_id;
}

void LogIdentity(Identity identity, const v1::SavedInstance& instance, size_t dropped_tasks) {
  switch (identity) {
    case Identity::kTakeover:
      return Log(LogLevel::kWarning,
                 "the state folder is new, but an earlier agent's containers are here; asking the "
                 "server for that agent's instance, to adopt them",
                 {{"instance", instance.instance_id()}});
    case Identity::kCopy:
      return Log(LogLevel::kWarning,
                 "the state folder is a copy of another host's; leaving that host its instance and "
                 "its tasks, and joining as a new instance",
                 {{"copied_from", instance.copied_from()},
                  {"tasks", dropped_tasks},
                  {"instance", instance.instance_id()}});
    case Identity::kRefused:
      return Log(LogLevel::kInfo, "joining as a new instance",
                 {{"instance", instance.instance_id()}});
    case Identity::kKept:
      return;
  }
}

std::string MetadataUriOf(const std::string& runtime_id, DockerClient& engine,
                          const std::stop_token& stop) {
  const Json container = ParseJson(engine.DescribeContainer(runtime_id, stop).value_or(""));
  std::string uri;
  for (const Json& entry : Member(Member(container, "Config"), "Env")) {
    const std::string variable = TextOf(entry);
    absl::string_view value = variable;
    if (absl::ConsumePrefix(&value, "ECS_CONTAINER_METADATA_URI_V4=")) uri = std::string(value);
  }
  return uri;
}

}  // namespace

absl::StatusOr<Settled> SettleIdentity(const HostOptions& options, StateFolder& folder,
                                       SavedState& saved, const std::stop_token& stop) {
  DockerInfo engine;
  ASSIGN_OR_RETURN(Surroundings here,
                   WaitToLookAround(options, !saved.instance.store_id().empty(), engine, stop));
  const std::string& former_path = saved.instance.home().path();
  here.former_path_is_in_use =
      !former_path.empty() && former_path != here.home.path() && StateFolder::IsInUse(former_path);
  // A folder that was moved may have left a copy behind, which is no neighbour while it lies idle.
  std::erase_if(here.tasks, [&](const FoundTask& task) {
    const bool is_own =
        task.instance_id == saved.instance.instance_id() && !here.former_path_is_in_use;
    return !is_own && BelongsToNeighbour(task, here.home);
  });

  const size_t saved_tasks = saved.tasks.size();
  const Identity identity = Identify(here,
                                     {.instance_id = NewInstanceId(),
                                      .host_key = RandomBytes(kHostKeyBytes),
                                      .recovery_key = RandomBytes(kHostKeyBytes)},
                                     folder, saved);
  LogIdentity(identity, saved.instance, saved_tasks);
  // An agent that keeps its instance starts even on a full disk, since it has tasks to look after.
  const absl::Status written = folder.Flush();
  if (identity != Identity::kKept) RETURN_IF_ERROR(written);
  return Settled{.engine = std::move(engine), .tasks = std::move(here.tasks)};
}

void ReconnectTasks(const std::vector<FoundTask>& tasks, DockerClient& engine, TaskNetwork& network,
                    MetadataListener& metadata, const std::stop_token& stop) {
  for (const FoundTask& task : tasks) {
    if (task.IsRunning()) {
      for (const FoundContainer& container : task.containers) {
        metadata.Admit(task.id, MetadataUriOf(container.runtime_id, engine, stop));
      }
    }
    if (!task.has_pause || !task.outline.has_interface()) continue;
    const absl::Status adopted = network.Adopt(task.id, task.outline.interface(), stop);
    if (adopted.ok()) continue;
    Log(LogLevel::kWarning, "a task's network may not be undone when the task stops",
        {{"task", task.id}, {"error", adopted.message()}});
  }
}

CgroupSetup FindCgroups(const DockerInfo& engine) {
  CgroupSetup setup = FindCgroupSetup(engine, ThisCgroupHost());
  if (!setup.can_make_cgroups()) {
    Log(LogLevel::kInfo, "each container of a task gets a fixed part of the task's CPU and memory",
        {{"reason", setup.obstacle}});
  }
  return setup;
}

absl::StatusOr<std::string> GuardBridge(const HostOptions& options, DockerClient& engine,
                                        const std::stop_token& stop) {
  const std::string bridge =
      options.allow_instance_metadata ? "" : engine.BridgeInterface(stop).value_or("");
  if (bridge.empty()) return "";
  const absl::Status guarded =
      if_nametoindex(bridge.c_str()) == 0
          ? absl::FailedPreconditionError("the agent is not on the engine's network")
          : GuardCloudMetadata(bridge, stop);
  if (guarded.ok()) return bridge;
  if (stop.stop_requested()) return "";
  if (RunsOnEc2()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "containers could take this EC2 instance's role, because its metadata cannot be blocked: ",
        guarded.message(),
        ". Run the agent as root on the host's network with nftables installed, or give "
        "--allow-instance-metadata"));
  }
  Log(LogLevel::kInfo, "containers are not kept from a cloud's metadata service",
      {{"reason", guarded.message()}});
  return "";
}

}  // namespace berth::agent
