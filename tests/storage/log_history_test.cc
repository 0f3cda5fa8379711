// Random histories of three servers on one log, against a model.

#include <algorithm>

#include <array>
#include "model/state_tables.h"

#include "tests/storage/log_fixture.h"

namespace berth {
namespace {

// Each batch puts its own number under "t" and the index that its leader expects for it, so a store
// says which batch every entry was. It also overwrites a key or removes it, and may be large.
class LogHistory {
 public:
  struct Reached {
    int acknowledged = 0;
    int unacknowledged_but_committed = 0;
    int refused_by_the_fence = 0;
    int checkpoints = 0;
    int waits_for_room = 0;
  };

  LogHistory(uint64_t seed, Reached& reached) : rng_(seed), reached_(reached) {
    etcd_.fate = [this, odds = rng_.OneOf({4, 12, 40})] {
      using enum FakeEtcd::Fate;
      return rng_.OneIn(odds) ? rng_.OneOf({kLost, kUnanswered, kLate, kRepeated}) : kAnswered;
    };
  }

  void Run() {
    for (int step = 0; step < 400 && !testing::Test::HasFailure(); ++step) {
      LogMember& member = rng_.Among(members_);
      if (rng_.OneIn(8)) {
        Disturb(member);
      } else if (member.leadership() != nullptr && !rng_.OneIn(4)) {
        Write(member);
      } else {
        Step(member);
      }
    }
    Settle();
  }

 private:
  void Disturb(LogMember& member) {
    const int what = rng_.Below(8);
    if (what == 0) etcd_.Expire(member.lease());
    if (what == 1 && writer_ != &member) member.Restart();
    if (what >= 2 && what < 5) ExpireAbandonedLeases();
    if (what >= 5 && etcd_.late_calls() > 0) etcd_.DeliverLate(rng_.Below(etcd_.late_calls()));
  }

  void ExpireAbandonedLeases() {
    for (const int64_t lease : std::set(etcd_.contents.leases)) {
      if (std::ranges::count(members_, lease, &LogMember::lease) == 0) etcd_.Expire(lease);
    }
  }

  // Whether etcd has it as the leader, under its present lease.
  bool Leads(const LogMember& member) const {
    const auto key = etcd_.contents.keys.find("/berth/leader");
    return key != etcd_.contents.keys.end() && key->second.lease == member.lease();
  }

  // A leader never asks after its lease, so only the fence stops it.
  void Step(LogMember& member) {
    FencedStore* leadership = member.leadership();
    if (leadership == nullptr && !etcd_.contents.leases.contains(member.lease())) member.Resign();
    const absl::StatusOr<Replica::Progress> progress = member.Step(rng_.Seed());
    ASSERT_TRUE(progress.ok() || absl::IsUnavailable(progress.status())) << progress.status();
    if (!progress.ok()) return;
    if (leadership != nullptr) {
      if (absl::IsAborted(leadership->trimmer().Step())) {
        EXPECT_FALSE(Leads(member));
      }
    } else if (*progress == Replica::kNeedsCheckpoint) {
      LogMember& peer = rng_.Among(members_);
      if (peer.position().index() <= member.position().index()) return;
      member.Replace(peer.disk());
      ++reached_.checkpoints;
    } else {
      Campaign(member);
    }
  }

  void Campaign(LogMember& member) {
    const absl::StatusOr<bool> won =
        member.Campaign({rng_.Seed(), /*max_log_bytes=*/8000, /*max_part_bytes=*/300,
                         [this, &member] { return Meanwhile(member); }});
    if (!won.ok()) return member.Resign();
    EXPECT_EQ(*won, Leads(member));
    if (*won) ExpectAcknowledged(member.Records());
  }

  // Anything can happen between two attempts, even a successor's write.
  bool Meanwhile(LogMember& leader) {
    if (leader.leadership()->full()) ++reached_.waits_for_room;
    for (int events = rng_.Below(4); events > 0 && !nested_; --events) {
      LogMember& member = rng_.Among(members_);
      rng_.OneIn(3) ? Disturb(member) : Step(member);
      if (&member == &leader || member.leadership() == nullptr) continue;
      nested_ = true;
      Write(member);
      nested_ = false;
    }
    return !rng_.OneIn(8);
  }

  void Write(LogMember& member) {
    const bool led = Leads(member);
    const std::string key = kTaskTable.RowKey(BigEndian(member.position().index() + 1));
    const std::string number = absl::StrCat(batches_.size());
    Batch batch;
    if (!rng_.OneIn(5)) {
      batch = {{key, number}, {absl::StrCat("v", rng_.Below(4))}};
      if (!rng_.OneIn(4)) batch.back().value = Noise(rng_.OneOf({0, 20, 1000}), rng_.Seed());
      batches_[number] = batch;
    }
    LogMember* const outer = std::exchange(writer_, &member);
    const absl::Status status = member.leadership()->WriteSynced({&batch, 1}, 0);
    writer_ = outer;
    if (!led) ++reached_.refused_by_the_fence;
    if (!status.ok()) {
      EXPECT_TRUE(absl::IsAborted(status)) << status;
      return member.Resign();
    }
    EXPECT_TRUE(led);
    if (batch.empty()) return;
    EXPECT_TRUE(acknowledged_.try_emplace(key, number).second);
    ++reached_.acknowledged;
  }

  void ExpectAcknowledged(const Records& records) const {
    EXPECT_TRUE(
        std::includes(records.begin(), records.end(), acknowledged_.begin(), acknowledged_.end()));
  }

  // Without faults one server leads, and every store is what its entries' batches add up to.
  void Settle() {
    etcd_.fate = nullptr;
    while (etcd_.late_calls() > 0) etcd_.DeliverLate();
    for (LogMember& member : members_) {
      if (member.leadership() != nullptr && !Leads(member)) member.Resign();
    }
    ExpireAbandonedLeases();
    for (int step = 0; step < 60; ++step) Step(members_[step % members_.size()]);
    EXPECT_EQ(std::ranges::count_if(members_, [this](auto& member) { return Leads(member); }), 1);

    const uint64_t entries = log_.ReadState().value().head.index();
    Records found = members_[0].Records();
    MemoryDisk model;
    for (uint64_t index = 1; index <= entries; ++index) {
      const auto batch = batches_.find(found[kTaskTable.RowKey(BigEndian(index))]);
      ASSERT_TRUE(batch != batches_.end()) << "entry " << index << " is missing";
      ASSERT_EQ(model.WriteSynced({&batch->second, 1}, index), absl::OkStatus());
    }
    ExpectAcknowledged(model.contents().rows());
    for (const LogMember& member : members_)
      EXPECT_TRUE(member.Records() == model.contents().rows()) << member.name();
    reached_.unacknowledged_but_committed += static_cast<int>(entries - acknowledged_.size());
  }

  SeededRandom rng_;
  Reached& reached_;
  FakeEtcd etcd_;
  const EtcdLog log_{etcd_, "/berth/"};
  std::array<LogMember, 3> members_{{{log_, "a:1"}, {log_, "b:1"}, {log_, "c:1"}}};
  std::map<std::string, Batch> batches_;  // All that were tried, by number.
  Records acknowledged_;
  LogMember* writer_ = nullptr;  // Within WriteSynced.
  bool nested_ = false;
};

TEST(LogHistory, NoAcknowledgedBatchIsLostOrTornAndAllReplicasAgree) {
  LogHistory::Reached reached;
  for (uint64_t seed = 1; seed <= 150 && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    LogHistory(seed, reached).Run();
  }
  EXPECT_GT(reached.acknowledged, 0);
  EXPECT_GT(reached.unacknowledged_but_committed, 0);
  EXPECT_GT(reached.refused_by_the_fence, 0);
  EXPECT_GT(reached.checkpoints, 0);
  EXPECT_GT(reached.waits_for_room, 0);
}

}  // namespace
}  // namespace berth
