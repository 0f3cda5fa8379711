#include <random>

#include "base/crypto.h"
#include "tests/logs/test_log_store.h"

namespace berth {
namespace {

using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

std::string Noise(size_t bytes) { return RandomText(bytes - 1) + "\n"; }

TEST_F(LogStoreTest, TakesOnlyTheNextChunkAndOnlyFromTheStreamsOwnHost) {
  const LogOrigin task = Origin("a");
  EXPECT_EQ(Send(task, 0, Lines("one\ntwo\n"))->next_line(), 2);
  EXPECT_EQ(Send(task, 0, Lines("one\ntwo\n"))->next_line(), 2);
  EXPECT_EQ(Send(task, 3, Lines("four\n"))->next_line(), 2);
  EXPECT_FALSE(Send(task, 2, Lines("forged\n"), false, "other")->is_open());
  EXPECT_TRUE(Send(task, 2, Lines("three\n"), /*end=*/true)->end());
  EXPECT_EQ(Send(task, 3, Lines("late\n"))->next_line(), 3);
  EXPECT_EQ(Read(task), "one\ntwo\nthree\n");
}

TEST_F(LogStoreTest, ASealMergesSmallChunksAndLeavesNoJournal) {
  std::string text;
  for (int line = 0; line < 500; ++line) {
    Write(Origin("a"), absl::StrCat("request ", line, " was served\n"));
    absl::StrAppend(&text, "request ", line, " was served\n");
  }
  Seal();
  EXPECT_THAT(objects.List("journal").value(), IsEmpty());
  EXPECT_LT(objects.bytes(), std::ssize(text) / 4);
  Reopen();
  EXPECT_EQ(Read(Origin("a")), text);
}

TEST_F(LogStoreTest, AFloodEvictsOnlyItsOwnOldestOutputAndLeavesALineThatSaysSo) {
  policy.clusters.usual.max_bytes = 1 << 20;
  const LogOrigin quiet = Origin("a", "default", "quiet");
  const LogOrigin elsewhere = Origin("b", "other", "flood");
  const LogOrigin flood = Origin("c", "default", "flood");
  Write(quiet, "old and small\n");
  Write(elsewhere, "in another cluster\n");
  for (int chunk = 0; chunk < 100; ++chunk) {
    Write(flood, Noise(100'000));
    ASSERT_EQ(store->Maintain(policy, now), absl::OkStatus());
  }
  Write(flood, "newest\n");
  Seal();
  EXPECT_LE(objects.bytes(), 1 << 20);
  EXPECT_GT(objects.bytes(), 3 << 18);
  EXPECT_GT(figures.evicted_bytes, 5 << 20);
  for (int pass = 0; pass < 2; ++pass, Reopen()) {
    EXPECT_EQ(Read(quiet), "old and small\n");
    EXPECT_EQ(Read(elsewhere), "in another cluster\n");
    const std::string kept = Read(flood);
    EXPECT_THAT(kept,
                StartsWith(absl::StrCat("<the log store's retention or size cap has removed ",
                                        101 - std::ranges::count(kept, '\n'), " lines here>")));
    EXPECT_THAT(kept, EndsWith("newest\n"));
  }
}

TEST_F(LogStoreTest, AGroupsOwnCapAndRetentionComeBeforeItsClusters) {
  policy.clusters.usual.retention = absl::Hours(1);
  policy.groups["group"] = {.retention = absl::Hours(10), .max_bytes = 1 << 20};
  LogOrigin other = Origin("b");
  other.set_group("other");
  Write(other, "brief\n");
  for (int chunk = 0; chunk < 30; ++chunk) Write(Origin("a"), Noise(100'000));
  Seal();
  EXPECT_EQ(Read(other), "brief\n");
  EXPECT_LE(objects.bytes(), 1 << 20);
  now += absl::Hours(2);
  Seal();
  EXPECT_THAT(Read(other, {}, {.is_known = true, .started = {"main"}}),
              HasSubstr("has no output of container"));
  EXPECT_GT(Read(Origin("a")).size(), 500'000);
  now += absl::Hours(10);
  Seal();
  EXPECT_THAT(objects.objects, IsEmpty());
  EXPECT_EQ(figures.stored_bytes, 0);
}

TEST_F(LogStoreTest, ADeletedGroupLeavesNothingBehindAndCanBeginAgain) {
  Write(Origin("a"), "sealed\n");
  Seal();
  Write(Origin("a"), "in a journal\n");
  policy.groups["group"].cleared_at = 1;
  for (int pass = 0; pass < 2; ++pass) ASSERT_EQ(store->Maintain(policy, now), absl::OkStatus());
  EXPECT_THAT(objects.objects, IsEmpty());
  LogOrigin again = Origin("a");
  again.set_group_cleared_at(1);
  Write(again, "new\n");
  Seal();
  EXPECT_EQ(Read(again), "new\n");
}

TEST_F(LogStoreTest, DamageCostsOnlyItsOwnLinesAndIsNamed) {
  Write(Origin("a"), "one\ntwo\n");
  Seal();
  objects.objects.at(objects.List("segments")->front()).back() ^= 1;
  Write(Origin("a"), "three\n");
  Reopen();
  EXPECT_EQ(Read(Origin("a")), "<damage to the log store has lost 2 lines here>three\n");
}

TEST_F(LogStoreTest, KeepsEachLineOnceThroughFailedWritesAndCrashes) {
  for (int seed = 1; seed <= 30; ++seed) {
    std::minstd_rand random(seed);
    objects.objects.clear();
    objects.next_outcome = [&] {
      return random() % 4 != 0   ? MemoryObjects::kSucceeds
             : random() % 2 == 0 ? MemoryObjects::kFails
                                 : MemoryObjects::kLandsButFails;
    };
    Reopen();
    std::map<std::string, uint64_t> acknowledged;
    const auto text_of = [](uint64_t first, uint64_t end) {
      std::string text;
      for (; first < end; ++first) absl::StrAppend(&text, first, "\n");
      return text;
    };
    for (int step = 0; step < 200; ++step) {
      const LogOrigin task =
          Origin(absl::StrCat("t", random() % 3), "default", absl::StrCat("f", seed % 2));
      // A repeat is cut differently, as it is after a restart of the agent.
      const uint64_t next = Send(task, 0, {}).value().next_line();
      ASSERT_GE(next, acknowledged[task.task_id()]) << "seed " << seed;
      if (const auto position = Send(task, next, Lines(text_of(next, next + 1 + random() % 9)));
          position.ok())
        acknowledged[task.task_id()] = position->next_line();
      now += absl::Minutes(random() % 5);
      store->Maintain(policy, now).IgnoreError();
      if (random() % 15 == 0) Reopen();
      ASSERT_EQ(Read(task), text_of(0, Send(task, 0, {}).value().next_line())) << "seed " << seed;
    }
    objects.next_outcome = [] { return MemoryObjects::kSucceeds; };
    Reopen();
    policy.clusters.usual.retention = absl::Nanoseconds(1);
    Seal();
    policy = {};
    ASSERT_THAT(objects.objects, IsEmpty()) << "seed " << seed;
  }
}

}  // namespace
}  // namespace berth
