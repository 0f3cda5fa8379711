// An agent that has lost its state folder, and finds the containers of its tasks.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "agent/core/identity.h"
#include "agent/core/inventory.h"
#include "tests/agent/world.h"

namespace berth::agent {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class Adoption : public testing::Test, private Agent::Observer {
 protected:
  // Kills the agent and empties its folder. What the containers' labels would say is kept.
  void Wipe() {
    world.KillAgent();
    for (const auto& [id, saved] : world.store.tasks) {
      specs_[id] = {saved.assignment(), std::make_shared<TaskDefinition>(saved.definition())};
    }
    world.store.tasks.clear();
    world.store.ledger.clear();
    world.store.instance = Parse<v1::SavedInstance>("instance_id: 'fresh'");
    world.runtime.history.clear();
  }

  void StartAgent() {
    Surroundings here{.tasks = Found()};
    here.home.set_boot_id(world.boot_id);
    SavedState saved = world.store.Load();
    Identify(here, {"new", "key", "recovery"}, world.store, saved);
    Agent::Observer& observer = *this;
    world.agent.emplace(
        Agent::Environment{world.clock, world.server, world.runtime, world.store, observer},
        Agent::Settings{
            .describe_host = [](v1::Hello&) {}, .boot_id = world.boot_id, .found = here.tasks},
        std::move(saved));
    world.agent->GoOnline();
    // Once the server has answered, let it forget. A real one ignores an adopted task's PENDING.
    world.clock.Advance(absl::Milliseconds(1));
    world.server.statuses.clear();
    world.Settle();
  }

  std::vector<FoundTask> Found() const {
    std::vector<FoundTask> found;
    for (const auto& [id, spec] : specs_) {
      FoundTask task{
          .id = id, .instance_id = "instance", .outline = OutlineOf(spec), .created_at = 1};
      task.owner.mutable_home()->set_boot_id("first");
      for (const ContainerDefinition& container : spec.definition->container_definitions()) {
        const auto existing = world.runtime.containers.find(id + "/" + container.name());
        if (existing == world.runtime.containers.end()) continue;
        task.containers.push_back(
            {container.name(), existing->first, existing->second.snapshot.state});
      }
      if (!task.containers.empty()) found.push_back(std::move(task));
    }
    return found;
  }

  World world;
  std::optional<absl::Status> finished;

 private:
  void OnWelcomed(const v1::Welcome&) override {}
  void OnDisconnected(const absl::Status&) override {}
  void OnReported(const v1::TaskStatus&) override {}
  void OnFinished(const absl::Status& result) override { finished = result; }

  std::map<std::string, TaskSpec> specs_;
};

TEST_F(Adoption, ARunningTaskGoesOnAndGivesItsExitCode) {
  world.Run("a", OneContainer());
  Wipe();
  StartAgent();
  EXPECT_EQ(world.server.hellos.back().instance_id(), "instance");
  EXPECT_TRUE(world.server.hellos.back().has_takeover());
  EXPECT_EQ(world.StatusOf("a").phase(), v1::PHASE_RUNNING);

  world.KillAgent();
  world.StartAgent();
  EXPECT_FALSE(world.server.hellos.back().has_takeover());
  world.Exit("a/main", 3);
  EXPECT_EQ(world.StatusOf("a").containers(0).exit_code(), 3);
  EXPECT_THAT(world.runtime.history, ElementsAre("exit a/main"));
}

TEST_F(Adoption, ATaskThatEndedMeanwhileGivesItsTrueOutcome) {
  world.Run("a", OneContainer());
  Wipe();
  world.runtime.Exit("a/main", 0);
  StartAgent();
  const v1::TaskStatus& status = world.StatusOf("a");
  EXPECT_EQ(status.phase(), v1::PHASE_STOPPED);
  EXPECT_EQ(status.stop_cause(), v1::STOP_CAUSE_ESSENTIAL_EXITED);
  EXPECT_TRUE(status.containers(0).has_exit_code() && status.containers(0).exit_code() == 0);
  EXPECT_THAT(world.runtime.history, ElementsAre("exit a/main"));
}

TEST_F(Adoption, ATaskThatARebootEndedIsNotTakenForASuccess) {
  world.Run("a", OneContainer());
  Wipe();
  world.runtime.Exit("a/main", 0);
  world.boot_id = "second";
  StartAgent();
  EXPECT_EQ(world.StatusOf("a").stop_cause(), v1::STOP_CAUSE_HOST_FAILURE);
  EXPECT_EQ(world.StatusOf("a").stop_reason(), "The host rebooted");
}

TEST_F(Adoption, ATaskThatWasStoppedMeanwhileGetsItsOrderAndItsTimeout) {
  world.Run("a", Containers({"name: 'db'",
                             "name: 'web' stop_timeout: 90 "
                             "depends_on { container_name: 'db' condition: 'START' }"}));
  Wipe();
  world.server.Stop("a");
  world.runtime.time_to_stop = [](const TaskSpec&) { return absl::Seconds(40); };
  StartAgent();
  EXPECT_THAT(world.runtime.history, ElementsAre("signal a/web"));
  const int64_t kill_at = world.store.tasks["a"].progress().containers(1).kill_at();
  EXPECT_EQ(absl::Ceil(absl::FromUnixMicros(kill_at) - world.clock.Now(), absl::Seconds(1)),
            absl::Seconds(90));
  world.clock.Advance(absl::Seconds(81));
  EXPECT_THAT(world.runtime.history,
              ElementsAre("signal a/web", "exit a/web", "signal a/db", "exit a/db"));
  EXPECT_EQ(world.StatusOf("a").containers(1).exit_code(), 143);
  EXPECT_THAT(world.runtime.prepared, IsEmpty());
}

TEST_F(Adoption, AHalfStartedTaskStartsOnlyTheRest) {
  world.Run("a", Containers({"name: 'setup' essential: false",
                             "name: 'main' depends_on { container_name: 'setup' "
                             "condition: 'SUCCESS' }"}));
  Wipe();
  world.runtime.Exit("a/setup", 0);
  StartAgent();
  EXPECT_EQ(world.StatusOf("a").phase(), v1::PHASE_RUNNING);
  EXPECT_THAT(world.runtime.history, ElementsAre("exit a/setup", "start a/main"));
}

TEST_F(Adoption, AContainerThatWasRemovedIsNotRunAgain) {
  world.Run("a", Containers({"name: 'main'", "name: 'side' essential: false"}));
  Wipe();
  world.runtime.Delete("a/main");
  StartAgent();
  EXPECT_EQ(world.StatusOf("a").stop_cause(), v1::STOP_CAUSE_HOST_FAILURE);
  EXPECT_THAT(world.runtime.history, ElementsAre("signal a/side", "exit a/side"));
}

TEST_F(Adoption, ATaskThatTheServerDoesNotListIsReportedAndLeftRunning) {
  world.Deliver(R"(assignments { full: true version: 99 tasks { task_id: 'a' definition: 0 }
                   definitions { container_definitions { name: 'main' } } })");
  Wipe();
  StartAgent();
  EXPECT_EQ(world.StatusOf("a").phase(), v1::PHASE_RUNNING);
  EXPECT_THAT(world.runtime.history, IsEmpty());
  world.Stop("a");
  EXPECT_EQ(world.StatusOf("a").containers(0).exit_code(), 143);
}

TEST_F(Adoption, ATaskThatIsAssignedOnlyAfterItsAdoptionGetsItsHealthCheckAndProbes) {
  world.Deliver(R"(assignments { full: true version: 99 tasks { task_id: 'a' definition: 0 }
                   definitions { container_definitions { name: 'main' } } })");
  world.runtime.SetHealth("a/main", v1::HEALTH_HEALTHY);
  Wipe();
  StartAgent();
  EXPECT_EQ(world.StatusOf("a").containers(0).health(), v1::HEALTH_UNSPECIFIED);

  // The task is PENDING again until it has been probed, which a real server ignores.
  world.server.statuses.clear();
  const v1::TaskStatus& status = world.Run("a", OneContainer("health_check { command: 'ok' }"),
                                           "probes { container: 'main' port: 80 }");
  world.clock.Advance(absl::Seconds(5));
  EXPECT_EQ(status.phase(), v1::PHASE_RUNNING);
  EXPECT_EQ(status.containers(0).health(), v1::HEALTH_HEALTHY);
  EXPECT_EQ(status.containers(0).probe(), v1::PROBE_STATE_ANSWERING);
  EXPECT_THAT(world.runtime.history, IsEmpty());

  world.KillAgent();
  world.StartAgent();
  world.runtime.SetHealth("a/main", v1::HEALTH_UNHEALTHY);
  world.Settle();
  EXPECT_EQ(status.containers(0).health(), v1::HEALTH_UNHEALTHY);
}

TEST_F(Adoption, ATaskThatTheServerDoesNotListKeepsItsServiceInTheInventory) {
  world.Deliver(R"(assignments { full: true version: 99
                   tasks { task_id: 'a' definition: 0 service_name: 'web' membership {} }
                   definitions { container_definitions { name: 'main' } } })");
  Wipe();
  StartAgent();
  world.Deliver("inventory_request {}");
  EXPECT_EQ(world.server.inventories.back().tasks(0).service_name(), "web");
  EXPECT_TRUE(world.server.inventories.back().tasks(0).has_membership());
}

TEST_F(Adoption, AServicesTaskIsNotReportedAsRunningBeforeItIsProbed) {
  world.Deliver(R"(assignments { full: true version: 99
                   tasks { task_id: 'a' definition: 0 service_name: 'web' membership {} }
                   definitions { container_definitions { name: 'main' } } })");
  Wipe();
  EXPECT_EQ(InventoryEntryOf(Found().at(0)).status().phase(), v1::PHASE_PENDING);
  StartAgent();
  world.Deliver("inventory_request {}");
  EXPECT_EQ(world.server.inventories.back().tasks(0).status().phase(), v1::PHASE_PENDING);

  world.Deliver(R"(assignments { full: true version: 99
                   tasks { task_id: 'a' definition: 0 probes { container: 'main' port: 80 } }
                   definitions { container_definitions { name: 'main' } } })");
  EXPECT_EQ(world.StatusOf("a").phase(), v1::PHASE_RUNNING);
  EXPECT_EQ(world.StatusOf("a").containers(0).probe(), v1::PROBE_STATE_ANSWERING);
  EXPECT_THAT(world.runtime.history, IsEmpty());
}

TEST_F(Adoption, TheInventoryWaitsForTheOutcomeOfATaskThatHasEnded) {
  world.Run("a", OneContainer());
  Wipe();
  world.runtime.Exit("a/main", 3);
  world.runtime.HangEngine();
  StartAgent();
  world.Deliver("inventory_request {}");
  world.clock.Advance(absl::Seconds(10));
  EXPECT_THAT(world.server.inventories, IsEmpty());

  world.runtime.ResumeEngine();
  world.clock.Advance(absl::Seconds(1));
  ASSERT_EQ(world.server.inventories.size(), 1U);
  const v1::TaskStatus& status = world.server.inventories[0].tasks(0).status();
  EXPECT_EQ(status.phase(), v1::PHASE_STOPPED);
  EXPECT_EQ(status.containers(0).exit_code(), 3);
}

TEST_F(Adoption, NothingIsTouchedUnlessTheServerAgrees) {
  world.Run("a", Containers({"name: 'main'", "name: 'side'"}));
  Wipe();
  world.runtime.Exit("a/main", 0);
  world.server.is_silent = true;
  StartAgent();
  world.server.Dismiss(v1::Dismissal::REASON_DEREGISTERED);
  world.Settle();
  EXPECT_TRUE(absl::IsAborted(finished.value()));
  EXPECT_TRUE(world.runtime.IsRunning("a/side"));
  EXPECT_THAT(world.store.tasks, IsEmpty());
}

TEST_F(Adoption, TheLedgerIsCompleteOnlyFromTheWipe) {
  world.Run("a", OneContainer());
  Wipe();
  const int64_t now = world.clock.NowMicros();
  StartAgent();
  world.Deliver("inventory_request { outcomes_since: 1 }");
  EXPECT_EQ(world.server.inventories.back().complete_since(), now);
  EXPECT_EQ(world.server.inventories.back().tasks_size(), 1);
}

TEST_F(Adoption, AFolderThatIsPutBackFromASnapshotAdoptsTheNewerTasksAndKnowsOfItsGap) {
  const SavedState snapshot = world.store.Load();
  world.Run("a", OneContainer());
  Wipe();
  world.store.instance = snapshot.instance;
  world.store.ledger = snapshot.ledger;
  const int64_t now = world.clock.NowMicros();
  StartAgent();
  EXPECT_EQ(world.StatusOf("a").phase(), v1::PHASE_RUNNING);
  EXPECT_THAT(world.runtime.history, IsEmpty());
  world.Deliver("inventory_request { outcomes_since: 1 }");
  EXPECT_EQ(world.server.inventories.back().complete_since(), now);
}

}  // namespace
}  // namespace berth::agent
