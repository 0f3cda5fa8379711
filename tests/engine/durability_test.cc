#include <set>

#include "model/state_tables.h"
#include "server/rpc/errors.h"
#include "tests/engine/world/world.h"

namespace berth {
namespace {

Ids TaskIdsIn(const World::Answer& answer) {
  const auto& ids = static_cast<const v1::RunTaskResponse&>(*answer.value().value()).task_ids();
  return {ids.begin(), ids.end()};
}

TEST(Durability, NoReplyReadOrOrderLeavesBeforeTheSync) {
  World world;
  Host& host = world.AddHost();
  world.Define("web");

  world.disk_syncs = false;
  const auto run = world.Submit("RunTask", "taskDefinition: web");
  world.Settle();
  const auto read = world.Submit("ListTasks", "");
  world.Settle();
  EXPECT_EQ(world.state().tasks().size(), 1);
  EXPECT_FALSE(run->has_value());
  EXPECT_FALSE(read->has_value());
  EXPECT_EQ(host.starts(), 0);

  world.disk_syncs = true;
  world.Settle();
  EXPECT_TRUE(run->has_value() && read->has_value());
  EXPECT_EQ(host.starts(), 1);
}

TEST(Durability, ARestartKeepsEveryKindOfRecordAndRestartsNothing) {
  World world("subnets: [{id: s, zone: a, cidr: 10.0.0.0/24}]");
  Host& host = world.AddHost(kG1);
  world.Call<v1::CreateClusterResponse>("clusterName: other, tags: [{key: k, value: v}]");
  world.Call<v1::PutAccountSettingResponse>("name: awsvpcTrunking, value: enabled");
  world.Call<v1::PutAttributesResponse>("attributes: [{name: rack, value: r1, targetId: '" +
                                        host.id() + "'}]");
  world.Define("train", "memory: 512, " + Gpus("1"), "networkMode: awsvpc");
  const Ids tasks = world.Run("train", "count: 2, wait: {}, tags: [{key: k}], " + InSubnets("s"));
  const auto snapshot = [&] {
    v1::ContainerInstance instance = world.Describe(host);
    instance.clear_version();
    return world.Describe(tasks[0]).DebugString() + world.Describe(tasks[1]).DebugString() +
           instance.DebugString() +
           world.Call<v1::DescribeClustersResponse>("clusters: [other], include: [TAGS]")
               .DebugString() +
           world.Call<v1::ListAccountSettingsResponse>().DebugString() +
           world.Call<v1::DescribeTaskDefinitionResponse>("taskDefinition: train").DebugString();
  };
  const std::string before = snapshot();

  world.Restart();
  EXPECT_EQ(snapshot(), before);
  EXPECT_EQ(host.starts(), 1);

  world.Stop(tasks[0]);
  EXPECT_EQ(world.StatusOf(tasks[1]), "RUNNING");
}

TEST(Durability, AStoreThatLacksARecordIsAnErrorAndNotAnEmptyCluster) {
  for (const char table :
       {kMetaTable.id, kClusterTable.id, kDefinitionTable.id, kInstanceTable.id}) {
    World world;
    world.AddHost();
    world.Run(world.Define("web"));
    MemoryStore damaged = world.disk;
    damaged.rows().erase(damaged.rows().lower_bound(RowKey(table)));
    EXPECT_EQ(
        OpenEngine({}, damaged, damaged, world.cloud, Random(), world.clocks()).status().code(),
        absl::StatusCode::kDataLoss);
  }
}

TEST(Durability, TheSameSeedWritesTheSameBytes) {
  const auto history = [](uint64_t seed) {
    World world("", seed);
    for (int i = 0; i < 5; ++i) world.AddHost();
    world.Define("job", "memory: 1024, " + Behaves("RUN=30"));
    world.Run("job", "count: 50, wait: {}, placementStrategy: [{type: random}]");
    world.Advance(absl::Minutes(2));
    return world.disk.rows();
  };
  EXPECT_TRUE(history(7) == history(7));
  EXPECT_FALSE(history(7) == history(8));
}

TEST(ClientToken, ARepeatGetsTheSameTasksAlsoAfterARestart) {
  World world;
  world.AddHost();
  world.Define("web");
  const Ids first = world.Run("web", "count: 2, clientToken: abc");
  EXPECT_EQ(world.Run("web", "count: 2, clientToken: abc, cluster: default"), first);
  world.Stop(first[0]);
  world.Restart();
  EXPECT_EQ(world.Run("web", "count: 2, clientToken: abc"), first);
  EXPECT_THAT(world.List(), ElementsAre(first[1]));
}

TEST(ClientToken, ADifferentRequestIsAConflictThatNamesTheTasks) {
  World world;
  world.AddHost();
  const Ids first = world.Run(world.Define("web"), "clientToken: abc");
  const absl::Status status =
      world.Try("RunTask", "taskDefinition: web, count: 2, clientToken: abc");
  EXPECT_EQ(EcsExceptionName(status), "ConflictException");
  EXPECT_THAT(ConflictingResources(status), ElementsAre(HasSubstr(first[0])));
  EXPECT_EQ(world.List(), first);
}

TEST(ClientToken, TwinsThatArriveTogetherShareOneResult) {
  World world;
  world.AddHost({.memory_mib = 100'000});
  world.Define("web", "memory: 10");
  const std::string request = "taskDefinition: web, count: 1200, clientToken: abc";
  const auto one = world.Submit("RunTask", request);
  const auto two = world.Submit("RunTask", request);
  world.Settle();
  EXPECT_EQ(TaskIdsIn(*one), TaskIdsIn(*two));
  EXPECT_EQ(world.state().tasks().size(), 1200);
}

TEST(ClientToken, ARepeatFinishesACallThatACrashCutShort) {
  World world;
  world.AddHost({.memory_mib = 100'000});
  world.Define("web", "memory: 10");
  const auto cut = world.Submit("RunTask", "taskDefinition: web, count: 1200, clientToken: abc");
  world.Turn();
  world.Turn();
  world.disk.Sync(1);
  world.Restart();
  EXPECT_FALSE(cut->has_value());
  EXPECT_EQ(world.state().tasks().size(), Scheduler::kSliceBudget);

  world.Define("web", "memory: 20");
  const Ids all = world.Run("web", "count: 1200, clientToken: abc");
  EXPECT_EQ(std::set(all.begin(), all.end()).size(), 1200);
  EXPECT_EQ(world.List("maxResults: 1000"), all);
  EXPECT_EQ(world.Describe(all.back()).memory(), "10");
}

TEST(ClientToken, IsForgottenAfterADay) {
  World world;
  world.AddHost();
  const Ids first = world.Run(world.Define("web"), "clientToken: abc");
  world.Advance(absl::Hours(23));
  EXPECT_EQ(world.Run("web:1", "clientToken: abc"), first);
  world.Advance(absl::Hours(2));
  EXPECT_NE(world.Run("web:1", "clientToken: abc"), first);
}

TEST(History, AnOomKillIsStillDescribedAfterARestartAndSevenDays) {
  World world;
  Host& host = world.AddHost();
  const std::string task = world.Run(world.Define("train"))[0];
  host.Exit(task, 137, "OutOfMemoryError: Container killed due to memory usage");
  world.Call<v1::DeregisterContainerInstanceResponse>("containerInstance: '" + host.id() + "'");
  EXPECT_THAT(world.state().tasks(), IsEmpty());

  world.Restart();
  world.Advance(absl::Hours(7 * 24));
  const v1::Task stopped = world.Describe(task);
  ASSERT_EQ(stopped.last_status(), "STOPPED");
  EXPECT_EQ(stopped.stop_code(), "EssentialContainerExited");
  EXPECT_EQ(stopped.containers(0).exit_code(), 137);
  EXPECT_THAT(stopped.containers(0).reason(), HasSubstr("OutOfMemoryError"));
  EXPECT_EQ(stopped.ec2_instance_id(), host.name());
  EXPECT_EQ(IdIn(stopped.container_instance_arn()), host.id());

  world.Advance(absl::Hours(1));
  EXPECT_EQ(world.StatusOf(task), "");
}

TEST(History, KeepsTheLatestTasksWithinItsCap) {
  World world("historyMaxMib: 1");
  world.AddHost({.memory_mib = 100'000});
  world.Define("job", "memory: 10, " + Behaves("RUN=0"));
  const std::string padded = "count: 1000, tags: [{key: a, value: " + std::string(250, 'x') + "}]";
  const Ids first = world.Run("job", padded);
  world.Run("job", padded);
  const Ids last = world.Run("job", padded);
  EXPECT_EQ(world.StatusOf(first.front()), "");
  EXPECT_EQ(world.StatusOf(last.front()), "STOPPED");
  size_t bytes = 0;
  for (const auto& [key, value] : world.disk.rows()) {
    const bool history =
        key.front() == kStoppedTaskTable.id || key.front() == kStoppedTaskTable.index_id;
    bytes += history ? key.size() + value.size() : 0;
  }
  EXPECT_LE(bytes, 1 << 20);
  EXPECT_GE(bytes, 1 << 19);
}

}  // namespace
}  // namespace berth
