// No workload holds up another: turns are bounded, and clusters take them in rotation.

#include "absl/strings/str_join.h"
#include "model/job_state.h"
#include "tests/engine/world/batch.h"
#include "tests/engine/world/services.h"
#include "tests/engine/world/world.h"

namespace berth::turns_test {
namespace {

using absl::StrCat;

constexpr int kMany = 3 * Scheduler::kSliceBudget;
const HostSpec kHuge{.cpu = 1'000'000, .memory_mib = 1'000'000, .enis = 300};

class Turns : public testing::Test {
 protected:
  Turns() {
    world.Call<v1::CreateClusterResponse>("clusterName: quiet");
    world.AddHost({.cluster = "quiet"});
    world.Define("brief", "memory: 4");
  }

  // Returns whether one turn is enough to place a task in the other cluster.
  bool ServesTheQuietClusterAtOnce() {
    const Cluster& quiet = *world.state().FindCluster("quiet");
    const size_t before = quiet.wanted_tasks.size();
    world.Submit("RunTask", "cluster: quiet, taskDefinition: brief");
    world.Turn();
    world.engine().OnDurable(world.disk.Sync());
    return quiet.wanted_tasks.size() == before + 1;
  }

  int Wanted() const {
    return static_cast<int>(world.state().FindCluster("default")->wanted_tasks.size());
  }

  size_t TakeChecks() { return world.scheduler().placers().For("default").TakeChecks(); }

  World world{"subnets: [{id: small, cidr: 10.0.0.0/28}]"};
};

TEST_F(Turns, AServiceIsScaledInAndDeletedInSlices) {
  world.AddHost(kHuge);
  TestService web = TestService::Replicas(world, "web", 2 * kMany);
  world.Submit("UpdateService", StrCat("service: web, desiredCount: ", kMany));
  EXPECT_TRUE(ServesTheQuietClusterAtOnce());
  EXPECT_GE(Wanted(), 2 * kMany - Scheduler::kSliceBudget);
  world.Settle();
  EXPECT_EQ(Wanted(), kMany);

  world.Submit("DeleteService", "service: web, force: true");
  EXPECT_TRUE(ServesTheQuietClusterAtOnce());
  EXPECT_GE(Wanted(), kMany - Scheduler::kSliceBudget);
  world.Settle();
  EXPECT_EQ(Wanted(), 0);
}

TEST_F(Turns, ALargeServiceIsDeployedAgainWithinItsLimits) {
  world.AddHost(kHuge);
  TestService web = TestService::Replicas(world, "web", kMany);
  world.Advance(absl::Minutes(1));
  world.always = [&] { ASSERT_LE(Wanted(), 2 * kMany); };
  world.Submit("UpdateService", "service: web, forceNewDeployment: true");
  EXPECT_TRUE(ServesTheQuietClusterAtOnce());
  world.Settle();
  EXPECT_EQ(Wanted(), 2 * kMany) << "no old task stops before the new ones have settled";
  world.Advance(absl::Minutes(1));
  EXPECT_EQ(web.Rollout(), "COMPLETED");
  EXPECT_EQ(Wanted(), kMany);
}

TEST_F(Turns, WaitingWorkGoesFirstOnlyInItsOwnCluster) {
  world.Run("brief", StrCat("wait: {}, count: ", kMany));
  world.hosts().emplace_back(world, kHuge, 2).Connect();
  const auto own = world.Submit("RunTask", "taskDefinition: brief");
  EXPECT_TRUE(ServesTheQuietClusterAtOnce());
  EXPECT_GT(world.state().FindCluster("default")->totals.provisioning_tasks, 0);
  EXPECT_EQ(Wanted(), kMany) << "the call waits until the waiting tasks have been placed";
  world.Settle();
  EXPECT_EQ(Wanted(), kMany + 1);
}

TEST_F(Turns, ManyTasksAreStoppedInStepsAndTheCallIsAnsweredAtTheEnd) {
  world.AddHost(kHuge);
  const Ids tasks = world.Run("brief", StrCat("count: ", kMany));
  const auto answer =
      world.Submit("StopTasks", StrCat("tasks: ['", absl::StrJoin(tasks, "', '"), "', nosuch]"));
  EXPECT_TRUE(ServesTheQuietClusterAtOnce());
  EXPECT_GE(Wanted(), kMany - Scheduler::kSliceBudget);
  EXPECT_FALSE(answer->has_value());
  world.Settle();
  EXPECT_EQ(Wanted(), 0);
  const auto& response = static_cast<const v1::StopTasksResponse&>(*answer->value().value());
  EXPECT_EQ(response.task_ids_size(), kMany);
  EXPECT_EQ(response.failures_size(), 1);
}

TEST_F(Turns, DescribingManyTasksTakesManyTurnsAndKeepsTheirOrder) {
  world.AddHost(kHuge);
  const Ids tasks = world.Run("brief", "count: 999");
  const auto answer = world.Submit("DescribeTasks",
                                   StrCat("tasks: ['", absl::StrJoin(tasks, "', '"), "', nosuch]"));
  EXPECT_TRUE(ServesTheQuietClusterAtOnce());
  EXPECT_FALSE(answer->has_value());
  world.Settle();
  const auto& response = static_cast<const v1::DescribeTasksResponse&>(*answer->value().value());
  ASSERT_EQ(response.tasks_size(), 999);
  for (int index = 0; index < 999; ++index)
    EXPECT_TRUE(response.tasks(index).task_arn().ends_with(tasks[index]));
  EXPECT_EQ(response.failures_size(), 1);
}

TEST_F(Turns, AStepIsNotKeptBehindThoseOfAnotherCluster) {
  world.AddHost(kHuge);
  const std::string stop = StrCat("tasks: ['", world.Run("brief")[0], "']");
  for (int call = 0; call < 100; ++call) world.Submit("StopTasks", stop);
  const auto quiet = world.Submit("StopTasks", "cluster: quiet, " + stop);
  for (int turn = 0; turn < 4; ++turn) {
    world.Turn();
    world.engine().OnDurable(world.disk.Sync());
  }
  EXPECT_TRUE(quiet->has_value());
}

TEST_F(Turns, TasksWithLargeOverridesCountForTheirSize) {
  world.AddHost(kHuge);
  world.Submit("RunTask", StrCat("taskDefinition: brief, count: 300, overrides: "
                                 "{containerOverrides: [{name: app, command: [",
                                 std::string(30'000, 'x'), "]}]}"));
  world.Turn();
  EXPECT_LT(world.engine().backlog_bytes(), 2 * Engine::kMaxBulkBacklogBytes);
  world.Settle();
  EXPECT_EQ(Wanted(), 300);
}

TEST_F(Turns, BulkWorkWaitsWhileTheDiskIsBehind) {
  world.AddHost(kHuge);
  world.disk_syncs = false;
  world.Submit("RunTask", "taskDefinition: brief, count: 10000");
  world.Advance(absl::Milliseconds(100));
  EXPECT_LT(world.engine().backlog_bytes(), 2 * Engine::kMaxBulkBacklogBytes);
  EXPECT_LT(Wanted(), 10'000);
  world.disk_syncs = true;
  world.Settle();
  EXPECT_EQ(Wanted(), 10'000);
}

// A freed slot or address is served within one slice, and goes to the oldest queue.
TEST_F(Turns, WhatIsFreedWakesOneOfManyKinds) {
  Host& host = world.AddHost(kHuge);
  world.Define("vpc", "memory: 4", "networkMode: awsvpc");
  const std::string vpc =
      "networkConfiguration: {awsvpcConfiguration: {subnets: [small]}}, wait: {}";
  const Ids addresses = world.Run("vpc", vpc + ", count: 11");
  const std::string slot = world.Run("brief", "overrides: {memory: '600000'}")[0];
  const std::string for_address = world.Run("vpc", vpc)[0];
  const std::string for_slot = world.Run("brief", "wait: {}, overrides: {memory: '600000'}")[0];
  for (int kind = 1; kind <= kMany; ++kind) {
    world.Submit("RunTask",
                 StrCat("taskDefinition: vpc, overrides: {memory: '", 4 + kind, "'}, ", vpc));
    world.Submit("RunTask", StrCat("taskDefinition: brief, wait: {}, overrides: {memory: '",
                                   600'000 + kind, "'}"));
  }
  world.Settle();

  for (const auto& [holder, next] :
       {std::pair(addresses[0], for_address), std::pair(slot, for_slot)}) {
    host.Exit(holder, 0);
    world.Turn();
    EXPECT_FALSE(world.scheduler().placers().HasWorkIn("default"));
    world.Settle();
    EXPECT_EQ(world.StatusOf(next), "RUNNING");
  }
  EXPECT_EQ(world.state().FindCluster("default")->totals.provisioning_tasks, 2 * kMany);
}

TEST_F(Turns, ClustersThatWaitForOneSubnetGetItsAddressesInTurn) {
  Host& host = world.AddHost(kHuge);
  world.Call<v1::CreateClusterResponse>("clusterName: other");
  HostSpec elsewhere = kHuge;
  elsewhere.cluster = "other";
  world.AddHost(elsewhere);
  world.Define("vpc", "memory: 4", "networkMode: awsvpc");
  const std::string vpc =
      "networkConfiguration: {awsvpcConfiguration: {subnets: [small]}}, wait: {}, count: 11";
  const Ids holders = world.Run("vpc", vpc);
  world.Run("vpc", vpc);
  world.Run("vpc", vpc + ", cluster: other");
  for (int freed = 1; freed <= 6; ++freed) {
    host.Exit(holders[freed], 0);
    world.Settle();
    EXPECT_EQ(world.state().FindCluster("other")->totals.provisioning_tasks, 11 - (freed + 1) / 2);
    EXPECT_EQ(world.state().FindCluster("default")->totals.provisioning_tasks, 11 - freed / 2);
  }
}

TEST_F(Turns, ARefusalLooksAtEachKindOfHostOnce) {
  constexpr int kHosts = 300;
  for (int host = 0; host < kHosts; ++host) world.AddHost(host % 2 == 0 ? kS : kG1);
  const std::string task = world.Run("brief", "wait: {}, overrides: {memory: '99999'}")[0];
  TakeChecks();
  const v1::Explanation why = world.Explain(task);
  EXPECT_EQ(why.instances(), kHosts);
  EXPECT_EQ(why.nearest_miss().ec2_instance_id(), "host-3");
  EXPECT_LT(TakeChecks(), kHosts / 2);
}

TEST_F(Turns, ManyWaitingJobsAreDescribedInSteps) {
  for (int host = 0; host < 200; ++host) world.AddHost({.memory_mib = 1000 + host});
  Batches batch(world);
  Ids jobs{batch.Submit()};
  batch.Terminate(jobs[0]);
  for (int kind = 1; kind < 100; ++kind) {
    jobs.push_back(
        world
            .Call<v1::SubmitJobResponse>(StrCat(
                "jobName: j, jobDefinition: work, jobQueue: main, containerOverrides: {memory: ",
                5000 + kind, "}"))
            .job_id());
  }
  std::ranges::reverse(jobs);
  world.AddHost({.memory_mib = 999});
  const auto answer =
      world.Submit("DescribeJobs", StrCat("jobs: ['", absl::StrJoin(jobs, "', '"), "']"));
  EXPECT_TRUE(ServesTheQuietClusterAtOnce());
  EXPECT_FALSE(answer->has_value());
  world.Settle();
  Ids described;
  for (const v1::JobDetail& job :
       static_cast<const v1::DescribeJobsResponse&>(*answer->value().value()).jobs())
    described.push_back(job.job_id());
  EXPECT_EQ(described, jobs);
}

TEST_F(Turns, ServicesCannotAskForMoreTasksThanMayLive) {
  const std::string largest = "taskDefinition: brief, desiredCount: 100000, serviceName: s";
  std::vector<std::shared_ptr<World::Answer>> answers;
  for (int service = 0; service <= State::kMaxTasksOfCluster / 100'000; ++service)
    answers.push_back(world.Submit("CreateService", StrCat(largest, service)));
  answers.push_back(world.Submit("RunTask", "taskDefinition: brief, wait: {}"));
  EXPECT_TRUE(ServesTheQuietClusterAtOnce());
  for (const auto& refused : std::span(answers).last(2)) {
    EXPECT_THAT(std::string(refused->value().status().message()),
                HasSubstr("cluster default would have more than 4,000,000 live tasks"));
  }
  EXPECT_TRUE(answers[answers.size() - 3]->value().ok());
  // Otherwise the world would end by starting them all.
  for (size_t service = 0; service < answers.size() - 2; ++service)
    world.Submit("DeleteService", StrCat("force: true, service: s", service));
}

TEST_F(Turns, JobsBehindADependencyCountAsKindsOfTheirOwnQueue) {
  Batches batch(world);
  batch.AddQueue("other", "");
  const std::string first = batch.Submit();
  const auto job = [&](const char* queue, size_t memory) {
    return StrCat("jobName: j, jobDefinition: work, jobQueue: ", queue,
                  ", dependsOn: [{jobId: ", first, "}], containerOverrides: {memory: ", memory,
                  "}");
  };
  for (size_t kind = 1; kind < JobQueue::kMaxKinds; ++kind)
    world.Submit("SubmitJob", job("main", 1000 + kind));
  world.Settle();
  EXPECT_THAT(std::string(world.Try("SubmitJob", job("main", 999)).message()),
              HasSubstr("queue main has unfinished jobs of 20,000 kinds"));
  EXPECT_EQ(world.Try("SubmitJob", job("main", 1001)), absl::OkStatus());
  EXPECT_EQ(world.Try("SubmitJob", job("other", 999)), absl::OkStatus());
}

TEST(ProviderSplit, IsWhatTheTasksWouldReachOneByOne) {
  Random random(1);
  for (int round = 0; round < 500; ++round) {
    TaskTemplate task_template;
    task_template.record.mutable_shape()->set_ordered(random() % 8 == 0);
    const uint64_t providers = 2 + random() % 5;
    for (uint64_t provider = 0; provider < providers; ++provider) {
      v1::CapacityProviderStrategyItem& item = *task_template.record.add_strategy();
      item.set_capacity_provider(StrCat("p", provider));
      item.set_weight(static_cast<int32_t>(random() % (random() % 2 == 0 ? 4 : 1000)));
      item.set_base(provider == 1 ? static_cast<int32_t>(random() % 20) : 0);
    }
    const auto tasks = static_cast<int32_t>(random() % 300);
    ProviderCounts split = SplitOf(task_template, tasks);
    ProviderCounts counts;
    for (int32_t task = 0; task < tasks; ++task) ++counts[NextProvider(task_template, counts)];
    for (const auto& item : task_template.record.strategy())
      ASSERT_EQ(split[item.capacity_provider()], counts[item.capacity_provider()])
          << "round " << round;
  }
}

}  // namespace
}  // namespace berth::turns_test
