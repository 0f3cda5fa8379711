#pragma once

#include <map>
#include <memory>
#include <string>

#include "agent/core/runtime.h"
#include "agent/host/worker_pool.h"
#include "agent/images/image_puller.h"
#include "agent/runtime/docker/operations.h"

namespace berth::agent {

// Runs containers on Docker. An event only says which container to inspect again, and all are
// inspected whenever the event stream has been interrupted, so a lost event does no harm. Use it
// only on the agent's thread. Sandboxes must not outlive their runtime.
class DockerRuntime final : public Runtime {
 public:
  // Is told whether Docker is reachable, once at the start and then at each change.
  class Observer {
   public:
    virtual void OnEngineUp(const std::string& version) = 0;
    virtual void OnEngineDown(const absl::Status& why) = 0;

   protected:
    ~Observer() = default;
  };

  DockerRuntime(WorkerPool& workers, DockerServices& docker, ImageServices& images,
                Observer& observer);

  std::unique_ptr<Sandbox> Open(std::shared_ptr<const TaskSpec> spec,
                                Sandbox::Observer& observer) override;

 private:
  class DockerSandbox;
  struct Watched {
    DockerSandbox* sandbox = nullptr;
    int index = 0;
  };

  void FollowEngine(Observer& observer);
  void OnEvent(const DockerEvent& event);
  void RefreshAll();

  WorkerPool& workers_;
  DockerServices& docker_;
  ImagePuller puller_;
  std::map<std::string, Watched> watched_;  // By container id, until the task is removed.
  Timer sweep_;
  BackgroundWork background_;
};

}  // namespace berth::agent
