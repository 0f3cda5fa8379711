#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "berth/agent/v1/messages.pb.h"
#include "server/rpc/stream.h"

namespace berth {

class World;

struct HostSpec {
  int32_t cpu = 2048;
  int32_t memory_mib = 4096;
  int32_t gpus = 0;
  int32_t enis = 2;
  std::string zone = "a";
  std::map<std::string, std::string> attributes;
  std::string cluster = "default";
};

// The hosts of the scenarios.
inline const HostSpec kS;
inline const HostSpec kG1{.cpu = 4096, .memory_mib = 15700, .gpus = 1};
inline const HostSpec kG8{.cpu = 65536, .memory_mib = 500000, .gpus = 8};

// Records what the server sends on a stream.
struct RecordingPeer : StreamPeer {
  void Send(const google::protobuf::Message& message) override;
  void Close(const absl::Status& status) override { closed = status; }

  std::vector<std::string> received;
  std::optional<absl::Status> closed;
};

// A scripted agent. The first container's environment says how a task behaves, in seconds:
//
//   START   until it runs (0)              RUN      until it exits, with the code in EXIT (never)
//   STOP    from the order to its end (0)  HEALTHY  until its health check passes (0)
//   ANSWER  from its start until it answers its probes (0), or "never"
//   HANG    from its start until it stops answering them (never)
//
// These variables are not times:
//
//   FAIL            The task fails to start. The value "anywhere" sets cannot_start_anywhere,
//                   "engine" gives the cause ENGINE_UNAVAILABLE, and "pull" sets pull_failed
//   CACHED          The task starts with image_from_cache
//   FAIL_REASON     The agent's words for that failure
//   LAST_LINE       The last line of a task that exits with a code other than 0
//   HEALTH_OUTPUT   What the health check prints when it fails
//
// So `host.environment["FAIL"] = "1"` makes a host that fails every start.
class Host {
 public:
  Host(World& world, const HostSpec& spec, int number);

  const std::string& id() const { return hello.instance_id(); }
  const std::string& name() const { return hello.host_id(); }

  void Connect();
  // Closes the link. Tasks go on, and what they do is reported when it is back.
  void Disconnect();
  // Closes the link for good.
  void PowerOff();
  // Keeps the link open, but sends and hears nothing.
  void GoSilent() { silent_ = true; }
  void EndSilence() { silent_ = false; }
  bool connected() const { return peer_ != nullptr; }
  // Returns the commit in the latest message, which may be the echo of a heartbeat.
  uint64_t last_commit() const { return last_commit_; }

  void Exit(const std::string& task, int32_t code, const std::string& reason = "");
  // Reports that the task has stopped, with no cause.
  void Drop(const std::string& task) { Advance(task, agent::v1::PHASE_STOPPED); }
  void SetHealth(const std::string& task, bool healthy);
  // Reports that the task's probed ports answer, or that they have stopped answering.
  void SetAnswering(const std::string& task, bool answering);
  // Reports why the container engine cannot be used, or with an empty text that it works again.
  void SetEngineProblem(const std::string& problem);
  void FailGpu(int index, const std::string& reason);
  // Sends any message on the present link. Connect sends `hello`, which a test may change first.
  void Send(agent::v1::AgentMessage message);
  // What its agent would list: every task that it was ever assigned.
  std::vector<agent::v1::HeldTask> Inventory() const;
  void SendInventory(const std::vector<agent::v1::HeldTask>& tasks);

  // Whether it has the task, and that has not stopped.
  bool Runs(const std::string& task) const;
  // When it was told to stop the task; InfiniteFuture if it has not been.
  absl::Time StopOrderedAt(const std::string& task) const;
  // Returns the first assignment of the task that it heard, and the definition which that named.
  const agent::v1::Assignment& AssignmentOf(const std::string& task) const;
  const v1::TaskDefinition& DefinitionOf(const std::string& task) const;
  int starts() const { return static_cast<int>(tasks_.size()); }

  // Acts on what the server has sent, and returns whether there was any.
  bool Poll();

  agent::v1::Hello hello;
  agent::v1::Heartbeat heartbeat;         // What each of its heartbeats carries.
  std::optional<v1::UsageSummary> usage;  // What each task that stops here has used.
  bool answers_inventory_requests = true;
  bool asks_for_more = true;  // Whether it asks for the next piece of its assignments.
  bool has_devices = true;    // Without them, a task that maps a device fails to start.
  bool runs_probes = true;    // An agent of release 0.1.0 does not.
  // The digest that each image name has here. An image that is named by its digest reports that.
  std::map<std::string, std::string> digests;
  // If this is set, it gets each message but a heartbeat before the host acts on it.
  std::function<void(const agent::v1::ServerMessage&)> on_message;
  std::vector<agent::v1::ServerMessage> heard;
  // Variables that replace those of the definitions, for tasks on this host.
  std::map<std::string, std::string> environment;

 private:
  struct Running {
    agent::v1::TaskStatus status;
    std::map<std::string, std::string> environment;
    agent::v1::Assignment assignment;
    v1::TaskDefinition definition;
    absl::Time stop_ordered_at = absl::InfiniteFuture();
  };

  void Heartbeat(const std::shared_ptr<RecordingPeer>& peer, absl::Duration interval);
  void Assign(const agent::v1::Assignments& assignments);
  void Accept(const agent::v1::Assignment& assignment, const v1::TaskDefinition& definition);
  void Start(const std::string& id);
  void FailToStart(const std::string& id);
  std::string DigestOf(const std::string& image) const;
  void SetProbeState(Running& task, agent::v1::ProbeState state);
  void After(const std::string& task, const std::string& variable, std::function<void()> action);
  void Advance(const std::string& task, agent::v1::Phase phase);
  void Report(const agent::v1::TaskStatus& status);

  World& world_;
  std::shared_ptr<RecordingPeer> peer_;
  uint64_t generation_ = 0;
  uint64_t last_commit_ = 0;
  bool silent_ = false;
  bool off_ = false;
  std::map<std::string, Running> tasks_;
};

}  // namespace berth
