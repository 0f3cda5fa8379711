#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "agent/core/tail_readers.h"
#include "tests/agent/world.h"

namespace berth::agent {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;

void AskForTails(World& world, int32_t bytes) {
  world.server.tail_bytes = bytes;
  world.KillAgent();
  world.StartAgent();
}

// The tail that came in the latest report of the task's STOPPED, if one did.
std::optional<v1::ContainerTail> TailWithStop(const World& world, const std::string& task) {
  std::optional<v1::ContainerTail> found;
  for (const v1::Report& report : world.server.reports) {
    for (const v1::TaskStatus& status : report.tasks()) {
      if (status.task_id() != task || status.phase() != v1::PHASE_STOPPED) continue;
      found.reset();
      for (const v1::TaskTail& tail : report.tails()) {
        if (tail.task_id() == task) found = tail.containers(0);
      }
    }
  }
  return found;
}

std::string TextOf(const v1::ContainerTail& tail) {
  std::string text;
  for (const v1::TailPiece& piece : tail.pieces()) text += piece.data();
  return text;
}

v1::ContainerTail TailOf(World& world, const std::string& task, const std::string& output) {
  world.Run(task, OneContainer());
  world.runtime.Print(task + "/main", output);
  world.Exit(task + "/main", 1);
  return TailWithStop(world, task).value();
}

std::string Numbers(int first, int last) {
  std::string lines;
  for (int number = first; number <= last; ++number) absl::StrAppend(&lines, number, "\n");
  return lines;
}

TEST(Tails, AreWholeIfTheyFitHoweverManyLinesThatIs) {
  World world;
  AskForTails(world, 64 << 10);
  for (const int lines : {1, 127, 128, 129, 5000}) {
    const v1::ContainerTail tail = TailOf(world, absl::StrCat("t", lines), Numbers(1, lines));
    EXPECT_EQ(TextOf(tail), Numbers(1, lines));
    EXPECT_FALSE(tail.cut());
  }
}

TEST(Tails, AreCutAtALineUnlessThatIsLong) {
  World world;
  AskForTails(world, 1024);
  const v1::ContainerTail lines = TailOf(world, "a", Numbers(1, 9999));
  EXPECT_EQ(TextOf(lines), Numbers(9798, 9999));
  EXPECT_TRUE(lines.cut());

  const v1::ContainerTail bar = TailOf(world, "b", std::string(5000, '#') + "\nkilled");
  EXPECT_THAT(TextOf(bar), EndsWith(std::string(1000, '#') + "\nkilled"));
  EXPECT_LE(TextOf(bar).size(), 1024);
  EXPECT_TRUE(bar.cut());
}

TEST(Tails, AreNotSentForSilentTasksOrToAServerThatKeepsNone) {
  World world;
  world.Run("unasked", OneContainer());
  world.runtime.Print("unasked/main", "hello\n");
  world.Exit("unasked/main", 0);
  AskForTails(world, 1024);
  world.Run("silent", OneContainer());
  world.Exit("silent/main", 0);
  world.Run("unstarted", OneContainer("image: 'missing'"));
  for (const char* task : {"unasked", "silent", "unstarted"}) {
    EXPECT_EQ(world.StatusOf(task).phase(), v1::PHASE_STOPPED);
    EXPECT_FALSE(TailWithStop(world, task).has_value());
  }
}

TEST(Tails, HoldUpOnlyTheirOwnStopAndNotForLong) {
  World world;
  AskForTails(world, 1024);
  world.Run("stuck", OneContainer());
  world.runtime.containers.at("stuck/main").output_hangs = true;
  world.Exit("stuck/main", 1);
  EXPECT_EQ(TextOf(TailOf(world, "other", "fine\n")), "fine\n");
  EXPECT_NE(world.StatusOf("stuck").phase(), v1::PHASE_STOPPED);

  world.clock.Advance(TailReaders::kMaxWait);
  EXPECT_THAT(TailWithStop(world, "stuck").value().error(), HasSubstr("within 5s"));
}

TEST(Tails, ComeAgainFromTheNextAgentUntilTheyAreAcknowledged) {
  World world;
  AskForTails(world, 1024);
  world.Run("a", OneContainer());
  world.server.acknowledges = false;
  world.runtime.Print("a/main", "last words\n");
  world.Exit("a/main", 1);
  world.KillAgent();
  world.server.reports.clear();
  world.server.acknowledges = true;
  world.StartAgent();
  EXPECT_EQ(TextOf(TailWithStop(world, "a").value()), "last words\n");
}

TEST(Tails, KeepReportsWithinTheirBound) {
  World world;
  AskForTails(world, 256 << 10);
  TaskDefinition many;
  for (int index = 0; index < 8; ++index) {
    many.add_container_definitions()->set_name(absl::StrCat("c", index));
  }
  for (int task = 0; task < 6; ++task) world.Run(absl::StrCat("t", task), many);
  for (const auto& [name, container] : world.runtime.containers) {
    world.runtime.Print(name, std::string(300 << 10, 'x'));
    world.runtime.Exit(name, 0);
  }
  world.Settle();
  for (int task = 0; task < 6; ++task) {
    EXPECT_GT(TextOf(TailWithStop(world, absl::StrCat("t", task)).value()).size(), 127 << 10);
  }
  for (const v1::Report& report : world.server.reports) EXPECT_LT(report.ByteSizeLong(), 2'200'000);
}

}  // namespace
}  // namespace berth::agent
