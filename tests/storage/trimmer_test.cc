#include "storage/replication/trimmer.h"

#include "tests/storage/log_fixture.h"

namespace berth {
namespace {

// A log of at most 8,000 bytes, whose head is at 20,000.
uint64_t TrimPointOf(const std::vector<uint64_t>& running, const std::vector<uint64_t>& away = {}) {
  LogState log_state;
  log_state.head.set_offset(20'000);
  for (const uint64_t offset : running) {
    const std::string name = absl::StrCat(log_state.synced.size());
    log_state.synced[name].set_offset(offset);
    log_state.present[name];
  }
  for (const uint64_t offset : away)
    log_state.synced[absl::StrCat(log_state.synced.size())].set_offset(offset);
  return TrimPoint(log_state, 8000);
}

TEST(TrimPoint, NeverPassesWhatAMajorityHasSynced) {
  EXPECT_EQ(TrimPointOf({}), 0);
  EXPECT_EQ(TrimPointOf({20'000}, {100}), 100);
  EXPECT_EQ(TrimPointOf({20'000}, {300, 100}), 300);
  EXPECT_EQ(TrimPointOf({20'000, 20'000}, {300, 100}), 300);
  EXPECT_EQ(TrimPointOf({20'000, 500, 400}, {300, 100}), 400);
}

TEST(TrimPoint, KeepsAnEighthAndUpToThreeQuartersForAServerThatLags) {
  EXPECT_EQ(TrimPointOf({20'000}), 19'000);
  EXPECT_EQ(TrimPointOf({20'000, 20'000}, {0}), 19'000);
  EXPECT_EQ(TrimPointOf({20'000, 20'000, 16'000}), 16'000);
  EXPECT_EQ(TrimPointOf({20'000, 20'000, 0}), 14'000);
}

class TrimmerTest : public LogFixture {
 protected:
  TrimmerTest() {
    max_log_bytes_ = 64 << 10;
    Elect(a_);
    CatchUp(b_);
    CatchUp(c_);
  }

  void Grow(int entries) {
    for (; entries > 0; --entries) Put(a_, "t1", Noise(1000, a_.position().index()));
  }

  absl::Status Trim() {
    CatchUp(a_);
    return trimmer().Step();
  }

  Trimmer& trimmer() { return a_.leadership()->trimmer(); }
};

TEST_F(TrimmerTest, KeepsEtcdSmallUnderLoadWhileOneServerIsAway) {
  Crash(c_);
  for (int round = 0; round < 100; ++round) {
    Grow(10);
    CatchUp(b_);
    ASSERT_EQ(Trim(), absl::OkStatus());
    ASSERT_LT(etcd_.bytes(), max_log_bytes_ / 4);
  }
  EXPECT_EQ(b_.Records(), a_.Records());

  ASSERT_EQ(Follow(c_).value(), Replica::kNeedsCheckpoint);
  c_.Replace(b_.disk());
  Put(a_, "t2", "after the checkpoint");
  CatchUp(c_);
  EXPECT_EQ(c_.Records(), a_.Records());
}

TEST_F(TrimmerTest, PushesBackWhileAMajorityIsAwayAndGoesOnWhenOneReturns) {
  Crash(b_);
  Crash(c_);
  while (!a_.leadership()->full()) Grow(1);
  ASSERT_EQ(Trim(), absl::OkStatus());
  EXPECT_EQ(ReadState().floor, 0);
  EXPECT_TRUE(a_.leadership()->full());
  EXPECT_EQ(Commit(a_, {}), absl::OkStatus());

  uint64_t bytes_at_wait = 0;
  keep_trying_ = [&] {
    bytes_at_wait = a_.leadership()->log_bytes();
    CatchUp(b_);
    return Trim().ok();
  };
  Grow(20);
  EXPECT_NEAR(bytes_at_wait, 81 << 10, 1 << 10);
  EXPECT_FALSE(a_.leadership()->full());
}

TEST_F(TrimmerTest, ForgettingTheServersThatAreAwayLetsTheLastOneTrim) {
  Crash(b_);
  Crash(c_);
  Grow(30);
  EXPECT_FALSE(log_.Forget(a_.name()).value());
  EXPECT_TRUE(log_.Forget("").value());
  EXPECT_EQ(ReadState().synced.size(), 3);
  EXPECT_TRUE(log_.Forget(b_.name()).value());
  EXPECT_TRUE(log_.Forget(c_.name()).value());
  ASSERT_EQ(Trim(), absl::OkStatus());
  EXPECT_EQ(a_.leadership()->log_bytes(), max_log_bytes_ / 8);
}

TEST_F(TrimmerTest, WhatIsTrimmedCountsUntilItIsCompacted) {
  Grow(55);
  for (LogMember* member : {&a_, &b_, &c_}) CatchUp(*member);
  etcd_.script = {Fate::kAnswered, Fate::kAnswered, Fate::kLost};
  EXPECT_TRUE(absl::IsUnavailable(trimmer().Step()));
  EXPECT_GT(ReadState().floor, 0);
  EXPECT_TRUE(a_.leadership()->full());
  ASSERT_EQ(trimmer().Step(), absl::OkStatus());
  EXPECT_FALSE(a_.leadership()->full());
}

TEST_F(TrimmerTest, ANewLeaderCompactsWhatTheLastOneOnlyTrimmed) {
  Grow(50);
  for (LogMember* member : {&a_, &b_, &c_}) CatchUp(*member);
  etcd_.script = {Fate::kAnswered, Fate::kUnanswered};
  EXPECT_TRUE(absl::IsUnavailable(trimmer().Step()));
  Crash(a_);
  Elect(b_);
  ASSERT_EQ(b_.leadership()->trimmer().Step(), absl::OkStatus());
  EXPECT_LT(etcd_.bytes(), max_log_bytes_ / 4);
}

TEST_F(TrimmerTest, ATrimThatIsRepeatedOrLateNeitherDeposesTheLeaderNorLowersTheFloor) {
  for (const Fate fate : {Fate::kLate, Fate::kRepeated}) {
    Grow(20);
    for (LogMember* member : {&a_, &b_, &c_}) CatchUp(*member);
    etcd_.script = {Fate::kAnswered, fate};
    EXPECT_TRUE(absl::IsUnavailable(trimmer().Step()));
  }
  ASSERT_EQ(trimmer().Step(), absl::OkStatus());
  etcd_.DeliverLate();
  EXPECT_EQ(ReadState().floor, a_.position().offset() - max_log_bytes_ / 8);
}

TEST_F(TrimmerTest, ADeposedLeaderCannotTrim) {
  Grow(20);
  for (LogMember* member : {&a_, &b_, &c_}) CatchUp(*member);
  Depose(a_);
  EXPECT_TRUE(absl::IsAborted(trimmer().Step()));
  Elect(b_);
  EXPECT_TRUE(absl::IsAborted(trimmer().Step()));
  EXPECT_EQ(ReadState().floor, 0);
}

TEST_F(TrimmerTest, ADeposedLeaderDoesNotWaitForRoomInALogThatIsTrimmedPastIt) {
  Depose(a_);
  Elect(b_);
  for (int entry = 0; entry < 20; ++entry) Put(b_, "t1", Noise(1000));
  CatchUp(b_);
  CatchUp(c_);
  ASSERT_EQ(b_.leadership()->trimmer().Step(), absl::OkStatus());
  ASSERT_EQ(trimmer().Step(), absl::OkStatus());
  EXPECT_THAT(Commit(a_, {{"t1", "x"}}), FailsWith(absl::StatusCode::kAborted, "no longer leads"));
}

}  // namespace
}  // namespace berth
