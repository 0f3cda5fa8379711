#include "tests/engine/world/services.h"

namespace berth {
namespace {

using absl::Minutes;
using absl::Seconds;

absl::Time StoppedAt(World& world, const std::string& task) {
  const v1::Task shown = world.Describe(task);
  return shown.has_stopped_at() ? absl::FromUnixSeconds(shown.stopped_at().seconds())
                                : absl::InfiniteFuture();
}

bool Drained(World& world, const Host& host) {
  return world.Describe(host).drain().has_completed_at();
}

TEST(Drain, KeepsTheDaemonUntilTheLastReplicaIsStopped) {
  World world;
  const Host& host = world.AddHost();
  const std::string consul = TestService::Daemon(world, "consul").TaskOn(host);
  const std::string web =
      TestService::Replicas(world, "web", 1, "memory: 64, " + Behaves("STOP=60")).TaskOn(host);
  world.AddHost();
  SetState(world, host, "DRAINING");
  world.Advance(Seconds(99));
  EXPECT_EQ(world.StatusOf(web), "STOPPING");
  EXPECT_EQ(world.Describe(consul).desired_status(), "RUNNING");
  world.Advance(Seconds(1));
  EXPECT_EQ(world.StatusOf(consul), "STOPPED");
  EXPECT_TRUE(Drained(world, host));
}

TEST(Drain, LetsAStandaloneTaskRunToItsEndWithItsDaemonRestartedIfNeedBe) {
  World world;
  Host& host = world.AddHost();
  const TestService consul = TestService::Daemon(world, "consul");
  const std::string job = world.Run(world.Define("job", "memory: 64, " + Behaves("RUN=3600")))[0];
  SetState(world, host, "DRAINING");
  EXPECT_EQ(world.Refused("job").reason(), "DRAINING");
  host.Exit(consul.TaskOn(host), 1);
  world.Advance(Minutes(59));
  world.Restart();
  EXPECT_EQ(consul.Ready(), 1);
  EXPECT_THAT(world.Explain(host.id()).summary(),
              HasSubstr("Allowed to run until it finishes: task " + job.substr(0, 8)));
  world.Advance(Minutes(1));
  EXPECT_EQ(world.Describe(job).stop_code(), "EssentialContainerExited");
  EXPECT_EQ(consul.Present(), 0);
}

TEST(Drain, AServiceTiedToADaemonMovesBeforeThatStopsAndItsRestartEvictsNothing) {
  World world;
  Host& host = world.AddHost();
  const TestService consul = TestService::Daemon(world, "consul");
  const TestService web = TestService::Replicas(
      world, "web", 1, "memory: 64, " + Behaves("STOP=5"),
      "placementConstraints: [{type: memberOf, expression: 'task:group == service:consul'}]");
  const Host& other = world.AddHost();
  const std::string old = web.TaskOn(host);
  host.Exit(consul.TaskOn(host), 1);
  world.Advance(Minutes(1));
  EXPECT_THAT(web.Tasks(), ElementsAre(old));

  const std::string daemon = consul.TaskOn(host);
  SetState(world, host, "DRAINING");
  world.Advance(Minutes(1));
  EXPECT_LT(world.Describe(web.TaskOn(other)).started_at().seconds(),
            absl::ToUnixSeconds(host.StopOrderedAt(old)));
  EXPECT_EQ(host.StopOrderedAt(daemon), StoppedAt(world, old));
}

TEST(Drain, StopsDaemonsByModeAndInReverseOrderAndLeavesThoseThatAreKept) {
  World world;
  const Host& host = world.AddHost();
  const std::string slow = "memory: 64, " + Behaves("STOP=10");
  const std::string logs = TestService::Daemon(world, "logs", slow, "drain=keep").TaskOn(host);
  const std::string dns = TestService::Daemon(world, "dns", slow, "after=logs").TaskOn(host);
  const std::string consul = TestService::Daemon(world, "consul", slow, "after=dns").TaskOn(host);
  const std::string app =
      TestService::Daemon(
          world, "app", "memory: 64, " + Behaves("STOP=20") + ", " + kPort80, "drain=with-tasks",
          "loadBalancers: [{targetGroupArn: g, containerName: app, containerPort: 80}]")
          .TaskOn(host);
  const std::string web = TestService::Replicas(world, "web", 1, slow).TaskOn(host);
  world.AddHost();

  SetState(world, host, "DRAINING");
  world.Advance(Minutes(5));
  EXPECT_EQ(host.StopOrderedAt(app) - host.StopOrderedAt(web), Seconds(15))
      << "its deregistration delay";
  EXPECT_EQ(host.StopOrderedAt(consul), StoppedAt(world, app));
  EXPECT_EQ(host.StopOrderedAt(dns), StoppedAt(world, consul));
  EXPECT_EQ(world.StatusOf(logs), "RUNNING");
  EXPECT_EQ(world.Explain(host.id()).verdict(), "DRAINED");
  EXPECT_EQ(world.Describe(host).status(), "DRAINING");
  EXPECT_TRUE(
      world.Try("DeregisterContainerInstance", "containerInstance: '" + host.id() + "'").ok());
}

TEST(Drain, AWithTasksDaemonOutlivesAReplicasDeregistrationDelay) {
  World world;
  const Host& host = world.AddHost();
  const std::string proxy =
      TestService::Daemon(world, "proxy", "memory: 64", "drain=with-tasks").TaskOn(host);
  const std::string web =
      TestService::Replicas(
          world, "web", 1, std::string("memory: 64, ") + kPort80,
          "loadBalancers: [{targetGroupArn: g, containerName: app, containerPort: 80}]")
          .TaskOn(host);
  world.AddHost();
  SetState(world, host, "DRAINING");
  world.Advance(Minutes(5));
  EXPECT_TRUE(Drained(world, host));
  EXPECT_EQ(host.StopOrderedAt(proxy), host.StopOrderedAt(web));
}

TEST(Drain, KeepsTheOrderAcrossADaemonThatHasGoneAndAwaitsNoneThatWillNotCome) {
  World world;
  Host& host = world.AddHost();
  const std::string a = TestService::Daemon(world, "a").TaskOn(host);
  const std::string b = TestService::Daemon(world, "b", "memory: 64", "after=a").TaskOn(host);
  const TestService c =
      TestService::Daemon(world, "c", "memory: 64, " + Behaves("STOP=30"), "after=b+late");
  world.Run(world.Define("job", "memory: 64, " + Behaves("RUN=60")));
  SetState(world, host, "DRAINING");
  world.Advance(Seconds(1));
  TestService::Daemon(world, "late");
  host.Exit(c.TaskOn(host), 1);
  world.Advance(Seconds(60));
  const std::string last = c.TaskOn(host);
  ASSERT_EQ(world.StatusOf(last), "STOPPING");
  host.Exit(b, 1);
  world.Advance(Minutes(1));
  EXPECT_EQ(host.StopOrderedAt(a), StoppedAt(world, last));
}

TEST(Drain, ThatADaemonElsewhereBlocksNamesItAndIsAbandonedAtItsDeadline) {
  World world;
  const Host& a = world.AddHost();
  TestService::Daemon(world, "mesh", std::string("memory: 64, ") + kChecked);
  const TestService web = TestService::Replicas(world, "web", 2);
  const Ids serving = web.Tasks();
  Host& b = world.AddHost({.cluster = "not-yet"});
  b.environment = {{"HEALTHY", "999999"}};
  b.hello.set_cluster("default");
  b.Connect();

  SetState(world, a, "DRAINING", "deadlineSeconds: 600");
  world.Advance(Seconds(300));
  world.Restart();
  world.Advance(Seconds(299));
  EXPECT_THAT(world.Explain(a.id()).summary(), HasSubstr("daemon mesh come up on " + b.name()));
  EXPECT_EQ(world.Call<v1::SummarizeClusterResponse>().oldest_drain_seconds(), 599);
  world.Advance(Seconds(1));
  EXPECT_EQ(world.Describe(a).status(), "ACTIVE");
  EXPECT_THAT(world.Describe(a).status_reason(), HasSubstr("abandoned"));
  EXPECT_EQ(web.Tasks(), serving);
  EXPECT_EQ(web.Describe().pending_count(), 0);
  EXPECT_EQ(a.starts(), 3);
}

TEST(Drain, ThatIsForcedStopsWhatRemainsAtItsDeadlineAndTheDaemonsStillLast) {
  World world;
  const Host& host = world.AddHost();
  const std::string logs = TestService::Daemon(world, "logs").TaskOn(host);
  const std::string web = TestService::Replicas(world, "web", 1).TaskOn(host);
  const std::string job = world.Run(world.Define("job", "memory: 64, " + Behaves("STOP=30")))[0];
  const absl::Time deadline = world.now() + Minutes(2);
  const std::string arn = world.Describe(host).container_instance_arn();
  world.Call<v1::TagResourceResponse>("resourceArn: '" + arn + "', " +
                                      BerthTags("drain-seconds=120 on-deadline=force"));
  SetState(world, host, "DRAINING");
  world.Advance(Minutes(5));
  EXPECT_EQ(host.StopOrderedAt(web), deadline);
  EXPECT_EQ(host.StopOrderedAt(job), deadline);
  EXPECT_EQ(host.StopOrderedAt(logs), deadline + Seconds(30));
  EXPECT_TRUE(Drained(world, host));
}

TEST(Drain, CanBeCancelledAndThenTheDaemonsComeFirstAgain) {
  World world;
  const Host& host = world.AddHost();
  const TestService logs = TestService::Daemon(world, "logs", "memory: 64, " + Behaves("START=10"));
  SetState(world, host, "DRAINING");
  EXPECT_TRUE(Drained(world, host));
  const TestService web = TestService::Replicas(world, "web", 1);
  SetState(world, host, "ACTIVE");
  world.Advance(Seconds(9));
  EXPECT_EQ(web.Present(), 0);
  world.Advance(Seconds(1));
  EXPECT_EQ(logs.Ready() + web.Ready(), 2);
}

TEST(Cordon, StopsNewWorkAndMovesNothing) {
  World world;
  Host& host = world.AddHost();
  const TestService logs = TestService::Daemon(world, "logs");
  TestService web = TestService::Replicas(world, "web", 1);
  const std::string request = "containerInstances: ['" + host.id() + "']";
  world.Call<v1::CordonContainerInstancesResponse>(request);
  web.Update("desiredCount: 2");
  host.Exit(logs.TaskOn(host), 1);
  world.Advance(Minutes(10));
  EXPECT_EQ(logs.Ready(), 1);
  EXPECT_EQ(web.Ready(), 1);
  EXPECT_THAT(web.Explain().summary(), HasSubstr("it is cordoned"));
  world.Call<v1::CordonContainerInstancesResponse>(request + ", lift: true");
  EXPECT_EQ(web.Ready(), 2);
}

// Deployments, drains, new hosts and restarts in any order, with no failure of a task or a host.
TEST(DrainProperty, HealthIsKeptDaemonsAreFirstAndLastAndEverythingConverges) {
  for (uint64_t seed = 1; seed <= 30; ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    Random random(seed);
    World world("", seed);
    const auto container = [&](int memory) {
      return absl::StrCat("memory: ", memory, ", ",
                          Behaves(absl::StrCat("START=", random() % 9, " STOP=", random() % 30)));
    };
    for (const char* zone : {"a", "b", "c"}) world.AddHost({.zone = zone});
    TestService logs = TestService::Daemon(world, "logs", container(256));
    TestService web =
        TestService::Replicas(world, "web", 6, container(900), Limits(50 + 25 * (seed % 3), 150));
    world.Advance(Minutes(1));
    const int least = (6 * (50 + 25 * static_cast<int>(seed % 3)) + 99) / 100;
    world.always = [&] {
      EXPECT_GE(web.Ready(), least);
      EXPECT_LE(web.Present(), 9);
      for (const auto& [id, task] : world.state().tasks()) {
        if (!task->task_template->daemon() || task->stop_cause.kind != StopCause::kInstanceDraining)
          continue;
        const Instance& instance = *world.state().FindInstance(task->placement->instance);
        EXPECT_EQ(instance.usage.TasksOfGroup("service:web"), 0)
            << "the daemon left before a replica";
      }
    };
    for (int step = 0; step < 25; ++step) {
      const Host& host = world.hosts()[random() % world.hosts().size()];
      const std::vector<std::function<void()>> actions = {
          [&] { web.Deploy(container(900)); },
          [&] { logs.Deploy(container(256 << (random() % 3))); },
          [&] { SetState(world, host, "DRAINING", "deadlineSeconds: 200"); },
          [&] { SetState(world, host, "ACTIVE"); },
          [&] { world.AddHost({.zone = "b"}); },
          [&] { world.Restart(); }};
      actions[random() % actions.size()]();
      world.Advance(Seconds(random() % 60));
    }
    for (int i = 0; i < 3; ++i) world.AddHost();
    world.Advance(Minutes(20));
    world.always = nullptr;
    EXPECT_EQ(web.Explain().verdict(), "STEADY") << web.Explain().summary();
    EXPECT_EQ(logs.Explain().verdict(), "STEADY") << logs.Explain().summary();
    EXPECT_EQ(world.Call<v1::SummarizeClusterResponse>().draining_instances(), 0);

    // A restart looks at everything afresh, and must find nothing to do.
    const Ids settled = world.List();
    world.Restart();
    world.Advance(Minutes(5));
    ASSERT_EQ(world.List(), settled);
  }
}

}  // namespace
}  // namespace berth
