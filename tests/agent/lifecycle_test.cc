#include <gtest/gtest.h>

#include "agent/runtime/simulated/simulated_runtime.h"
#include "tests/agent/world.h"

namespace berth::agent {
namespace {

using Lines = std::vector<std::string>;

constexpr char kChecked[] = "health_check { command: ['CMD', 'true'] } ";
constexpr char kRestarting[] =
    "restart_policy { enabled: true restart_attempt_period: 60 ignored_exit_codes: 7 } ";

std::string After(const std::string& name, const std::string& condition) {
  return "depends_on { container_name: '" + name + "' condition: '" + condition + "' } ";
}

TEST(Lifecycle, RunsUntilTheEssentialContainerExitsAndThenStopsTheRest) {
  World world;
  const auto& task =
      world.Run("a", Containers({"name: 'main' image: 'app'", "name: 'side' essential: false"}));
  EXPECT_EQ(task.phase(), v1::PHASE_RUNNING);
  EXPECT_EQ(task.containers(0).image_digest(), "sha256:app");
  EXPECT_FALSE(task.containers(0).has_exit_code());
  EXPECT_LT(task.pull_started_at(), task.pull_stopped_at());
  EXPECT_LT(task.pull_stopped_at(), task.started_at());

  world.Exit("a/main", 3);
  EXPECT_EQ(task.phase(), v1::PHASE_STOPPED);
  EXPECT_EQ(task.stop_cause(), v1::STOP_CAUSE_ESSENTIAL_EXITED);
  EXPECT_EQ(task.stop_reason(), "Essential container in task exited");
  EXPECT_EQ(task.containers(0).exit_code(), 3);
  EXPECT_EQ(task.containers(1).exit_code(), 143);
  EXPECT_TRUE(world.runtime.prepared.empty());
}

TEST(Lifecycle, OutlivesContainersThatAreNotEssential) {
  World world;
  const auto& task =
      world.Run("a", Containers({"name: 'main'", "name: 'side' essential: false",
                                 "name: 'extra' essential: false image: 'missing'"}));
  world.Exit("a/side", 1);
  EXPECT_EQ(task.phase(), v1::PHASE_RUNNING);
  EXPECT_EQ(task.containers(1).phase(), v1::PHASE_STOPPED);
  EXPECT_EQ(task.containers(2).phase(), v1::PHASE_STOPPED);
}

TEST(Lifecycle, GivesTheRuntimesOwnReasonForAFailureToStart) {
  World world;
  EXPECT_EQ(world.Run("a", OneContainer("image: 'missing'")).stop_reason(),
            "CannotPullContainerError: no such image \\xff");
  EXPECT_EQ(world.Run("b", OneContainer("command: 'broken'")).stop_reason(),
            "CannotStartContainerError: no such file");
  world.runtime.prepare_result = absl::UnknownError("no such volume");
  EXPECT_EQ(world.Run("c", OneContainer()).stop_reason(),
            "ResourceInitializationError: no such volume");
  for (const char* id : {"a", "b", "c"}) {
    EXPECT_EQ(world.StatusOf(id).phase(), v1::PHASE_STOPPED);
    EXPECT_EQ(world.StatusOf(id).stop_cause(), v1::STOP_CAUSE_FAILED_TO_START);
    EXPECT_FALSE(world.StatusOf(id).containers(0).has_exit_code());
  }
}

TEST(Lifecycle, NamesAnOutOfMemoryKillUnlessTheContainerSurvivedIt) {
  World world;
  world.Run("a", OneContainer());
  world.Run("b", OneContainer());
  world.runtime.Exit("a/main", 137, /*out_of_memory=*/true);
  world.runtime.Exit("b/main", 0, /*out_of_memory=*/true);
  world.Settle();
  EXPECT_TRUE(world.StatusOf("a").containers(0).reason().starts_with("OutOfMemoryError: "));
  EXPECT_EQ(world.StatusOf("b").containers(0).reason(), "");
}

TEST(Lifecycle, APullThatHangsHoldsUpNeitherOtherTasksNorItsOwnStop) {
  World world;
  EXPECT_EQ(world.Run("a", OneContainer("image: 'slow'")).phase(), v1::PHASE_PENDING);
  EXPECT_EQ(world.Run("b", OneContainer()).phase(), v1::PHASE_RUNNING);
  world.Stop("a");
  EXPECT_EQ(world.StatusOf("a").phase(), v1::PHASE_STOPPED);
  EXPECT_EQ(world.StatusOf("a").stop_cause(), v1::STOP_CAUSE_UNSPECIFIED);
}

TEST(Lifecycle, KillsAContainerAfterItsStopTimeout) {
  World world;
  const auto& task = world.Run("a", Containers({"name: 'quick' command: 'stubborn' stop_timeout: 5",
                                                "name: 'usual' command: 'stubborn'"}));
  world.Stop("a");
  world.clock.Advance(absl::Seconds(5));
  EXPECT_EQ(task.containers(0).exit_code(), 137);
  world.clock.Advance(absl::Seconds(24));
  EXPECT_EQ(task.phase(), v1::PHASE_STOPPING);
  world.clock.Advance(absl::Seconds(1));
  EXPECT_EQ(task.phase(), v1::PHASE_STOPPED);
}

TEST(Lifecycle, ReportsHealthOnlyForACheckInTheDefinition) {
  World world;
  const auto& task =
      world.Run("a", Containers({"name: 'x' " + std::string(kChecked), "name: 'y'"}));
  world.runtime.SetHealth("a/x", v1::HEALTH_UNHEALTHY);
  world.runtime.SetHealth("a/y", v1::HEALTH_UNHEALTHY);
  world.Settle();
  EXPECT_EQ(task.containers(0).health(), v1::HEALTH_UNHEALTHY);
  EXPECT_EQ(task.containers(1).health(), v1::HEALTH_UNSPECIFIED);
  EXPECT_EQ(task.phase(), v1::PHASE_RUNNING);
}

TEST(Lifecycle, EndsATaskWhoseContainerIsRemovedBehindItsBack) {
  World world;
  const auto& task = world.Run("a", OneContainer());
  world.runtime.Delete("a/main");
  world.Settle();
  EXPECT_EQ(task.phase(), v1::PHASE_STOPPED);
  EXPECT_EQ(task.stop_cause(), v1::STOP_CAUSE_HOST_FAILURE);
}

TEST(Dependencies, StartInOrderAndStopInReverse) {
  World world;
  const auto& task =
      world.Run("a", Containers({"name: 'web' links: 'cache:redis' " + After("db", "HEALTHY"),
                                 "name: 'cache' " + After("db", "START"),
                                 "name: 'db' " + After("init", "SUCCESS") + kChecked,
                                 "name: 'init' essential: false"}));
  world.Exit("a/init", 0);
  EXPECT_EQ(task.phase(), v1::PHASE_PENDING);
  EXPECT_FALSE(world.runtime.IsRunning("a/web"));
  world.runtime.SetHealth("a/db", v1::HEALTH_HEALTHY);
  world.Settle();
  EXPECT_EQ(task.phase(), v1::PHASE_RUNNING);

  world.Stop("a");
  EXPECT_EQ(world.runtime.history,
            (Lines{"start a/init", "exit a/init", "start a/db", "start a/cache", "start a/web",
                   "signal a/web", "exit a/web", "signal a/cache", "exit a/cache", "signal a/db",
                   "exit a/db"}));
}

TEST(Dependencies, CompleteAcceptsAnyExitAndSuccessOnlyZero) {
  World world;
  const std::string init = "name: 'init' essential: false";
  world.Run("a", Containers({init, "name: 'main' " + After("init", "COMPLETE")}));
  world.Run("b", Containers({init, "name: 'main' " + After("init", "SUCCESS")}));
  world.Exit("a/init", 2);
  world.Exit("b/init", 2);
  EXPECT_EQ(world.StatusOf("a").phase(), v1::PHASE_RUNNING);
  EXPECT_EQ(world.StatusOf("b").stop_cause(), v1::STOP_CAUSE_FAILED_TO_START);
  EXPECT_EQ(world.StatusOf("b").stop_reason(),
            "DependencyError: container \"init\" exited with code 2");
}

TEST(Dependencies, TheAwaitedContainersStartTimeoutStopsTheTask) {
  World world;
  const auto& task =
      world.Run("a", Containers({"name: 'db' start_timeout: 20 " + std::string(kChecked),
                                 "name: 'web' essential: false " + After("db", "HEALTHY")}));
  world.clock.Advance(absl::Seconds(19));
  EXPECT_EQ(task.phase(), v1::PHASE_PENDING);
  world.clock.Advance(absl::Seconds(1));
  EXPECT_EQ(task.phase(), v1::PHASE_STOPPED);
  EXPECT_EQ(task.stop_reason(),
            "DependencyError: container \"db\" did not become healthy within its start timeout of "
            "20s");
}

TEST(Dependencies, WithoutATimeoutOnlyAnUnhealthyContainerIsGivenUp) {
  World world;
  const auto& task = world.Run("a", Containers({"name: 'db' " + std::string(kChecked),
                                                "name: 'web' " + After("db", "HEALTHY")}));
  world.clock.Advance(absl::Minutes(10));
  EXPECT_EQ(task.phase(), v1::PHASE_PENDING);
  world.runtime.SetHealth("a/db", v1::HEALTH_UNHEALTHY);
  world.Settle();
  EXPECT_EQ(task.stop_cause(), v1::STOP_CAUSE_FAILED_TO_START);
}

TEST(Dependencies, AContainerCanFillTheVolumesOfOneThatWaitsForIt) {
  World world;
  const auto& task = world.Run(
      "a", Containers({"name: 'main' " + After("fill", "SUCCESS"),
                       "name: 'fill' essential: false volumes_from { source_container: 'main' }"}));
  world.Exit("a/fill", 0);
  EXPECT_EQ(task.phase(), v1::PHASE_RUNNING);
}

TEST(Dependencies, ACircleFailsAtOnce) {
  World world;
  const auto& task =
      world.Run("a", Containers({"name: 'x' links: 'y'", "name: 'y' " + After("x", "START")}));
  EXPECT_EQ(task.phase(), v1::PHASE_STOPPED);
  EXPECT_EQ(task.stop_cause(), v1::STOP_CAUSE_FAILED_TO_START);
}

TEST(RestartPolicy, RestartsOnlyAContainerThatLastedItsPeriod) {
  World world;
  const auto& task = world.Run("a", OneContainer(kRestarting));
  world.clock.Advance(absl::Seconds(60));
  world.Exit("a/main", 1);
  EXPECT_EQ(task.phase(), v1::PHASE_RUNNING);
  EXPECT_EQ(task.containers(0).restart_count(), 1);
  EXPECT_FALSE(task.containers(0).has_exit_code());

  world.clock.Advance(absl::Seconds(59));
  world.Exit("a/main", 2);
  EXPECT_EQ(task.phase(), v1::PHASE_STOPPED);
  EXPECT_EQ(task.containers(0).exit_code(), 2);
}

TEST(RestartPolicy, YieldsToAnIgnoredExitCodeAndToAStop) {
  World world;
  world.Run("a", OneContainer(kRestarting));
  world.Run("b", OneContainer(kRestarting));
  world.clock.Advance(absl::Minutes(2));
  world.Exit("a/main", 7);
  world.Stop("b");
  for (const std::string id : {"a", "b"}) {
    EXPECT_EQ(world.StatusOf(id).phase(), v1::PHASE_STOPPED);
    EXPECT_EQ(world.runtime.containers.at(id + "/main").starts, 1);
  }
}

TEST(Retention, RemovesStoppedTasksByCountAndByAge) {
  World world({.time = absl::Minutes(10), .tasks = 2});
  for (const std::string id : {"a", "b", "c"}) {
    world.Run(id, OneContainer());
    world.Exit(id + "/main", 0);
    world.clock.Advance(absl::Minutes(1));
  }
  EXPECT_FALSE(world.runtime.containers.contains("a/main"));
  EXPECT_EQ(world.store.tasks.size(), 2U);

  world.KillAgent();
  world.StartAgent();
  world.clock.Advance(absl::Minutes(8));
  EXPECT_EQ(world.runtime.containers.size(), 1U);
  world.clock.Advance(absl::Minutes(1));
  EXPECT_TRUE(world.runtime.containers.empty());
  EXPECT_TRUE(world.store.tasks.empty());
}

TEST(Retention, KeepsATaskUntilTheServerKnowsThatItStopped) {
  World world({.tasks = 0});
  world.Run("a", OneContainer());
  world.server.acknowledges = false;
  world.Exit("a/main", 0);
  world.clock.Advance(absl::Hours(2));
  EXPECT_EQ(world.store.tasks.size(), 1U);
}

TEST(SimulatedRuntime, ActsOutTheCommand) {
  World world;
  SimulatedRuntime simulated(world.clock);
  world.KillAgent();
  world.other_runtime = &simulated;
  world.StartAgent();
  const auto& sleeper = world.Run("a", OneContainer("command: ['sleep', '5']"));
  const auto& failure = world.Run("b", OneContainer("command: 'false'"));
  const auto& server =
      world.Run("c", OneContainer("environment { name: 'BERTH_SIM_STOP_SECONDS' value: '10' } "
                                  "port_mappings { container_port: 80 } " +
                                  std::string(kChecked)));
  EXPECT_EQ(failure.containers(0).exit_code(), 1);
  EXPECT_EQ(server.containers(0).health(), v1::HEALTH_HEALTHY);
  EXPECT_GE(server.containers(0).bindings(0).host_port(), 32768);

  world.Stop("c");
  world.clock.Advance(absl::Seconds(4));
  EXPECT_EQ(sleeper.phase(), v1::PHASE_RUNNING);
  world.clock.Advance(absl::Seconds(5));
  EXPECT_EQ(sleeper.phase(), v1::PHASE_STOPPED);
  EXPECT_EQ(sleeper.containers(0).exit_code(), 0);
  EXPECT_EQ(server.phase(), v1::PHASE_STOPPING);
  world.clock.Advance(absl::Seconds(1));
  EXPECT_EQ(server.phase(), v1::PHASE_STOPPED);
  world.KillAgent();
}

}  // namespace
}  // namespace berth::agent
