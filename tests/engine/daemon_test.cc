#include "tests/engine/world/services.h"

namespace berth {
namespace {

using absl::Minutes;
using absl::Seconds;

TEST(Daemon, RunsOnceOnEachMatchingInstanceAndFollowsItsConstraints) {
  World world;
  Host& first = world.AddHost({.attributes = {{"role", "web"}}});
  const Host& second = world.AddHost();
  const TestService logs = TestService::Daemon(
      world, "logs", "memory: 64", "",
      "placementConstraints: [{type: memberOf, expression: 'attribute:role == web'}]");
  EXPECT_THAT(logs.PerHost(), ElementsAre(1, 0));
  const auto give_role = [&](const Host& host, const std::string& role) {
    world.Call<v1::PutAttributesResponse>("attributes: [{name: role, value: " + role +
                                          ", targetId: '" + host.id() + "'}]");
  };
  give_role(second, "web");
  EXPECT_EQ(logs.Describe().desired_count(), 2);

  first.Exit(logs.TaskOn(first), 1);
  world.Restart();
  EXPECT_THAT(logs.PerHost(), ElementsAre(1, 1));
  EXPECT_EQ(first.starts(), 2);

  give_role(first, "db");
  EXPECT_THAT(logs.PerHost(), ElementsAre(0, 1));
  world.Call<v1::DeleteServiceResponse>("service: logs");
  EXPECT_EQ(logs.Describe().status(), "INACTIVE");
}

TEST(Daemon, IsNotReplacedWithoutAPauseOnAHostThatKeepsDroppingIt) {
  World world;
  Host& host = world.AddHost();
  const TestService logs = TestService::Daemon(world, "logs");
  for (int second = 0; second < 60; ++second) {
    if (const std::string task = logs.TaskOn(host); !task.empty()) host.Drop(task);
    world.Advance(Seconds(1));
  }
  EXPECT_GE(host.starts(), 4);
  EXPECT_LE(host.starts(), 8);
}

TEST(Daemon, GetsItsRoomOnANewHostBeforeWaitingReplicasAndGoesFirst) {
  World world;
  const TestService web = TestService::Replicas(world, "web", 10, "memory: 1024");
  const TestService logs = TestService::Daemon(
      world, "logs", "memory: 512, " + Behaves("START=5 HEALTHY=5") + ", " + kChecked);
  const Host& host = world.AddHost();
  world.Advance(Seconds(9));
  EXPECT_EQ(host.starts(), 1);
  EXPECT_EQ(world.Refused("web").reason(), "DAEMON");
  EXPECT_THAT(world.Explain(host.id()).summary(), HasSubstr("has not passed its health check"));
  EXPECT_EQ(world.Call<v1::SummarizeClusterResponse>().missing_daemons(), 1);
  world.Advance(Seconds(1));
  EXPECT_EQ(logs.Ready(), 1);
  EXPECT_EQ(web.Ready(), 3);
}

TEST(Daemon, OneThatOptsOutOfTheGateBlocksNothingButKeepsItsRoom) {
  World world;
  TestService::Daemon(world, "optional", "memory: 512, " + Behaves("FAIL=1"), "gate=false");
  const TestService web = TestService::Replicas(world, "web", 10, "memory: 1024");
  world.AddHost();
  world.Advance(Minutes(10));
  EXPECT_EQ(web.Ready(), 3);
}

TEST(Daemon, KeepsItsSlotThroughAnUpgradeAndItsOldCopyWhenTheNewOneCannotFit) {
  World world;
  const Host& host = world.AddHost();
  TestService logs = TestService::Daemon(world, "logs", "memory: 512, " + Behaves("STOP=5"));
  const TestService web = TestService::Replicas(world, "web", 8, "memory: 512");
  world.Advance(Minutes(1));
  world.always = [&] { EXPECT_EQ(web.Present(), 7); };

  logs.Deploy("memory: 512");
  world.Advance(Minutes(1));
  EXPECT_EQ(logs.Rollout(), "COMPLETED");
  const std::string second = logs.TaskOn(host);

  logs.Deploy("memory: 1024");
  world.Advance(Minutes(10));
  world.always = nullptr;
  EXPECT_EQ(logs.TaskOn(host), second);
  EXPECT_EQ(logs.Explain().verdict(), "FULL");
  EXPECT_THAT(logs.Explain().summary(), HasSubstr("needs 1,024 MiB; 512 of 4,096 free"));
  EXPECT_THAT(logs.Explain().summary(), HasSubstr("minimumHealthyPercent 100"));

  world.AddHost();
  world.always = [&] { EXPECT_GE(web.Ready(), 7); };
  world.Advance(Minutes(5));
  world.always = nullptr;
  EXPECT_EQ(logs.Rollout(), "COMPLETED");
  EXPECT_THAT(web.PerHost(), ElementsAre(6, 2));
}

TEST(Daemon, SaysWhyWhereStandaloneTasksFillTheHostAndTakesTheFirstRoomFreed) {
  World world;
  const Host& host = world.AddHost();
  const Ids jobs = world.Run(world.Define("job", "memory: 1024"), "count: 6, wait: {priority: 9}");
  const TestService logs = TestService::Daemon(world, "logs", "memory: 2048");
  EXPECT_THAT(logs.Events(), HasSubstr("moving replicas would not free enough"));
  world.Stop(jobs[0]);
  world.Stop(jobs[1]);
  EXPECT_NE(logs.TaskOn(host), "");
  EXPECT_EQ(world.StatusOf(jobs[4]), "PROVISIONING");
}

TEST(Daemon, IsRolledOutWithinItsMinimumHealth) {
  World world;
  for (int i = 0; i < 4; ++i) world.AddHost();
  TestService logs = TestService::Daemon(world, "logs", "memory: 64", "", Limits(75, 100));
  world.Advance(Minutes(1));
  int fewest = 4;
  world.always = [&] { fewest = std::min(fewest, logs.Ready()); };
  logs.Deploy("memory: 64, " + Behaves("START=5"));
  world.Advance(Minutes(5));
  world.always = nullptr;
  EXPECT_EQ(fewest, 3);
  EXPECT_EQ(logs.Rollout(), "COMPLETED");
}

TEST(Daemon, ABadRevisionIsRolledBack) {
  World world;
  for (int i = 0; i < 2; ++i) world.AddHost();
  TestService logs = TestService::Daemon(
      world, "logs", "memory: 64", "",
      Limits(50, 100, "deploymentCircuitBreaker: {enable: true, rollback: true}"));
  world.Advance(Minutes(1));
  logs.Deploy("memory: 64, " + Behaves("RUN=3 EXIT=1"));
  world.Advance(Minutes(5));
  EXPECT_EQ(IdIn(logs.Describe().task_definition()), "logs:1");
  EXPECT_EQ(logs.Explain().verdict(), "STEADY");
  EXPECT_EQ(world.hosts()[0].starts() == 1, world.hosts()[1].starts() > 1)
      << "one host kept its copy";
}

TEST(Daemon, WithOverlapTheNewCopyStartsAtOnceUnlessItNeedsThePort) {
  World world;
  const Host& host = world.AddHost();
  const std::string slow = "memory: 256, " + Behaves("STOP=120");
  TestService plain = TestService::Daemon(world, "plain", slow);
  TestService eager = TestService::Daemon(world, "eager", slow, "overlap=true");
  TestService bound = TestService::Daemon(world, "bound", slow + ", " + kPort80, "overlap=true");
  for (TestService* daemon : {&plain, &eager, &bound}) daemon->Update("forceNewDeployment: true");
  EXPECT_EQ(plain.Ready() + bound.Ready(), 0);
  EXPECT_EQ(eager.Ready(), 1);
  EXPECT_EQ(world.Describe(host).remaining_resources(1).integer_value(), 4096 - 4 * 256);
  EXPECT_THAT(bound.Explain().summary(), HasSubstr("port 80/tcp"));
  world.Advance(Seconds(120));
  EXPECT_EQ(plain.Ready() + bound.Ready(), 2);
}

TEST(Daemon, AStuckOrDrainingHostDelaysNoOther) {
  World world;
  const Host& draining = world.AddHost();
  world.Run(world.Define("endless"));
  SetState(world, draining, "DRAINING");
  Host& stuck = world.AddHost();
  stuck.environment = {{"START", "9999"}};
  world.Advance(Seconds(1));
  const TestService logs = TestService::Daemon(world, "logs");
  const Host& fresh = world.AddHost();
  EXPECT_EQ(world.StatusOf(logs.TaskOn(fresh)), "RUNNING");
  EXPECT_EQ(logs.TaskOn(draining), "");
}

TEST(Daemon, DoesNotLoseItsRoomToAnotherDaemon) {
  World world;
  world.AddHost();
  TestService z = TestService::Daemon(world, "z", "memory: 3000, " + Behaves("STOP=5"));
  world.Advance(Seconds(1));
  const TestService a = TestService::Daemon(world, "a", "memory: 3000", "gate=false");
  z.Update("forceNewDeployment: true");
  world.AddHost();
  world.Advance(Minutes(1));
  EXPECT_THAT(z.PerHost(), ElementsAre(1, 1));
  EXPECT_THAT(a.PerHost(), ElementsAre(0, 0));
}

TEST(Daemon, ItsOwnCopyDoesNotCountAgainstItsConstraints) {
  World world;
  const Host& host = world.AddHost();
  const TestService lone = TestService::Daemon(
      world, "lone", "memory: 64", "",
      "placementConstraints: [{type: memberOf, expression: 'runningTasksCount < 1'}]");
  world.Advance(Minutes(1));
  EXPECT_EQ(host.starts(), 1);
  world.Run("lone");
  EXPECT_EQ(lone.Present(), 0);
}

TEST(Daemon, AHostThatIsTooSmallIsReportedButHoldsUpNoRollout) {
  World world;
  world.AddHost();
  world.AddHost({.memory_mib = 100});
  const TestService logs = TestService::Daemon(world, "logs", "memory: 512");
  world.Advance(Minutes(1));
  EXPECT_EQ(logs.Rollout(), "COMPLETED");
  EXPECT_EQ(logs.Explain().verdict(), "NEVER_FITS");
  EXPECT_THAT(logs.Explain().summary(), HasSubstr("On host-2"));
  EXPECT_EQ(world.Call<v1::SummarizeClusterResponse>().missing_daemons(), 1);
}

TEST(Daemon, AnUpgradeDoesNotTakeTheCopyOfAHostThatComesBackForASpare) {
  World world;
  world.AddHost();
  world.AddHost();
  Host& away = world.AddHost();
  TestService logs =
      TestService::Daemon(world, "logs", "memory: 64, " + Behaves("STOP=20"), "", Limits(50, 100));
  world.Advance(Minutes(1));
  away.Disconnect();
  world.Advance(Minutes(10));
  logs.Deploy("memory: 65");
  ASSERT_EQ(logs.Ready(), 1);
  away.Connect();
  world.Settle();
  EXPECT_EQ(logs.Ready(), 2);
  world.Advance(Minutes(5));
  EXPECT_EQ(logs.Rollout(), "COMPLETED");
}

TEST(DaemonOrder, StartsInOrderAndSkipsAnAbsentPredecessorWithAnEvent) {
  World world;
  const std::string slow = "memory: 64, " + Behaves("START=10");
  const TestService a = TestService::Daemon(world, "a", slow, "after=b+ghost");
  const TestService b = TestService::Daemon(world, "b", slow, "after=c");
  const TestService c = TestService::Daemon(world, "c", slow);
  const Host& host = world.AddHost();
  for (const TestService* next : {&c, &b, &a}) {
    EXPECT_EQ(world.StatusOf(next->TaskOn(host)), "PENDING");
    EXPECT_EQ(a.Present() + b.Present() + c.Present(), a.Ready() + b.Ready() + c.Ready() + 1);
    world.Advance(Seconds(10));
  }
  EXPECT_THAT(a.Events(), HasSubstr("does not wait for daemon ghost"));
}

TEST(DaemonOrder, ACycleOrAContradictionIsRefusedAlsoThroughTags) {
  World world;
  const TestService a = TestService::Daemon(world, "a", "memory: 64", "after=b");
  const TestService b = TestService::Daemon(world, "b", "memory: 64", "after=c");
  const auto create = [&](const std::string& tags) {
    return std::string(world
                           .Try("CreateService",
                                "serviceName: c, taskDefinition: a, schedulingStrategy: DAEMON, " +
                                    BerthTags(tags))
                           .message());
  };
  const auto tag = [&](const TestService& daemon, const std::string& tags) {
    return std::string(world
                           .Try("TagResource", "resourceArn: '" + daemon.Describe().service_arn() +
                                                   "', " + BerthTags(tags))
                           .message());
  };
  EXPECT_THAT(create("after=a"), HasSubstr("c after a after b after c"));
  EXPECT_THAT(create("drain=with-tasks"), HasSubstr("b comes after c"));
  EXPECT_THAT(tag(b, "after=a"), HasSubstr("b after a after b"));
  EXPECT_THAT(tag(a, "drain=keep"), HasSubstr("a comes after b"));
  EXPECT_EQ(tag(b, "drain=keep"), "");
  EXPECT_EQ(tag(a, "drain=keep"), "");
  EXPECT_THAT(world
                  .Try("UntagResource", "tagKeys: ['berth:drain'], resourceArn: '" +
                                            b.Describe().service_arn() + "'")
                  .message(),
              HasSubstr("a comes after b"));
}

}  // namespace
}  // namespace berth
