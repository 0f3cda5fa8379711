#include <gtest/gtest.h>

#include <random>

#include "absl/strings/str_cat.h"
#include "tests/agent/world.h"

namespace berth::agent {
namespace {

constexpr absl::Duration kLongestBackoff = absl::Milliseconds(2100);

std::string FullSetWith(const std::string& assignment, uint64_t version) {
  return absl::StrCat("assignments { full: true version: ", version, " tasks { ", assignment,
                      " definition: 0 } definitions { container_definitions { name: 'main' } } }");
}

void Reconnect(World& world) {
  world.server.HangUp();
  world.clock.Advance(kLongestBackoff);
}

TEST(Link, BacksOffButNeverForLong) {
  World world;
  world.server.is_up = false;
  world.server.HangUp();
  world.clock.Advance(absl::Minutes(1));
  const std::vector<absl::Time>& dials = world.server.dials;
  std::set<absl::Duration> gaps;
  for (size_t i = 2; i < dials.size(); ++i) gaps.insert(dials[i] - dials[i - 1]);
  EXPECT_LT(dials.size(), 70U);
  EXPECT_GT(gaps.size(), 20U);
  EXPECT_LE(*gaps.rbegin(), kLongestBackoff);

  world.server.is_up = true;
  world.clock.Advance(kLongestBackoff);
  EXPECT_TRUE(world.server.IsConnected());
}

TEST(Link, DropsAConnectionOnlyWhenItFallsSilent) {
  World world;
  world.clock.Advance(absl::Minutes(5));
  world.server.is_silent = true;
  world.clock.Advance(absl::Seconds(14));
  EXPECT_EQ(world.server.dials.size(), 1U);
  world.clock.Advance(absl::Seconds(7));
  EXPECT_EQ(world.server.dials.size(), 2U);
}

TEST(Link, NamesTheStoreOnlyWhileItHasThatStoresTasks) {
  World world;
  world.Run("a", OneContainer());
  Reconnect(world);
  EXPECT_EQ(world.server.hellos.back().store_id(), "store");
  EXPECT_EQ(world.server.hellos.back().epoch(), 1U);
  world.Stop("a");
  Reconnect(world);
  EXPECT_EQ(world.server.hellos.back().store_id(), "");
}

TEST(Link, TakesNoOrdersFromAnotherStoreUntilItHasNothingToLose) {
  World world;
  world.Run("a", OneContainer());
  world.server.store_id = "empty";
  Reconnect(world);
  world.Stop("a");
  world.clock.Advance(absl::Minutes(1));
  EXPECT_TRUE(world.runtime.IsRunning("a/main"));

  world.server.store_id = "store";
  world.clock.Advance(kLongestBackoff);
  EXPECT_EQ(world.StatusOf("a").phase(), v1::PHASE_STOPPED);
  world.server.store_id = "empty";
  Reconnect(world);
  EXPECT_EQ(world.Run("b", OneContainer()).phase(), v1::PHASE_RUNNING);
}

TEST(Link, RefusesAnOlderEpochEvenAfterARestart) {
  World world;
  world.server.epoch = 5;
  Reconnect(world);
  world.Run("a", OneContainer());
  world.KillAgent();
  world.server.epoch = 4;
  world.server.Stop("a");
  world.StartAgent(absl::Minutes(1));
  EXPECT_TRUE(world.runtime.IsRunning("a/main"));
}

TEST(Link, DropsTheConnectionForAMessageThatIsStaleOrMalformed) {
  const std::string stop =
      " assignments { full: true version: 9 tasks { task_id: 'a' stop: true }}";
  for (const std::string& message :
       {"store_id: 'other' epoch: 1 generation: 1" + stop,
        "store_id: 'store' epoch: 0 generation: 1" + stop,
        "store_id: 'store' epoch: 1 generation: 7" + stop, FullSetWith("task_id: '../b'", 9),
        std::string("assignments { full: true version: 9 tasks { task_id: 'b' definition: 3 }}")}) {
    World world;
    world.Run("a", OneContainer());
    world.Deliver(message);
    world.clock.Advance(kLongestBackoff);
    EXPECT_EQ(world.server.dials.size(), 2U) << message;
    EXPECT_EQ(world.runtime.history, std::vector<std::string>{"start a/main"}) << message;
  }
}

TEST(Link, AsksForTheFullSetAfterAGap) {
  World world;
  world.server.version += 1;
  world.server.Assign("a", OneContainer());
  world.Run("b", OneContainer());
  EXPECT_EQ(world.server.resyncs, 1);
  EXPECT_TRUE(world.runtime.IsRunning("a/main"));
  EXPECT_TRUE(world.runtime.IsRunning("b/main"));
}

TEST(Link, LeavesATaskRunningThatAFullSetLacks) {
  World world;
  world.Run("a", OneContainer());
  world.Deliver("assignments { full: true version: 9 }");
  EXPECT_TRUE(world.runtime.IsRunning("a/main"));
}

TEST(Link, ReportsStoppedWhatItDoesNotHaveAndMustNotRun) {
  World world;
  world.Stop("a");
  EXPECT_EQ(world.StatusOf("a").phase(), v1::PHASE_STOPPED);
  EXPECT_EQ(world.StatusOf("a").containers_size(), 0);
  world.Deliver(FullSetWith("task_id: 'b' started: true", 9));
  EXPECT_EQ(world.StatusOf("b").phase(), v1::PHASE_STOPPED);
  EXPECT_EQ(world.StatusOf("b").stop_cause(), v1::STOP_CAUSE_HOST_FAILURE);
  EXPECT_TRUE(world.runtime.history.empty());
}

TEST(Link, ARepeatedAssignmentDoesNotRunAStoppedTaskAgain) {
  for (const size_t kept_tasks : {0, 1}) {
    World world({.tasks = kept_tasks});
    world.Run("a", OneContainer());
    world.Exit("a/main", 0);
    world.server.acknowledges = false;
    world.server.reports.clear();
    world.Deliver(FullSetWith("task_id: 'a'", 9));
    EXPECT_EQ(world.runtime.history.size(), 2U);
    EXPECT_GE(world.server.reports.at(0).tasks(0).phase(), v1::PHASE_STOPPING);
  }
}

TEST(Link, HasOneReportInFlightAndBoundsItsSize) {
  World world;
  world.server.acknowledges = false;
  for (int i = 0; i < 1200; ++i) world.server.Assign(absl::StrCat("t", i), OneContainer());
  world.Settle();
  EXPECT_EQ(world.server.reports.size(), 1U);

  world.server.acknowledges = true;
  Reconnect(world);
  ASSERT_EQ(world.server.reports.size(), 3U);
  EXPECT_EQ(world.server.reports[1].tasks_size(), 1000);
  EXPECT_EQ(world.server.reports[2].tasks_size(), 200);
}

TEST(Link, ReportsAGpuFaultUntilItIsAcknowledgedAndThenNoMore) {
  World world;
  world.server.acknowledges = false;
  world.agent->ReportGpuFault(Parse<v1::GpuFault>("gpu_id: 'GPU-1' reason: 'Xid 79'"));
  world.Settle();
  world.KillAgent();
  world.server.acknowledges = true;
  world.StartAgent();
  Reconnect(world);
  ASSERT_EQ(world.server.reports.size(), 2U);
  EXPECT_EQ(world.server.reports[1].gpu_faults(0).gpu_id(), "GPU-1");
}

TEST(Link, ReportsAnInterruptionAcrossRestartsUntilItIsAcknowledged) {
  World world;
  world.server.acknowledges = false;
  world.agent->ReportInterruption(world.clock.Now() + absl::Seconds(120));
  world.agent->ReportInterruption(world.clock.Now() + absl::Seconds(600));
  world.Settle();
  world.KillAgent();
  world.clock.Advance(absl::Seconds(20));
  world.server.acknowledges = true;
  world.StartAgent();
  Reconnect(world);
  ASSERT_EQ(world.server.reports.size(), 2U);
  EXPECT_NEAR(world.server.reports[0].interruption_seconds(), 120, 1);
  EXPECT_NEAR(world.server.reports[1].interruption_seconds(), 100, 1);
}

TEST(Link, AnAcknowledgementDoesNotCoverANoticeThatCameAfterTheReport) {
  World world;
  world.server.acknowledges = false;
  world.agent->ReportInterruption(world.clock.Now() + absl::Seconds(120));
  world.Settle();
  world.agent->ReportInterruption(world.clock.Now() + absl::Seconds(30));
  world.Deliver(absl::StrCat("report_ack { id: ", world.server.reports.at(0).id(), " }"));
  ASSERT_EQ(world.server.reports.size(), 2U);
  EXPECT_NEAR(world.server.reports[1].interruption_seconds(), 30, 1);
}

TEST(Link, ForgetsANoticeThatTheHostHasOutlived) {
  World world;
  world.server.acknowledges = false;
  world.agent->ReportInterruption(world.clock.Now() + absl::Seconds(120));
  world.Settle();
  world.KillAgent();
  world.clock.Advance(absl::Hours(1));
  world.StartAgent();
  EXPECT_EQ(world.server.reports.size(), 1U);
}

TEST(Dismissal, LeavesTheContainersAloneUnlessTheInstanceIsDeregistered) {
  for (const auto reason : {v1::Dismissal::REASON_INVALID, v1::Dismissal::REASON_SUPERSEDED,
                            v1::Dismissal::REASON_WRONG_SERVER}) {
    World world;
    world.Run("a", OneContainer());
    world.clock.Advance(absl::Minutes(2));
    world.server.Dismiss(reason);
    world.clock.Advance(absl::Minutes(1));
    const bool tries_again = reason == v1::Dismissal::REASON_WRONG_SERVER;
    EXPECT_TRUE(world.runtime.IsRunning("a/main"));
    EXPECT_EQ(world.server.IsConnected(), tries_again);
    EXPECT_EQ(world.finished && !world.finished->ok(), !tries_again);
  }
}

TEST(Dismissal, ANewConnectionThatItsOwnLateHelloMayHaveSupersededIsDialledAgainAFewTimes) {
  World world;
  const auto supersede = [&](int times) {
    for (; times > 0; --times) {
      world.server.Dismiss(v1::Dismissal::REASON_SUPERSEDED);
      world.clock.Advance(kLongestBackoff);
    }
  };
  supersede(3);
  EXPECT_TRUE(world.server.IsConnected());
  world.clock.Advance(absl::Minutes(2));
  Reconnect(world);
  supersede(3);
  EXPECT_TRUE(world.server.IsConnected());
  supersede(1);
  EXPECT_TRUE(world.finished && !world.finished->ok());
}

TEST(Dismissal, DeregistrationClearsTheHost) {
  World world;
  world.Run("a", OneContainer());
  world.Exit("a/main", 0);
  world.Run("b", OneContainer("command: 'stubborn'"));
  world.server.Dismiss(v1::Dismissal::REASON_DEREGISTERED);
  world.clock.Advance(absl::Seconds(29));
  EXPECT_FALSE(world.finished);
  world.clock.Advance(absl::Seconds(2));
  EXPECT_EQ(world.finished, absl::OkStatus());
  EXPECT_TRUE(world.runtime.containers.empty());
  EXPECT_TRUE(world.store.tasks.empty());
  EXPECT_EQ(world.store.instance.instance_id(), "");
}

TEST(Recovery, SupervisesAndRemembersWhileTheServerIsAway) {
  World world;
  const auto& task = world.Run("a", Containers({"name: 'main'", "name: 'side'"}));
  world.server.is_up = false;
  world.KillAgent();
  world.runtime.Exit("a/main", 4);
  world.StartAgent();
  EXPECT_FALSE(world.runtime.IsRunning("a/side"));

  world.KillAgent();
  world.runtime.containers.clear();
  world.server.is_up = true;
  world.StartAgent();
  EXPECT_EQ(task.phase(), v1::PHASE_STOPPED);
  EXPECT_EQ(task.containers(0).exit_code(), 4);
}

TEST(Recovery, ARebootEndsEvenATaskThatWouldRestart) {
  World world;
  const auto& task = world.Run("a", OneContainer("restart_policy { enabled: true }"));
  world.clock.Advance(absl::Hours(1));
  world.KillAgent();
  world.runtime.Exit("a/main", 255);
  world.boot_id = "second";
  world.StartAgent();
  EXPECT_EQ(task.phase(), v1::PHASE_STOPPED);
  EXPECT_EQ(task.stop_cause(), v1::STOP_CAUSE_HOST_FAILURE);
  EXPECT_EQ(world.runtime.containers.at("a/main").starts, 1);
}

TEST(Recovery, AFullDiskPreventsStartsButNotStops) {
  World world;
  world.Run("a", OneContainer());
  world.store.is_full = true;
  EXPECT_EQ(world.Run("b", OneContainer()).stop_reason(),
            "CannotStartContainerError: No space left on device");
  world.Stop("a");
  EXPECT_EQ(world.StatusOf("a").phase(), v1::PHASE_STOPPED);
}

// The fake server also checks that no phase ever goes back.
TEST(Recovery, EveryContainerRunsExactlyOnceWhereverTheAgentOrItsLinkFails) {
  const TaskDefinition definition =
      Containers({"name: 'init' essential: false",
                  "name: 'main' depends_on { container_name: 'init' condition: 'SUCCESS' }"});
  for (unsigned seed = 1; seed <= 100; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    World world({.tasks = seed % 2});
    const std::vector<std::string> ids = {"a", "b", "c"};
    const auto finish = [&](const std::string& id) {
      world.runtime.Exit(id + "/init", 0);
      world.runtime.Exit(id + "/main", 9);
    };
    for (const std::string& id : ids) world.server.Assign(id, definition);
    for (int step = 0; step < 60; ++step) {
      const unsigned choice = random() % 10;
      if (choice < 3) world.KillAgent();
      if (random() % 3 == 0) finish(ids[random() % ids.size()]);
      if (choice < 3) world.StartAgent(absl::ZeroDuration());
      if (choice == 3) world.server.HangUp();
      world.clock.Advance(absl::Microseconds(random() % 3000));
    }
    for (int round = 0; round < 3; ++round) {
      for (const std::string& id : ids) finish(id);
      world.clock.Advance(kLongestBackoff);
    }
    for (const std::string& id : ids) {
      ASSERT_EQ(world.StatusOf(id).phase(), v1::PHASE_STOPPED);
      ASSERT_EQ(world.StatusOf(id).containers(1).exit_code(), 9);
      ASSERT_EQ(std::ranges::count(world.runtime.history, "start " + id + "/init"), 1);
      ASSERT_EQ(std::ranges::count(world.runtime.history, "start " + id + "/main"), 1);
    }
    ASSERT_TRUE(world.runtime.prepared.empty());
    ASSERT_EQ(world.store.tasks.size(), seed % 2);
  }
}

}  // namespace
}  // namespace berth::agent
