#include "tests/sim/replicas.h"

#include <algorithm>

#include "tests/sim/server.h"

namespace berth::sim {
namespace {

constexpr absl::Duration kLease = absl::Seconds(3);
// The lag is long so that a follower is often behind when it has to take the lead.
constexpr absl::Duration kLongestLag = absl::Seconds(10);
constexpr absl::Duration kLongestRetry = absl::Milliseconds(500);
constexpr char kLeaderKey[] = "/berth/leader";

}  // namespace

Replicas::Replicas(Stage& stage, Server& server)
    : stage_(stage),
      server_(server),
      odds_(stage.dice.OneOf({15, 60, 200})),
      max_log_bytes_(stage.dice.OneOf({24, 64, 1024}) << 10),
      max_part_bytes_(stage.dice.OneOf<size_t>({400, 2000, EtcdLog::kMaxPartBytes})),
      longest_election_(absl::Milliseconds(stage.dice.OneOf({1, 300}))) {
  for (const char* name : {"server-a", "server-b", "server-c"})
    nodes_.emplace_back(log_, name, clock_);
  etcd_.fate = [this] { return ChooseFate(); };
  etcd_.tamper = stage.options.sabotage.etcd;
  etcd_.on_change = [this] {
    const bool led = etcd_.contents.keys.contains(kLeaderKey);
    for (Node& node : nodes_) {
      if (!led || node.step_at == absl::InfiniteDuration())
        StepWithin(node, led ? kLongestLag : longest_election_);
    }
  };
}

void Replicas::Start() {
  for (Node& node : nodes_) StepWithin(node, longest_election_);
}

Replicas::Node& Replicas::NodeOf(int life) { return *std::ranges::find(nodes_, life, &Node::life); }

FakeEtcd::Fate Replicas::ChooseFate() {
  using enum FakeEtcd::Fate;
  if (cut_off() || stage_.Strikes(Fault::kEtcdCallLost, "etcd", odds_)) return kLost;
  if (stage_.Strikes(Fault::kEtcdAnswerLost, "etcd", odds_)) return kUnanswered;
  if (stage_.Strikes(Fault::kEtcdCallRepeated, "etcd", odds_)) return kRepeated;
  if (!stage_.Strikes(Fault::kEtcdCallLate, "etcd", odds_)) return kAnswered;
  stage_.After(stage_.dice.UpTo(absl::Milliseconds(stage_.dice.OneOf({10, 4000, 60'000}))), [this] {
    if (etcd_.late_calls() == 0) return;
    stage_.Note("etcd", "a late call arrives");
    etcd_.DeliverLate(etcd_.late_calls() - 1);
  });
  return kLate;
}

bool Replicas::KeepTrying() {
  if (etcd_.late_calls() > 0 && stage_.dice.OneIn(3)) etcd_.DeliverLate();
  return !cut_off() && !stage_.dice.OneIn(6);
}

void Replicas::StepWithin(Node& node, absl::Duration most) {
  const absl::Duration at = std::max({stage_.elapsed() + stage_.dice.UpTo(most), node.frozen_until,
                                      node.deaf_until, outage_until_});
  if (node.down || at >= node.step_at) return;
  node.step_at = at;
  node.step.Set(at - stage_.elapsed(), [this, &node] {
    node.step_at = absl::InfiniteDuration();
    Step(node);
  });
}

void Replicas::Step(Node& node) {
  if (stage_.elapsed() < std::max({node.frozen_until, node.deaf_until, outage_until_}))
    return StepWithin(node, kLongestRetry);
  LogMember& member = node.member;
  if (member.lease() != 0 && absl::IsNotFound(etcd_.Renew(member.lease()))) StepDown(node);
  const absl::StatusOr<Replica::Progress> progress = member.Step(stage_.dice.Seed());
  const absl::Status status = progress.ok() ? Act(node, *progress) : progress.status();
  if (status.ok()) return;
  if (absl::IsUnavailable(status)) return StepWithin(node, kLongestRetry);
  stage_.Abandon(Promise::kDurability, absl::StrCat(member.name(), " stops: ", status.message()));
}

// Takes the node's next step. Returns UNAVAILABLE if the node has more to do.
absl::Status Replicas::Act(Node& node, Replica::Progress progress) {
  if (FencedStore* leadership = node.member.leadership()) {
    const uint64_t before = leadership->log_bytes();
    absl::Status status = leadership->trimmer().Step();
    if (leadership->log_bytes() < before) stage_.See(Sight::kLogTrimmed);
    if (!absl::IsAborted(status)) return status;
    StepDown(node);
    return absl::UnavailableError(status.message());
  }
  if (progress == Replica::kNeedsCheckpoint) return CopyCheckpoint(node);
  if (progress == Replica::kBehind) return absl::UnavailableError("it is behind");
  return node.member.survey().leader.empty() ? Campaign(node) : absl::OkStatus();
}

absl::Status Replicas::CopyCheckpoint(Node& node) {
  Node& peer = stage_.dice.Among(nodes_);
  if (!peer.down && peer.member.position().index() > node.member.position().index()) {
    stage_.See(Sight::kCheckpointCopied);
    stage_.Note(node.member.name(), "copies the store of ", peer.member.name());
    node.member.Replace(peer.member.disk());
  }
  return absl::UnavailableError("it has yet to follow");
}

absl::Status Replicas::Campaign(Node& node) {
  LogMember& member = node.member;
  node.term = stage_.dice.Seed();
  const absl::StatusOr<bool> won = member.Campaign(
      {node.term, max_log_bytes_, max_part_bytes_, [this] { return KeepTrying(); }});
  if (!won.ok()) StepDown(node);
  if (!won.ok() || !*won) return won.status();
  stage_.Note(member.name(), "leads, from entry ", member.position().index());
  if (last_leader_ != nullptr && last_leader_ != &node) stage_.See(Sight::kLeaderChanged);
  last_leader_ = &node;
  server_.Begin(*member.leadership(), member.disk());
  node.life = server_.life();
  return absl::OkStatus();
}

void Replicas::StepDown(Node& node) {
  if (node.life != 0) stage_.Note(node.member.name(), "no longer leads");
  server_.End(std::exchange(node.life, 0));
  node.deaf_until = absl::ZeroDuration();
  LetLeaseRunOut(node);
  node.member.Resign();
}

void Replicas::LetLeaseRunOut(const Node& node) {
  stage_.After(kLease, [this, lease = node.member.lease()] { etcd_.Expire(lease); });
}

// Ends a lease that was not renewed in time. Both etcd and the node's own clock can tell that.
void Replicas::Lapse(const Node& node) {
  stage_.Note(node.member.name(), "its lease runs out");
  etcd_.Expire(node.member.lease());
  server_.Silence(node.life);
}

void Replicas::Kill(Node& node, absl::Duration downtime) {
  LetLeaseRunOut(node);
  node.member.Restart();
  node.step.Cancel();
  node.step_at = absl::InfiniteDuration();
  node.frozen_until = node.deaf_until = absl::ZeroDuration();
  node.life = 0;
  node.down = true;
  stage_.After(downtime, [this, &node] {
    stage_.Note(node.member.name(), "starts");
    node.down = false;
    StepWithin(node, kLongestRetry);
  });
}

bool Replicas::HasRoom(int life) {
  if (!NodeOf(life).member.leadership()->full()) return true;
  stage_.See(Sight::kLogFull);
  for (Node& node : nodes_) StepWithin(node, kLongestRetry);
  return false;
}

void Replicas::OnCrash(int life, absl::Duration downtime) { Kill(NodeOf(life), downtime); }

void Replicas::OnFreeze(int life, absl::Duration duration) {
  Node& node = NodeOf(life);
  node.frozen_until = stage_.elapsed() + duration;
  stage_.After(kLease, [this, &node] {
    if (stage_.elapsed() < node.frozen_until) Lapse(node);
  });
}

void Replicas::OnWriteFailed(int life, const absl::Status& status) {
  Node& node = NodeOf(life);
  stage_.Note(node.member.name(), "cannot write: ", status.message());
  etcd_.script = {FakeEtcd::Fate::kAnswered};
  const LogPosition head = log_.Survey().value().head;
  if (head.term() == node.term && head.index() > node.member.position().index())
    stage_.See(Sight::kCommittedUnawares);
  const bool deposed = !etcd_.contents.leases.contains(node.member.lease());
  stage_.See(deposed ? Sight::kDeposedLeaderWrote : Sight::kWriteGivenUp);
  StepDown(node);
  StepWithin(node, kLongestRetry);
}

void Replicas::Disturb(Fault fault, absl::Duration duration) {
  if (fault == Fault::kEtcdOutage) {
    stage_.Strikes(fault, "etcd");
    outage_until_ = std::max(outage_until_, stage_.elapsed() + duration);
    stage_.After(kLease, [this] {
      for (const Node& node : nodes_) {
        if (cut_off()) Lapse(node);
      }
    });
  } else if (fault != Fault::kLeaderDeposed) {
    DisturbFollower(fault, duration);
  } else if (server_.up()) {
    Node& leader = NodeOf(server_.life());
    stage_.Strikes(fault, leader.member.name());
    leader.deaf_until = stage_.elapsed() + duration;
    etcd_.Expire(leader.member.lease());
  }
}

// A store that holds the only copy of an entry is never wiped, since the log may have been trimmed
// past that entry.
void Replicas::DisturbFollower(Fault fault, absl::Duration downtime) {
  Node& victim = stage_.dice.Among(nodes_);
  const auto as_far = std::ranges::count_if(nodes_, [&](const Node& node) {
    return node.member.position().index() >= victim.member.position().index();
  });
  if (victim.down || victim.life != 0 || (fault == Fault::kFollowerRebuilt && as_far == 1)) return;
  stage_.Strikes(fault, victim.member.name());
  if (fault == Fault::kFollowerRebuilt) victim.member.Replace(MemoryDisk());
  Kill(victim, downtime);
}

bool Replicas::quiet() const {
  return !cut_off() && std::ranges::all_of(nodes_, [](const Node& node) {
    return !node.down && node.step_at == absl::InfiniteDuration();
  });
}

void Replicas::Audit() {
  const LogMember& leader = NodeOf(server_.life()).member;
  for (const Node& node : nodes_) {
    const LogMember& member = node.member;
    if (&member == &leader) continue;
    if (member.position().index() != leader.position().index()) {
      if (quiet()) stage_.Breach(Promise::kConvergence, member.name(), " does not catch up");
      continue;
    }
    stage_.See(Sight::kReplicaCompared);
    if (member.Records() != leader.Records())
      stage_.Breach(Promise::kDurability, "the store of ", member.name(), " is not the leader's");
  }
}

}  // namespace berth::sim
