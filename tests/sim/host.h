#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "agent/core/agent.h"
#include "agent/core/identity.h"
#include "model/ids.h"
#include "tests/agent/fakes.h"
#include "tests/sim/firewall_copy.h"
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
  std::string firmware_id;  // Some hypervisors give a clone its original's.
};

// A machine with the real agent on it, which is started again whenever it exits. Its containers
// outlive the agent but not a reboot, and their environment says what they do, in seconds:
//
//   RUN      until it exits, with the code in EXIT (never)     STOP  from the signal to its end (0)
//   HEALTHY  until its health check passes (0)
//   ANSWER   until its port answers, or -1 for never. Only a task that takes traffic has it
class Host final : private agent::Agent::Observer {
 public:
  // A container that has been started on this host. Every task has exactly one.
  struct Container {
    std::string name;
    InstanceId instance;
    bool daemon = false;
    bool finite = false;
  };

  // A host with an `original` starts with a copy of that host's state folder.
  Host(Context& context, Server& server, std::string name, Hardware hardware, const Host* original);

  const std::string& name() const { return name_; }
  const Hardware& hardware() const { return hardware_; }
  bool gone() const { return gone_; }
  // Returns the id with which the host's agent registers, or zero if it has none.
  InstanceId instance() const {
    return InstanceId::Parse(store_.instance.instance_id()).value_or(InstanceId());
  }
  bool HasBeen(InstanceId instance) const { return instances_.contains(instance); }
  // Returns whether the host can start containers now, and whether it always could.
  bool sound() const { return !broken_ && !hung_; }
  bool always_sound() const { return !was_broken_ && !was_hung_; }
  bool may_drop_outcomes() const { return ledger_size_ == 1 || folders_ > 0; }
  bool was_hung() const { return was_hung_; }
  // Returns whether the engine hangs, and the agent has saved the id of the task's container, as it
  // does just before it asks for the start.
  bool IsHungWithContainerOf(TaskId task) const;
  // Returns why the agent's latest connection ended, or "" if it has been welcomed since.
  const std::string& complaint() const { return complaint_; }
  // Returns the running containers by task, and forgets those that have ended.
  const std::map<TaskId, Container>& Running();

  // These faults do nothing to a host that is gone.
  void RestartAgent(absl::Duration downtime);
  // Deletes the agent's state folder, and leaves the containers running.
  void WipeAgent(absl::Duration downtime);
  void Reboot(absl::Duration downtime, bool wipe);
  void PowerOff();
  void CrashContainer(TaskId task);
  // Makes a container that takes traffic stop answering for good.
  void MuteContainer(TaskId task);
  void MakeUnhealthy(TaskId task);
  void FailGpu(int index);
  void NotifyInterruption(absl::Duration notice);
  // These two last until Repair is called.
  void FailEveryStart();
  void HangEngine();
  void Repair();

  WallClock clock;
  HostHistory history;
  FirewallCopy firewall;
  Link link;
  std::function<void(const Execution&, bool again)> on_start;

 private:
  void OnWelcomed(const agent::v1::Welcome&) override;
  void OnFirewallUpdate(const agent::v1::FirewallUpdate& update) override {
    firewall.Apply(update);
  }
  void OnDisconnected(const absl::Status& why) override;
  void OnReported(const agent::v1::TaskStatus&) override {}
  void OnFinished(const absl::Status& result) override;

  // These are defined in host_agent.cc, with the Observer's methods.
  void StartAgent();
  void KillAgent();
  void EraseStateFolder();
  void Describe(agent::v1::Hello& hello) const;
  void LabelContainers();
  void WatchLeftovers(size_t reported);
  agent::Surroundings LookAround() const;

  void OnStart(const agent::TaskSpec& spec, const std::string& container);
  void EndContainer(TaskId task, int code);

  Context& context_;
  const std::string name_;
  const Hardware hardware_;
  const size_t ledger_size_ = context_.rng.OneOf<size_t>({1, 1000, 1000});
  agent::FakeStore store_{clock};
  agent::FakeRuntime runtime_{clock};
  std::map<TaskId, Container> containers_;
  std::set<InstanceId> instances_;
  std::map<std::string, agent::FoundTask> labels_;  // Keyed by the container's name.
  std::string complaint_;
  int boots_ = 0;
  int folders_ = 0;  // How many state folders the host has had before its present one.
  bool gone_ = false;
  bool broken_ = false;
  bool hung_ = false;
  bool was_broken_ = false;
  bool was_hung_ = false;
  agent::Timer supervisor_{clock};
  agent::Timer leftover_watch_{clock};
  agent::Timer firewall_watch_{clock};
  std::optional<agent::Agent> agent_;
};

}  // namespace berth::sim
