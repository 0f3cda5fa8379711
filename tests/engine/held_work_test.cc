// Work that waited in a backup runs once: it gets its true outcome from the hosts' ledgers, or is
// held.

#include "berth/v1/backup.pb.h"
#include "server/modules/recovery/job_adoption.h"
#include "tests/engine/world/batch.h"
#include "tests/engine/world/restore_world.h"
#include "tests/engine/world/scaling.h"

namespace berth::restore_test {
namespace {

class AfterRestore : public testing::Test {
 protected:
  // The backup has the hosts, and the array waiting behind a job that ends just afterwards.
  std::string BackUpAndRunArray(int size, const std::string& behaviour = "RUN=1") {
    const std::string gate = batch.Submit();
    std::string array = batch.Submit(Behaves(behaviour), ArrayOf(size) + ", " + DependsOn(gate));
    world.BackUp();
    batch.Exit(gate, 0);
    world.Advance(absl::Minutes(20));
    return array;
  }

  int Starts() {
    int starts = 0;
    for (const Host& host : world.hosts()) starts += host.starts();
    return starts;
  }

  v1::HeldWork Held() {
    const auto store = world.Call<v1::DescribeStoreResponse>();
    return store.held_work().empty() ? v1::HeldWork() : store.held_work(0);
  }

  v1::SettleHeldWorkResponse Settle(const std::string& request) {
    return world.Call<v1::SettleHeldWorkResponse>(request);
  }

  // A host that cannot say what it ran makes the cluster hold everything.
  void RestoreWithoutLedger(Host& host) {
    world.RestoreAlone();
    world.Return(host, {.since = std::nullopt});
    world.Advance(absl::Seconds(6));
  }

  RestoreWorld world{"agentLostSeconds: 60, " +
                     Groups({ExecGroup("pool", absl::StrCat(kShapeS, ", max: 4"))})};
  Batches batch{world};
};

TEST_F(AfterRestore, NoWorkIsHeldWhenEveryHostAccountsForTheWholeTime) {
  world.AddHost(kG8);
  world.AddHost(kG8);
  const std::string array = BackUpAndRunArray(2400);
  int most = 0;
  int64_t left = 2400;
  world.RestoreAlone();
  world.always = [&] {
    const int64_t now_left = batch.Unfinished("main");
    most = std::max(most, static_cast<int>(std::exchange(left, now_left) - now_left));
  };
  for (Host& host : world.hosts()) world.Return(host);
  world.Advance(absl::Minutes(10));
  world.always = nullptr;
  EXPECT_EQ(batch.Count(array, "SUCCEEDED"), 2400);
  EXPECT_EQ(Starts(), 2401);
  EXPECT_EQ(most, recovery::JobAdoption::kMaxElementsPerTurn);
}

TEST_F(AfterRestore, WhatAnAbsentHostMayHaveRunWaitsForItAndBlocksNothing) {
  Host& prompt = world.AddHost();
  Host& late = world.AddHost();
  const std::string array = BackUpAndRunArray(20);
  const int of_late = late.starts();
  world.RestoreAlone();
  world.Return(prompt);
  world.Advance(absl::Hours(1));
  world.Restart();
  world.Advance(absl::Hours(1));
  EXPECT_EQ(Starts(), 21);
  EXPECT_EQ(Held().jobs(), of_late);
  EXPECT_THAT(Held().ids(), ElementsAre(array));
  EXPECT_THAT(batch.ReasonOf(array), HasSubstr("no report yet from 1 host"));
  EXPECT_THAT(world.Explain(array).remedy(), HasSubstr("berth store release"));
  EXPECT_EQ(world.Call<v1::SummarizeClusterResponse>().held_work(), of_late);
  EXPECT_EQ(batch.StatusOf(batch.Submit()), "RUNNING");
  EXPECT_EQ(TestService::Replicas(world, "web", 1).Ready(), 1);

  world.Return(late);
  EXPECT_EQ(batch.StatusOf(array), "SUCCEEDED");
  EXPECT_EQ(late.starts(), of_late);
}

TEST_F(AfterRestore, AnArrayWithRunningChildrenSaysThatTheOthersAreHeld) {
  Host& host = world.AddHost();
  const std::string array = batch.Submit("", ArrayOf(5));
  world.BackUp();
  RestoreWithoutLedger(host);
  ASSERT_EQ(batch.Count(array, "RUNNING"), 2);
  EXPECT_THAT(batch.ReasonOf(array), HasSubstr("is held after a restore"));
  EXPECT_THAT(world.Explain(array).summary(), HasSubstr("berth store release"));
}

TEST_F(AfterRestore, AJobThatIsFoundKeepsTheTimeAtWhichItEnded) {
  Host& host = world.AddHost();
  const std::string child = BackUpAndRunArray(2) + ":0";
  const int64_t stopped_at = batch.Describe(child).stopped_at();
  world.RestoreAlone();
  world.Dial(host);
  std::vector<HeldTask> tasks = host.Inventory();
  for (HeldTask& task : tasks) task.mutable_status()->set_execution_stopped_at(stopped_at * 1000);
  world.Tell(host, tasks);
  world.Advance(absl::Minutes(1));
  EXPECT_EQ(batch.Describe(child).stopped_at(), stopped_at);
  EXPECT_EQ(batch.Describe(child).attempts(0).stopped_at(), stopped_at);
}

TEST_F(AfterRestore, WhatALateHostDidNotRunGoesOnByItself) {
  Host& prompt = world.AddHost();
  Host& late = world.AddHost();
  const std::string task =
      world.Run(world.Define("big", "memory: 9999"), BerthTags("wait=true"))[0];
  const std::string job = batch.Submit(Needs("GPU=1"));
  world.BackUp();
  world.RestoreAlone();
  world.Return(prompt);
  world.Advance(absl::Minutes(2));
  world.AddHost(kG8);
  EXPECT_THAT(world.Explain(task).summary(), HasSubstr("may have run already"));
  EXPECT_EQ(world.StatusOf(task), "PROVISIONING");
  EXPECT_EQ(batch.StatusOf(job), "PENDING");
  world.Return(late);
  EXPECT_EQ(world.StatusOf(task), "RUNNING");
  EXPECT_EQ(batch.StatusOf(job), "RUNNING");
}

TEST_F(AfterRestore, ALedgerMustReachBackToTheBackupWhateverItsClockSays) {
  Host& host = world.AddHost();
  const absl::Time before = world.now() - absl::Minutes(1);
  const std::string array = BackUpAndRunArray(4);
  for (const absl::Duration error : {absl::Hours(-100), absl::Hours(100)}) {
    world.RestoreAlone();
    world.Return(host, {.since = before, .clock_error = error});
    world.Advance(absl::Seconds(6));
    EXPECT_EQ(batch.StatusOf(array), "SUCCEEDED");

    world.RestoreAlone();
    world.Return(host, {.since = before + absl::Minutes(10), .clock_error = error});
    world.Advance(absl::Seconds(6));
    EXPECT_EQ(world.state().FindCluster("default")->record.recovery().gap(),
              store::v1::Recovery::GAP_SHORT_LEDGER);
  }
  EXPECT_EQ(Starts(), 5);
}

TEST_F(AfterRestore, AClockThatWasSetBackDoesNotMakeALedgerSeemLongEnough) {
  Host& host = world.AddHost();
  const std::string array = BackUpAndRunArray(4);
  const absl::Time since = world.now() - absl::Minutes(10);
  world.StepClock(-absl::Hours(1));
  world.RestoreAlone();
  world.Return(host, {.since = since});
  world.Advance(absl::Minutes(1));
  EXPECT_THAT(batch.ReasonOf(array), HasSubstr("does not reach back to the backup"));
}

TEST_F(AfterRestore, NorDoesAClockThatWasSetBackJustBeforeTheBackup) {
  Host& host = world.AddHost();
  world.StepClock(-absl::Minutes(15));
  const std::string array = BackUpAndRunArray(4);
  world.RestoreAlone();
  world.Return(host, {.since = world.now() - absl::Minutes(10)});
  world.Advance(absl::Minutes(1));
  EXPECT_THAT(batch.ReasonOf(array), HasSubstr("does not reach back to the backup"));
}

TEST_F(AfterRestore, AClusterThatHadNoHostHoldsItsWorkUntilOneReturns) {
  const std::string job = batch.Submit(Behaves("RUN=1"));
  world.BackUp();
  Host& late = world.AddHost();
  world.Advance(absl::Minutes(1));
  world.RestoreAlone();
  world.Advance(absl::Minutes(5));
  const Host& spare = world.AddHost();
  EXPECT_THAT(batch.ReasonOf(job), HasSubstr("no host has come back"));
  world.Return(late);
  EXPECT_EQ(batch.StatusOf(job), "SUCCEEDED");
  EXPECT_EQ(spare.starts(), 0);
}

TEST_F(AfterRestore, AHostThatJoinedAfterTheBackupIsExpected) {
  Host& known = world.AddHost();
  const std::string job = batch.Submit(Needs("GPU=1") + ", " + Behaves("RUN=1"));
  world.BackUp();
  Host& newer = world.AddHost(kG1);
  world.Advance(absl::Minutes(1));
  world.RestoreAlone();
  world.Return(known);
  world.Advance(absl::Seconds(6));
  const Host& spare = world.AddHost(kG1);
  world.Advance(absl::Hours(1));
  EXPECT_THAT(batch.ReasonOf(job), HasSubstr("1 host that joined after the backup"));
  world.Return(newer);
  EXPECT_EQ(batch.StatusOf(job), "SUCCEEDED");
  EXPECT_EQ(spare.starts(), 0);
}

TEST_F(AfterRestore, AMachineMayHaveComeAndGoneAndNoneIsLaunchedForHeldWork) {
  Provide(world, "pool");
  world.Define("once", "memory: 8, " + Behaves("RUN=1"));
  const std::string task = world.Run("once")[0];
  world.BackUp();
  world.Advance(absl::Hours(1));
  ASSERT_EQ(world.cloud.size(), 0);
  world.RestoreAlone();
  world.Advance(absl::Hours(1));
  EXPECT_THAT(Held().reason(), HasSubstr("a machine may have been launched"));
  EXPECT_EQ(world.StatusOf(task), "PROVISIONING");
  EXPECT_EQ(Starts(), 1);

  EXPECT_EQ(Settle("all: true").tasks(), 1);
  world.Advance(absl::Minutes(10));
  EXPECT_EQ(world.StatusOf(task), "STOPPED");
  EXPECT_EQ(Starts(), 2);
}

TEST_F(AfterRestore, WorkStaysHeldIfItsHostIsDeregisteredOrSchedulingIsResumed) {
  Host& gone = world.AddHost();
  const std::string job = batch.Submit(Needs("GPU=1"));
  world.BackUp();
  world.RestoreAlone(/*manual_resume=*/true);
  EXPECT_EQ(world.Try("SettleHeldWork", "all: true").code(), absl::StatusCode::kFailedPrecondition);
  world.Call<v1::DeregisterContainerInstanceResponse>("force: true, containerInstance: '" +
                                                      gone.id() + "'");
  world.Call<v1::ResumeSchedulingResponse>();
  world.AddHost(kG1);
  world.Advance(absl::Hours(1));
  EXPECT_THAT(batch.ReasonOf(job), HasSubstr("host-1 went away"));
}

TEST_F(AfterRestore, AnOperatorReleasesOrCancelsChosenWorkOrAll) {
  Host& host = world.AddHost();
  const std::string gpu = Needs("GPU=1");
  const std::string array = batch.Submit(gpu, ArrayOf(4));
  const std::string job = batch.Submit(gpu);
  const std::string dependent = batch.Submit("", DependsOn(job));
  const Ids tasks =
      world.Run(world.Define("big", "memory: 9999"), "count: 3, " + BerthTags("wait=true"));
  world.BackUp();
  RestoreWithoutLedger(host);
  EXPECT_THAT(Held().reason(), HasSubstr("keeps no ledger"));
  EXPECT_EQ(world.Try("SettleHeldWork", "").code(), absl::StatusCode::kInvalidArgument);
  EXPECT_EQ(world.Try("SettleHeldWork", "ids: ['" + job + "', '" + array + ":4']").code(),
            absl::StatusCode::kNotFound);

  EXPECT_EQ(Settle("ids: ['" + job + "', '" + array + ":1', '" + array + ":2']").jobs(), 3);
  EXPECT_EQ(Settle("ids: ['" + tasks[0] + "']").tasks(), 1);
  batch.Cancel(array + ":2");
  Settle("cancel: true, ids: ['" + tasks[1] + "']");
  world.Restart();
  world.AddHost(kG8);
  world.Advance(absl::Minutes(1));
  EXPECT_THAT(batch.StatusesIn(array, 4), ElementsAre("PENDING", "RUNNING", "FAILED", "PENDING"));
  EXPECT_EQ(batch.StatusOf(job), "RUNNING");
  EXPECT_EQ(world.StatusOf(tasks[0]), "RUNNING");
  EXPECT_EQ(world.StatusOf(tasks[1]), "STOPPED");

  const v1::SettleHeldWorkResponse cancelled = Settle("all: true, cancel: true");
  EXPECT_EQ(cancelled.jobs(), 3);
  EXPECT_EQ(cancelled.tasks(), 1);
  EXPECT_THAT(batch.StatusesIn(array, 4), ElementsAre("FAILED", "RUNNING", "FAILED", "FAILED"));
  EXPECT_THAT(batch.ReasonOf(dependent), HasSubstr("an operator cancelled it"));
  EXPECT_EQ(world.StatusOf(tasks[2]), "STOPPED");
}

TEST_F(AfterRestore, WorkStaysHeldThroughARestoreOfALaterBackup) {
  Host& host = world.AddHost();
  const std::string doubted = batch.Submit(Needs("GPU=1"));
  world.BackUp();
  RestoreWithoutLedger(host);
  const std::string newer = batch.Submit(Needs("GPU=1"));
  world.BackUp();
  world.Restore();
  world.AddHost(kG8);
  EXPECT_THAT(batch.ReasonOf(doubted), HasSubstr("an earlier restore"));
  EXPECT_EQ(batch.StatusOf(newer), "RUNNING");
}

TEST_F(AfterRestore, ARestartBeforeTheOutcomesAreRecordedAsksTheHostsAgain) {
  Host& host = world.AddHost();
  const std::string array = BackUpAndRunArray(6);
  world.RestoreAlone();
  world.Return(host);
  world.Restart(absl::ZeroDuration(), /*hosts_return=*/false);
  world.AddHost();
  world.Advance(absl::Hours(1));
  EXPECT_EQ(Held().jobs(), 6);
  world.Return(host);
  EXPECT_EQ(batch.StatusOf(array), "SUCCEEDED");
  EXPECT_EQ(Starts(), 7);
}

TEST_F(AfterRestore, AJobKeepsTheAttemptsThatItUsed) {
  world.AddHost();
  const std::string gate = batch.Submit();
  const std::string job = batch.Submit(Behaves("RUN=1 EXIT=3"), Tries(3) + ", " + DependsOn(gate));
  world.BackUp();
  batch.Exit(gate, 0);
  world.Advance(absl::Minutes(1));
  world.Restore();
  const v1::JobDetail detail = batch.Describe(job);
  EXPECT_EQ(detail.status(), "FAILED");
  ASSERT_THAT(detail.attempts(), SizeIs(3));
  EXPECT_EQ(detail.attempts(0).container().exit_code(), 3);
  EXPECT_EQ(Starts(), 4);
}

TEST_F(AfterRestore, AJobIsFoundHoweverManyAttemptsItHad) {
  Host& host = world.AddHost();
  const std::string gate = batch.Submit();
  const std::string job = batch.Submit(Behaves("RUN=1"), DependsOn(gate));
  world.BackUp();
  batch.Exit(gate, 0);
  world.Advance(absl::Minutes(1));
  for (const char* attempt : {"40", "999999"}) {
    std::vector<HeldTask> held = host.Inventory();
    for (HeldTask& task : held) {
      v1::ContainerDefinition& container =
          *task.mutable_outline()->mutable_container_definitions(0);
      for (v1::KeyValuePair& variable : *container.mutable_environment()) {
        if (variable.name() == "AWS_BATCH_JOB_ATTEMPT") variable.set_value(attempt);
      }
    }
    world.RestoreAlone();
    world.Dial(host);
    world.Tell(host, held);
    world.Advance(absl::Minutes(1));
    EXPECT_EQ(batch.StatusOf(job), "SUCCEEDED");
    EXPECT_EQ(Starts(), 2);
  }
}

TEST_F(AfterRestore, AJobThatAUserEndedIsNotRetried) {
  world.AddHost();
  const std::string job = batch.Submit("", Tries(3));
  world.BackUp();
  batch.Terminate(job);
  world.Restore();
  EXPECT_EQ(batch.StatusOf(job), "FAILED");
  EXPECT_EQ(Starts(), 1);
}

TEST_F(AfterRestore, TheRetryOfAJobOnAnAbsentHostIsHeldButNotThatOfOneFoundAlive) {
  world.AddHost();
  world.AddHost();
  const std::string unheard = batch.Submit(Needs("VCPU=2"), Tries(2));
  const std::string alive = batch.Submit(Needs("VCPU=2"), Tries(2));
  Host& present = batch.HostOf(alive);
  world.BackUp();
  world.RestoreAlone();
  world.Return(present);
  world.Advance(absl::Hours(3));
  batch.Exit(alive, 1);
  EXPECT_EQ(batch.StatusOf(alive), "RUNNING");
  EXPECT_THAT(batch.ReasonOf(unheard), HasSubstr("held after a restore"));
}

TEST_F(AfterRestore, ALaterAttemptReplacesOneWhoseHostNeverReports) {
  world.AddHost();
  world.AddHost();
  const std::string job = batch.Submit("", Tries(2));
  world.BackUp();
  batch.HostOf(job).PowerOff();
  world.Advance(absl::Hours(3));
  batch.Exit(job, 0);
  world.Restore();
  world.Advance(absl::Hours(3));
  EXPECT_EQ(batch.StatusOf(job), "SUCCEEDED");
  EXPECT_EQ(Starts(), 2);
}

}  // namespace
}  // namespace berth::restore_test
