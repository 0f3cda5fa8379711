#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "agent/core/runtime.h"
#include "agent/firelens/router_folder.h"
#include "agent/host/worker_pool.h"
#include "agent/images/image_puller.h"
#include "agent/limits/storage_monitor.h"
#include "agent/network/firewall.h"
#include "agent/runtime/docker/operations.h"
#include "agent/usage/usage_monitor.h"

namespace berth::agent {

// One task's containers on Docker. Use it only on the agent's thread.
class DockerSandbox final : public Sandbox,
                            private StorageMonitor::Subject,
                            private UsageMonitor::Subject {
 public:
  struct Watched {
    DockerSandbox* sandbox = nullptr;
    int index = 0;
  };

  // What the sandboxes of a host share. It must outlive them.
  struct Shared {
    WorkerPool& workers;
    DockerServices& docker;
    Firewall& firewall;
    ImagePuller puller;
    StorageMonitor storage;
    UsageMonitor usage;
    std::function<std::string()> host_address;
    std::function<std::string()> instance_arn;
    std::function<void()> on_abandoned;
    std::set<DockerSandbox*> sandboxes;
    std::map<std::string, Watched> watched;  // By container id, until the task is removed.
  };

  DockerSandbox(Shared& shared, std::shared_ptr<const TaskSpec> spec, Observer& observer);
  ~DockerSandbox() override;

  void Prepare() override;
  void Resume() override;
  void Pull(int index, const v1::ImagePin* pin) override;
  void Create(int index) override;
  void Adopt(int index, const std::string& runtime_id) override;
  void Start(int index, int64_t last_started_at) override;
  void Stop(int index, absl::Duration grace) override;
  void Release() override;
  void Abandon() override;
  void Remove() override;
  std::unique_ptr<OutputReader> ReadOutput(int index, const std::string& runtime_id,
                                           const OutputRequest& request,
                                           std::function<void()> on_ready) override;
  std::unique_ptr<Process> Exec(const std::string& runtime_id, const ::berth::v1::ExecStart& start,
                                const std::function<void()>& on_ready) override;

  // Inspects the container. Only one inspection runs at a time, so that results stay in order.
  void Refresh(int index);
  // Records an OOM event. Docker does not always set OOMKilled when the kill and the exit come
  // close together.
  void NoteOutOfMemory(int index);
  void NoteEngineOutage() { observer_.OnEngineOutage(); }
  bool released() const { return released_; }

 private:
  class Probing;
  struct Container;

  TaskStorage Storage() const override;
  void OnMeasured(int64_t bytes) override;
  MeasuredTask ToMeasure() const override;
  void OnReading(UsageReading reading) override;

  template <typename Step, typename Done>
  void Run(Step step, Done done);
  void Keep(int index, const std::string& image);
  std::vector<int32_t> PortsToAvoid(int index) const;
  void Watch(int index, const std::string& id);
  RouterFolder FolderOfRouter() const;
  void OnInspected(int index, ContainerInspection inspection);
  void FollowRun(int index, const ContainerInspection& inspection);
  void StopRevived(int index);
  void MarkReleased();
  void OnPartPrepared(const absl::Status& result);
  void OnNetworkGone();

  Shared& shared_;
  const std::shared_ptr<const TaskSpec> spec_;
  Observer& observer_;
  std::vector<Container> containers_;
  bool released_ = false;
  std::unique_ptr<Firewall::Entry> filter_;
  int parts_to_prepare_ = 0;
  absl::Status prepared_;
  bool may_have_late_requests_ = false;  // It was abandoned, and has not been cleaned up since.
  std::unique_ptr<BackgroundWork> router_link_;  // Follows the FireLens router's socket.
  std::unique_ptr<BackgroundWork> background_;   // Replacing it cancels every pending call.
};

}  // namespace berth::agent
