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

Replicas::Replicas(Context& context, Server& server)
    : context_(context),
      server_(server),
      odds_(context.rng.OneOf({15, 60, 200})),
      max_log_bytes_(context.rng.OneOf({24, 64, 1024}) << 10),
      max_part_bytes_(context.rng.OneOf<size_t>({400, 2000, EtcdLog::kMaxPartBytes})),
      longest_election_(absl::Milliseconds(context.rng.OneOf({1, 300}))) {
  for (const char* name : {"server-a", "server-b", "server-c"})
    nodes_.emplace_back(log_, name, clock_);
  etcd_.fate = [this] { return ChooseFate(); };
  etcd_.tamper = context.options.planted_bugs.etcd;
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

Replicas::Node& Replicas::NodeOf(int incarnation) {
  return *std::ranges::find(nodes_, incarnation, &Node::incarnation);
}

FakeEtcd::Fate Replicas::ChooseFate() {
  using enum FakeEtcd::Fate;
  if (cut_off() || context_.Inject(Fault::kEtcdCallLost, "etcd", odds_)) return kLost;
  if (context_.Inject(Fault::kEtcdAnswerLost, "etcd", odds_)) return kUnanswered;
  if (context_.Inject(Fault::kEtcdCallRepeated, "etcd", odds_)) return kRepeated;
  if (!context_.Inject(Fault::kEtcdCallLate, "etcd", odds_)) return kAnswered;
  context_.After(context_.rng.UpTo(absl::Milliseconds(context_.rng.OneOf({10, 4000, 60'000}))),
                 [this] {
                   if (etcd_.late_calls() == 0) return;
                   context_.Note("etcd", "a late call arrives");
                   etcd_.DeliverLate(etcd_.late_calls() - 1);
                 });
  return kLate;
}

bool Replicas::KeepTrying() {
  if (etcd_.late_calls() > 0 && context_.rng.OneIn(3)) etcd_.DeliverLate();
  return !cut_off() && !context_.rng.OneIn(6);
}

void Replicas::StepWithin(Node& node, absl::Duration most) {
  const absl::Duration at = std::max({context_.elapsed() + context_.rng.UpTo(most),
                                      node.frozen_until, node.ignores_etcd_until, outage_until_});
  if (node.down || at >= node.step_at) return;
  node.step_at = at;
  node.step.Set(at - context_.elapsed(), [this, &node] {
    node.step_at = absl::InfiniteDuration();
    Step(node);
  });
}

void Replicas::Step(Node& node) {
  if (context_.elapsed() < std::max({node.frozen_until, node.ignores_etcd_until, outage_until_}))
    return StepWithin(node, kLongestRetry);
  LogMember& member = node.member;
  if (member.lease() != 0 && absl::IsNotFound(etcd_.Renew(member.lease()))) StepDown(node);
  const absl::StatusOr<Replica::Progress> progress = member.Step(context_.rng.Seed());
  const absl::Status status = progress.ok() ? Act(node, *progress) : progress.status();
  if (status.ok()) return;
  if (absl::IsUnavailable(status)) return StepWithin(node, kLongestRetry);
  context_.Abandon(Invariant::kDurability,
                   absl::StrCat(member.name(), " stops: ", status.message()));
}

// Takes the node's next step. Returns UNAVAILABLE if the node has more to do.
absl::Status Replicas::Act(Node& node, Replica::Progress progress) {
  if (FencedStore* leadership = node.member.leadership()) {
    const uint64_t before = leadership->log_bytes();
    absl::Status status = leadership->trimmer().Step();
    if (leadership->log_bytes() < before) context_.Cover(CoveragePoint::kLogTrimmed);
    if (!absl::IsAborted(status)) return status;
    StepDown(node);
    return absl::UnavailableError(status.message());
  }
  if (progress == Replica::kNeedsCheckpoint) return CopyCheckpoint(node);
  if (progress == Replica::kBehind) return absl::UnavailableError("it is behind");
  return node.member.log_state().leader.empty() ? Campaign(node) : absl::OkStatus();
}

absl::Status Replicas::CopyCheckpoint(Node& node) {
  Node& peer = context_.rng.Among(nodes_);
  if (!peer.down && peer.member.position().index() > node.member.position().index()) {
    context_.Cover(CoveragePoint::kCheckpointCopied);
    context_.Note(node.member.name(), "copies the store of ", peer.member.name());
    node.member.Replace(peer.member.disk());
  }
  return absl::UnavailableError("it has yet to follow");
}

absl::Status Replicas::Campaign(Node& node) {
  LogMember& member = node.member;
  node.term = context_.rng.Seed();
  const absl::StatusOr<bool> won = member.Campaign(
      {node.term, max_log_bytes_, max_part_bytes_, [this] { return KeepTrying(); }});
  if (!won.ok()) StepDown(node);
  if (!won.ok() || !*won) return won.status();
  context_.Note(member.name(), "leads, from entry ", member.position().index());
  if (last_leader_ != nullptr && last_leader_ != &node)
    context_.Cover(CoveragePoint::kLeaderChanged);
  last_leader_ = &node;
  server_.Begin(*member.leadership(), member.disk());
  node.incarnation = server_.incarnation();
  return absl::OkStatus();
}

void Replicas::StepDown(Node& node) {
  if (node.incarnation != 0) context_.Note(node.member.name(), "no longer leads");
  server_.End(std::exchange(node.incarnation, 0));
  node.ignores_etcd_until = absl::ZeroDuration();
  LetLeaseRunOut(node);
  node.member.Resign();
}

void Replicas::LetLeaseRunOut(const Node& node) {
  context_.After(kLease, [this, lease = node.member.lease()] { etcd_.Expire(lease); });
}

// Ends a lease that was not renewed in time. Both etcd and the node's own clock can tell that.
void Replicas::ExpireLease(const Node& node) {
  context_.Note(node.member.name(), "its lease runs out");
  etcd_.Expire(node.member.lease());
  server_.Silence(node.incarnation);
}

void Replicas::Kill(Node& node, absl::Duration downtime) {
  LetLeaseRunOut(node);
  node.member.Restart();
  node.step.Cancel();
  node.step_at = absl::InfiniteDuration();
  node.frozen_until = node.ignores_etcd_until = absl::ZeroDuration();
  node.incarnation = 0;
  node.down = true;
  context_.After(downtime, [this, &node] {
    context_.Note(node.member.name(), "starts");
    node.down = false;
    StepWithin(node, kLongestRetry);
  });
}

bool Replicas::HasRoom(int incarnation) {
  if (!NodeOf(incarnation).member.leadership()->full()) return true;
  context_.Cover(CoveragePoint::kLogFull);
  for (Node& node : nodes_) StepWithin(node, kLongestRetry);
  return false;
}

void Replicas::OnCrash(int incarnation, absl::Duration downtime) {
  Kill(NodeOf(incarnation), downtime);
}

void Replicas::OnFreeze(int incarnation, absl::Duration duration) {
  Node& node = NodeOf(incarnation);
  node.frozen_until = context_.elapsed() + duration;
  context_.After(kLease, [this, &node] {
    if (context_.elapsed() < node.frozen_until) ExpireLease(node);
  });
}

void Replicas::OnWriteFailed(int incarnation, const absl::Status& status) {
  Node& node = NodeOf(incarnation);
  context_.Note(node.member.name(), "cannot write: ", status.message());
  etcd_.script = {FakeEtcd::Fate::kAnswered};
  const LogPosition head = log_.ReadState().value().head;
  if (head.term() == node.term && head.index() > node.member.position().index())
    context_.Cover(CoveragePoint::kCommittedUnknowingly);
  const bool deposed = !etcd_.contents.leases.contains(node.member.lease());
  context_.Cover(deposed ? CoveragePoint::kDeposedLeaderWrote : CoveragePoint::kWriteGivenUp);
  StepDown(node);
  StepWithin(node, kLongestRetry);
}

void Replicas::InjectFault(Fault fault, absl::Duration duration) {
  if (fault == Fault::kEtcdOutage) {
    context_.Inject(fault, "etcd");
    outage_until_ = std::max(outage_until_, context_.elapsed() + duration);
    context_.After(kLease, [this] {
      for (const Node& node : nodes_) {
        if (cut_off()) ExpireLease(node);
      }
    });
  } else if (fault != Fault::kLeaderDeposed) {
    InjectFollowerFault(fault, duration);
  } else if (server_.up()) {
    Node& leader = NodeOf(server_.incarnation());
    context_.Inject(fault, leader.member.name());
    leader.ignores_etcd_until = context_.elapsed() + duration;
    etcd_.Expire(leader.member.lease());
  }
}

// A store that holds the only copy of an entry is never wiped, since the log may have been trimmed
// past that entry.
void Replicas::InjectFollowerFault(Fault fault, absl::Duration downtime) {
  Node& victim = context_.rng.Among(nodes_);
  const auto as_far = std::ranges::count_if(nodes_, [&](const Node& node) {
    return node.member.position().index() >= victim.member.position().index();
  });
  if (victim.down || victim.incarnation != 0 || (fault == Fault::kFollowerRebuilt && as_far == 1))
    return;
  context_.Inject(fault, victim.member.name());
  if (fault == Fault::kFollowerRebuilt) victim.member.Replace(MemoryDisk());
  Kill(victim, downtime);
}

bool Replicas::quiet() const {
  return !cut_off() && std::ranges::all_of(nodes_, [](const Node& node) {
    return !node.down && node.step_at == absl::InfiniteDuration();
  });
}

void Replicas::Audit() {
  const LogMember& leader = NodeOf(server_.incarnation()).member;
  for (const Node& node : nodes_) {
    const LogMember& member = node.member;
    if (&member == &leader) continue;
    if (member.position().index() != leader.position().index()) {
      if (quiet()) context_.Fail(Invariant::kConvergence, member.name(), " does not catch up");
      continue;
    }
    context_.Cover(CoveragePoint::kReplicaCompared);
    if (member.Records() != leader.Records())
      context_.Fail(Invariant::kDurability, "the store of ", member.name(), " is not the leader's");
  }
}

}  // namespace berth::sim
