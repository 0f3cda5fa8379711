// The rules of the capacity provider API. What providers then do is in the scaling tests.

#include "server/rpc/errors.h"
#include "tests/engine/world/services.h"

namespace berth {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;

constexpr char kThreeGroups[] = R"(instanceGroups: [
    {name: small, driver: exec, command: [/bin/true], max: 3, shape: {cpu: 2048, memory: 4096}},
    {name: large, driver: exec, command: [/bin/true], max: 3, instanceType: m5.large},
    {name: spare, driver: exec, command: [/bin/true], max: 3, instanceType: m5.large}])";

std::string ProviderOn(const std::string& name, const std::string& group,
                       const std::string& settings = "") {
  return absl::StrCat("name: ", name, ", autoScalingGroupProvider: {autoScalingGroupArn: '", group,
                      "', ", settings, "}");
}

class ProviderApi : public ::testing::Test {
 protected:
  v1::CapacityProvider Create(const std::string& name,
                              const std::string& settings = "managedScaling: {status: ENABLED}") {
    return world.Call<v1::CreateCapacityProviderResponse>(ProviderOn(name, name, settings))
        .capacity_provider();
  }

  absl::Status Attach(const std::string& providers, const std::string& more = "") {
    return world.Try("PutClusterCapacityProviders",
                     absl::StrCat("capacityProviders: [", providers, "], ", more));
  }

  v1::CapacityProvider Describe(const std::string& name) {
    return world
        .Call<v1::DescribeCapacityProvidersResponse>("include: [TAGS], capacityProviders: ['" +
                                                     name + "']")
        .capacity_providers(0);
  }

  Ids Names(const std::string& request) {
    Ids names;
    std::string token;
    do {
      const auto page = world.Call<v1::DescribeCapacityProvidersResponse>(
          absl::StrCat("nextToken: '", token, "', ", request));
      for (const auto& provider : page.capacity_providers()) names.push_back(provider.name());
      token = page.next_token();
    } while (!token.empty());
    return names;
  }

  std::string Refusal(const std::string& method, const std::string& request) {
    return std::string(world.Try(method, request).message());
  }

  World world{kThreeGroups};
};

TEST_F(ProviderApi, FillsInTheDefaultsOfEcsAndKeepsTheArnAsGiven) {
  const std::string arn =
      "arn:aws:autoscaling:eu-west-1:1:autoScalingGroup:0:autoScalingGroupName/small";
  world.Call<v1::CreateCapacityProviderResponse>(ProviderOn("p", arn));
  world.Restart();

  const v1::CapacityProvider provider = Describe("p");
  const v1::AutoScalingGroupProvider& settings = provider.auto_scaling_group_provider();
  EXPECT_THAT(provider.capacity_provider_arn(), EndsWith(":capacity-provider/p"));
  EXPECT_EQ(provider.status(), "ACTIVE");
  EXPECT_EQ(provider.pool().group(), "small");
  EXPECT_EQ(settings.auto_scaling_group_arn(), arn);
  EXPECT_EQ(settings.managed_termination_protection(), "DISABLED");
  EXPECT_EQ(settings.managed_draining(), "ENABLED");
  EXPECT_EQ(settings.managed_scaling().ShortDebugString(),
            "status: \"DISABLED\" target_capacity: 100 minimum_scaling_step_size: 1 "
            "maximum_scaling_step_size: 10000 instance_warmup_period: 300");
}

TEST_F(ProviderApi, AnUpdateChangesOnlyWhatItGives) {
  const std::string arn = Create("small", "managedScaling: {status: ENABLED, targetCapacity: 80}")
                              .capacity_provider_arn();
  world.Call<v1::UpdateCapacityProviderResponse>(
      "name: '" + arn +
      "', autoScalingGroupProvider: {managedDraining: DISABLED, "
      "managedScaling: {instanceWarmupPeriod: 0}}");

  const v1::CapacityProvider provider = Describe(arn);
  const v1::ManagedScaling& scaling = provider.auto_scaling_group_provider().managed_scaling();
  EXPECT_EQ(provider.update_status(), "UPDATE_COMPLETE");
  EXPECT_EQ(provider.auto_scaling_group_provider().managed_draining(), "DISABLED");
  EXPECT_EQ(scaling.status(), "ENABLED");
  EXPECT_EQ(scaling.target_capacity(), 80);
  EXPECT_EQ(scaling.instance_warmup_period(), 0);
}

TEST_F(ProviderApi, BadInputIsRefusedByNameAndChangesNothing) {
  const std::string arn = Create("small").capacity_provider_arn();
  Create("large");
  ASSERT_TRUE(Attach("small").ok());
  const auto scaling = [](const char* text) {
    return ProviderOn("p", "spare", absl::StrCat("managedScaling: {", text, "}"));
  };
  const std::string strategy = "capacityProviders: [small], defaultCapacityProviderStrategy: ";
  const std::string cluster = "resourceArn: 'arn:aws:ecs:us-east-1:0:cluster/default', ";
  const std::vector<std::array<std::string, 3>> cases = {
      {"CreateCapacityProvider", ProviderOn("'a b'", "spare"), "name: \"a b\""},
      {"CreateCapacityProvider", ProviderOn("small", "spare"), "small already exists"},
      {"CreateCapacityProvider", ProviderOn("FARGATE", "spare"), "FARGATE already exists"},
      {"CreateCapacityProvider", "name: p", "autoScalingGroupArn: names no instance group"},
      {"CreateCapacityProvider", ProviderOn("p", "a/gpu"),
       "no instance group \"gpu\"; the server's config has large, small and spare"},
      {"CreateCapacityProvider", ProviderOn("p", "small"), "used by capacity provider small"},
      {"CreateCapacityProvider", scaling("targetCapacity: 0"), "targetCapacity: 0"},
      {"CreateCapacityProvider", scaling("targetCapacity: 101"), "targetCapacity: 101"},
      {"CreateCapacityProvider", scaling("minimumScalingStepSize: 0"), "minimumScalingStepSize: 0"},
      {"CreateCapacityProvider", scaling("maximumScalingStepSize: 10001"), "StepSize: 10001"},
      {"CreateCapacityProvider", scaling("instanceWarmupPeriod: -1"), "instanceWarmupPeriod: -1"},
      {"CreateCapacityProvider", scaling("status: ON"), "ENABLED, DISABLED"},
      {"CreateCapacityProvider", scaling("minimumScalingStepSize: 3, maximumScalingStepSize: 2"),
       "3 is more than maximumScalingStepSize, 2"},
      {"CreateCapacityProvider", ProviderOn("p", "spare", "managedTerminationProtection: ENABLED"),
       "needs managed scaling"},
      {"UpdateCapacityProvider", "name: p", "\"p\" does not exist"},
      {"UpdateCapacityProvider", "name: FARGATE", "FARGATE is built in"},
      {"UpdateCapacityProvider",
       "name: small, autoScalingGroupProvider: {managedScaling: {targetCapacity: 0}}",
       "targetCapacity: 0"},
      {"DeleteCapacityProvider", "capacityProvider: FARGATE_SPOT", "FARGATE_SPOT is built in"},
      {"DeleteCapacityProvider", "capacityProvider: small", "attached to cluster default"},
      {"PutClusterCapacityProviders", "cluster: nope", "cluster: \"nope\""},
      {"PutClusterCapacityProviders", "capacityProviders: [p]", "\"p\" does not exist"},
      {"PutClusterCapacityProviders", strategy + "[{capacityProvider: large}]",
       "defaultCapacityProviderStrategy[0].capacityProvider"},
      {"PutClusterCapacityProviders", strategy + "[{capacityProvider: small, weight: 1001}]",
       "weight: 1001"},
      {"CreateCluster", "clusterName: b, capacityProviders: [small]",
       "small is attached to cluster default"},
      {"CreateCluster", "clusterName: b, " + BerthTags("strategy=first"), "ordered or weighted"},
      {"TagResource", cluster + BerthTags("stratgy=ordered"), "not a setting of a cluster"},
      {"DescribeInstanceGroup", "group: gpu", "no instance group \"gpu\""},
      {"ResetInstanceGroup", "", "no instance group \"\""},
  };
  const auto before = world.disk.rows();
  for (const auto& [method, request, message] : cases) {
    EXPECT_THAT(Refusal(method, request), HasSubstr(message)) << method << " " << request;
  }
  EXPECT_TRUE(world.disk.rows() == before);
}

TEST_F(ProviderApi, DescribesActiveProvidersInPagesAndDeletedOnesByName) {
  for (const char* name : {"small", "large", "spare"}) Create(name);
  ASSERT_TRUE(Attach("small, FARGATE").ok());
  world.Call<v1::DeleteCapacityProviderResponse>("capacityProvider: spare");

  EXPECT_THAT(Names("maxResults: 1"), ElementsAre("FARGATE", "FARGATE_SPOT", "large", "small"));
  EXPECT_THAT(Names("cluster: default"), ElementsAre("FARGATE", "small"));
  EXPECT_THAT(Names("cluster: default, capacityProviders: [large, small]"), ElementsAre("small"));
  EXPECT_EQ(Describe("FARGATE_SPOT").type(), "FARGATE_SPOT");
  EXPECT_EQ(Describe("spare").status(), "INACTIVE");
  const auto unknown = world.Call<v1::DescribeCapacityProvidersResponse>("capacityProviders: [p]");
  ASSERT_THAT(unknown.failures(), SizeIs(1));
  EXPECT_EQ(unknown.failures(0).reason(), "MISSING");
}

TEST_F(ProviderApi, ADeletedProviderFreesItsNameAndItsGroupAndLosesItsTags) {
  const std::string arn = Create("small").capacity_provider_arn();
  world.Call<v1::TagResourceResponse>("resourceArn: '" + arn + "', tags: [{key: team, value: ml}]");
  EXPECT_THAT(Describe("small").tags(), SizeIs(1));
  world.Call<v1::DeleteCapacityProviderResponse>("capacityProvider: small");
  EXPECT_THAT(Attach("small").message(), HasSubstr("\"small\" was deleted"));

  EXPECT_THAT(Create("small").tags(), IsEmpty());
  EXPECT_TRUE(Attach("'" + arn + "', small").ok());
  EXPECT_THAT(Names("cluster: default"), ElementsAre("small"));
}

TEST_F(ProviderApi, ADetachNamesTheServicesAndTasksThatAreInItsWay) {
  Create("small");
  Create("large");
  ASSERT_TRUE(
      Attach("small, large", "defaultCapacityProviderStrategy: [{capacityProvider: small}]").ok());
  TestService web = TestService::Replicas(world, "web", 1);
  TestService::Replicas(world, "idle", 0);
  const std::string task = world.Run(world.Define("train")).at(0);

  const absl::Status refused = Attach("large");
  EXPECT_EQ(EcsExceptionName(refused), "ResourceInUseException");
  const std::string users = "services idle and web, and task " + task.substr(0, 8);
  EXPECT_THAT(refused.message(), HasSubstr(users));
  EXPECT_THAT(Refusal("DeleteCapacityProvider", "capacityProvider: small"),
              AllOf(HasSubstr("cluster default"), HasSubstr(users)));

  world.Stop(task);
  world.Call<v1::DeleteServiceResponse>("service: idle");
  web.Update("capacityProviderStrategy: [{capacityProvider: large}]");
  world.Advance(absl::Minutes(5));
  EXPECT_TRUE(Attach("large").ok());
  EXPECT_TRUE(world.Try("DeleteCapacityProvider", "capacityProvider: small").ok());
}

TEST_F(ProviderApi, ADetachSeesARunTaskThatHasNotBeenPlacedYet) {
  Create("small");
  ASSERT_TRUE(Attach("small").ok());
  world.Submit("RunTask",
               "capacityProviderStrategy: [{capacityProvider: small}], taskDefinition: " +
                   world.Define("train"));
  EXPECT_THAT(Attach("").message(), HasSubstr("in use by tasks that are being placed"));
}

TEST_F(ProviderApi, DeletingAClusterReleasesItsProviders) {
  Create("small");
  const std::string create = "clusterName: a, capacityProviders: [small]";
  world.Call<v1::CreateClusterResponse>(create);
  world.Call<v1::CreateClusterResponse>(create);
  EXPECT_EQ(Describe("small").pool().cluster(), "a");
  EXPECT_THAT(Attach("small").message(), HasSubstr("a provider serves one cluster"));

  world.Call<v1::DeleteClusterResponse>("cluster: a");
  EXPECT_TRUE(Attach("small").ok());
  EXPECT_EQ(Describe("small").pool().cluster(), "default");
}

TEST_F(ProviderApi, AGroupShowsItsMachinesInPagesAndNeverTheirTokens) {
  Create("small");
  ASSERT_TRUE(Attach("small", "defaultCapacityProviderStrategy: [{capacityProvider: small}]").ok());
  const Ids tasks = world.Run(world.Define("big", "memory: 3000"), "count: 4");
  world.Advance(absl::Seconds(5));
  EXPECT_EQ(Describe("small").pool().coming(), 3);
  world.Advance(absl::Minutes(2));

  const auto first = world.Call<v1::DescribeInstanceGroupResponse>("group: small, maxResults: 2");
  const auto rest = world.Call<v1::DescribeInstanceGroupResponse>("group: small, nextToken: '" +
                                                                  first.next_token() + "'");
  ASSERT_THAT(first.machines(), SizeIs(2));
  ASSERT_THAT(rest.machines(), SizeIs(1));
  EXPECT_EQ(rest.machines(0).phase(), "READY");
  EXPECT_EQ(first.group().size(), 3);
  EXPECT_EQ(first.group().target(), 3);
  EXPECT_EQ(first.group().pools(0).needed(), 4);
  for (const DriverCall& launch : world.cloud.Calls(DriverCall::kLaunch)) {
    EXPECT_THAT(first.SerializeAsString(), Not(HasSubstr(launch.join_token)));
  }
  EXPECT_EQ(world.Describe(*world.cloud.Hosts()[0]).capacity_provider_name(), "small");
}

TEST_F(ProviderApi, MachinesAreNotInTheWayOfReplacingAProvider) {
  Create("small");
  const std::string strategy = "defaultCapacityProviderStrategy: [{capacityProvider: small}]";
  ASSERT_TRUE(Attach("small", strategy).ok());
  const std::string task = world.Run(world.Define("train")).at(0);
  world.Advance(absl::Minutes(2));
  world.Stop(task);
  ASSERT_EQ(world.cloud.size("small"), 1);

  ASSERT_TRUE(Attach("").ok());
  world.Call<v1::DeleteCapacityProviderResponse>("capacityProvider: small");
  world.Call<v1::CreateCapacityProviderResponse>(
      ProviderOn("small", "large", "managedScaling: {status: ENABLED}"));
  ASSERT_TRUE(Attach("small", strategy).ok());
  const std::string next = world.Run("train").at(0);
  world.Advance(absl::Minutes(10));

  EXPECT_EQ(world.StatusOf(next), "RUNNING");
  EXPECT_EQ(world.cloud.size("small"), 0);
  EXPECT_EQ(world.cloud.size("large"), 1);
}

TEST_F(ProviderApi, AResetEndsTheBackOff) {
  Create("small");
  ASSERT_TRUE(Attach("small", "defaultCapacityProviderStrategy: [{capacityProvider: small}]").ok());
  world.cloud.admit = [](const DriverCall& call) {
    return call.verb == DriverCall::Verb::kLaunch ? absl::UnknownError("no power")
                                                  : absl::OkStatus();
  };
  world.Run(world.Define("train"));
  world.Advance(absl::Minutes(20));
  const auto groups = world.Call<v1::ListInstanceGroupsResponse>().groups();
  ASSERT_THAT(groups, SizeIs(3));
  ASSERT_THAT(groups[1].launch_failures(), SizeIs(1));
  EXPECT_THAT(groups[1].launch_failures(0).reason(), HasSubstr("no power"));

  world.cloud.admit = nullptr;
  EXPECT_THAT(world.Call<v1::ResetInstanceGroupResponse>("group: small").group().launch_failures(),
              IsEmpty());
  world.Advance(absl::Seconds(1));
  EXPECT_EQ(world.cloud.size("small"), 1);
}

}  // namespace
}  // namespace berth
