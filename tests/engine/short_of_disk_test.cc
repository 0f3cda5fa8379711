#include "tests/engine/world/scaling.h"

namespace berth {
namespace {

constexpr char kDiskShortage[] = "/var/lib/docker has 12 MiB free, and needs 2,048";

void ReportDisk(World& world, Host& host, const std::string& shortage) {
  host.hello.set_disk_shortage(shortage);
  agent::v1::AgentMessage message;
  message.mutable_report()->set_disk_shortage(shortage);
  host.Send(message);
  world.Settle();
}

TEST(ShortOfDisk, AHostKeepsItsTasksTakesOnlyDaemonsAndSaysWhy) {
  World world;
  Host& host = world.AddHost();
  const std::string job = world.Run(world.Define("job"))[0];
  ReportDisk(world, host, kDiskShortage);
  world.Restart();

  EXPECT_EQ(world.Refused("job").reason(), "RESOURCE:DISK");
  EXPECT_THAT(world.Refused("job").detail(), HasSubstr(kDiskShortage));
  EXPECT_THAT(world.Describe(host).status_reason(), HasSubstr(kDiskShortage));
  EXPECT_EQ(world.Explain(host.id()).verdict(), "HELD");
  EXPECT_EQ(world.Call<v1::SummarizeClusterResponse>().instances_short_of_disk(), 1);
  EXPECT_EQ(world.StatusOf(job), "RUNNING");
  EXPECT_EQ(world.StatusOf(TestService::Daemon(world, "logs", "memory: 64").TaskOn(host)),
            "RUNNING");
}

TEST(ShortOfDisk, WorkThatWaitsStartsWhenThereIsRoomAgain) {
  World world;
  Host& host = world.AddHost();
  ReportDisk(world, host, kDiskShortage);
  const std::string job = world.Run(world.Define("job"), "wait: {}")[0];
  world.Advance(absl::Minutes(1));
  EXPECT_EQ(world.Explain(job).verdict(), "HELD");
  ReportDisk(world, host, "");
  EXPECT_EQ(world.StatusOf(job), "RUNNING");
  EXPECT_EQ(world.Call<v1::SummarizeClusterResponse>().instances_short_of_disk(), 0);
}

TEST(ShortOfDisk, AGroupLaunchesAnotherMachineAndEndsThisOneOnceItIsIdle) {
  World world(Groups({ExecGroup("pool", absl::StrCat(kShapeS, ", max: 3, idleSeconds: 60"))}));
  Provide(world, "pool");
  const std::string first = world.Run(world.Define("job"))[0];
  world.Advance(absl::Minutes(2));
  Host& full = world.HostOf(first);
  ReportDisk(world, full, kDiskShortage);
  const std::string second = world.Run("job")[0];
  world.Advance(absl::Minutes(10));
  EXPECT_NE(&world.HostOf(second), &full);
  EXPECT_EQ(world.StatusOf(first), "RUNNING");
  world.Stop(first);
  world.Advance(absl::Minutes(5));
  EXPECT_EQ(world.cloud.size(), 1);
  EXPECT_EQ(world.StatusOf(second), "RUNNING");
}

TEST(TagsQuery, IsAnsweredOnlyForTheAskersOwnTask) {
  World world;
  Host& own = world.AddHost();
  const std::string job = world.Run(world.Define("job"), "tags: [{key: team, value: a}]")[0];
  const auto ask = [&](Host& host) {
    agent::v1::AgentMessage message;
    message.mutable_tags_query()->set_task_id(job);
    host.Send(message);
    world.Settle();
    return host.heard.back().tags_answer();
  };
  EXPECT_THAT(ask(own).task_tags(), SizeIs(1));
  const agent::v1::TagsAnswer refused = ask(world.AddHost());
  EXPECT_EQ(refused.task_id(), job);
  EXPECT_FALSE(refused.found());
  EXPECT_THAT(refused.task_tags(), IsEmpty());
}

}  // namespace
}  // namespace berth
