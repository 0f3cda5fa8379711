#include "tests/engine/world/world.h"

namespace berth {
namespace {

class Watch {
 public:
  explicit Watch(World& world, const std::string& from = "") : world_(world) {
    auto request = std::make_unique<v1::WatchEventsRequest>();
    request->set_cursor(from);
    world.Deliver({FindStream("WatchEvents"), StreamEvent::kMessage, peer, std::move(request)});
    world.Settle();
  }

  // Reads until the server has no more. Each event is a task's status or a host's name.
  Ids Read() {
    Ids seen;
    for (world_.Settle(); !peer->received.empty(); world_.Settle()) {
      v1::WatchEventsResponse response;
      EXPECT_TRUE(response.ParseFromString(std::exchange(peer->received, {}).at(0)));
      for (const v1::Event& event : response.events()) {
        seen.push_back(event.task().last_status() + event.container_instance().ec2_instance_id());
      }
      cursor = response.cursor();
      world_.Deliver({FindStream("WatchEvents"), StreamEvent::kDrained, peer});
    }
    return seen;
  }

  const std::shared_ptr<RecordingPeer> peer = std::make_shared<RecordingPeer>();
  std::string cursor;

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

TEST(Events, RefuseACursorFromElsewhere) {
  World world;
  EXPECT_EQ(Watch(world, "junk").peer->closed.value().code(), absl::StatusCode::kInvalidArgument);
  EXPECT_EQ(Watch(world, "00000000-0").peer->closed.value().code(), absl::StatusCode::kOutOfRange);
}

}  // namespace
}  // namespace berth
