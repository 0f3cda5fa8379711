// Arrays, and jobs that depend on others.

#include "tests/engine/world/batch.h"

namespace berth {
namespace {

const HostSpec kWideHost{.cpu = 16 * 1024};

TEST(JobArray, IsPendingUntilItsLastChildEndsAndFailsIfOneDid) {
  World world;
  Batches batch(world);
  world.AddHost();
  const std::string array = batch.Submit("", ArrayOf(3));
  EXPECT_THAT(batch.StatusesIn(array, 3), ElementsAre("RUNNING", "RUNNING", "RUNNABLE"));
  EXPECT_EQ(batch.VariablesOf(array + ":1")["AWS_BATCH_JOB_ARRAY_INDEX"], "1");
  batch.Exit(array + ":1", 1);
  world.Restart();
  batch.Exit(array + ":0", 0);
  EXPECT_EQ(batch.StatusOf(array), "PENDING");
  EXPECT_THAT(
      world.Explain(array).summary(),
      HasSubstr(
          "1 RUNNING, 1 SUCCEEDED, 1 FAILED. 1 of 3 failed, and the first is child 1: Essential"));

  batch.Exit(array + ":2", 0);
  EXPECT_EQ(batch.StatusOf(array), "FAILED");
  EXPECT_EQ(batch.ReasonOf(array),
            "Array Child Job failed: 1 of 3 failed, and the first is child 1: Essential container "
            "in task exited with code 1");
  EXPECT_THAT(batch.List("jobStatus: SUCCEEDED, maxResults: 1, arrayJobId: " + array),
              ElementsAre(array + ":0", array + ":2"));
  EXPECT_EQ(batch.Describe(array + ":1").container().exit_code(), 1);
  EXPECT_EQ(batch.StatusOf(array + ":3"), "");
}

TEST(JobArray, NamesItsFailedChildWhileTheOthersWait) {
  World world;
  Batches batch(world);
  const Host& host = world.AddHost({.cpu = 1024});
  const std::string array = batch.Submit("", ArrayOf(3));
  world.Call<v1::CordonContainerInstancesResponse>("containerInstances: ['" + host.id() + "']");
  batch.Exit(array + ":0", 7);
  const std::string failure =
      "1 of 3 failed, and the first is child 0: Essential container in task exited with code 7";
  EXPECT_THAT(world.Explain(array).summary(),
              testing::StartsWith("Of its 3 children: 2 RUNNABLE, 1 FAILED. " + failure +
                                  ". Child 1 is next. "));
  EXPECT_THAT(batch.ReasonOf(array), testing::EndsWith(". " + failure));
  EXPECT_THAT(batch.ReasonOf(array + ":1"), Not(HasSubstr("child 0")));
}

TEST(JobArray, CancelledLetsItsRunningChildrenFinishAndTerminatedDoesNot) {
  World world;
  Batches batch(world);
  world.AddHost({.cpu = 3 * 1024});
  const std::string array = batch.Submit("", ArrayOf(5) + ", " + Tries(3));
  batch.Cancel(array);
  batch.Exit(array + ":0", 0);
  batch.Exit(array + ":1", 1);
  EXPECT_THAT(batch.StatusesIn(array, 5),
              ElementsAre("SUCCEEDED", "FAILED", "RUNNING", "FAILED", "FAILED"));
  batch.Terminate(array);
  EXPECT_EQ(batch.StatusOf(array), "FAILED");
  EXPECT_THAT(world.List(), IsEmpty());
}

TEST(JobArray, ThatIsSequentialFailsTheRestAfterAFailure) {
  World world;
  Batches batch(world);
  world.AddHost(kWideHost);
  const std::string array = batch.Submit("", ArrayOf(4) + ", " + DependsOn("", "SEQUENTIAL"));
  batch.Exit(array + ":0", 0);
  EXPECT_THAT(batch.StatusesIn(array, 4),
              ElementsAre("SUCCEEDED", "RUNNING", "PENDING", "PENDING"));
  EXPECT_THAT(world.Explain(array + ":2").summary(), HasSubstr(array + ":1, which is RUNNING"));
  batch.Exit(array + ":1", 1);
  EXPECT_THAT(batch.StatusesIn(array, 4), ElementsAre("SUCCEEDED", "FAILED", "FAILED", "FAILED"));
  EXPECT_EQ(batch.ReasonOf(array + ":2"), "Dependent Job failed: " + array + ":1");
}

TEST(JobArray, ThatIsSequentialCanCarryOnOneChildAtATime) {
  World world;
  Batches batch(world);
  world.AddHost(kWideHost);
  const std::string array =
      batch.Submit("", ArrayOf(4) + ", tags: {'berth:continue-on-failure': 'true'}, " +
                           DependsOn("", "SEQUENTIAL"));
  batch.Exit(array + ":0", 0);
  batch.Cancel(array + ":2");
  EXPECT_THAT(batch.StatusesIn(array, 4), ElementsAre("SUCCEEDED", "RUNNING", "FAILED", "PENDING"));
  batch.Exit(array + ":1", 1);
  batch.Exit(array + ":3", 0);
  EXPECT_THAT(batch.StatusesIn(array, 4),
              ElementsAre("SUCCEEDED", "FAILED", "FAILED", "SUCCEEDED"));
}

TEST(JobArray, OfAHundredThousandIsOneRecordAndFailsInBoundedSlices) {
  World world;
  Batches batch(world);
  world.AddHost();
  const std::string first = batch.Submit();
  const auto before = world.disk.rows();
  const std::string array = batch.Submit("", ArrayOf(100'000) + ", " + DependsOn(first));
  std::string tables_of_new_rows;
  for (const auto& [key, value] : world.disk.rows()) {
    if (!before.contains(key)) tables_of_new_rows += key.front();
  }
  EXPECT_EQ(tables_of_new_rows, "BBEj") << "one row of events with its two labels, and one job";
  const std::string other = batch.Submit("vcpus: 2");

  batch.HostOf(first).Exit(batch.TaskOf(first), 1);
  world.Turn();
  EXPECT_GT(batch.Unfinished("main"), 99'000);
  EXPECT_EQ(world.state().tasks().size(), 1)
      << "the freed room went to the next job in the same turn";
  world.Settle();
  EXPECT_EQ(batch.Count(array, "FAILED"), 100'000);
  EXPECT_EQ(batch.ReasonOf(array + ":99999"), "Dependent Job failed: " + first);
  EXPECT_EQ(batch.StatusOf(other), "RUNNING");
}

TEST(JobDependency, HoldsAJobUntilAllThatItAwaitsHaveSucceeded) {
  World world;
  Batches batch(world);
  world.AddHost(kWideHost);
  const std::string one = batch.Submit();
  const std::string array = batch.Submit("", ArrayOf(2));
  const std::string last =
      batch.Submit("", "dependsOn: [{jobId: " + one + "}, {jobId: '" + array + ":1'}]");
  batch.Exit(one, 0);
  world.Restart();
  EXPECT_EQ(batch.StatusOf(one), "SUCCEEDED");
  EXPECT_EQ(batch.StatusOf(last), "PENDING");
  EXPECT_EQ(world.Explain(last).verdict(), "HELD");
  batch.Exit(array + ":1", 0);
  EXPECT_EQ(batch.StatusOf(last), "RUNNING");
}

TEST(JobDependency, PassesAFailureDownAChainEvenFromTheHistory) {
  World world;
  Batches batch(world);
  Ids chain{batch.Submit()};
  for (int link = 0; link < 3; ++link) chain.push_back(batch.Submit("", DependsOn(chain.back())));
  batch.Cancel(chain.front());
  chain.push_back(batch.Submit("", DependsOn(chain.back())));
  EXPECT_THAT(batch.StatusesOf(chain), Each("FAILED"));
  EXPECT_EQ(batch.LiveJobs(), 0);
}

TEST(JobDependency, OfNToNJoinsChildrenWithTheSameIndex) {
  World world;
  Batches batch(world);
  world.AddHost(kWideHost);
  const std::string first = batch.Submit("", ArrayOf(3));
  const std::string pairs = ArrayOf(3) + ", " + DependsOn(first, "N_TO_N");
  const std::string second = batch.Submit("", pairs);
  batch.Exit(first + ":2", 0);
  batch.Exit(first + ":0", 1);
  world.Restart();
  EXPECT_THAT(batch.StatusesIn(second, 3), ElementsAre("FAILED", "PENDING", "RUNNING"));
  batch.Exit(first + ":1", 0);
  EXPECT_THAT(batch.StatusesIn(batch.Submit("", pairs), 3),
              ElementsAre("FAILED", "RUNNING", "RUNNING"));
}

}  // namespace
}  // namespace berth
