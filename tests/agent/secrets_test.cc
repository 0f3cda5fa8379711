#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "agent/core/redaction.h"
#include "tests/agent/world.h"

namespace berth::agent {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr char kValues[] = "secrets { containers { environment { name: 'A' value: 'MARKER' } } }";

void AssignWith(World& world, const std::string& secrets, const std::string& container = "") {
  world.Deliver("assignments { full: true version: " + std::to_string(++world.server.version) +
                " tasks { task_id: 'a' definition: 0 needs_secrets: true " + secrets +
                " } definitions { container_definitions { name: 'main' " + container + " } } }");
}

TEST(Secrets, NoContainerIsMadeUntilTheyHaveCome) {
  World world;
  AssignWith(world, "");
  world.clock.Advance(absl::Minutes(1));
  EXPECT_TRUE(world.runtime.containers.empty());
  AssignWith(world, kValues);
  EXPECT_EQ(world.StatusOf("a").phase(), v1::PHASE_RUNNING);
}

TEST(Secrets, AreNotSavedSoTheNextAgentWaitsForThemAgain) {
  World world;
  AssignWith(world, kValues, "image: 'slow'");
  EXPECT_THAT(world.store.tasks.at("a").DebugString(), Not(HasSubstr("MARKER")));
  world.KillAgent();
  world.store.tasks.at("a").mutable_definition()->mutable_container_definitions(0)->clear_image();
  world.StartAgent(absl::Minutes(1));
  EXPECT_TRUE(world.runtime.containers.empty());
  AssignWith(world, kValues);
  EXPECT_TRUE(world.runtime.IsRunning("a/main"));
}

TEST(Secrets, AFailureStopsATaskThatWaitsForThem) {
  World world;
  AssignWith(world, "secrets { error: 'it is missing' }");
  EXPECT_EQ(world.StatusOf("a").phase(), v1::PHASE_STOPPED);
  EXPECT_EQ(world.StatusOf("a").stop_cause(), v1::STOP_CAUSE_FAILED_TO_START);
  EXPECT_EQ(world.StatusOf("a").stop_reason(), "it is missing");
  EXPECT_TRUE(world.runtime.containers.empty());
}

TEST(Secrets, AFailureLeavesAloneATaskThatHasStarted) {
  World world;
  AssignWith(world, kValues);
  world.KillAgent();
  world.StartAgent();
  AssignWith(world, "secrets { error: 'the hook is down' }");
  EXPECT_EQ(world.StatusOf("a").phase(), v1::PHASE_RUNNING);
  EXPECT_TRUE(world.runtime.IsRunning("a/main"));
}

TEST(Secrets, AnAgentThatNoLongerHasThemWithholdsTheEnginesWords) {
  World world;
  AssignWith(world, kValues, "restart_policy { enabled: true restart_attempt_period: 60 }");
  world.KillAgent();
  world.store.tasks.at("a").mutable_definition()->mutable_container_definitions(0)->add_command(
      "broken");
  world.StartAgent(absl::Minutes(2));
  world.Exit("a/main", 1);
  world.clock.Advance(absl::Minutes(1));
  EXPECT_THAT(world.StatusOf("a").containers(0).reason(), HasSubstr("may hold a secret"));
  EXPECT_THAT(world.StatusOf("a").DebugString(), Not(HasSubstr("no such file")));
}

TEST(Secrets, AreTakenOutOfTheEnginesWords) {
  const auto secrets = Parse<v1::ContainerSecrets>(
      R"(log_options { value: 'a"b\nc' } environment { value: '1' } registry_login { password: 'word' })");
  EXPECT_EQ(Redacted(R"(1: parsing "a\"b\nc", word)", secrets),
            R"(1: parsing "[secret]", [secret])");
}

TEST(Credential, IsSavedAndPresentedByTheNextAgent) {
  World world;
  world.Deliver("credential: 'signed'");
  world.KillAgent();
  world.StartAgent();
  EXPECT_EQ(world.server.hellos.back().credential(), "signed");
}

}  // namespace
}  // namespace berth::agent
