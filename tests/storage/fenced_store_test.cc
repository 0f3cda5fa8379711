#include "storage/replication/fenced_store.h"

#include "tests/storage/log_fixture.h"

namespace berth {
namespace {

using FencedStoreTest = LogFixture;

TEST_F(FencedStoreTest, MakesOneEntryOfSeveralBatchesAndEveryReplicaAppliesIt) {
  Elect(a_);
  const std::vector<Batch> batches{
      {{"t1", "first"}, {"t2", "brief"}}, {}, {{"t1", "last"}, {"t2", std::nullopt}, {"t3", ""}}};
  ASSERT_EQ(a_.leadership()->WriteSynced(batches, 3), absl::OkStatus());
  EXPECT_EQ(ReadState().head.index(), 1);
  EXPECT_EQ(a_.leadership()->Get("t1").value(), "last");
  CatchUp(b_);
  EXPECT_EQ(b_.Records(), (Records{{"t1", "last"}, {"t3", ""}}));
  EXPECT_EQ(a_.Records(), b_.Records());
}

TEST_F(FencedStoreTest, ADeposedLeaderCannotWriteEvenWhileTheHeadIsWhereItLeftIt) {
  Elect(a_);
  Put(a_, "t1", "kept");
  Depose(a_);
  Elect(b_);
  EXPECT_TRUE(absl::IsAborted(Commit(a_, {{"t1", "deposed"}})));
  EXPECT_EQ(a_.Records(), (Records{{"t1", "kept"}}));
  Put(b_, "t2", "new");
  CatchUp(c_);
  EXPECT_EQ(c_.Records(), (Records{{"t1", "kept"}, {"t2", "new"}}));
}

TEST_F(FencedStoreTest, AWriteOfNothingChangesNothingAndFailsOnceTheLeaderIsDeposed) {
  Elect(a_);
  const int64_t revision = etcd_.contents.revision;
  EXPECT_EQ(Commit(a_, {}), absl::OkStatus());
  EXPECT_EQ(etcd_.contents.revision, revision);
  Depose(a_);
  EXPECT_TRUE(absl::IsAborted(Commit(a_, {})));
}

TEST_F(FencedStoreTest, ALateAppendIsFencedThoughTheSameServerLeadsAgainAtTheSameHead) {
  Elect(a_);
  etcd_.script = {Fate::kLate};
  EXPECT_TRUE(absl::IsAborted(Commit(a_, {{"t1", "given up"}})));
  a_.Resign();
  Elect(a_);
  etcd_.DeliverLate();
  Put(a_, "t2", "new");
  CatchUp(b_);
  EXPECT_EQ(b_.Records(), (Records{{"t2", "new"}}));
}

TEST_F(FencedStoreTest, CommitsExactlyOnceWhateverBecameOfTheFirstAttempt) {
  Elect(a_);
  keep_trying_ = [] { return true; };
  for (const Fate fate : {Fate::kLost, Fate::kUnanswered, Fate::kLate, Fate::kRepeated}) {
    const uint64_t before = ReadState().head.index();
    etcd_.script = {fate};
    Put(a_, "t1", absl::StrCat("write ", before));
    EXPECT_EQ(ReadState().head.index(), before + 1);
  }
  etcd_.DeliverLate();
  CatchUp(b_);
  EXPECT_EQ(b_.position().index(), 4);
  EXPECT_EQ(b_.Records(), (Records{{"t1", "write 3"}}));
}

TEST_F(FencedStoreTest, ReadsBackAWriteThatCommittedJustBeforeItsLeaseEnded) {
  Elect(a_);
  keep_trying_ = [this] {
    etcd_.DeliverLate();
    Depose(a_);
    return true;
  };
  etcd_.script = {Fate::kLate};
  Put(a_, "t1", "committed");
  Elect(b_);
  EXPECT_EQ(b_.Records(), (Records{{"t1", "committed"}}));
}

TEST_F(FencedStoreTest, DoesNotTakeASuccessorsEqualEntryForItsOwn) {
  Elect(a_);
  keep_trying_ = [this] {
    Depose(a_);
    Elect(b_);
    Put(b_, "t1", "same");
    return true;
  };
  etcd_.script = {Fate::kLost};
  EXPECT_TRUE(absl::IsAborted(Commit(a_, {{"t1", "same"}})));
  EXPECT_EQ(a_.position().index(), 0);
}

TEST_F(FencedStoreTest, ALeaderThatGivesUpGetsItsOwnEntryByFollowing) {
  Elect(a_);
  etcd_.script = {Fate::kUnanswered};
  EXPECT_THAT(Commit(a_, {{"t1", "unknown"}}), FailsWith(absl::StatusCode::kAborted, "no answer"));
  EXPECT_EQ(a_.Records(), Records());
  a_.Resign();
  CatchUp(a_);
  EXPECT_EQ(a_.Records(), (Records{{"t1", "unknown"}}));
}

TEST_F(FencedStoreTest, SendsALargeBatchInPartsUnderOneMibAndAReplicaAppliesAllOrNone) {
  Elect(a_);
  const Records written{{"t1", Noise(3 << 20, 1)}, {"t2", Noise(3 << 20, 2)}};
  ASSERT_EQ(Commit(a_, {{"t1", written.at("t1")}, {"t2", written.at("t2")}}), absl::OkStatus());
  EXPECT_LT(etcd_.largest_request(), 1 << 20);

  EXPECT_EQ(b_.Step(1).value(), Replica::kBehind);
  EXPECT_TRUE(b_.Records().empty());
  Crash(b_);
  EXPECT_EQ(b_.Step(1).value(), Replica::kBehind);
  etcd_.script = {Fate::kAnswered, Fate::kLost};
  EXPECT_TRUE(absl::IsUnavailable(b_.Step(1).status()));
  CatchUp(b_);
  EXPECT_TRUE(b_.Records() == written);
}

TEST_F(FencedStoreTest, ALeaderThatCrashesAtAnyPartLeavesNothingOfItsBatch) {
  max_part_bytes_ = 1000;
  const Batch large{{"t1", Noise(2000, 1)}, {"t2", Noise(2000, 2)}};
  for (size_t parts = 0; parts < 5; ++parts) {
    Elect(a_);
    etcd_.script.assign(parts, Fate::kAnswered);
    etcd_.script.push_back(Fate::kLate);
    EXPECT_TRUE(absl::IsAborted(Commit(a_, large)));
    Crash(a_);

    Elect(b_);
    etcd_.DeliverLate();
    // These cover the offsets of the parts that were left behind.
    for (int entry = 0; entry < 20; ++entry) Put(b_, "t3", absl::StrCat(parts));
    Crash(b_);
    CatchUp(c_);
    EXPECT_EQ(c_.Records(), (Records{{"t3", absl::StrCat(parts)}}));
  }
}

TEST_F(FencedStoreTest, AServerWinsOnlyWhenNobodyLeadsAndItHasEveryEntry) {
  Elect(a_);
  CatchUp(b_);
  EXPECT_FALSE(Campaign(b_).value());
  Put(a_, "t1", "x");
  Crash(a_);
  EXPECT_FALSE(Campaign(b_).value());
  CatchUp(b_);
  ASSERT_TRUE(Campaign(b_).value());
  EXPECT_EQ(b_.leadership()->opening_sequence(), 1);
  EXPECT_EQ(b_.leadership()->Get("t1").value(), "x");
}

TEST_F(FencedStoreTest, AnEntryThatArrivesLateCostsTheElectionOfThoseThatLackIt) {
  Elect(a_);
  etcd_.script = {Fate::kLate};
  EXPECT_TRUE(absl::IsAborted(Commit(a_, {{"t1", "late"}})));
  CatchUp(b_);
  etcd_.DeliverLate();
  Crash(a_);
  EXPECT_FALSE(Campaign(b_).value());
}

TEST_F(FencedStoreTest, AServerThatHasWonWithoutHearingOfItGetsAnErrorAndFreesTheLead) {
  for (const Fate fate : {Fate::kUnanswered, Fate::kRepeated}) {
    CatchUp(a_);
    etcd_.script = {fate};
    EXPECT_TRUE(absl::IsUnavailable(Campaign(a_).status()));
    EXPECT_EQ(ReadState().leader, a_.name());
    a_.Resign();
    EXPECT_EQ(ReadState().leader, "");
  }
}

TEST_F(FencedStoreTest, ACampaignThatArrivesAfterItsLeaseWasRevokedDoesNothing) {
  CatchUp(a_);
  etcd_.script = {Fate::kLate};
  EXPECT_TRUE(absl::IsUnavailable(Campaign(a_).status()));
  a_.Resign();
  etcd_.DeliverLate();
  EXPECT_EQ(ReadState().leader, "");
}

}  // namespace
}  // namespace berth
