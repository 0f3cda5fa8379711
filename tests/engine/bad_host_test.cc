// Work stays off the hosts where it fails, and hosts that fail everything are set aside.

#include "absl/strings/str_cat.h"
#include "tests/engine/world/batch.h"
#include "tests/engine/world/services.h"

namespace berth {
namespace {

using absl::Minutes;
using absl::Seconds;
using ::testing::AllOf;

constexpr char kBrokenRuntime[] = "CannotStartContainerError: the runtime is broken";
constexpr char kMapsDevice[] = "linuxParameters: {devices: [{hostPath: /dev/fpga}]}";

// Equal hosts, of which ties choose the first.
class BadHost : public ::testing::Test {
 protected:
  void AddHosts(int count, int jobs_each) {
    for (int added = 0; added < count; ++added) world.AddHost({.cpu = 1024 * jobs_each});
  }
  Host& host(size_t index) { return world.hosts()[index]; }

  static void Break(Host& broken) {
    broken.environment = {{"FAIL", "1"}, {"FAIL_REASON", kBrokenRuntime}};
  }
  Ids SetAside() {
    Ids names;
    const auto summary = world.Call<v1::SummarizeClusterResponse>();
    for (const v1::SetAsideInstance& each : summary.set_aside()) names.push_back(each.host());
    return names;
  }
  std::string SubmitDeviceArray(int size, const std::string& more = "") {
    world.Call<v1::RegisterJobDefinitionResponse>(
        absl::StrCat("jobDefinitionName: fpga, type: container, containerProperties: {image: "
                     "busybox, vcpus: 1, memory: 256, ",
                     kMapsDevice, "}"));
    return batch.Submit(Behaves("START=1 RUN=2"), "jobDefinition: fpga, " + ArrayOf(size) + more);
  }
  // Leaves the first of two hosts set aside, with no work anywhere.
  void SetFirstHostAside() {
    AddHosts(2, 4);
    Break(host(0));
    batch.Submit(Behaves("RUN=1"), ArrayOf(4));
    world.Advance(Seconds(2));
    ASSERT_THAT(SetAside(), ElementsAre(host(0).name()));
  }
  // Submits a short job each second.
  void KeepBusy(absl::Duration duration) {
    for (const absl::Time end = world.now() + duration; world.now() < end;) {
      jobs.push_back(batch.Submit(Behaves("RUN=0")));
      world.Advance(Seconds(1));
    }
  }

  World world;
  Batches batch{world};
  Ids jobs;
};

class BadHostOfSize : public BadHost, public ::testing::WithParamInterface<int> {};

TEST_P(BadHostOfSize, AnArraySucceedsBesideAHostThatLacksItsDevice) {
  AddHosts(4, GetParam());
  host(0).has_devices = false;
  const std::string array = SubmitDeviceArray(15, ", " + Tries(3));
  world.Advance(Seconds(25));
  EXPECT_EQ(batch.Count(array, "SUCCEEDED"), 15);
  EXPECT_THAT(SetAside(), ElementsAre(host(0).name()));
  for (int child = 0; child < 15; ++child) {
    EXPECT_LE(batch.Describe(absl::StrCat(array, ":", child)).attempts_size(), 2) << child;
  }
}

INSTANTIATE_TEST_SUITE_P(JobsOnEach, BadHostOfSize, ::testing::Values(1, 2, 4, 16));

TEST_F(BadHost, JobsWithOneAttemptAllSucceedBesideABrokenRuntime) {
  AddHosts(4, 2);
  Break(host(2));
  for (int job = 0; job < 200; ++job) jobs.push_back(batch.Submit(Behaves("RUN=5")));
  world.Advance(Minutes(4));
  EXPECT_THAT(batch.StatusesOf(jobs), Each("SUCCEEDED"));
  EXPECT_THAT(SetAside(), ElementsAre(host(2).name()));
  EXPECT_LE(host(2).starts(), 8);
}

TEST_F(BadHost, AJobWaitsForASoundHostThatIsFullAndHoldsUpNoOtherWork) {
  AddHosts(2, 1);
  const std::string filler = batch.Submit();
  host(1).has_devices = false;
  const std::string array = SubmitDeviceArray(2);
  world.Advance(Seconds(10));
  EXPECT_EQ(host(1).starts(), 1);
  EXPECT_THAT(world.Explain(array + ":0").summary(),
              AllOf(HasSubstr(host(1).name()), HasSubstr("no such device"),
                    HasSubstr("Wait for room on another instance")));
  EXPECT_EQ(&batch.HostOf(batch.Submit()), &host(1));

  batch.Exit(filler, 0);
  world.Advance(Seconds(10));
  EXPECT_EQ(batch.StatusOf(array), "SUCCEEDED");
  EXPECT_THAT(SetAside(), IsEmpty());
}

TEST_F(BadHost, JobsWaitForTheHostWhereTheyRunHoweverManyNewHostsFailThem) {
  AddHosts(1, 2);
  const std::string array = batch.Submit(Behaves("RUN=100"), ArrayOf(6));
  world.Advance(Seconds(1));
  for (int added = 0; added < 9; ++added) {
    Host& broken = world.AddHost({.cpu = 512});
    Break(broken);
    broken.hello.set_cpu(1024);
    broken.Connect();
  }
  world.Advance(Seconds(20));
  EXPECT_EQ(host(9).starts(), 1);
  EXPECT_EQ(batch.Count(array, "RUNNABLE"), 4);
}

TEST_F(BadHost, AJobStopsWaitingWhenTheSoundHostIsCordoned) {
  AddHosts(2, 1);
  batch.Submit();
  Break(host(1));
  const std::string job = batch.Submit();
  host(1).environment.clear();
  EXPECT_EQ(batch.StatusOf(job), "RUNNABLE");
  world.Call<v1::CordonContainerInstancesResponse>("containerInstances: ['" + host(0).id() + "']");
  EXPECT_EQ(batch.StatusOf(job), "RUNNING");
}

TEST_F(BadHost, AWaitingJobTriesTheHostAgainAfterAPause) {
  AddHosts(2, 1);
  batch.Submit();
  Break(host(1));
  const std::string job = batch.Submit();
  world.Advance(Seconds(31));
  EXPECT_EQ(host(1).starts(), 2);
  host(1).environment.clear();
  world.Advance(Seconds(60));
  EXPECT_EQ(batch.StatusOf(job), "RUNNING");
}

TEST_F(BadHost, TheRetryOfAJobThatFailedLateGoesElsewhere) {
  AddHosts(2, 2);
  const std::string job = batch.Submit("", Tries(3));
  world.Advance(absl::Hours(1));
  batch.Exit(job, 1);
  EXPECT_EQ(&batch.HostOf(job), &host(1));
  batch.Exit(job, 1);
  EXPECT_EQ(batch.StatusOf(job), "RUNNING") << "It still runs when it has failed everywhere.";
}

TEST_F(BadHost, AMultiNodeJobIsRetriedWithoutTheHostThatFailedANode) {
  AddHosts(3, 2);
  Break(host(1));
  batch.DefineNodes(2, Behaves("START=1 RUN=5"));
  const std::string job = batch.Submit("", "jobDefinition: nodes, " + Tries(2));
  world.Advance(Seconds(20));
  EXPECT_EQ(batch.StatusOf(job), "SUCCEEDED");
  EXPECT_EQ(host(1).starts(), 1);
}

TEST_F(BadHost, AServiceReplacesATaskElsewhereWhetherItFailedToStartOrCrashed) {
  AddHosts(3, 2);
  Break(host(0));
  host(1).environment = {{"RUN", "1"}, {"EXIT", "1"}};
  const TestService web = TestService::Replicas(world, "web", 1);
  world.Advance(Minutes(1));
  EXPECT_THAT(web.PerHost(), ElementsAre(0, 0, 1));
  EXPECT_EQ(host(0).starts() + host(1).starts(), 2);
}

TEST_F(BadHost, AReplicaThatKeepsFailingWaitsInLineForAHostThatIsFull) {
  AddHosts(3, 2);
  const std::string filler = world.Run(world.Define("large", "memory: 4000"))[0];
  Break(host(1));
  Break(host(2));
  const TestService web = TestService::Replicas(world, "web", 1, "memory: 3000");
  world.Advance(Seconds(100));
  const Task& replica = *world.state().FindCluster("default")->wanted_tasks.rbegin()->second;
  EXPECT_TRUE(replica.waiting());
  EXPECT_THAT(world.Explain(replica.id.ToString()).summary(), HasSubstr(kBrokenRuntime));
  EXPECT_THAT(SetAside(), IsEmpty());
  world.Stop(filler);
  EXPECT_THAT(web.PerHost(), ElementsAre(1, 0, 0));
}

TEST_F(BadHost, AWaitingReplicaTriesTheHostAgainAfterAPause) {
  AddHosts(2, 2);
  world.Run(world.Define("large", "memory: 4000"));
  Break(host(1));
  const TestService web = TestService::Replicas(world, "web", 1, "memory: 3000");
  world.Advance(Seconds(100));
  host(1).environment.clear();
  world.Advance(Minutes(1));
  EXPECT_EQ(web.Ready(), 1);
}

TEST_F(BadHost, RunTaskPrefersAnotherHostUntilTheFailureIsForgotten) {
  AddHosts(2, 2);
  const std::string first = world.Run(world.Define("tool", "memory: 3000"))[0];
  host(0).Exit(first, 1);
  world.Settle();
  const Ids two = world.Run("tool", "count: 2");
  EXPECT_EQ(&world.HostOf(two[0]), &host(1));
  EXPECT_EQ(&world.HostOf(two[1]), &host(0)) << "It is only a preference.";
  for (const std::string& task : two) world.Stop(task);
  world.Advance(Minutes(11));
  EXPECT_EQ(&world.HostOf(world.Run("tool")[0]), &host(0));
}

TEST_F(BadHost, AHostThatIsSetAsideIsNamedWithItsCause) {
  SetFirstHostAside();
  world.Restart();
  const auto described = world.Call<v1::DescribeContainerInstancesResponse>(
      "include: [CONTAINER_INSTANCE_HEALTH], containerInstances: ['" + host(0).id() + "']");
  const v1::ContainerInstance& instance = described.container_instances(0);
  EXPECT_EQ(
      instance.status_reason(),
      absl::StrCat("It is set aside, and takes no new tasks: 4 tasks in a row failed to start "
                   "there, while the same work started elsewhere (",
                   kBrokenRuntime, ")."));
  EXPECT_EQ(instance.health_status().overall_status(), "IMPAIRED");
  EXPECT_TRUE(instance.has_next_trial_at());
  EXPECT_THAT(world.Explain(host(0).id()).summary(), HasSubstr(kBrokenRuntime));

  world.Run(world.Define("large", "memory: 4000"));
  EXPECT_THAT(world.Refused("large").detail(),
              AllOf(HasSubstr(host(0).name() + ", fails for set aside"), HasSubstr(kBrokenRuntime),
                    HasSubstr("berth instance uncordon")));
}

TEST_F(BadHost, TrialsTakeOneTaskWithGrowingPausesUntilOneStarts) {
  SetFirstHostAside();
  const int before = host(0).starts();
  KeepBusy(Seconds(45));
  EXPECT_EQ(host(0).starts(), before + 1);
  KeepBusy(Seconds(45));
  EXPECT_EQ(host(0).starts(), before + 1);
  KeepBusy(Seconds(30));
  EXPECT_EQ(host(0).starts(), before + 2);

  host(0).environment = {{"START", "5"}};
  world.Advance(Minutes(3));
  jobs.push_back(batch.Submit(Behaves("RUN=1"), ArrayOf(8)));
  EXPECT_EQ(host(0).starts(), before + 3);
  world.Advance(Seconds(6));
  EXPECT_THAT(SetAside(), IsEmpty());
  EXPECT_THAT(batch.StatusesOf(jobs), Each("SUCCEEDED"));
}

TEST_F(BadHost, ATaskThatNothingRetriesIsATrialOnlyIfNoOtherHostHasRoom) {
  SetFirstHostAside();
  host(0).environment.clear();
  world.Advance(Minutes(1));
  EXPECT_EQ(&world.HostOf(world.Run(world.Define("large", "memory: 4000"))[0]), &host(1));
  EXPECT_EQ(&world.HostOf(world.Run("large")[0]), &host(0));
  EXPECT_THAT(SetAside(), IsEmpty());
}

TEST_F(BadHost, AnOperatorBringsAHostBackAtOnce) {
  SetFirstHostAside();
  host(0).environment.clear();
  const std::string array = batch.Submit("", ArrayOf(8));
  EXPECT_EQ(batch.Count(array, "RUNNING"), 4);
  world.Call<v1::CordonContainerInstancesResponse>("lift: true, containerInstances: ['" +
                                                   host(0).id() + "']");
  EXPECT_EQ(batch.Count(array, "RUNNING"), 8);
}

TEST_F(BadHost, AHostThatIsSetAsideKeepsItsTasksAndGetsDaemons) {
  AddHosts(2, 4);
  const std::string old = world.Run(world.Define("old"))[0];
  Break(host(0));
  batch.Submit(Behaves("RUN=1"), ArrayOf(4));
  world.Advance(Seconds(2));
  ASSERT_THAT(SetAside(), ElementsAre(host(0).name()));
  EXPECT_EQ(world.StatusOf(old), "RUNNING");
  host(0).environment.clear();
  EXPECT_EQ(world.StatusOf(TestService::Daemon(world, "logs").TaskOn(host(0))), "RUNNING");
}

TEST_F(BadHost, AHostWhoseEngineHangsGetsNoWorkUntilItAnswers) {
  AddHosts(2, 2);
  host(0).SetEngineProblem("Docker has not answered for 8s");
  world.Settle();
  const std::string array = batch.Submit("", ArrayOf(4));
  world.Advance(Minutes(20));
  EXPECT_EQ(host(0).starts(), 0);
  EXPECT_THAT(SetAside(), ElementsAre(host(0).name()));
  EXPECT_THAT(world.Describe(host(0)).status_reason(), HasSubstr("has not answered"));
  EXPECT_THAT(world.Explain(array + ":3").summary(), HasSubstr("has not answered"));
  host(0).SetEngineProblem("");
  world.Settle();
  EXPECT_EQ(batch.Count(array, "RUNNING"), 4);
}

TEST_F(BadHost, AJobWhoseStartIsStuckNamesTheHungEngine) {
  AddHosts(1, 1);
  const std::string job = batch.Submit(Behaves("START=600"));
  host(0).SetEngineProblem("Docker has not answered for 8s");
  world.Advance(Minutes(1));
  const std::string words = absl::StrCat(
      "is set aside, because its container engine cannot be used: Docker has not answered for 8s. "
      "Restart the container engine on ",
      host(0).name(), ".");
  EXPECT_EQ(batch.StatusOf(job), "STARTING");
  EXPECT_EQ(batch.ReasonOf(job), absl::StrCat("Its host, ", host(0).name(), ", ", words));
  EXPECT_THAT(world.Explain(job).summary(), HasSubstr(words));
  host(0).SetEngineProblem("");
  world.Settle();
  EXPECT_EQ(batch.ReasonOf(job), "");
}

TEST_F(BadHost, AnArrayNamesTheHungEngineOfAChildThatDoesNotStart) {
  AddHosts(1, 2);
  const std::string array = batch.Submit(Behaves("START=600"), ArrayOf(2));
  host(0).SetEngineProblem("Docker has not answered for 8s");
  world.Advance(Minutes(1));
  const std::string words = "Child 0 does not start. " + batch.ReasonOf(array + ":0");
  EXPECT_EQ(batch.ReasonOf(array), words);
  EXPECT_THAT(world.Explain(array).summary(), HasSubstr(words));
}

TEST_F(BadHost, ASilentHostGetsNoWorkUntilItIsHeardAgain) {
  AddHosts(2, 1);
  host(0).GoSilent();
  const Instance& silent = *world.state().FindInstance(*InstanceId::Parse(host(0).id()));
  for (int step = 0; step < 150 && !silent.silent; ++step) world.Advance(absl::Milliseconds(100));
  ASSERT_TRUE(silent.silent && silent.connected);
  const std::string array = batch.Submit("", ArrayOf(2));
  EXPECT_EQ(batch.StatusOf(array + ":1"), "RUNNABLE");
  EXPECT_THAT(world.Describe(host(0)).status_reason(), HasSubstr("has gone silent"));
  EXPECT_THAT(world.Explain(host(0).id()).summary(), HasSubstr("has gone silent"));

  host(0).EndSilence();
  agent::v1::AgentMessage heartbeat;
  heartbeat.mutable_heartbeat();
  host(0).Send(heartbeat);
  world.Advance(absl::Milliseconds(100));
  EXPECT_EQ(batch.Count(array, "RUNNING"), 2);
}

TEST_F(BadHost, WorkThatFailsEverywhereEndsAfterAFewHostsAndSetsNoneAside) {
  AddHosts(40, 2);
  const std::string job = batch.Submit(Behaves("FAIL=1"));
  EXPECT_EQ(batch.StatusOf(job), "FAILED");
  EXPECT_EQ(batch.Describe(job).attempts_size(), 8);
  const std::string array = batch.Submit(Behaves("FAIL=1"), ArrayOf(500));
  world.Advance(Seconds(1));
  EXPECT_EQ(batch.Count(array, "FAILED"), 500);
  EXPECT_THAT(SetAside(), IsEmpty());
}

TEST_F(BadHost, ABadCommandAmongGoodJobsOfOneDefinitionCostsOneAttempt) {
  AddHosts(2, 8);
  const std::string array = batch.Submit(Behaves("FAIL=anywhere"), ArrayOf(8));
  EXPECT_EQ(host(0).starts() + host(1).starts(), 8);
  EXPECT_EQ(batch.StatusOf(batch.Submit()), "RUNNING");
  EXPECT_EQ(batch.Count(array, "FAILED"), 8);
  EXPECT_THAT(SetAside(), IsEmpty());
}

TEST_F(BadHost, ATagThatWorkedAndThenBreaksSetsNoHostAside) {
  AddHosts(4, 4);
  world.always = [&] { EXPECT_THAT(world.state().FindCluster("default")->impaired, IsEmpty()); };
  const std::string array = batch.Submit(Behaves("START=1 RUN=5"), ArrayOf(100));
  world.Advance(Seconds(10));
  for (Host& each : world.hosts()) Break(each);
  world.Advance(Minutes(2));
  EXPECT_EQ(batch.StatusOf(array), "FAILED");
  for (Host& each : world.hosts()) each.environment.clear();
  KeepBusy(Seconds(10));
  EXPECT_THAT(batch.StatusesOf(jobs), Each("SUCCEEDED"));
}

TEST_F(BadHost, TheRepairOfAFaultThatAllHostsHadSetsNoneAside) {
  AddHosts(3, 4);
  world.always = [&] { EXPECT_THAT(world.state().FindCluster("default")->impaired, IsEmpty()); };
  for (Host& each : world.hosts()) Break(each);
  const TestService web = TestService::Replicas(world, "web", 1);
  world.Advance(Minutes(8));
  for (Host& each : world.hosts()) each.environment.clear();
  world.Advance(Minutes(6));
  EXPECT_EQ(web.Ready(), 1);
}

TEST_F(BadHost, ATrialByWorkThatStartsNowhereKeepsTheKnownCause) {
  SetFirstHostAside();
  host(0).environment["FAIL_REASON"] = "CannotPullContainerError: no such image";
  world.Advance(Minutes(1));
  TestService::Replicas(world, "bad", 1, "memory: 64, " + Behaves("FAIL=1"));
  world.Advance(Seconds(5));
  ASSERT_EQ(world.state().instances().begin()->second->set_aside.value().failed_trials(), 1);
  EXPECT_THAT(world.Describe(host(0)).status_reason(), HasSubstr(kBrokenRuntime));
}

TEST_F(BadHost, ARegistryOutageDoesNotSetAsideTheHostWithoutACachedImage) {
  AddHosts(3, 4);
  for (Host& each : world.hosts()) each.environment = {{"CACHED", "1"}};
  host(0).environment = {{"FAIL", "pull"}};
  world.always = [&] { EXPECT_THAT(world.state().FindCluster("default")->impaired, IsEmpty()); };
  const std::string array = batch.Submit(Behaves("RUN=10"), ArrayOf(100));
  world.Advance(Seconds(65));
  for (Host& each : world.hosts()) each.environment.clear();
  world.Advance(Minutes(2));
  EXPECT_EQ(batch.StatusOf(array), "SUCCEEDED");
}

TEST_F(BadHost, AHostThatCannotPullWhatOthersPullIsSetAside) {
  AddHosts(3, 1);
  host(0).environment = {{"FAIL", "pull"}};
  const std::string array = batch.Submit(Behaves("START=1 RUN=2"), ArrayOf(30));
  world.Advance(Minutes(1));
  EXPECT_EQ(batch.StatusOf(array), "SUCCEEDED");
  EXPECT_THAT(SetAside(), ElementsAre(host(0).name()));
}

TEST_F(BadHost, ADeviceThatFewHostsHaveLeavesTheOthersInUse) {
  AddHosts(20, 4);
  for (size_t index = 2; index < 20; ++index) host(index).has_devices = false;
  const std::string array = SubmitDeviceArray(200);
  for (int second = 0; second < 120; second += 5) {
    world.Advance(Seconds(5));
    EXPECT_THAT(SetAside(), IsEmpty());
  }
  EXPECT_EQ(batch.Count(array, "SUCCEEDED"), 200);
}

TEST_F(BadHost, AHostThatLacksADeviceIsBroughtBackByOtherWork) {
  AddHosts(2, 4);
  host(0).has_devices = false;
  SubmitDeviceArray(1000);
  world.Advance(Seconds(5));
  ASSERT_THAT(SetAside(), ElementsAre(host(0).name()));
  const std::string other = batch.Submit();
  world.Advance(Seconds(30));
  EXPECT_EQ(batch.StatusOf(other), "RUNNING");
  world.Advance(Minutes(5));
  EXPECT_THAT(SetAside(), IsEmpty());
}

}  // namespace
}  // namespace berth
