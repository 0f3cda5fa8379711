// A data folder that is put back by hand, as from a disk's snapshot.

#include "berth/v1/backup.pb.h"
#include "tests/engine/world/batch.h"
#include "tests/engine/world/restore_world.h"

namespace berth::restore_test {
namespace {

class OldCopy : public testing::Test {
 protected:
  // The copy has a job that waits, and that then runs after this many restarts of the server.
  void CopyAndRun(int restarts) {
    const std::string gate = batch.Submit();
    job = batch.Submit(Behaves("RUN=1"), DependsOn(gate));
    world.BackUp();
    for (int start = 0; start < restarts; ++start) world.Restart();
    batch.Exit(gate, 0);
    world.Advance(absl::Minutes(1));
    seen_epoch = world.state().meta().epoch();
    world.PutBackByHand();
  }

  void ExpectItRanOnce() {
    world.Advance(absl::Minutes(1));
    EXPECT_EQ(HoldReason(), "");
    EXPECT_GT(world.state().meta().epoch(), seen_epoch + 1000);
    EXPECT_EQ(batch.StatusOf(job), "SUCCEEDED");
    EXPECT_EQ(host.starts(), 2);
  }

  std::string HoldReason() { return world.Call<v1::DescribeStoreResponse>().hold_reason(); }

  // A second host, which says that it has seen this of the store.
  Host& Claim(uint64_t epoch, uint64_t commit) {
    Host& liar = world.hosts().emplace_back(world, kS, 100 + world.hosts().size());
    agent::v1::StorePosition& seen = *liar.hello.mutable_last_seen();
    seen.set_store_id(world.state().meta().store_id());
    seen.set_epoch(epoch);
    seen.set_commit(commit);
    liar.Connect();
    world.Settle();
    return liar;
  }

  RestoreWorld world{"agentLostSeconds: 60"};
  Batches batch{world};
  Host& host = world.AddHost();
  std::string job;
  uint64_t seen_epoch = 0;
};

TEST_F(OldCopy, IsNoticedFromALaterCommit) {
  CopyAndRun(/*restarts=*/0);
  world.Return(host);
  EXPECT_THAT(HoldReason(), HasSubstr("the data folder is an old copy"));
  ExpectItRanOnce();
}

TEST_F(OldCopy, IsNoticedThoughItTakesTheSameEpochAsTheLostServer) {
  CopyAndRun(/*restarts=*/1);
  ASSERT_EQ(world.state().meta().epoch(), seen_epoch);
  world.Return(host);
  ExpectItRanOnce();
}

TEST_F(OldCopy, IsNoticedAfterManyStartsThatNoHostSaw) {
  CopyAndRun(/*restarts=*/0);
  for (int start = 0; start < 20; ++start) world.Restart();
  world.Return(host);
  ExpectItRanOnce();
}

TEST_F(OldCopy, TakesNoHostFromALaterServerUntilAnOperatorSaysSo) {
  CopyAndRun(/*restarts=*/4);
  world.Return(host);
  world.Advance(absl::Hours(1));
  world.Restart();
  world.Return(host);
  world.Advance(absl::Hours(1));
  EXPECT_FALSE(host.connected());
  EXPECT_THAT(HoldReason(), HasSubstr("If that server still runs, stop this one"));

  world.Call<v1::ResumeSchedulingResponse>();
  world.Return(host);
  ExpectItRanOnce();
}

TEST_F(OldCopy, TakesOverAHostThatShowsALaterEpochLateWhenAnOperatorSaysSo) {
  CopyAndRun(/*restarts=*/4);
  world.AddHost();
  world.Advance(absl::Minutes(2));
  world.Return(host);
  EXPECT_FALSE(host.connected());
  EXPECT_FALSE(world.state().meta().has_restore());

  EXPECT_TRUE(world.Call<v1::ResumeSchedulingResponse>().was_held());
  EXPECT_THAT(HoldReason(), HasSubstr("the data folder is an old copy"));
  world.Return(host);
  EXPECT_TRUE(host.connected());
  ExpectItRanOnce();
}

TEST_F(OldCopy, GivesNoWorkToAHostThatHasHeardNothingBeforeTheOthersAreBack) {
  Host& cut_off = world.AddHost();
  for (Host* each : {&host, &cut_off}) each->Disconnect();
  job = batch.Submit(Behaves("RUN=1"));
  world.BackUp();
  world.Dial(host);
  world.Advance(absl::Minutes(1));
  world.PutBackByHand();
  world.Dial(cut_off);
  world.Advance(absl::Seconds(2));
  world.Return(host);
  ASSERT_EQ(cut_off.starts(), 0);
  world.Account(cut_off);
  world.Advance(absl::Minutes(1));
  EXPECT_EQ(batch.StatusOf(job), "SUCCEEDED");
  EXPECT_EQ(host.starts() + cut_off.starts(), 1);
}

TEST_F(OldCopy, CostsAnOrdinaryRestartNothingUnlessAHostIsMissingAndThenThreeSeconds) {
  Host& other = world.AddHost();
  batch.Submit();
  world.Restart();
  EXPECT_TRUE(world.Describe(host).agent_connected());
  other.PowerOff();
  world.Restart();
  world.Advance(absl::Milliseconds(2999));
  EXPECT_FALSE(world.Describe(host).agent_connected());
  world.Advance(absl::Milliseconds(1));
  EXPECT_TRUE(world.Describe(host).agent_connected());
}

TEST_F(OldCopy, IsNeverSuspectedOfAServerThatOnlyCrashed) {
  for (int round = 0; round < 3; ++round) {
    batch.Submit(Behaves("RUN=1"));
    world.Advance(absl::Seconds(2));
    world.disk_syncs = false;
    world.Submit("CreateCluster", "clusterName: unsynced");
    world.Settle();
    world.disk_syncs = true;
    for (int start = 0; start <= round; ++start) world.Restart(absl::Seconds(1), false);
    world.Dial(host);
    host.Disconnect();
    world.Dial(host);
  }
  EXPECT_FALSE(world.state().meta().has_restore());
}

TEST_F(OldCopy, ALyingHostCausesOneShortPauseAndNoNewEpoch) {
  const uint64_t epoch = world.state().meta().epoch();
  EXPECT_FALSE(Claim(epoch + 50, 9999).connected());
  world.Advance(absl::Seconds(6));
  EXPECT_EQ(HoldReason(), "");
  Claim(epoch + 60, 9999);
  EXPECT_EQ(HoldReason(), "");
  EXPECT_EQ(world.state().meta().epoch(), epoch);
  EXPECT_EQ(batch.StatusOf(batch.Submit()), "RUNNING");
}

TEST_F(OldCopy, IsNoticedFromALaterEpochThoughATwinOfTheHostHasItsInstance) {
  world.Restart();
  Host& twin = world.hosts().emplace_back(world, kS, 100);
  twin.hello = host.hello;
  agent::v1::StorePosition& seen = *twin.hello.mutable_last_seen();
  seen.set_store_id(world.state().meta().store_id());
  seen.set_epoch(world.state().meta().epoch() + 50);
  seen.set_commit(9999);
  twin.Connect();
  world.Settle();
  EXPECT_TRUE(world.state().meta().restore().detected());
  EXPECT_EQ(world.state().meta().restore().later_epoch(), seen.epoch());
}

TEST_F(OldCopy, IsNotBelievedLongAfterTheStart) {
  world.Advance(absl::Minutes(2));
  Claim(world.state().meta().epoch(), 9999);
  EXPECT_FALSE(world.state().meta().has_restore());
}

}  // namespace
}  // namespace berth::restore_test
