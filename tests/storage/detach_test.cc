#include "storage/replication/detach.h"

#include "berth/store/v1/records.pb.h"
#include "model/state_tables.h"
#include "tests/storage/log_fixture.h"

namespace berth {
namespace {

constexpr absl::StatusCode kNotNow = absl::StatusCode::kFailedPrecondition;

// A log of three commits. Server a has them all, and b and c only the first.
class DetachTest : public LogFixture {
 protected:
  DetachTest() {
    Elect(a_);
    Put(a_, "t1", "x");
    CatchUp(b_);
    CatchUp(c_);
    Put(a_, "t2", Noise(3 << 20));
    Put(a_, "t3", "z");
    CatchUp(a_);
  }

  void StopAll() {
    for (LogMember* member : {&a_, &b_, &c_}) Crash(*member);
  }

  absl::StatusOr<Detached> DetachStoreOf(LogMember& member) {
    member.disk().Reopen();
    return Detach(member.disk(), log_);
  }

  static bool IsReplica(LogMember& member) {
    member.disk().Reopen();
    return Replica::ReadMark(member.disk()).value().has_value();
  }

  // Leaves b's store with all the commits and its mark, and etcd without the log.
  void CutShortAfterTheRemoval() {
    StopAll();
    etcd_.fate = [this] { return b_.disk().sequence() == 3 ? Fate::kUnanswered : Fate::kAnswered; };
    EXPECT_TRUE(absl::IsUnavailable(DetachStoreOf(b_).status()));
    etcd_.fate = nullptr;
    EXPECT_TRUE(etcd_.contents.keys.empty());
    EXPECT_TRUE(IsReplica(b_));
  }
};

TEST_F(DetachTest, GivesALaggingStoreEveryCommitAndEmptiesEtcd) {
  StopAll();
  const Detached detached = DetachStoreOf(b_).value();
  EXPECT_EQ(detached.commit, 3);
  EXPECT_EQ(detached.applied, 2);
  EXPECT_TRUE(b_.disk().contents().rows() == a_.Records());
  EXPECT_TRUE(etcd_.contents.keys.empty());
  EXPECT_FALSE(DetachStoreOf(b_).value().was_replica);
}

TEST_F(DetachTest, IsRefusedWhileEvenAFollowerRuns) {
  Crash(a_);
  Crash(b_);
  EXPECT_THAT(DetachStoreOf(b_).status(), FailsWith(kNotNow, "still running on c:1;"));
  EXPECT_TRUE(IsReplica(b_));
  EXPECT_TRUE(ReadState().identity.has_value());
}

TEST_F(DetachTest, NamesABetterStoreIfWhatThisOneLacksHasBeenTrimmed) {
  const Fence fence{etcd_.contents.keys.at("/berth/leader").creation};
  ASSERT_TRUE(log_.Trim(fence, ReadState().floor, ReadState().head.offset()).ok());
  StopAll();
  EXPECT_THAT(DetachStoreOf(b_).status(), FailsWith(kNotNow, "such as that of a:1"));
  EXPECT_TRUE(IsReplica(b_));
  EXPECT_EQ(DetachStoreOf(a_).value().commit, 3);
}

TEST_F(DetachTest, LeavesTheLogOfAServerThatStartsMeanwhile) {
  StopAll();
  bool has_started = false;
  etcd_.fate = [&] {
    if (b_.disk().sequence() == 3 && !std::exchange(has_started, true)) Elect(a_);
    return Fate::kAnswered;
  };
  EXPECT_THAT(DetachStoreOf(b_).status(), FailsWith(kNotNow, "has started meanwhile"));
  etcd_.fate = nullptr;
  Put(a_, "t4", "later");
  StopAll();
  ASSERT_EQ(DetachStoreOf(a_).value().commit, 4);
  EXPECT_THAT(DetachStoreOf(b_).status(), FailsWith(kNotNow, "may lack commits"));
}

TEST_F(DetachTest, AfterAnInterruptionOnlyTheSameStoreCanFinish) {
  CutShortAfterTheRemoval();
  EXPECT_THAT(DetachStoreOf(c_).status(), FailsWith(kNotNow, "may lack commits"));
  EXPECT_EQ(DetachStoreOf(b_).value().commit, 3);
  EXPECT_FALSE(IsReplica(b_));
}

TEST_F(DetachTest, AfterAnInterruptionTheClusterCanStartAgainInstead) {
  CutShortAfterTheRemoval();
  b_.Restart();
  Elect(b_);
  Put(b_, "t4", "later");
  CatchUp(a_);
  EXPECT_EQ(a_.Records().size(), 4);
  EXPECT_EQ(Follow(c_).value(), Replica::kNeedsCheckpoint);
}

TEST_F(DetachTest, RemovesNoLogForAStoreThatIsNotItsReplica) {
  StopAll();
  ASSERT_TRUE(DetachStoreOf(b_).ok());
  b_.Restart();
  Elect(b_);
  Crash(b_);
  EXPECT_THAT(DetachStoreOf(c_).status(), FailsWith(kNotNow, "not from the log"));
  MemoryDisk empty;
  EXPECT_THAT(Detach(empty, log_).status(), FailsWith(kNotNow, "is not a replica"));
  EXPECT_TRUE(ReadState().identity.has_value());
}

TEST_F(DetachTest, WithoutTheLogTheStoreCountsAsRestoredButNotAsBackedUp) {
  store::v1::Meta meta;
  meta.set_epoch(5);
  meta.set_last_backup_at(7);
  Put(a_, kMetaTable.RowKey(), meta.SerializeAsString());
  Put(a_, kInstanceTable.RowKey(BigEndian(1)), "");
  Crash(a_);
  const absl::Time now = absl::FromUnixSeconds(1'800'000'000);
  EXPECT_EQ(DetachWithoutLog(a_.disk(), now, /*manual_resume=*/true).value().commit, 5);
  EXPECT_FALSE(IsReplica(a_));

  const Records rows = a_.disk().contents().rows();
  ASSERT_TRUE(meta.ParseFromString(rows.at(kMetaTable.RowKey())));
  EXPECT_EQ(meta.epoch(), absl::ToUnixMillis(now));
  EXPECT_TRUE(meta.restore().holding() && meta.restore().manual());
  EXPECT_EQ(meta.last_backup_at(), 7);
  store::v1::Instance instance;
  ASSERT_TRUE(instance.ParseFromString(rows.at(kInstanceTable.RowKey(BigEndian(1)))));
  EXPECT_TRUE(instance.unaccounted());

  EXPECT_FALSE(DetachWithoutLog(a_.disk(), now, /*manual_resume=*/false).value().was_replica);
  EXPECT_TRUE(a_.disk().contents().rows() == rows);
}

TEST_F(DetachTest, OnlyAKnownServerThatIsAwayIsForgotten) {
  EXPECT_THAT(ForgetServer(log_, "c:1"), FailsWith(kNotNow, "is running"));
  Crash(c_);
  EXPECT_EQ(ForgetServer(log_, "c:1"), absl::OkStatus());
  EXPECT_THAT(ForgetServer(log_, "c:1"), FailsWith(absl::StatusCode::kNotFound, "it has a:1, b:1"));
  EXPECT_THAT(ForgetServer(EtcdLog(etcd_, "/other/"), "b:1"), FailsWith(kNotNow, "has no log"));
}

}  // namespace
}  // namespace berth
