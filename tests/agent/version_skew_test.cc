// The agent's side of a link to a server of another version. tests/engine has the other side.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "agent/core/inventory.h"
#include "agent/runtime/docker/leftovers.h"
#include "tests/agent/world.h"

namespace berth::agent {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::SizeIs;

void AddFutureField(google::protobuf::Message& message) {
  message.GetReflection()->MutableUnknownFields(&message)->AddLengthDelimited(900, "new");
}

TEST(NewerServer, IsObeyedDespiteFieldsAndMessagesThatTheAgentLacks) {
  World world;
  v1::ServerMessage strange;
  AddFutureField(strange);
  world.server.Deliver(strange);
  TaskDefinition definition = OneContainer();
  AddFutureField(definition);
  AddFutureField(*definition.mutable_container_definitions(0));
  EXPECT_EQ(world.Run("a", definition).phase(), v1::PHASE_RUNNING);
  EXPECT_THAT(world.server.hellos, SizeIs(1));
}

TEST(ReleasedServer, IsToldTheFeaturesThatItLooksFor) {
  World world;
  EXPECT_THAT(world.server.hellos.at(0).features(),
              testing::IsSupersetOf({"inventory", "secrets", "exec"}));
}

TEST(NewerServer, IsTriedAgainAfterADismissalOfAKindThatTheAgentLacks) {
  World world;
  world.Run("a", OneContainer());
  world.server.Dismiss(static_cast<v1::Dismissal::Reason>(99));
  world.clock.Advance(absl::Seconds(5));
  EXPECT_FALSE(world.finished);
  EXPECT_THAT(world.server.hellos, SizeIs(2));
  EXPECT_TRUE(world.runtime.IsRunning("a/main"));
}

TEST(Inventory, ComesInPartsOfWhichOnlyTheLastSaysSo) {
  const std::vector<v1::Inventory> parts = InventoryParts(std::vector<v1::HeldTask>(2001));
  ASSERT_THAT(parts, SizeIs(3));
  EXPECT_TRUE(!parts[0].last() && !parts[1].last() && parts[2].last());
  EXPECT_TRUE(InventoryParts({}).at(0).last());
}

TEST(Leftovers, AreAnotherInstancesTasksWithWhatTheirLabelsSayTheyHold) {
  const TaskSpec spec{.definition = std::make_shared<TaskDefinition>(OneContainer(
                          "memory: 64 environment { name: 'PASSWORD' value: 'swordfish' }"))};
  const auto container = [](const char* instance, const char* task, const char* name,
                            const std::string& outline) {
    return ContainerSummary{.labels = {{"berth.instance", instance},
                                       {"berth.task", task},
                                       {"berth.container", name},
                                       {kOutlineLabel, outline}}};
  };
  const std::string label = OutlineLabelValue(spec);
  const std::vector<v1::HeldTask> found =
      LeftoversAmong({container("old", "a", "main", label), container("old", "a", "side", label),
                      container("old", "b", "main", "*"), container("old", "c", "", label),
                      container("mine", "d", "main", label)},
                     "mine");
  ASSERT_THAT(found, SizeIs(2));
  EXPECT_EQ(found[0].outline().container_definitions(0).memory(), 64);
  EXPECT_THAT(found[0].DebugString(), Not(HasSubstr("swordfish")));
  EXPECT_TRUE(found[1].leftover() && !found[1].has_outline());
}

}  // namespace
}  // namespace berth::agent
