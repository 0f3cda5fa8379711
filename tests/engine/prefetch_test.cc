#include <string>
#include <vector>

#include "protocol/agent_features.h"
#include "tests/engine/world/scaling.h"
#include "tests/engine/world/services.h"

namespace berth {
namespace {

using absl::Minutes;
using absl::Seconds;

void EnablePrefetch(Host& host) {
  host.Disconnect();
  host.hello.add_features(std::string(kPrefetchFeature));
  host.Connect();
}

Host& AddPrefetchingHost(World& world) {
  Host& host = world.AddHost();
  EnablePrefetch(host);
  world.Settle();
  return host;
}

std::vector<agent::v1::Prefetch> RequestsTo(const Host& host) {
  std::vector<agent::v1::Prefetch> requests;
  for (const agent::v1::ServerMessage& message : host.heard) {
    if (message.has_prefetch()) requests.push_back(message.prefetch());
  }
  return requests;
}

void Answer(World& world, Host& host, const agent::v1::Prefetch& request) {
  agent::v1::AgentMessage answer;
  *answer.mutable_prefetched() = request.subject();
  host.Send(answer);
  world.Advance(Seconds(1));
}

TEST(Prefetch, ADaemonsOldCopyRunsUntilItsHostHasTheNewImage) {
  World world;
  Host& host = AddPrefetchingHost(world);
  TestService logs = TestService::Daemon(world, "logs");
  const std::string old = logs.TaskOn(host);
  EXPECT_THAT(RequestsTo(host), IsEmpty());

  logs.Deploy("memory: 128");
  world.Advance(Minutes(10));
  ASSERT_THAT(RequestsTo(host), SizeIs(1));
  EXPECT_TRUE(host.Runs(old));
  EXPECT_THAT(logs.Explain().summary(), HasSubstr("until the host has pulled the new images"));

  Answer(world, host, RequestsTo(host)[0]);
  EXPECT_FALSE(host.Runs(old));
  const std::string task = logs.TaskOn(host);
  EXPECT_EQ(RequestsTo(host)[0].images(0).name(),
            host.DefinitionOf(task).container_definitions(0).image());
}

TEST(Prefetch, AHostThatNeverAnswersHoldsUpItsUpgradeOnlyForAWhile) {
  World world;
  const Host& host = AddPrefetchingHost(world);
  TestService logs = TestService::Daemon(world, "logs");
  logs.Deploy("memory: 128");
  world.Advance(Minutes(14));
  EXPECT_EQ(host.starts(), 1);
  world.Advance(Minutes(5));
  EXPECT_EQ(logs.Rollout(), "COMPLETED");
}

TEST(Prefetch, IsAskedForAgainAfterAReconnectOrARestart) {
  World world;
  Host& host = AddPrefetchingHost(world);
  TestService logs = TestService::Daemon(world, "logs");
  logs.Deploy("memory: 128");
  host.Disconnect();
  world.Advance(Seconds(5));
  host.Connect();
  world.Advance(Seconds(5));
  EXPECT_THAT(RequestsTo(host), SizeIs(2));
  world.Restart();
  world.Advance(Seconds(5));
  ASSERT_THAT(RequestsTo(host), SizeIs(3));
  EXPECT_EQ(host.starts(), 1);
  Answer(world, host, RequestsTo(host)[2]);
  EXPECT_EQ(host.starts(), 2);
}

TEST(Prefetch, AnAnswerForAnEarlierDeploymentStopsNothing) {
  World world;
  Host& host = AddPrefetchingHost(world);
  TestService logs = TestService::Daemon(world, "logs");
  logs.Deploy("memory: 128");
  logs.Deploy("memory: 256");
  ASSERT_THAT(RequestsTo(host), SizeIs(2));
  Answer(world, host, RequestsTo(host)[0]);
  EXPECT_EQ(host.starts(), 1);
  Answer(world, host, RequestsTo(host)[1]);
  EXPECT_EQ(host.starts(), 2);
}

TEST(Prefetch, AReplicaThatMustStopFirstServesUntilItsHostHasTheNewImage) {
  World world;
  Host& host = AddPrefetchingHost(world);
  TestService web = TestService::Replicas(world, "web", 1, "memory: 64", Limits(0, 100));
  world.Advance(Minutes(1));
  const std::string old = web.TaskOn(host);
  web.Deploy("memory: 128");
  world.Advance(Minutes(5));
  ASSERT_THAT(RequestsTo(host), SizeIs(1));
  host.Disconnect();
  world.Advance(Seconds(2));
  host.Connect();
  world.Restart(Seconds(2));
  world.Advance(Minutes(1));
  EXPECT_TRUE(host.Runs(old));
  EXPECT_THAT(web.Explain().summary(), HasSubstr("until the host has pulled the new images"));
  Answer(world, host, RequestsTo(host)[0]);
  world.Advance(Minutes(1));
  EXPECT_EQ(web.Rollout(), "COMPLETED");
}

TEST(Prefetch, NothingWaitsForItWhenTheNewReplicaStartsFirstOrTheServiceShrinks) {
  World world;
  const Host& host = AddPrefetchingHost(world);
  TestService web = TestService::Replicas(world, "web", 2);
  world.Advance(Minutes(1));
  web.Deploy("memory: 128");
  world.Advance(Minutes(2));
  EXPECT_EQ(web.Rollout(), "COMPLETED");
  web.Update("desiredCount: 0");
  EXPECT_EQ(web.Present(), 0);
  EXPECT_THAT(RequestsTo(host), IsEmpty());
}

TEST(Prefetch, ANewMachinePullsItsTasksImageWhileItsDaemonsStart) {
  World world(Groups({ExecGroup("pool", std::string(kShapeS) + ", max: 10")}));
  world.cloud.on_join = [](Host& host) { host.hello.add_features(std::string(kPrefetchFeature)); };
  Provide(world, "pool");
  TestService::Daemon(world, "logs", "memory: 64, " + Behaves("START=60"));
  const std::string task = world.Run(world.Define("train"))[0];
  world.Advance(Seconds(90));
  const Host& host = *world.cloud.Hosts().at(0);
  EXPECT_EQ(world.StatusOf(task), "PROVISIONING");
  ASSERT_THAT(RequestsTo(host), SizeIs(1));
  world.Advance(Minutes(1));
  EXPECT_EQ(RequestsTo(host)[0].images(0).name(),
            host.DefinitionOf(task).container_definitions(0).image());
}

}  // namespace
}  // namespace berth
