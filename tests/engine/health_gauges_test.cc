// The series behind the alerts on services and jobs.

#include "server/metrics/health_gauges.h"

#include <prometheus/text_serializer.h>

#include <string>

#include "server/metrics/gauge_set.h"
#include "server/modules/webhooks/dispatcher.h"
#include "tests/engine/world/batch.h"
#include "tests/engine/world/services.h"

namespace berth {
namespace {

std::string ScrapeHealth(World& world) {
  world.Turn();
  Engine& engine = world.engine();
  HealthGauges gauges;
  gauges.TakeServices(engine.call(), *world.state().FindCluster("default"));
  gauges.TakeCounts(engine.Get<batch::JobOutcomeCounts>(), engine.Get<webhooks::Dispatcher>());
  GaugeSet set;
  gauges.AddTo(set);
  return prometheus::TextSerializer().Serialize(set.Collect());
}

auto SaysOfWeb(const std::string& metric, int value) {
  return HasSubstr(
      absl::StrCat("berth_service_", metric, R"({cluster="default",service="web"} )", value, "\n"));
}

TEST(HealthGauges, NameAServiceOnlyWhileItLacksTasks) {
  World world;
  TestService::Replicas(world, "web", 2);
  EXPECT_THAT(ScrapeHealth(world), SaysOfWeb("missing_tasks", 2));
  EXPECT_THAT(ScrapeHealth(world), SaysOfWeb("crash_looping", 0));
  world.AddHost();
  world.Advance(absl::Minutes(1));
  EXPECT_THAT(ScrapeHealth(world), Not(HasSubstr("web")));
}

TEST(HealthGauges, ShowACrashLoopInADeploymentThatNeverCompletes) {
  World world;
  world.AddHost();
  TestService web = TestService::Replicas(world, "web", 1, "memory: 64, " + Behaves("RUN=1"));
  world.Advance(absl::Minutes(1));
  for (int scrape = 0; scrape < 60; ++scrape) {
    world.Advance(absl::Seconds(10));
    ASSERT_THAT(ScrapeHealth(world), SaysOfWeb("crash_looping", 1));
  }
  web.Deploy("memory: 64");
  world.Advance(absl::Minutes(1));
  EXPECT_THAT(ScrapeHealth(world), Not(HasSubstr("web")));
}

TEST(HealthGauges, ShowAFailedDeploymentForAnHourAfterItsRollback) {
  World world;
  world.AddHost();
  TestService web = TestService::Replicas(
      world, "web", 1, "memory: 64",
      "deploymentConfiguration: {deploymentCircuitBreaker: {enable: true, rollback: true}}");
  world.Advance(absl::Minutes(1));
  web.Deploy("memory: 64, " + Behaves("FAIL=1"));
  world.Advance(absl::Minutes(55));
  world.Restart();
  EXPECT_THAT(ScrapeHealth(world), SaysOfWeb("deployment_failed", 1));
  world.Advance(absl::Minutes(10));
  EXPECT_THAT(ScrapeHealth(world), Not(HasSubstr("web")));
}

TEST(HealthGauges, CountNeitherARetryNorAStoppedJobAsAFailure) {
  World world;
  Batches batch(world);
  const auto says = [](const std::string& outcome, int count) {
    return HasSubstr(absl::StrCat("{outcome=\"", outcome, R"(",queue="main"} )", count, "\n"));
  };
  EXPECT_THAT(ScrapeHealth(world), says("failed", 0));
  batch.Cancel(batch.Submit());
  world.AddHost();
  batch.Terminate(batch.Submit());
  const std::string retried = batch.Submit("", Tries(2));
  batch.Exit(retried, 1);
  batch.Exit(retried, 0);
  batch.Exit(batch.Submit(), 1);
  world.Advance(absl::Minutes(1));
  EXPECT_THAT(ScrapeHealth(world),
              testing::AllOf(says("succeeded", 1), says("failed", 1), says("cancelled", 2)));
}

}  // namespace
}  // namespace berth
