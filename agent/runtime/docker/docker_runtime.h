#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/core/runtime.h"
#include "agent/host/worker_pool.h"
#include "agent/images/image_puller.h"
#include "agent/runtime/docker/docker_sandbox.h"
#include "agent/runtime/docker/engine_watch.h"
#include "agent/runtime/docker/operations.h"

namespace berth::agent {

// Runs containers on Docker. An event only says which container to inspect again, and all are
// inspected whenever the event stream has been interrupted, so a lost event does no harm. Use it
// only on the agent's thread. Sandboxes must not outlive their runtime.
class DockerRuntime final : public Runtime {
 public:
  class Observer {
   public:
    // These two say whether Docker is reachable, once at the start and then at each change.
    virtual void OnEngineUp(const std::string& version) = 0;
    virtual void OnEngineDown(const absl::Status& why) = 0;
    // Docker has answered nothing for kEngineSilenceLimit, because it hangs or is not reachable, or
    // its containerd has hung for kEngineOutageLimit. An empty `problem` means that both answer.
    virtual void OnEngineProblem(const std::string& /*problem*/) {}
    // A task has ended without Docker, so that it can be run elsewhere.
    virtual void OnTaskAbandoned() {}
    // Returns the address that the host advertises, or an empty string.
    virtual std::string HostAddress() { return ""; }
    // Returns the ARN of the host's instance, which is known before any task is assigned.
    virtual std::string InstanceArn() = 0;

   protected:
    ~Observer() = default;
  };

  DockerRuntime(WorkerPool& workers, DockerServices& docker, ImageServices& images,
                Firewall& firewall, Observer& observer);

  std::unique_ptr<Sandbox> Open(std::shared_ptr<const TaskSpec> spec,
                                Sandbox::Observer& observer) override;
  std::unique_ptr<VolumeWatch> WatchVolumes(const v1::VolumeList& list,
                                            const VolumeWatch::OnReport& on_report) override;
  std::vector<GpuReading> GpuReadings() const override { return shared_.usage.gpus(); }
  void Prefetch(const v1::Prefetch& request, const std::function<void()>& done) override;

 private:
  EngineWatch::Callbacks EngineCallbacks(Observer& observer);
  EngineWatch::Callbacks ContainerdCallbacks(Observer& observer);
  void ReportProblem(Observer& observer);
  void NoteOutage() const;
  void FollowEngine(Observer& observer);
  void OnEvent(const DockerEvent& event);
  void RefreshAll();

  DockerSandbox::Shared shared_;
  std::map<std::string, std::vector<ImagePuller::Ticket>> prefetches_;  // By service.
  bool engine_is_silent_ = false;
  bool containerd_hangs_ = false;
  std::string reported_problem_;
  uint64_t containerd_answers_ = 0;
  EngineWatch engine_watch_;
  EngineWatch containerd_watch_;
  Timer sweep_;
  BackgroundWork background_;
};

}  // namespace berth::agent
