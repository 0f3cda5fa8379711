#pragma once

#include <map>
#include <memory>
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
//   FAIL    if set, it fails to start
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
  bool connected() const { return peer_ != nullptr; }

  void Exit(const std::string& task, int32_t code, const std::string& reason = "");
  void SetHealth(const std::string& task, bool healthy);
  void FailGpu(int index, const std::string& reason);
  void Send(agent::v1::AgentMessage message);
  // What its agent would list: every task that it was ever assigned.
  std::vector<agent::v1::HeldTask> Inventory() const;
  void SendInventory(const std::vector<agent::v1::HeldTask>& tasks);

  // Whether it has the task, and that has not stopped.
  bool Runs(const std::string& task) const;
  // When it was told to stop the task; InfiniteFuture if it has not been.
  absl::Time StopOrderedAt(const std::string& task) const;
  int starts() const { return static_cast<int>(tasks_.size()); }

  // Acts on what the server has sent, and returns whether there was any.
  bool Poll();

  agent::v1::Hello hello;
  bool answers_inventory_requests = true;
  std::vector<agent::v1::ServerMessage> heard;
  // Variables that replace those of the definitions, for tasks on this host.
  std::map<std::string, std::string> environment;

 private:
  struct Running {
    agent::v1::TaskStatus status;
    std::map<std::string, std::string> environment;
    google::protobuf::RepeatedPtrField<v1::PortMapping> ports;
    absl::Time stop_ordered_at = absl::InfiniteFuture();
  };

  void Heartbeat(const std::shared_ptr<RecordingPeer>& peer, absl::Duration interval);
  void Assign(const agent::v1::Assignments& assignments);
  void Start(const std::string& id, const v1::TaskDefinition& definition);
  void After(const std::string& task, const std::string& variable, std::function<void()> action);
  void Advance(const std::string& task, agent::v1::Phase phase);
  void Report(const agent::v1::TaskStatus& status);

  World& world_;
  std::shared_ptr<RecordingPeer> peer_;
  uint64_t generation_ = 0;
  bool silent_ = false;
  bool off_ = false;
  std::map<std::string, Running> tasks_;
};

}  // namespace berth
