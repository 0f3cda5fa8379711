// A container engine that stops answering.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <vector>

#include "agent/runtime/docker/engine_watch.h"
#include "tests/agent/world.h"

namespace berth::agent {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::StartsWith;

TEST(EngineOutage, ATaskThatNeverStartedIsGivenBackAndNeverStarts) {
  World world;
  const v1::TaskStatus& running = world.Run("a", OneContainer());
  world.runtime.HangEngine();
  const v1::TaskStatus& stuck = world.Run("b", OneContainer());
  world.clock.Advance(kEngineOutageLimit);
  EXPECT_EQ(stuck.phase(), v1::PHASE_STOPPED);
  EXPECT_EQ(stuck.stop_cause(), v1::STOP_CAUSE_ENGINE_UNAVAILABLE);
  EXPECT_THAT(stuck.stop_reason(), StartsWith("DockerTimeoutError: "));
  EXPECT_EQ(world.Run("c", OneContainer()).stop_cause(), v1::STOP_CAUSE_ENGINE_UNAVAILABLE);

  world.KillAgent();
  world.runtime.ResumeEngine();
  world.StartAgent(absl::Minutes(1));
  EXPECT_THAT(world.runtime.history, ElementsAre("start a/main"));
  EXPECT_EQ(running.phase(), v1::PHASE_RUNNING);
}

TEST(EngineOutage, AShortOneFailsNothing) {
  World world;
  world.runtime.HangEngine();
  const v1::TaskStatus& task = world.Run("a", OneContainer());
  world.clock.Advance(kEngineOutageLimit - absl::Seconds(1));
  world.runtime.ResumeEngine();
  world.clock.Advance(absl::Minutes(1));
  EXPECT_EQ(task.phase(), v1::PHASE_RUNNING);
}

TEST(EngineOutage, AStopOrderNeedsNoEngineIfNothingWasStarted) {
  World world;
  world.runtime.HangEngine();
  const v1::TaskStatus& task = world.Run("a", OneContainer());
  world.Stop("a");
  world.clock.Advance(kEngineOutageLimit);
  EXPECT_EQ(task.phase(), v1::PHASE_STOPPED);
  EXPECT_EQ(task.stop_cause(), v1::STOP_CAUSE_UNSPECIFIED);
}

// The host was out of reach when the task was placed, so the order is all that it hears of it.
TEST(EngineOutage, AStopOrderNeedsNoEngineIfTheTaskNeverArrived) {
  World world;
  world.runtime.HangEngine();
  world.Stop("a");
  world.clock.Advance(kEngineOutageLimit);
  EXPECT_EQ(world.StatusOf("a").phase(), v1::PHASE_STOPPED);
}

TEST(EngineOutage, WhatAnAbandonedTaskLeftIsRemovedWhenTheEngineIsBack) {
  World world;
  const v1::TaskStatus& task =
      world.Run("a", Containers({"name: 'first' image: 'slow'",
                                 "name: 'main' depends_on { container_name: 'first' }"}));
  world.runtime.HangEngine();
  world.clock.Advance(kEngineOutageLimit + absl::Seconds(1));
  EXPECT_EQ(task.phase(), v1::PHASE_STOPPED);
  EXPECT_TRUE(world.runtime.containers.contains("a/main"));
  world.KillAgent();
  world.StartAgent();
  world.runtime.ResumeEngine();
  EXPECT_TRUE(world.runtime.containers.empty());
}

// The engine hangs, and in half of the cases the agent is also replaced, at each step of a start.
TEST(EngineOutage, ATaskIsEitherGivenBackOrRunButNeverBoth) {
  for (int step = 0; step < 60; ++step) {
    World world;
    world.server.Assign("a", OneContainer());
    world.clock.Advance(absl::Microseconds(500) * (step / 2));
    world.runtime.HangEngine();
    if (step % 2 == 1) {
      world.KillAgent();
      world.StartAgent();
    }
    world.clock.Advance(absl::Minutes(1));
    const bool given_back = world.StatusOf("a").stop_cause() == v1::STOP_CAUSE_ENGINE_UNAVAILABLE;
    world.runtime.ResumeEngine();
    world.clock.Advance(absl::Minutes(1));
    EXPECT_EQ(world.runtime.history.size(), given_back ? 0U : 1U) << step;
    EXPECT_EQ(world.StatusOf("a").phase(), given_back ? v1::PHASE_STOPPED : v1::PHASE_RUNNING);
  }
}

class EngineWatchTest : public testing::Test {
 protected:
  FakeClock clock_;
  uint64_t answers_ = 0;
  std::vector<bool> changes_;
  int outages_ = 0;
  EngineWatch watch_{clock_,
                     {.count_answers = [this] { return answers_; },
                      .on_change = [this](bool is_silent) { changes_.push_back(is_silent); },
                      .on_outage = [this] { ++outages_; }}};
};

TEST_F(EngineWatchTest, ASlowEngineIsNotSilent) {
  for (int round = 0; round < 100; ++round) {
    ++answers_;
    clock_.Advance(kEngineSilenceLimit - absl::Seconds(1));
  }
  EXPECT_THAT(changes_, IsEmpty());
}

TEST_F(EngineWatchTest, SilenceBecomesAnOutageAndEndsWithOneAnswer) {
  clock_.Advance(kEngineSilenceLimit);
  EXPECT_THAT(changes_, ElementsAre(true));
  clock_.Advance(kEngineOutageLimit - kEngineSilenceLimit - EngineWatch::kTick);
  EXPECT_EQ(outages_, 0);
  clock_.Advance(2 * EngineWatch::kTick);
  ++answers_;
  clock_.Advance(EngineWatch::kTick);
  EXPECT_THAT(changes_, ElementsAre(true, false));
  EXPECT_EQ(outages_, 2);
}

}  // namespace
}  // namespace berth::agent
