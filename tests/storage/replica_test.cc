#include "storage/replication/replica.h"

#include "storage/data_folder.h"
#include "storage/replication/log_keys.h"
#include "tests/storage/log_fixture.h"
#include "tests/storage/test_store.h"

namespace berth {
namespace {

class ReplicaTest : public LogFixture {
 protected:
  // As a single server would.
  void WriteAlone(LogMember& member, const std::string& value) {
    const Batch batch{{"t1", value}};
    ASSERT_EQ(member.disk().WriteSynced({&batch, 1}, member.disk().sequence() + 1),
              absl::OkStatus());
    Crash(member);
  }

  void ExpectRefused(LogMember& member, const std::string& words) {
    const Records before = member.disk().contents().rows();
    EXPECT_THAT(Follow(member).status(), FailsWith(absl::StatusCode::kFailedPrecondition, words));
    EXPECT_EQ(member.disk().contents().rows(), before);
  }

  std::string& ValueInEtcd(absl::string_view key) {
    return etcd_.contents.keys[absl::StrCat(log_.prefix(), key)].data;
  }
};

TEST_F(ReplicaTest, GoesOnAfterARestartFromWhereItsRealStoreHadCome) {
  Elect(a_);
  TestStore store;
  for (uint64_t index = 1; index <= 3; ++index) {
    Put(a_, absl::StrCat("t", index), "x");
    store.Reopen();
    Replica replica(*store, log_, index < 3 ? "old:1" : "new:1");
    ASSERT_EQ(replica.Load(), absl::OkStatus());
    EXPECT_EQ(replica.position().index(), index - 1);
    EXPECT_EQ(replica.former_server(), index < 3 ? "" : "old:1");
    EXPECT_EQ(replica.Follow(ReadState()).value(), Replica::kCaughtUp);
  }
  store.Reopen();
  EXPECT_EQ(ScanOf(*store, "t"), (Rows{{"t1", "x"}, {"t2", "x"}, {"t3", "x"}}));
  EXPECT_EQ(Replica::ReadMark(*store).value()->position().index(), 3);
}

TEST_F(ReplicaTest, EmptyServersThatAllFoundALogShareTheFirst) {
  etcd_.script = {Fate::kLate};
  EXPECT_TRUE(absl::IsUnavailable(c_.replica().Bootstrap(3, "")));
  ASSERT_EQ(a_.replica().Bootstrap(1, ""), absl::OkStatus());
  ASSERT_EQ(b_.replica().Bootstrap(2, ""), absl::OkStatus());
  Elect(b_);
  Put(b_, "t1", "x");
  etcd_.DeliverLate();
  EXPECT_EQ(ReadState().identity->id(), 1);
  for (LogMember* member : {&a_, &c_}) {
    CatchUp(*member);
    EXPECT_EQ(member->Records(), b_.Records());
  }
}

TEST_F(ReplicaTest, ASingleServersDataReachesTheOthersOnlyByACheckpoint) {
  WriteAlone(a_, "from before");
  CatchUp(a_);
  ASSERT_EQ(Follow(b_).value(), Replica::kNeedsCheckpoint);
  EXPECT_FALSE(Campaign(b_).value());
  b_.Replace(a_.disk());
  Elect(b_);
  Put(b_, "t2", "new");
  CatchUp(a_);
  EXPECT_EQ(a_.Records(), (Records{{"t1", "from before"}, {"t2", "new"}}));
  EXPECT_EQ(a_.position().index(), 2);
}

TEST_F(ReplicaTest, AFounderThatCrashesGoesOnWhetherOrNotEtcdHeardOfIt) {
  for (const Fate fate : {Fate::kLost, Fate::kUnanswered, Fate::kLate}) {
    etcd_.contents = {};
    LogMember founder(log_, "founder:1");
    WriteAlone(founder, "data");
    etcd_.script = {fate};
    EXPECT_TRUE(absl::IsUnavailable(founder.replica().Bootstrap(7, "")));
    Crash(founder);
    Elect(founder);
    Put(founder, "t2", "new");
    if (fate == Fate::kLate) etcd_.DeliverLate();
    EXPECT_EQ(ReadState().identity->id(), 7);
    EXPECT_EQ(ReadState().head.index(), 2);
  }
}

TEST_F(ReplicaTest, OfTwoStoresWithDataTheLaterFounderIsRefusedAndCanFoundAnotherLog) {
  WriteAlone(a_, "one cluster");
  WriteAlone(b_, "another");
  ASSERT_EQ(a_.replica().Bootstrap(1, ""), absl::OkStatus());
  ASSERT_EQ(b_.replica().Bootstrap(2, ""), absl::OkStatus());
  ExpectRefused(b_, "not from the log under");

  const EtcdLog other(etcd_, "/berth2/");
  LogMember moved(other, b_.name());
  moved.Replace(b_.disk());
  Elect(moved);
  EXPECT_EQ(moved.Records(), (Records{{"t1", "another"}}));
  EXPECT_EQ(ReadState().leader, "");
}

TEST_F(ReplicaTest, RefusesAReplicaOfAnotherLogAndAStoreThatWasWrittenAlone) {
  Elect(a_);
  Put(a_, "t1", "x");
  const EtcdLog other(etcd_, "/other/");
  LogMember stranger(other, "s:1");
  Elect(stranger);
  Put(stranger, "t1", "y");
  b_.Replace(stranger.disk());
  ExpectRefused(b_, "not from the log under");

  CatchUp(c_);
  WriteAlone(c_, "z");
  Put(a_, "t1", "z");
  ExpectRefused(c_, "not from the log under");
}

TEST_F(ReplicaTest, FoundsNoLogInAnEtcdThatLostItsDataUntilItIsDetached) {
  Elect(a_);
  Put(a_, "t1", "x");
  Crash(a_);
  etcd_.contents = {};
  ExpectRefused(a_, "berth store detach --without-etcd");
  EXPECT_FALSE(ReadState().identity);

  ASSERT_EQ(Replica::EraseMark(a_.disk(), a_.disk().sequence()), absl::OkStatus());
  Crash(a_);
  Elect(a_);
  EXPECT_EQ(a_.Records(), (Records{{"t1", "x"}}));
}

TEST_F(ReplicaTest, RefusesAnEtcdThatWasRestoredFromASnapshotHoweverFarItHasGoneSince) {
  Elect(a_);
  Put(a_, "t1", "kept");
  const FakeEtcd::Contents snapshot = etcd_.contents;
  Put(a_, "t2", "lost");
  etcd_.contents = snapshot;
  EXPECT_TRUE(absl::IsAborted(Commit(a_, {{"t3", "x"}})));
  Crash(a_);
  ExpectRefused(a_, "it ends at another commit 1");

  Elect(b_);
  const FakeEtcd::Contents elected = etcd_.contents;
  Put(b_, "t2", "anew");
  ExpectRefused(a_, "it ends at another commit 2");
  Put(b_, "t3", "more");
  ExpectRefused(a_, "it has another history");

  etcd_.contents = elected;
  Crash(b_);
  Crash(a_);
  Elect(c_);
  Put(c_, "t2", Noise(500));
  ExpectRefused(a_, "no part of it begins at offset");
}

TEST_F(ReplicaTest, DoesNotTakeASurveyFromBeforeItsCheckpointForALossOfCommits) {
  Elect(a_);
  const LogState old = ReadState();
  Put(a_, "t1", "x");
  b_.Replace(a_.disk());
  EXPECT_EQ(b_.replica().Follow(old).value(), Replica::kBehind);
  EXPECT_EQ(b_.replica().Follow(ReadState()).value(), Replica::kCaughtUp);
}

TEST_F(ReplicaTest, RefusesADamagedEntryANewerFormatAndForeignKeys) {
  Elect(a_);
  Put(a_, "t1", "x");
  std::string& part = ValueInEtcd(log_keys::Part(0));
  part.assign(part.size(), '\xff');
  ExpectRefused(b_, "cannot be read");

  store::v1::LogIdentity identity = *ReadState().identity;
  identity.set_store_format(kFormatVersion + 1);
  ValueInEtcd(log_keys::kIdentity) = identity.SerializeAsString();
  ExpectRefused(c_, "Run the newer version");

  ValueInEtcd(log_keys::kFloor) = "parquet";
  EXPECT_THAT(log_.ReadState().status(), FailsWith(absl::StatusCode::kDataLoss, "/berth/floor"));
}

TEST_F(ReplicaTest, AnAddressIsOneRunsUntilItsLatestLeaseEnds) {
  store::v1::ServerPresence run;
  run.set_token_digest("one");
  store::v1::ServerPresence rival;
  rival.set_token_digest("another");
  const int64_t first = etcd_.Grant(absl::Seconds(3)).value();
  const int64_t second = etcd_.Grant(absl::Seconds(3)).value();
  EXPECT_TRUE(log_.Announce("a:1", run, first).value());
  EXPECT_FALSE(log_.Announce("a:1", rival, second).value());
  ASSERT_EQ(log_.Report("a:1", rival, {}), absl::OkStatus());
  EXPECT_TRUE(ReadState().synced.empty());

  EXPECT_TRUE(log_.Announce("a:1", run, second).value());
  etcd_.Expire(first);
  EXPECT_TRUE(ReadState().present.contains("a:1"));
  etcd_.Expire(second);
  EXPECT_FALSE(ReadState().present.contains("a:1"));
}

TEST_F(ReplicaTest, ALogIsRemovedOnlyWithoutALeaderAndByOneThatHasAllOfIt) {
  Elect(a_);
  Put(a_, "t1", "x");
  EXPECT_FALSE(log_.Remove(a_.position()).value());
  Crash(a_);
  EXPECT_FALSE(log_.Remove(b_.position()).value());
  etcd_.script = {Fate::kRepeated};
  EXPECT_TRUE(log_.Remove(a_.position()).value());
  EXPECT_TRUE(etcd_.contents.keys.empty());
}

}  // namespace
}  // namespace berth
