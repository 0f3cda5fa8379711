// Jobs as demand for machines.

#include "tests/engine/world/batch.h"

namespace berth {
namespace {

using ::testing::AllOf;
using ::testing::StartsWith;

constexpr char kJobGroups[] = R"(instanceGroups: [
    {name: cpu, driver: exec, command: [driver], max: 3, idleSeconds: 30, shape: {cpu: 2048, memory: 4096}},
    {name: spare, driver: exec, command: [driver], max: 9, instanceType: m5.large},
    {name: gpu, driver: exec, command: [driver], max: 4, idleSeconds: 30, instanceType: g4dn.xlarge}])";

TEST(JobScaling, GrowsAGpuGroupFromZeroAfterARestartAndShrinksItAgain) {
  World world(kJobGroups);
  Batches batch(world);
  batch.Manage("gpu");
  world.Restart();
  const std::string container = Needs("GPU=1") + ", " + Behaves("RUN=60");
  const Ids jobs{batch.Submit(container, "jobQueue: gpu"),
                 batch.Submit(container, "jobQueue: gpu")};
  EXPECT_EQ(world.Explain(jobs[0]).verdict(), "CAPACITY_COMING");
  world.Advance(absl::Seconds(30));
  EXPECT_THAT(batch.ReasonOf(jobs[1]), StartsWith("Capacity is coming."));
  world.Advance(absl::Minutes(5));
  EXPECT_THAT(batch.StatusesOf(jobs), Each("SUCCEEDED"));
  EXPECT_EQ(world.cloud.launches(), 2);
  EXPECT_EQ(world.cloud.size(), 0);
}

TEST(JobScaling, AnUnmanagedEnvironmentScalesFromZeroOnceItsClusterHasAProvider) {
  World world(kJobGroups);
  Batches batch(world);
  const std::string job = batch.Submit(Behaves("RUN=5"));
  world.Advance(absl::Minutes(5));
  world.Call<v1::CreateCapacityProviderResponse>(
      "name: cpu, autoScalingGroupProvider: {autoScalingGroupArn: cpu, managedScaling: {status: "
      "DISABLED}}");
  world.Call<v1::PutClusterCapacityProvidersResponse>("cluster: default, capacityProviders: [cpu]");
  EXPECT_THAT(batch.ReasonOf(job),
              AllOf(StartsWith("CAPACITY:"), HasSubstr("managed scaling is off")));
  world.Call<v1::UpdateCapacityProviderResponse>(
      "name: cpu, autoScalingGroupProvider: {managedScaling: {status: ENABLED}}");
  world.Advance(absl::Minutes(5));
  EXPECT_EQ(batch.StatusOf(job), "SUCCEEDED");
  EXPECT_EQ(world.cloud.launches(), 1);
  EXPECT_EQ(world.cloud.size(), 0);
}

TEST(JobScaling, ReplacesAMachineThatVanishesUnderAJob) {
  World world(kJobGroups);
  Batches batch(world);
  batch.Manage("cpu");
  const std::string job = batch.Submit("", "jobQueue: cpu, " + Tries(2));
  world.Advance(absl::Minutes(2));
  world.cloud.Destroy(std::string(world.cloud.servers.begin()->first));
  world.Advance(absl::Minutes(15));
  EXPECT_EQ(batch.StatusOf(job), "RUNNING");
  EXPECT_THAT(batch.Describe(job).attempts(0).status_reason(), StartsWith("Host EC2"));
  EXPECT_EQ(world.cloud.launches(), 2);
}

TEST(JobScaling, LaunchesNothingForAJobThatIsNotReadyOrCouldNeverRun) {
  World world(kJobGroups);
  Batches batch(world);
  batch.Manage("cpu");
  const std::string large = batch.Submit("vcpus: 4", "jobQueue: cpu");
  batch.Submit("", "jobQueue: cpu, " + ArrayOf(50) + ", " + DependsOn(large));
  world.Advance(absl::Minutes(5));
  EXPECT_EQ(world.cloud.launches(), 0);
  EXPECT_THAT(batch.ReasonOf(large),
              AllOf(StartsWith("MISCONFIGURATION:JOB_RESOURCE_REQUIREMENT"), HasSubstr("2,048")));

  const std::string small = batch.Submit("", "jobQueue: cpu");
  world.Advance(absl::Minutes(2));
  EXPECT_EQ(batch.StatusOf(small), "RUNNING");
  EXPECT_EQ(world.cloud.launches(), 1);
}

TEST(JobScaling, StaysWithinMaxVcpus) {
  World world(kJobGroups);
  Batches batch(world);
  batch.Manage("gpu", 8);
  const std::string array = batch.Submit("", "jobQueue: gpu, " + ArrayOf(100));
  world.Advance(absl::Minutes(10));
  EXPECT_EQ(world.cloud.launches(), 2);
  EXPECT_EQ(batch.Count(array, "RUNNING"), 8);
  EXPECT_THAT(batch.ReasonOf(array + ":99"), StartsWith("CAPACITY:"));
  EXPECT_THAT(batch.ReasonOf(batch.Submit("vcpus: 9", "jobQueue: gpu")),
              StartsWith("MISCONFIGURATION:COMPUTE_ENVIRONMENT_MAX_RESOURCE - It needs 9 vCPUs"));

  world.Call<v1::UpdateComputeEnvironmentResponse>(
      "computeEnvironment: gpu, computeResources: {maxvCpus: 12}");
  world.Advance(absl::Minutes(10));
  EXPECT_EQ(batch.Count(array, "RUNNING"), 12);
}

TEST(JobScaling, LaunchesInALaterEnvironmentOnlyForWhatTheEarlierCannotTake) {
  World world(kJobGroups);
  Batches batch(world);
  batch.Manage("cpu");
  batch.Manage("spare");
  batch.AddQueue("both", "priority: 1", {"cpu", "spare"});
  const std::string array = batch.Submit("", "jobQueue: both, " + ArrayOf(10));
  world.Advance(absl::Minutes(5));
  EXPECT_EQ(world.cloud.launches("cpu"), 3);
  EXPECT_EQ(world.cloud.launches("spare"), 2);
  EXPECT_EQ(batch.Count(array, "RUNNING"), 10);
}

TEST(JobScaling, KeepsAMultiNodeJobsFirstMachinesUntilItsLastHasCome) {
  World world(kJobGroups);
  Batches batch(world);
  batch.Manage("gpu");
  batch.DefineNodes(3, Needs("GPU=1"));
  world.cloud.admit = [&](const DriverCall& call) {
    if (call.verb == DriverCall::kLaunch) world.cloud.boot_time += absl::Minutes(2);
    return absl::OkStatus();
  };
  const std::string job = batch.Submit("", "jobQueue: gpu, jobDefinition: nodes");
  world.Advance(absl::Minutes(6));
  EXPECT_EQ(world.Explain(job).verdict(), "CAPACITY_COMING");
  world.Advance(absl::Minutes(2));
  EXPECT_EQ(batch.StatusOf(job), "RUNNING");
  EXPECT_EQ(world.cloud.launches(), 3);
}

TEST(JobScaling, LaunchesNothingForMoreNodesThanAGroupCanHave) {
  World world(kJobGroups);
  Batches batch(world);
  batch.Manage("gpu");
  batch.DefineNodes(5, Needs("GPU=1"));
  const std::string job = batch.Submit("", "jobQueue: gpu, jobDefinition: nodes");
  world.Advance(absl::Minutes(5));
  EXPECT_EQ(world.cloud.launches(), 0);
  EXPECT_THAT(batch.ReasonOf(job), HasSubstr("It needs 5 instances at once, and at most 4"));
}

TEST(JobScaling, LaunchesNothingForNodesThatNeedACordonedMachine) {
  World world(kJobGroups);
  Batches batch(world);
  batch.Manage("gpu");
  const std::string single = batch.Submit(Needs("GPU=1"), "jobQueue: gpu");
  world.Advance(absl::Minutes(2));
  const std::string kept =
      "cluster: batch-gpu, containerInstances: ['" + world.hosts().back().id() + "']";
  world.Call<v1::CordonContainerInstancesResponse>(kept);
  batch.Exit(single, 0);
  batch.DefineNodes(4, Needs("GPU=1"));
  const std::string job = batch.Submit("", "jobQueue: gpu, jobDefinition: nodes");
  world.Advance(absl::Minutes(20));
  EXPECT_EQ(world.cloud.launches(), 1);
  EXPECT_THAT(batch.ReasonOf(job), AllOf(StartsWith("CAPACITY:"), HasSubstr("can have at most 3")));

  world.Call<v1::CordonContainerInstancesResponse>(kept + ", lift: true");
  world.Advance(absl::Minutes(5));
  EXPECT_EQ(batch.StatusOf(job), "RUNNING");
}

TEST(JobScaling, AManagedEnvironmentChoosesGroupsByTypeAndTakesItsMachinesWithIt) {
  World world(kJobGroups);
  Batches batch(world);
  const std::string managed =
      "computeEnvironmentName: auto, type: MANAGED, computeResources: {maxvCpus: 9, "
      "instanceTypes: ";
  EXPECT_THAT(world.Try("CreateComputeEnvironment", managed + "[p5]}").message(),
              HasSubstr("gpu (g4dn.xlarge)"));
  world.Call<v1::CreateComputeEnvironmentResponse>(managed + "[g4dn, p3.2xlarge]}");
  const auto describe = [&] {
    return world.Call<v1::DescribeComputeEnvironmentsResponse>("computeEnvironments: [auto]")
        .compute_environments();
  };
  EXPECT_THAT(describe().at(0).instance_groups(), ElementsAre("gpu"));
  batch.AddQueue("auto", "priority: 1", {"auto"});
  const std::string job = batch.Submit(Behaves("STOP=30"), "jobQueue: auto");
  world.Advance(absl::Minutes(2));

  world.Call<v1::UpdateJobQueueResponse>(
      "jobQueue: auto, computeEnvironmentOrder: [{order: 1, computeEnvironment: site}]");
  world.Call<v1::UpdateComputeEnvironmentResponse>("computeEnvironment: auto, state: DISABLED");
  world.Call<v1::DeleteComputeEnvironmentResponse>("computeEnvironment: auto");
  world.Advance(absl::Minutes(2));
  EXPECT_EQ(describe().at(0).status(), "DELETING");
  batch.Exit(job, 0);
  world.Advance(absl::Minutes(1));
  EXPECT_THAT(describe(), IsEmpty());
  EXPECT_EQ(world.cloud.size(), 0);
  EXPECT_FALSE(world.state().FindCluster("batch-auto")->record.active());
}

}  // namespace
}  // namespace berth
