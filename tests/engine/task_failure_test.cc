// The words and the detail of a stopped task's reason, on which clients match.

#include <optional>
#include <string>
#include <vector>

#include "model/failing_check.h"
#include "tests/engine/world/batch.h"
#include "tests/engine/world/services.h"

namespace berth {
namespace {

TEST(StoppedReason, IsExactlyEcssForATaskThatSucceeds) {
  World world;
  Host& host = world.AddHost();
  const std::string task = world.Run(world.Define("job"))[0];
  host.Exit(task, 0);
  EXPECT_EQ(world.Describe(task).stopped_reason(), "Essential container in task exited");
}

TEST(StoppedReason, OfAFailedJobHasItsExitCodeAndLastLine) {
  World world;
  Batches batch(world);
  world.AddHost().environment["LAST_LINE"] = "CUDA out of memory";
  const std::string job = batch.Submit();
  batch.Exit(job, 137, "OutOfMemoryError: killed");
  EXPECT_EQ(batch.ReasonOf(job),
            "Essential container in task exited with code 137 (OutOfMemoryError: killed), and last "
            "printed \"CUDA out of memory\"");
}

TEST(JobEnding, GivesTheExitCodeOnceWhateverTheReasonSays) {
  World world;
  Batches batch(world);
  Host& host = world.AddHost();
  const std::string failed = batch.Submit();
  batch.Exit(failed, 7);
  EXPECT_THAT(world.Explain(failed).summary(),
              testing::EndsWith(": Essential container in task exited with code 7."));

  const std::string stopped = batch.Submit();
  const std::string task = batch.TaskOf(stopped);
  host.Disconnect();
  world.Call<v1::TerminateJobResponse>("reason: 'code 7 again', jobId: '" + stopped + "'");
  host.Exit(task, 7);
  host.Connect();
  world.Advance(absl::Minutes(1));
  EXPECT_THAT(world.Explain(stopped).summary(), HasSubstr("code 7 again; exit code 7"));
}

TEST(StoppedReason, OfAnUnhealthyTaskHasTheChecksOutput) {
  World world;
  Host& host = world.AddHost();
  host.environment["HEALTH_OUTPUT"] = "db pool exhausted";
  const TestService web =
      TestService::Replicas(world, "web", 1, "memory: 64, healthCheck: {command: [CMD, check]}");
  const std::string task = web.Tasks().at(0);
  host.SetHealth(task, false);
  world.Advance(absl::Minutes(1));
  EXPECT_EQ(world.Describe(task).stopped_reason(),
            "Task failed container health checks: the check of app printed \"db pool exhausted\"");
}

TEST(FailingCheck, OfATaskIsTheGravestThatKeepsItFromBeingReady) {
  v1::TaskDefinition definition;
  for (const char* name : {"logs", "proxy", "app"}) {
    v1::ContainerDefinition& container = *definition.add_container_definitions();
    container.set_name(name);
    container.set_essential(true);
    container.mutable_health_check();
  }
  definition.mutable_container_definitions(0)->set_essential(false);
  std::vector<agent::v1::ContainerStatus> containers(3);
  const auto phrase = [&] {
    const std::optional<FailingCheck> check = FailingCheck::OfTask(definition, containers);
    return check ? check->container + " " + check->Phrase() : "";
  };
  containers[0].set_health(agent::v1::HEALTH_UNHEALTHY);
  containers[0].set_health_output("disk full");
  EXPECT_EQ(phrase(), "");
  containers[1].set_probe(agent::v1::PROBE_STATE_WAITING);
  EXPECT_EQ(phrase(), "proxy has not answered yet");
  containers[2].set_probe(agent::v1::PROBE_STATE_FAILING);
  containers[2].set_probe_failure("port 80: timed out");
  EXPECT_EQ(phrase(), "app has stopped answering (port 80: timed out)");
  containers[1].set_health(agent::v1::HEALTH_UNHEALTHY);
  EXPECT_EQ(phrase(), "proxy fails its health check");
  containers[2].set_health(agent::v1::HEALTH_UNHEALTHY);
  containers[2].set_health_output("no pool");
  EXPECT_EQ(phrase(), "app fails its health check, which printed \"no pool\"");
}

TEST(StoppedReason, OfAnInterruptedTaskIsTheOneThatRetryRulesLookFor) {
  World world;
  Host& host = world.AddHost();
  const std::string task = world.Run(world.Define("job"))[0];
  agent::v1::AgentMessage notice;
  notice.mutable_report()->set_interruption_seconds(10);
  host.Send(notice);
  world.Advance(absl::Seconds(1));
  world.Restart();
  EXPECT_EQ(world.Describe(task).stop_code(), "TerminationNotice");
  EXPECT_EQ(
      world.Describe(task).stopped_reason(),
      "Host EC2 (instance " + host.name() + ") terminated. Its host had an interruption notice");
}

TEST(StoppedReason, OfDrainsAndDeregistrationsBeginAsEcssDo) {
  World world;
  const Host& host = world.AddHost();
  const std::string replica = TestService::Replicas(world, "web", 1).Tasks().at(0);
  const std::string standalone = world.Run(world.Define("job"))[0];
  world.AddHost();
  SetState(world, host, "DRAINING");
  world.Advance(absl::Minutes(2));
  EXPECT_EQ(world.Describe(replica).stopped_reason(),
            "Service web: container instance is in DRAINING state (" + host.name() + ")");

  world.Call<v1::DeregisterContainerInstanceResponse>("force: true, containerInstance: '" +
                                                      host.id() + "'");
  EXPECT_EQ(world.Describe(standalone).stopped_reason(),
            "Container instance deregistration forced by user (" + host.name() + ")");
}

}  // namespace
}  // namespace berth
