#pragma once

#include <deque>
#include <string>

#include "tests/sim/context.h"
#include "tests/support/fake_etcd.h"
#include "tests/support/log_member.h"

namespace berth::sim {

class Server;

// Three servers on a fake etcd. Each has a real Replica, and a real FencedStore while it leads. To
// keep a seed cheap, they read etcd only after it has changed, and a lease lasts until a fault ends
// it.
class Replicas {
 public:
  Replicas(Context& context, Server& server);

  void Start();
  // Injects a fault that needs several servers. Faults in single etcd calls come from ChooseFate.
  void InjectFault(Fault fault, absl::Duration duration);

  // These concern the server that runs this incarnation. OnWriteFailed ends the incarnation.
  bool HasRoom(int incarnation);
  void OnCrash(int incarnation, absl::Duration downtime);
  void OnFreeze(int incarnation, absl::Duration duration);
  void OnWriteFailed(int incarnation, const absl::Status& status);

  // Returns whether every server is running and has nothing to do.
  bool quiet() const;
  // Checks that stores at the same position are equal, and that all have caught up once quiet().
  void Audit();

 private:
  struct Node {
    Node(const EtcdLog& log, std::string name, agent::Clock& clock)
        : member(log, std::move(name)), step(clock) {}

    LogMember member;
    agent::Timer step;
    absl::Duration step_at = absl::InfiniteDuration();
    absl::Duration frozen_until;
    // Until then the server does not read etcd, but its engine keeps running.
    absl::Duration ignores_etcd_until;
    int incarnation = 0;  // The incarnation of its engine, or 0 while it has none.
    uint64_t term = 0;
    bool down = false;
  };

  Node& NodeOf(int incarnation);
  bool cut_off() const { return context_.elapsed() < outage_until_; }
  FakeEtcd::Fate ChooseFate();
  bool KeepTrying();

  void StepWithin(Node& node, absl::Duration most);
  void Step(Node& node);
  absl::Status Act(Node& node, Replica::Progress progress);
  absl::Status CopyCheckpoint(Node& node);
  absl::Status Campaign(Node& node);
  void StepDown(Node& node);
  void LetLeaseRunOut(const Node& node);
  void ExpireLease(const Node& node);
  void Kill(Node& node, absl::Duration downtime);
  void InjectFollowerFault(Fault fault, absl::Duration downtime);

  Context& context_;
  Server& server_;
  WallClock clock_{context_};
  const size_t odds_;  // Each fault hits about one call in this many.
  const uint64_t max_log_bytes_;
  const size_t max_part_bytes_;
  const absl::Duration longest_election_;
  FakeEtcd etcd_;
  const EtcdLog log_{etcd_, "/berth/"};
  std::deque<Node> nodes_;
  const Node* last_leader_ = nullptr;
  absl::Duration outage_until_;
};

}  // namespace berth::sim
