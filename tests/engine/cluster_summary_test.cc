// What the summary of a cluster says of the hosts that take no work.

#include <string>

#include "tests/engine/world/services.h"

namespace berth {
namespace {

double UnavailableMemory(World& world) {
  return world.Call<v1::SummarizeClusterResponse>().resources(1).unavailable();
}

TEST(ClusterSummary, TheRoomOfACordonedOrDrainedHostIsNotFree) {
  World world;
  Host& host = world.AddHost({.memory_mib = 4096});
  const std::string task = world.Run(world.Define("job", "memory: 1000")).at(0);
  EXPECT_EQ(UnavailableMemory(world), 0);
  world.Call<v1::CordonContainerInstancesResponse>("containerInstances: ['" + host.id() + "']");
  EXPECT_EQ(world.Call<v1::SummarizeClusterResponse>().cordoned_instances(), 1);
  EXPECT_EQ(UnavailableMemory(world), 3096);

  SetState(world, host, "DRAINING");
  host.Exit(task, 0);
  world.Advance(absl::Seconds(1));
  const auto drained = world.Call<v1::SummarizeClusterResponse>();
  EXPECT_EQ(drained.cordoned_instances(), 0);
  EXPECT_EQ(drained.drained_instances(), 1);
  EXPECT_EQ(UnavailableMemory(world), 4096);

  SetState(world, host, "ACTIVE");
  EXPECT_EQ(UnavailableMemory(world), 0);
}

TEST(ClusterSummary, CountsASilentHostUntilItIsHeardAgain) {
  World world;
  Host& silent = world.AddHost({.memory_mib = 4096});
  world.AddHost();
  silent.GoSilent();
  world.Advance(absl::Seconds(14));  // The link itself is dropped a second later.
  EXPECT_EQ(world.Call<v1::SummarizeClusterResponse>().silent_instances(), 1);
  EXPECT_EQ(UnavailableMemory(world), 4096);

  silent.Connect();
  world.Settle();
  EXPECT_EQ(world.Call<v1::SummarizeClusterResponse>().silent_instances(), 0);
  EXPECT_EQ(UnavailableMemory(world), 0);
}

}  // namespace
}  // namespace berth
