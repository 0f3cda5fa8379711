#include "tests/engine/world/world.h"

namespace berth {
namespace {

TEST(Waiting, StartsByPriorityThenAgeAsSoonAsThereIsRoom) {
  World world;
  world.Define("t", "memory: 4096");
  const std::string old = world.Run("t", "wait: {}")[0];
  const std::string young = world.Run("t", "wait: {}")[0];
  const std::string urgent =
      world.Run(world.Define("other", "memory: 4000"), "wait: {priority: 1}")[0];
  EXPECT_THAT(world.Explain(young).summary(), HasSubstr("The cluster has no instances"));
  EXPECT_THAT(world.Explain(young).summary(), HasSubstr("behind 1 task"));

  world.AddHost();
  for (const std::string& next : {urgent, old, young}) {
    EXPECT_EQ(world.StatusOf(next), "RUNNING");
    world.Stop(next);
  }
}

TEST(Waiting, ATaskThatCanNeverFitHoldsUpNobodyAndStartsWhenAnAttributeAppears) {
  World world;
  const Host& host = world.AddHost();
  const std::string picky = world.Run(world.Define("t"),
                                      "wait: {priority: 9}, placementConstraints: [{type: "
                                      "memberOf, expression: 'attribute:Ready = true'}]")[0];
  EXPECT_EQ(world.Explain(picky).verdict(), "NEVER_FITS");
  EXPECT_THAT(world.Run("t", "count: 7"), SizeIs(7));

  world.Call<v1::PutAttributesResponse>("attributes: [{name: Ready, value: 'true', targetId: '" +
                                        host.id() + "'}]");
  EXPECT_EQ(world.StatusOf(picky), "RUNNING");
}

TEST(Waiting, ATaskThatNeedsANeighbourStartsWhenThatArrives) {
  World world;
  world.AddHost();
  const std::string sidecar = world.Run(
      world.Define("t"),
      "wait: {}, placementConstraints: [{type: memberOf, expression: 'task:group == db'}]")[0];
  EXPECT_THAT(world.Explain(sidecar).remedy(), HasSubstr("Start or stop tasks on host-1"));
  world.Run("t", "group: db");
  EXPECT_EQ(world.StatusOf(sidecar), "RUNNING");
}

TEST(Waiting, GivesUpAtItsDeadlineWithTheExplanationAsItsReason) {
  World world;
  world.AddHost();
  const std::string task =
      world.Run(world.Define("g", "memory: 9, " + Gpus("1")), "wait: {deadlineSeconds: 60}")[0];
  const std::string summary = world.Explain(task).summary();
  world.Advance(absl::Seconds(30));
  world.Restart();
  world.Advance(absl::Seconds(29));
  EXPECT_EQ(world.StatusOf(task), "PROVISIONING");
  world.Advance(absl::Seconds(1));
  EXPECT_EQ(world.Describe(task).stop_code(), "TaskFailedToStart");
  EXPECT_THAT(world.Describe(task).stopped_reason(), HasSubstr("RESOURCE:GPU"));
  EXPECT_THAT(world.Describe(task).stopped_reason(), HasSubstr(summary));
}

TEST(Waiting, ADeadlineThatPassedInAnOutageIsJudgedOnceTheAgentsAreBack) {
  World world;
  world.AddHost();
  world.Run(world.Define("t", "memory: 4096"));
  const std::string task = world.Run("t", "wait: {deadlineSeconds: 60}")[0];
  world.Restart(absl::Hours(1));
  world.Advance(AdmissionQueue::kReconnectGrace);
  EXPECT_THAT(world.Describe(task).stopped_reason(), HasSubstr("RESOURCE:MEMORY"));
}

TEST(Waiting, ALargeTaskIsNotStarvedByAStreamOfSmallOnes) {
  World world;
  world.AddHost(kG8);
  world.Define("small", "memory: 9, " + Gpus("1") + ", " + Behaves("RUN=600"));
  for (int i = 0; i < 8; ++i) {
    world.Run("small");
    world.Advance(absl::Seconds(70));
  }
  const std::string large =
      world.Run(world.Define("large", "memory: 9, " + Gpus("8")), "wait: {}")[0];
  const Ids behind = world.Run("small", "count: 100, wait: {}");

  world.Advance(absl::Minutes(2));
  EXPECT_EQ(world.Explain(behind[0]).verdict(), "HELD");
  EXPECT_THAT(world.Refused("small").detail(),
              HasSubstr("reserved for task " + large.substr(0, 8)));
  EXPECT_THAT(world.Run(world.Define("no-gpu")), SizeIs(1));

  world.Advance(absl::Minutes(8));
  EXPECT_EQ(world.StatusOf(large), "RUNNING");
  world.Stop(large);
  EXPECT_EQ(world.StatusOf(behind[7]), "RUNNING");
}

TEST(Waiting, ReservedRoomYieldsToAHigherPriorityAndEndsWithItsTask) {
  World world;
  world.AddHost();
  world.Run(world.Define("small", "memory: 1024"));
  const std::string large = world.Run(world.Define("large", "memory: 4096"), "wait: {}")[0];
  const std::string behind = world.Run("small", "wait: {}")[0];
  EXPECT_EQ(world.StatusOf(world.Run("small", "wait: {priority: 1}")[0]), "RUNNING");
  EXPECT_EQ(world.StatusOf(behind), "PROVISIONING");
  world.Stop(large);
  EXPECT_EQ(world.StatusOf(behind), "RUNNING");
}

TEST(Waiting, ReservedRoomIsGivenUpWhenANewTaskRulesItsInstanceOutForTheOwner) {
  World world;
  world.AddHost();
  world.Run(world.Define("small", "memory: 1024"));
  const std::string large =
      world.Run(world.Define("large", "memory: 4096"),
                "group: g, placementConstraints: [{type: distinctInstance}], wait: {}")[0];
  const std::string behind = world.Run("small", "wait: {}")[0];
  EXPECT_EQ(world.StatusOf(behind), "PROVISIONING");
  world.Run("small", "group: g, wait: {priority: 1}");
  EXPECT_EQ(world.StatusOf(behind), "RUNNING");
  EXPECT_EQ(world.StatusOf(large), "PROVISIONING");
}

TEST(Waiting, ReservedRoomLeavesAHostWhoseTaskNeverEnds) {
  World world;
  world.AddHost();
  world.Run(world.Define("forever", "memory: 64"));
  world.AddHost();
  world.Define("small", "memory: 1024, " + Behaves("RUN=1000"));
  const std::string on_second =
      "placementConstraints: [{type: memberOf, expression: 'ec2InstanceId == host-2'}]";
  for (int i = 0; i < 4; ++i) {
    world.Run("small", on_second);
    world.Advance(absl::Seconds(240));
  }
  const std::string large = world.Run(world.Define("large", "memory: 4096"), "wait: {}")[0];
  const Ids behind = world.Run("small", "count: 500, wait: {}");
  world.Advance(absl::Hours(3));
  EXPECT_EQ(world.StatusOf(large), "RUNNING");
  EXPECT_EQ(world.StatusOf(behind.back()), "PROVISIONING");
}

// Each of two hosts has one task. `large` needs a whole host, and has reserved the second, whose
// task is smaller. `behind` fits only beside that task.
struct TwoBusyHosts {
  TwoBusyHosts() {
    world.Run(world.Define("most", "memory: 3500"));
    in_the_way = world.Run(world.Define("some", "memory: 2000"))[0];
    if (&world.HostOf(in_the_way) != reserved) std::swap(other, reserved);
    large = world.Run(world.Define("large", "memory: 4096"), "wait: {}")[0];
    behind = world.Run("some", "wait: {}")[0];
    world.Advance(absl::Seconds(10));
  }

  World world;
  Host* other = &world.AddHost();
  Host* reserved = &world.AddHost();
  std::string in_the_way;
  std::string large;
  std::string behind;
};

TEST(ReservedRoom, SurvivesARestartWhicheverAgentReturnsFirst) {
  TwoBusyHosts hosts;
  World& world = hosts.world;
  world.Restart(absl::Seconds(1), /*hosts_return=*/false);
  hosts.other->Connect();
  world.Advance(absl::Seconds(20));
  hosts.reserved->Connect();
  world.Advance(absl::Minutes(5));
  EXPECT_EQ(world.Explain(hosts.behind).verdict(), "HELD");
  world.Stop(hosts.in_the_way);
  EXPECT_EQ(world.StatusOf(hosts.large), "RUNNING");
  world.Advance(absl::Seconds(10));
  for (const auto& saved : world.state().FindCluster("default")->record.reserved_room())
    EXPECT_EQ(saved.queue(),
              world.state().FindTask(*TaskId::Parse(hosts.behind))->task_template->shape_key);
}

TEST(ReservedRoom, MovesOnIfItsAgentDoesNotReturnAfterARestart) {
  TwoBusyHosts hosts;
  World& world = hosts.world;
  world.Restart(absl::Seconds(1), /*hosts_return=*/false);
  hosts.other->Connect();
  world.Advance(absl::Seconds(31));
  EXPECT_THAT(world.Refused(world.Define("tiny", "memory: 64")).detail(),
              HasSubstr(hosts.large.substr(0, 8)));
}

TEST(ReservedRoom, DoesNotMoveToAnInstanceThatHasOnlyChanged) {
  TwoBusyHosts hosts;
  World& world = hosts.world;
  world.Advance(absl::Minutes(5));
  EXPECT_EQ(
      world.Try("PutAttributes", "attributes: [{name: a, targetId: '" + hosts.other->id() + "'}]"),
      absl::OkStatus());
  EXPECT_EQ(world.Explain(hosts.behind).verdict(), "HELD");
}

TEST(ReservedRoom, IsNotWrittenAgainWhileItStaysTheSame) {
  TwoBusyHosts hosts;
  World& world = hosts.world;
  world.Stop(world.Run("large", "wait: {}")[0]);
  const uint64_t commits = world.disk.Sync();
  world.Advance(absl::Minutes(10));
  EXPECT_EQ(world.disk.Sync(), commits);
}

TEST(Waiting, IsSummarisedByVerdictAndCause) {
  World world;
  world.AddHost();
  const Ids full = world.Run(world.Define("m", "memory: 4096"), "count: 3, wait: {}");
  world.Advance(absl::Seconds(5));
  world.Run("m", "wait: {priority: 5}");
  world.Run(world.Define("g", "memory: 9, " + Gpus("1")), "wait: {}");
  const auto waiting = world.Call<v1::SummarizeClusterResponse>().waiting();
  ASSERT_THAT(waiting, SizeIs(2));
  EXPECT_EQ(waiting[0].verdict() + " " + waiting[0].cause(), "FULL MEMORY");
  EXPECT_EQ(waiting[0].count(), 3);
  EXPECT_EQ(waiting[0].oldest_task_id(), full[1]);
  EXPECT_EQ(waiting[0].oldest_seconds(), 5);
  EXPECT_EQ(waiting[1].verdict() + " " + waiting[1].cause(), "NEVER_FITS GPU");
}

TEST(Waiting, IsAskedForWithTagsOnTheAwsWire) {
  World world;
  world.Define("t");
  EXPECT_TRUE(world
                  .Try("RunTask",
                       "taskDefinition: t, tags: [{key: 'berth:wait', value: 'true'}, "
                       "{key: 'berth:wait-seconds', value: '5'}]",
                       Wire::kAwsJson)
                  .ok());
  EXPECT_THAT(world.List(), SizeIs(1));
  world.Advance(absl::Seconds(5));
  EXPECT_THAT(world.List(), IsEmpty());
}

TEST(RunTimeLimit, AlsoStopsATaskThatNeverLeavesPending) {
  World world;
  Host& host = world.AddHost();
  const std::string task =
      world.Run(world.Define("t", "memory: 9, " + Behaves("START=9999")), "maxRunSeconds: 60")[0];
  agent::v1::AgentMessage message;
  agent::v1::TaskStatus& status = *message.mutable_report()->add_tasks();
  status.set_task_id(task);
  status.set_pull_stopped_at(absl::ToUnixMicros(world.now()));
  host.Send(message);
  world.Advance(absl::Seconds(60));
  EXPECT_EQ(world.StatusOf(task), "STOPPED");
}

TEST(RunTimeLimit, StopsAnEndlessTaskOnTimeAcrossARestart) {
  World world;
  world.AddHost();
  const std::string task = world.Run(world.Define("hung"), "maxRunSeconds: 600")[0];
  world.Advance(absl::Seconds(300));
  world.Restart();
  world.Advance(absl::Seconds(299));
  EXPECT_EQ(world.StatusOf(task), "RUNNING");
  world.Advance(absl::Seconds(1));
  EXPECT_EQ(world.StatusOf(task), "STOPPED");
  EXPECT_THAT(world.Describe(task).stopped_reason(), HasSubstr("run time limit of 10m"));
}

}  // namespace
}  // namespace berth
