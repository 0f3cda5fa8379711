#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <random>

#include "absl/strings/str_cat.h"
#include "tests/agent/world.h"

namespace berth::agent {
namespace {

// An agent whose server has a log store, which does what the protocol asks and no more.
class LogShipping : public testing::Test {
 protected:
  struct Stream {
    v1::LogPosition position;
    std::string text;
  };

  LogShipping() {
    world.runtime.has_output = true;
    world.server.on_logs = std::bind_front(&LogShipping::Store, this);
    world.KillAgent();
    world.StartAgent();
  }

  v1::LogAck Store(const v1::LogBatch& batch) {
    ++batches;
    v1::LogAck ack;
    ack.set_error(failure);
    std::map<std::string, v1::LogPosition> positions;
    for (const v1::LogChunk& chunk : batch.chunks()) {
      if (!failure.empty()) break;
      const std::string name = chunk.task_id() + "/" + chunk.container();
      if (chunk.open() && knows_tasks) streams[name].position.set_is_open(true);
      if (streams.contains(name)) Append(chunk, streams[name]);
      v1::LogPosition& position = positions[name] =
          streams.contains(name) ? streams[name].position : v1::LogPosition();
      position.set_task_id(chunk.task_id());
      position.set_container(chunk.container());
    }
    for (const auto& [name, position] : positions) *ack.add_positions() = position;
    return ack;
  }

  static void Append(const v1::LogChunk& chunk, Stream& stream) {
    if ((chunk.lines() == 0 && !chunk.end()) || chunk.first_line() != stream.position.next_line())
      return;
    if (chunk.lines() > 0)
      absl::StrAppend(&stream.text, LogLines::Decode(chunk.data()).value().text());
    stream.position.set_next_line(chunk.first_line() + chunk.lines());
    stream.position.set_cursor(chunk.cursor());
    stream.position.set_end(chunk.end());
  }

  void Print(const std::string& text) {
    world.runtime.Print("a/main", text);
    world.clock.Advance(2 * LogShipper::kGatherTime);
  }

  bool HostHasUnstoredOutput() const {
    bool has_some = false;
    for (const v1::Report& report : world.server.reports) {
      if (report.has_has_unstored_output()) has_some = report.has_unstored_output();
    }
    return has_some;
  }

  World world{{.tasks = 0}};
  std::map<std::string, Stream> streams;
  std::string failure;
  bool knows_tasks = true;
  int batches = 0;
};

TEST_F(LogShipping, SendsALineAtOnceAndGathersThoseThatFollow) {
  world.Run("a", OneContainer());
  world.runtime.Print("a/main", "first\n");
  world.clock.Advance(absl::Milliseconds(5));
  EXPECT_EQ(streams["a/main"].text, "first\n");
  batches = 0;
  for (int line = 0; line < 100; ++line) {
    world.runtime.Print("a/main", "x\n");
    world.clock.Advance(absl::Milliseconds(10));
  }
  world.clock.Advance(LogShipper::kGatherTime);
  EXPECT_EQ(streams["a/main"].position.next_line(), 101);
  EXPECT_LE(batches, 6);
}

TEST_F(LogShipping, ATaskIsReportedStoppedOnlyAfterItsLastLine) {
  world.Run("a", OneContainer());
  world.server.on_logs = [&](const v1::LogBatch& batch) {
    EXPECT_NE(world.StatusOf("a").phase(), v1::PHASE_STOPPED);
    return Store(batch);
  };
  world.runtime.Print("a/main", "last words");
  world.Exit("a/main", 1);
  EXPECT_EQ(world.StatusOf("a").phase(), v1::PHASE_STOPPED);
  EXPECT_EQ(streams["a/main"].text, "last words");
  EXPECT_TRUE(streams["a/main"].position.end());
  EXPECT_TRUE(world.runtime.containers.empty());
  EXPECT_FALSE(HostHasUnstoredOutput());
}

TEST_F(LogShipping, AFailingStoreHoldsTheContainerAndTheHostButNotTheReport) {
  world.Run("a", OneContainer());
  failure = "the disk is full";
  Print("kept\n");
  world.Exit("a/main", 0);
  EXPECT_EQ(world.StatusOf("a").phase(), v1::PHASE_STOPPED);
  world.clock.Advance(absl::Minutes(10));
  EXPECT_EQ(world.agent->RemoveStoppedTasks(), 0);
  EXPECT_TRUE(HostHasUnstoredOutput());

  failure.clear();
  world.clock.Advance(absl::Seconds(2));
  EXPECT_EQ(streams["a/main"].text, "kept\n");
  EXPECT_TRUE(world.runtime.containers.empty());
  EXPECT_FALSE(HostHasUnstoredOutput());
}

TEST_F(LogShipping, AnEngineThatGivesNothingHoldsUpEachStepForABoundedTime) {
  world.Run("a", OneContainer());
  world.runtime.containers["a/main"].output_hangs = true;
  world.Exit("a/main", 0);
  EXPECT_NE(world.StatusOf("a").phase(), v1::PHASE_STOPPED);
  world.clock.Advance(LogShipper::kMaxReportWait);
  EXPECT_EQ(world.StatusOf("a").phase(), v1::PHASE_STOPPED);
  world.clock.Advance(LogShipper::kMaxRemovalWait - absl::Seconds(1));
  EXPECT_TRUE(HostHasUnstoredOutput());
  EXPECT_FALSE(world.runtime.containers.empty());
  world.clock.Advance(absl::Seconds(2));
  EXPECT_FALSE(HostHasUnstoredOutput());
  EXPECT_TRUE(world.runtime.containers.empty());
}

TEST_F(LogShipping, AContainerThatHasVanishedLeavesALineThatSaysSo) {
  world.Run("a", OneContainer());
  Print("one\n");
  world.runtime.Delete("a/main");
  world.clock.Advance(absl::Seconds(3));
  EXPECT_EQ(streams["a/main"].text,
            "one\nany further output of container \"main\" could not be read: no such container\n");
  EXPECT_EQ(world.StatusOf("a").phase(), v1::PHASE_STOPPED);
}

TEST_F(LogShipping, GoesOnThroughARestartOfTheContainer) {
  world.Run("a", OneContainer("restart_policy { enabled: true }"));
  Print("one\n");
  world.clock.Advance(absl::Minutes(5));
  world.Exit("a/main", 1);
  Print("two\n");
  world.clock.Advance(absl::Seconds(2));
  EXPECT_EQ(world.runtime.containers["a/main"].starts, 2);
  EXPECT_EQ(streams["a/main"].text, "one\ntwo\n");
}

TEST_F(LogShipping, AStoreThatHasLostAStreamGetsItAgain) {
  world.Run("a", OneContainer());
  Print("one\n");
  streams.clear();
  Print("two\n");
  EXPECT_EQ(streams["a/main"].text, "one\ntwo\n");
}

TEST_F(LogShipping, ATaskThatTheServerDoesNotKnowIsOfferedAgainLater) {
  knows_tasks = false;
  world.Run("a", OneContainer());
  Print("one\n");
  world.clock.Advance(absl::Seconds(20));
  EXPECT_LE(batches, 2);
  knows_tasks = true;
  world.clock.Advance(absl::Seconds(20));
  EXPECT_EQ(streams["a/main"].text, "one\n");
}

TEST_F(LogShipping, AServerWithoutALogStoreDelaysNothingAndIsToldWhyItGetsNoOutput) {
  world.server.on_logs = nullptr;
  world.server.HangUp();
  world.clock.Advance(absl::Seconds(1));
  world.Run("a", OneContainer());
  world.Deliver("log_open { stream_id: 1 request { task: 'a' } }");
  EXPECT_THAT(world.server.log_data.at(0).error(),
              testing::HasSubstr("until the server has been upgraded"));
  world.Exit("a/main", 0);
  EXPECT_EQ(world.StatusOf("a").phase(), v1::PHASE_STOPPED);
}

TEST_F(LogShipping, EveryLineArrivesOnceAndInOrderWhateverFails) {
  for (int seed = 1; seed <= 40; ++seed) {
    std::minstd_rand random(seed);
    const std::string task = absl::StrCat("t", seed);
    world.Run(task, OneContainer());
    std::string printed;
    std::map<std::string, Stream> earlier = streams;
    for (int step = 0; step < 100; ++step) {
      const std::string line = absl::StrCat(step, random() % 4 == 0 ? "" : "\n");
      world.runtime.Print(task + "/main", line);
      printed += line;
      world.clock.Advance(absl::Milliseconds(random() % 3 == 0 ? 1 : random() % 400));
      const auto fault = random() % 30;
      if (fault == 0) world.server.HangUp();
      if (fault == 1) failure = failure.empty() ? "full" : "";
      // Another server takes over, whose store is behind or ahead.
      if (fault == 2 || fault == 3) {
        world.KillAgent();
        if (fault == 3) streams.swap(earlier);
        world.StartAgent(absl::Milliseconds(random() % 10));
      }
    }
    failure.clear();
    world.runtime.Exit(task + "/main", 0);
    world.clock.Advance(absl::Seconds(10));
    ASSERT_EQ(streams[task + "/main"].text, printed) << "seed " << seed;
    ASSERT_TRUE(streams[task + "/main"].position.end());
  }
}

}  // namespace
}  // namespace berth::agent
