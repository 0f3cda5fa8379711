#include "tests/engine/world/scaling.h"

namespace berth {
namespace {

using Split = std::map<std::string, int>;

struct TwoProviders : testing::Test {
  TwoProviders() {
    Provide(world, "spot");
    Provide(world, "fixed");
  }

  Split Running() {
    Split split;
    for (const auto& [id, task] : world.state().tasks()) {
      if (task->ready()) ++split[world.state().FindInstance(task->placement->instance)->provider];
    }
    return split;
  }

  void SpotRefusesAfter(int machines) {
    world.cloud.admit = [this, machines](const DriverCall& call) {
      const bool refused = call.verb == DriverCall::kLaunch && call.group == "spot" &&
                           world.cloud.size("spot") >= machines;
      return refused ? absl::UnavailableError("no spot capacity") : absl::OkStatus();
    };
  }

  World world{Groups({ExecGroup("spot", std::string(kShapeS) + ", max: 6"),
                      ExecGroup("fixed", std::string(kShapeG1) + ", max: 10")})};
};

TEST_F(TwoProviders, TheBaseGoesFirstAndTheRestByWeight) {
  world.Run(world.Define("web"),
            "count: 10, " + Strategy({"spot, base: 2, weight: 1", "fixed, weight: 3"}));
  world.Advance(absl::Minutes(2));
  EXPECT_EQ(Running(), (Split{{"spot", 4}, {"fixed", 6}}));
}

TEST_F(TwoProviders, WeightsHoldOverSingleCallsAndARestart) {
  const std::string web = world.Define("web");
  for (int call = 0; call < 8; ++call) {
    world.Run(web, Strategy({"spot, weight: 3", "fixed, weight: 1"}));
    if (call == 4) world.Restart();
  }
  world.Advance(absl::Minutes(2));
  EXPECT_EQ(Running(), (Split{{"spot", 6}, {"fixed", 2}}));
}

TEST_F(TwoProviders, AServiceKeepsItsSplitAsItShrinks) {
  TestService web = TestService::Replicas(world, "web", 10, "memory: 512",
                                          Strategy({"spot, weight: 1", "fixed, base: 2"}));
  world.Advance(absl::Minutes(3));
  EXPECT_EQ(Running(), (Split{{"spot", 8}, {"fixed", 2}}));
  web.Update("desiredCount: 2");
  EXPECT_EQ(Running(), (Split{{"fixed", 2}}));
}

TEST_F(TwoProviders, ATaskLeavesAProviderThatCouldNeverHoldIt) {
  const Ids tasks = world.Run(world.Define("train", "memory: 512, " + Gpus("1")),
                              "count: 2, " + Strategy({"spot, weight: 9", "fixed, weight: 0"}));
  EXPECT_EQ(world.Explain(tasks[0]).verdict(), "CAPACITY_COMING");
  world.Advance(absl::Seconds(1));
  EXPECT_EQ(world.cloud.launches("fixed"), 2);
  world.Advance(absl::Minutes(2));
  EXPECT_EQ(Running(), (Split{{"fixed", 2}}));
  EXPECT_EQ(world.Describe(tasks[0]).capacity_provider_name(), "fixed");
  EXPECT_EQ(world.cloud.launches("spot"), 0);
}

TEST_F(TwoProviders, AnOrderedStrategyFallsBackWhenSpotRefuses) {
  SpotRefusesAfter(2);
  const TestService web =
      TestService::Replicas(world, "web", 5, "memory: 4096",
                            Strategy({"spot", "fixed"}) + ", " + BerthTags("strategy=ordered"));
  world.Advance(absl::Minutes(3));
  EXPECT_EQ(Running(), (Split{{"spot", 2}, {"fixed", 3}}));
  EXPECT_THAT(web.Events(), HasSubstr("has moved 3 tasks to capacity provider fixed"));
  EXPECT_EQ(world.cloud.launches("fixed"), 1);
}

TEST_F(TwoProviders, AnOrderedStrategyFallsBackAtTheMaximum) {
  world.Run(world.Define("big", "memory: 4096"),
            "count: 8, orderedStrategy: true, " + Strategy({"spot", "fixed"}));
  world.Advance(absl::Minutes(3));
  EXPECT_EQ(Running(), (Split{{"spot", 6}, {"fixed", 2}}));
}

TEST_F(TwoProviders, WeightsHoldWhenSpotRefusesAndTheStrategyIsNotOrdered) {
  SpotRefusesAfter(2);
  const TestService web = TestService::Replicas(world, "web", 5, "memory: 4096",
                                                Strategy({"spot, weight: 4", "fixed, weight: 1"}));
  world.Advance(absl::Minutes(3));
  EXPECT_EQ(Running(), (Split{{"spot", 2}, {"fixed", 1}}));
  EXPECT_THAT(web.Explain().summary(), HasSubstr("the driver failed: no spot capacity"));
}

TEST_F(TwoProviders, AStrategyThatCannotWorkIsRefused) {
  const std::string run = "taskDefinition: " + world.Define("web") + ", ";
  const auto refusal = [&](const std::string& more) {
    return world.Try("RunTask", run + more).ToString();
  };
  EXPECT_THAT(refusal(Strategy({"spot", "fixed"})), HasSubstr("every weight is 0"));
  EXPECT_THAT(refusal(Strategy({"spot, base: 1", "fixed, base: 1, weight: 1"})),
              HasSubstr("have a base"));
  EXPECT_THAT(refusal(Strategy({"spot", "spot, weight: 1"})), HasSubstr("named twice"));
  EXPECT_THAT(refusal(Strategy({"spot", "FARGATE, weight: 1"})), HasSubstr("cannot share"));
  EXPECT_THAT(refusal(BerthTags("strategy=first")), HasSubstr("ordered or weighted"));
  EXPECT_THAT(world.List(), IsEmpty());
}

}  // namespace
}  // namespace berth
