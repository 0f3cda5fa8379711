#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/core/agent.h"
#include "model/ids.h"
#include "tests/agent/fakes.h"
#include "tests/sim/link.h"

namespace berth::sim {

struct Hardware {
  int32_t cpu = 0;
  int32_t memory_mib = 0;
  int32_t gpus = 0;
  int32_t enis = 0;
  std::string zone;
  std::string rack;
  std::string join_token;
};

// A machine with the real agent on it, which is started again whenever it exits. Its containers
// outlive the agent but not a reboot, and their environment says what they do, in seconds:
//
//   RUN      until it exits, with the code in EXIT (never)     STOP  from the signal to its end (0)
//   HEALTHY  until its health check passes (0)
class Host final : private agent::Agent::Observer {
 public:
  // A container that has been started on this host. Every task has exactly one.
  struct Container {
    std::string name;
    InstanceId instance;
    bool daemon = false;
    bool finite = false;
  };

  Host(Context& context, Server& server, std::string name, Hardware hardware);

  const std::string& name() const { return name_; }
  const Hardware& hardware() const { return hardware_; }
  bool gone() const { return gone_; }
  // Returns the id with which the host's agent registers, or zero if it has none.
  InstanceId instance() const {
    return InstanceId::Parse(store_.instance.instance_id()).value_or(InstanceId());
  }
  // Returns the running containers by task, and forgets those that have ended.
  const std::map<TaskId, Container>& Running();

  // These faults do nothing to a host that is gone.
  void RestartAgent(absl::Duration downtime);
  void Reboot(absl::Duration downtime, bool wipe);
  void PowerOff();
  void CrashContainer(const Container& container) { runtime_.Exit(container.name, 1); }
  void MakeUnhealthy(const Container& container);
  void FailGpu(int index);
  void NotifyInterruption(absl::Duration notice);

  WallClock clock;
  Link link;
  std::function<void(TaskId)> on_start;

 private:
  void OnWelcomed(const agent::v1::Welcome&) override {}
  void OnDisconnected(const absl::Status& why) override;
  void OnReported(const agent::v1::TaskStatus&) override {}
  void OnFinished(const absl::Status& result) override;

  void StartAgent();
  void KillAgent();
  void Describe(agent::v1::Hello& hello) const;
  void OnStart(const agent::TaskSpec& spec, const std::string& container);

  Context& context_;
  const std::string name_;
  const Hardware hardware_;
  agent::FakeStore store_{clock};
  agent::FakeRuntime runtime_{clock};
  std::map<TaskId, Container> containers_;
  int boots_ = 0;
  bool gone_ = false;
  agent::Timer supervisor_{clock};
  std::optional<agent::Agent> agent_;
};

// All the hosts of a run, including those that are gone.
class Fleet {
 public:
  Fleet(Context& context, Server& server) : context_(context), server_(server) {}

  Host& Add(const std::string& name, const Hardware& hardware);
  // Returns the latest host with this name, or null if there has never been one.
  Host* Find(absl::string_view name);
  // Returns the hosts that are not gone.
  std::vector<Host*> Present();

  std::function<void(TaskId)> on_start;

 private:
  Context& context_;
  Server& server_;
  std::deque<Host> hosts_;
};

}  // namespace berth::sim
