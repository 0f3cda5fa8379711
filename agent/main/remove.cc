#include "agent/main/remove.h"

#include <filesystem>
#include <system_error>

#include "agent/firelens/router_folder.h"
#include "agent/host/state_folder.h"
#include "agent/images/cleanup.h"
#include "agent/limits/task_cgroup.h"
#include "agent/network/host_firewall.h"
#include "agent/network/host_routing.h"
#include "agent/runtime/docker/operations.h"
#include "agent/runtime/docker/pause_image.h"
#include "base/status.h"

namespace berth::agent {
namespace {

namespace fs = std::filesystem;

// An agent whose first start failed has no instance. The label then matches nothing.
absl::StatusOr<std::string> LabelOfInstance(const HostOptions& options) {
  if (std::error_code ignored; !fs::exists(fs::path(options.state_dir) / "instance", ignored))
    return InstanceLabel({.instance_id = "none"});
  ASSIGN_OR_RETURN(const v1::SavedInstance instance,
                   StateFolder::PeekAtInstance(options.state_dir));
  return InstanceLabel({.instance_id = instance.instance_id()});
}

absl::Status RemoveTasks(const HostOptions& options, const StateFolder& folder,
                         DockerClient& engine) {
  ASSIGN_OR_RETURN(const std::string label, LabelOfInstance(options));
  ASSIGN_OR_RETURN(const auto containers, engine.ListContainers(label, /*only_running=*/false, {}));
  for (const std::string& id : containers)
    RETURN_IF_ERROR(IgnoreNotFound(engine.RemoveContainer(id, {})));
  ASSIGN_OR_RETURN(const auto volumes, engine.ListVolumes(label, {}));
  for (const std::string& name : volumes)
    RETURN_IF_ERROR(IgnoreNotFound(engine.RemoveVolume(name, {})));

  ASSIGN_OR_RETURN(const DockerInfo info, engine.Describe({}));
  const CgroupSetup cgroups = FindCgroupSetup(info, ThisCgroupHost());
  TaskNetwork network(options.network, folder.NetworksPath());
  for (const std::string& task_id : StateFolder::TaskIdsIn(options.state_dir)) {
    network.Detach(task_id, /*pid=*/0, {});
    RETURN_IF_ERROR(RemoveTaskCgroup(cgroups, task_id, {}));
    RETURN_IF_ERROR(RouterFolder(folder.RoutersPath(), task_id).Remove());
  }
  return absl::OkStatus();
}

absl::Status RemovePulledImages(const HostOptions& options, const StateFolder& folder,
                                DockerClient& engine) {
  ASSIGN_OR_RETURN(const std::string key, folder.LocalKey());
  ASSIGN_OR_RETURN(const auto ledger, ImageLedger::Load(folder.ImagesPath(), key));
  ImageServices images{.engine = engine, .ledger = *ledger, .options = options.images};
  return RemoveUnusedImages(images, [] { return true; }, {});
}

}  // namespace

absl::StatusOr<int> CountRunningContainers(const HostOptions& options) {
  ASSIGN_OR_RETURN(const std::string label, LabelOfInstance(options));
  DockerClient engine(options.docker_socket);
  ASSIGN_OR_RETURN(const auto running, engine.ListContainers(label, /*only_running=*/true, {}));
  return static_cast<int>(running.size());
}

absl::Status RemoveAgentFromHost(const HostOptions& options) {
  ASSIGN_OR_RETURN(const std::unique_ptr<StateFolder> folder,
                   StateFolder::Open(options.state_dir, [](const auto& /*callback*/) {}));
  DockerClient engine(options.docker_socket);
  RETURN_IF_ERROR(RemoveTasks(options, *folder, engine));
  RETURN_IF_ERROR(RemovePulledImages(options, *folder, engine));

  ASSIGN_OR_RETURN(const auto of_others,
                   engine.ListLabelled("berth.instance", /*only_running=*/false, {}));
  RETURN_IF_ERROR(RemoveFirewall(FirewallSettingsFor(options, "").table, of_others.empty(), {}));
  if (of_others.empty()) {
    RETURN_IF_ERROR(RemoveSubnets({}));
    RETURN_IF_ERROR(IgnoreNotFound(engine.RemoveImage(kPauseImage, {})));
  }
  return folder->Delete();
}

}  // namespace berth::agent
