#include "server/rpc/caller.h"
#include "tests/engine/world/batch.h"
#include "tests/engine/world/services.h"
#include "tests/engine/world/world.h"

namespace berth {
namespace {

class Watch {
 public:
  explicit Watch(World& world, const std::string& from = "", const Ids& kinds = {},
                 const std::string& cluster = "", CallerPtr caller = nullptr)
      : world_(world) {
    auto request = std::make_unique<v1::WatchEventsRequest>();
    request->set_cursor(from);
    request->set_cluster(cluster);
    request->mutable_kinds()->Add(kinds.begin(), kinds.end());
    world.Deliver({FindStream("WatchEvents"), StreamEvent::kMessage, peer, std::move(request),
                   std::move(caller)});
    world.Settle();
  }

  // Reads until the server has no more. Each event is a status, a host's name or an event's name.
  Ids Read() {
    Ids seen;
    for (world_.Settle(); !peer->received.empty(); world_.Settle()) {
      v1::WatchEventsResponse response;
      EXPECT_TRUE(response.ParseFromString(std::exchange(peer->received, {}).at(0)));
      for (const v1::Event& event : response.events()) {
        seen.push_back(event.task().last_status() + event.container_instance().ec2_instance_id() +
                       event.service().event_name() + event.deployment().event_name() +
                       event.job().status());
        events.push_back(event);
      }
      cursor = response.cursor();
      world_.Deliver({FindStream("WatchEvents"), StreamEvent::kDrained, peer});
    }
    return seen;
  }

  const std::shared_ptr<RecordingPeer> peer = std::make_shared<RecordingPeer>();
  std::string cursor;
  std::vector<v1::Event> events;

 private:
  World& world_;
};

TEST(Events, FollowOneClusterAndResumeAcrossARestart) {
  World world;
  world.Call<v1::CreateClusterResponse>("clusterName: other");
  Watch watch(world);
  world.AddHost();
  world.AddHost({.cluster = "other"});
  world.Run(world.Define("job", "memory: 9, " + Behaves("RUN=5")));
  EXPECT_THAT(watch.Read(), ElementsAre("host-1", "PENDING", "RUNNING"));

  world.Advance(absl::Seconds(5));
  world.Restart();
  EXPECT_THAT(Watch(world, watch.cursor).Read(), ElementsAre("STOPPED", "host-1"));
}

TEST(Events, OfOtherClustersAreNeitherReadNorMissedByAWatcher) {
  World world("eventsMaxMib: 1");
  world.Call<v1::CreateClusterResponse>("clusterName: other");
  Watch watch(world);
  Watch second(world);
  watch.Read();
  world.AddHost({.cpu = 1'000'000, .memory_mib = 1'000'000, .cluster = "other"});
  world.Run(world.Define("job", "memory: 9"), "cluster: other, count: 5000");
  world.AddHost();
  EXPECT_THAT(watch.Read(), ElementsAre("host-2"));
  world.disk.TakeRowsRead();
  EXPECT_THAT(second.Read(), ElementsAre("host-2"));
  EXPECT_LT(world.disk.TakeRowsRead(), 100) << "of the other cluster's 5,000 tasks";
}

TEST(Events, AreSentOnlyOnceDurable) {
  World world;
  Watch watch(world);
  watch.Read();
  world.disk_syncs = false;
  world.AddHost();
  EXPECT_THAT(watch.Read(), IsEmpty());
  world.disk_syncs = true;
  EXPECT_THAT(watch.Read(), ElementsAre("host-1"));
}

TEST(Events, ASlowWatcherMissesNothingUntilItIsToldThatItHas) {
  World world("eventsMaxMib: 1");
  world.Define("t");
  Watch slow(world);
  Watch stuck(world);
  world.Run("t", "count: 1000, wait: {}");
  EXPECT_THAT(stuck.peer->received, SizeIs(1));
  EXPECT_THAT(slow.Read(), SizeIs(1000));

  for (int i = 0; i < 2; ++i) world.Run("t", "count: 10000, wait: {}");
  stuck.Read();
  EXPECT_EQ(stuck.peer->closed.value().code(), absl::StatusCode::kOutOfRange);
}

TEST(Events, AWatcherThatChoosesNoKindsGetsOnlyTasksAndInstances) {
  World world;
  Batches batch(world);
  Watch plain(world);
  Watch all(world, "", {"all"});
  TestService::Replicas(world, "web", 0);
  batch.Submit();
  EXPECT_THAT(plain.Read(), IsEmpty());
  EXPECT_THAT(all.Read(),
              ElementsAre("SERVICE_DEPLOYMENT_IN_PROGRESS", "SERVICE_DEPLOYMENT_COMPLETED",
                          "SERVICE_STEADY_STATE", "RUNNABLE"));
  EXPECT_EQ(all.events.at(0).detail_type(), "ECS Deployment State Change");
  EXPECT_EQ(all.events.at(2).detail_type(), "ECS Service Action");
  EXPECT_EQ(all.events.at(3).detail_type(), "Batch Job State Change");
  EXPECT_THAT(std::string(Watch(world, "", {"pod"}).peer->closed.value().message()),
              HasSubstr("scaling, instance, task, service, deployment, job, or all"));
}

TEST(Events, TellOfAFailedDeploymentAndItsRollback) {
  World world;
  world.AddHost();
  TestService web = TestService::Replicas(
      world, "web", 1, "memory: 64",
      "deploymentConfiguration: {deploymentCircuitBreaker: {enable: true, rollback: true}}");
  world.Advance(absl::Minutes(1));
  const std::string good = web.Describe().deployments(0).id();
  Watch deployments(world, "", {"deployment"});
  Watch actions(world, "", {"service"});
  const std::string bad = web.Deploy("memory: 64, " + Behaves("FAIL=1"));
  world.Advance(absl::Minutes(5));

  ASSERT_THAT(deployments.Read(),
              ElementsAre("SERVICE_DEPLOYMENT_IN_PROGRESS", "SERVICE_DEPLOYMENT_FAILED",
                          "SERVICE_DEPLOYMENT_IN_PROGRESS", "SERVICE_DEPLOYMENT_COMPLETED"));
  const v1::DeploymentStateChange& failed = deployments.events[1].deployment();
  EXPECT_EQ(failed.deployment_id(), bad);
  EXPECT_EQ(failed.event_type(), "ERROR");
  EXPECT_EQ(failed.service_arn(), web.Describe().service_arn());
  EXPECT_THAT(failed.reason(), HasSubstr("CannotPullContainerError"));
  EXPECT_EQ(deployments.events[2].deployment().deployment_id(), good);
  EXPECT_THAT(deployments.events[2].deployment().reason(), HasSubstr("rolling back"));
  ASSERT_THAT(actions.Read(), testing::Contains("SERVICE_TASK_START_IMPAIRED"));
  EXPECT_EQ(actions.events.back().service().reason(), "(service web) has reached a steady state.");
}

TEST(Events, EndEveryDeploymentThatIsOvertakenAbortedOrDeleted) {
  World world;
  TestService web = TestService::Replicas(world, "web", 1);
  const std::string first = web.Describe().deployments(0).id();
  Watch deployments(world, "", {"deployment"});
  web.Deploy("memory: 65");
  world.Call<v1::StopServiceDeploymentResponse>("stopType: ABORT, serviceDeploymentArn: '" +
                                                web.Describe().current_service_deployment() + "'");
  web.Deploy("memory: 66");
  world.Call<v1::DeleteServiceResponse>("service: web, force: true");
  ASSERT_THAT(deployments.Read(),
              ElementsAre("SERVICE_DEPLOYMENT_STOPPED", "SERVICE_DEPLOYMENT_IN_PROGRESS",
                          "SERVICE_DEPLOYMENT_FAILED", "SERVICE_DEPLOYMENT_IN_PROGRESS",
                          "SERVICE_DEPLOYMENT_STOPPED"));
  EXPECT_EQ(deployments.events[0].deployment().deployment_id(), first);
  EXPECT_THAT(deployments.events[0].deployment().reason(), HasSubstr("overtaken"));
}

TEST(Events, FollowAJobThroughARetryAndRepeatNothingAfterRestarts) {
  World world;
  Batches batch(world);
  Watch start(world);
  start.Read();
  const std::string first = batch.Submit("", Tries(2));
  const std::string second = batch.Submit("", "dependsOn: [{jobId: '" + first + "'}]");
  world.Restart();
  world.AddHost();
  world.Restart();
  batch.Exit(first, 3);
  batch.Exit(first, 0);
  world.Restart();

  Watch watch(world, start.cursor, {"job"});
  ASSERT_THAT(watch.Read(),
              ElementsAre("RUNNABLE", "PENDING", "STARTING", "RUNNING", "RUNNABLE", "STARTING",
                          "RUNNING", "SUCCEEDED", "RUNNABLE", "STARTING", "RUNNING"));
  const v1::JobStateChange& retried = watch.events[4].job();
  const v1::JobDetail described = batch.Describe(first);
  EXPECT_EQ(retried.exit_code(), 3);
  EXPECT_EQ(retried.status_reason(), "Essential container in task exited with code 3");
  EXPECT_EQ(retried.job_arn(), described.job_arn());
  EXPECT_EQ(retried.job_name(), described.job_name());
  EXPECT_EQ(retried.job_queue(), described.job_queue());
  EXPECT_EQ(retried.job_definition(), described.job_definition());
  EXPECT_EQ(watch.events.back().job().job_id(), second);
}

TEST(Events, ALargeArrayHasOneWhenItIsSubmittedAndOneWhenItEnds) {
  World world;
  Batches batch(world);
  world.AddHost();
  Watch watch(world, "", {"job"});
  const std::string array = batch.Submit("", ArrayOf(10'000));
  batch.Exit(array + ":0", 0);
  batch.Terminate(array);
  ASSERT_THAT(watch.Read(), ElementsAre("PENDING", "FAILED"));
  EXPECT_EQ(watch.events[1].job().array_size(), 10'000);
  EXPECT_EQ(watch.events[1].job().failed_children(), 9'999);
  EXPECT_EQ(watch.events[1].job().status_reason(), batch.ReasonOf(array));
}

TEST(Events, AConfinedKeySeesOnlyItsClustersServicesAndTheJobsThatStayInThem) {
  World world;
  Batches batch(world);
  world.Call<v1::CreateClusterResponse>("clusterName: other");
  world.Call<v1::CreateComputeEnvironmentResponse>(
      "computeEnvironmentName: away, type: UNMANAGED, tags: {'berth:cluster': other}");
  batch.AddQueue("both", "priority: 1", {"site", "away"});
  Caller confined = Caller::Unrestricted();
  confined.clusters = {"other"};
  Watch outsider(world, "", {"all"}, "other", std::make_shared<Caller>(confined));
  Watch admin(world, "", {"all"}, "other");
  confined.clusters = {"default", "other"};
  Watch insider(world, "", {"all"}, "other", std::make_shared<Caller>(confined));

  TestService::Replicas(world, "web", 0);
  batch.Submit();
  batch.Submit("", "jobQueue: both");
  EXPECT_THAT(outsider.Read(), IsEmpty());
  EXPECT_FALSE(outsider.peer->closed);
  EXPECT_THAT(insider.Read(), ElementsAre("RUNNABLE"));
  EXPECT_THAT(admin.Read(), ElementsAre("RUNNABLE"));
}

TEST(Events, RefuseACursorFromElsewhere) {
  World world;
  EXPECT_EQ(Watch(world, "junk").peer->closed.value().code(), absl::StatusCode::kInvalidArgument);
  EXPECT_EQ(Watch(world, "00000000-0").peer->closed.value().code(), absl::StatusCode::kOutOfRange);
}

}  // namespace
}  // namespace berth
