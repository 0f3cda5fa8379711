#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/status.h"
#include "codec/document.h"
#include "protocol/host_defaults.h"
#include "server/config/settings.h"
#include "server/drivers/driver_pool.h"

namespace berth {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// All that a server checks as it starts.
absl::StatusOr<std::vector<GroupSpec>> Read(const std::string& yaml) {
  config::v1::ServerConfig config;
  RETURN_IF_ERROR(ParseDocument(yaml, config));
  ASSIGN_OR_RETURN(const Settings settings, Settings::FromConfig(config));
  RETURN_IF_ERROR(DriverPool::Create(config, settings.region, nullptr).status());
  return settings.groups;
}

std::string Exec(const std::string& keys) {
  return "instanceGroups: [{name: g, driver: exec, command: [sh], max: 3, " + keys + "}]\n";
}

std::string Aws(const std::string& keys) {
  return "{driver: aws, max: 3, instanceType: m5.large, " + keys + "}";
}

TEST(GroupConfig, ReadsEveryKey) {
  const GroupSpec group =
      Read(Exec("min: 1, zones: [a, b], attributes: {rack: 12}, joinTimeoutSeconds: 60, "
                "idleSeconds: 0, consolidate: true, shape: {cpu: 4096, memory: 15700, gpus: 1, "
                "enis: 0, gpuModel: NVIDIA T4, architecture: arm64}"))
          .value()[0];
  EXPECT_EQ(std::tie(group.min, group.max, group.consolidate, group.picks_machines),
            std::tuple(1, 3, true, false));
  EXPECT_THAT(group.zones, ElementsAre("a", "b"));
  EXPECT_EQ(group.attributes.at("rack"), "12");
  EXPECT_EQ(group.join_timeout, absl::Minutes(1));
  EXPECT_EQ(group.idle_time, absl::ZeroDuration());
  const MachineType& type = group.types.at(0);
  EXPECT_EQ(std::tuple(type.capacity.cpu(), type.capacity.memory_mib(), type.gpus(),
                       type.capacity.enis()),
            std::tuple(4096, 15700, 1, 0));
  EXPECT_EQ(type.gpu_model + " " + type.architecture, "NVIDIA T4 arm64");
}

TEST(GroupConfig, AShapeHasTheEnisOfAnAgentUnlessItSays) {
  EXPECT_EQ(Read(Exec("shape: {cpu: 1, memory: 1}")).value()[0].types[0].capacity.enis(),
            kDefaultEnis);
}

TEST(GroupConfig, ADeclaredTypeIsNewOrChangesTheFieldsThatItGives) {
  const std::vector<MachineType> types = Read(Exec("instanceTypes: [g4dn.xlarge, rack]") +
                                              "instanceTypes: [{name: g4dn.xlarge, price: 0.2}, "
                                              "{name: rack, cpu: 8192, memory: 1000, price: 3}]")
                                             .value()[0]
                                             .types;
  EXPECT_EQ(std::tuple(types[0].capacity.cpu(), types[0].gpus(), types[0].price),
            std::tuple(4096, 1, 0.2));
  EXPECT_EQ(std::tuple(types[1].capacity.cpu(), types[1].gpus(), types[1].price),
            std::tuple(8192, 0, 3.0));
}

TEST(GroupConfig, NamesEachMistake) {
  const std::string sized = "instanceType: m5.large";
  const std::pair<std::string, std::string> cases[] = {
      {Exec("instanceType: g4dn.xlarg"), "is not a known type; did you mean \"g4dn.xlarge\"?"},
      {Exec("min: 0"), "instanceGroups[0]: give exactly one of shape, instanceType and"},
      {Exec(sized + ", shape: {cpu: 1, memory: 1}"), "give exactly one of"},
      {Exec("shape: {cpu: 1024}"), "instanceGroups[0].shape.memory: is missing"},
      {Exec("shape: {cpu: 1, memory: 1, architecture: amd64}"), "give x86_64 or arm64"},
      {Exec("shape: {cpu: 1, memory: 1, gpuModel: T4}"), "give gpus too"},
      {Exec(sized + ", min: 4"), "instanceGroups[0].min: "},
      {Exec(sized + ", zones: [a, a]"), "zones[1]: \"a\" is given twice"},
      {Exec(sized + ", attributes: {'a b': c}"), "attributes: \"a b\"=\"c\" is not valid"},
      {Exec(sized + ", driverTimeoutSeconds: 0"), "driverTimeoutSeconds: "},
      {Exec(sized + ", aws: {region: x}"), ".aws: the exec driver does not use it"},
      {Exec("instanceTypes: [m5.large, t]") + "instanceTypes: [{name: t, cpu: 1, memory: 1}]",
       "only one of \"t\" and \"m5.large\" has a price"},
      {"instanceTypes: [{name: m5.large, price: -1}]", "instanceTypes[0].price: -1 is not valid"},
      {"instanceGroups: [{name: g, driver: gce}]", "\"gce\" is not valid; give exec or aws"},
      {"instanceGroups: [{name: g, driver: exec}]", ".command: is missing"},
      {"instanceGroups: [{name: g, driver: aws}]", ".max: is missing"},
      {"instanceGroups: [{name: g, driver: exec, max: 1, command: [sh -e], " + sized + "}]",
       "command[0]: there is no program \"sh -e\"; give its path, and each argument"},
      {"instanceGroups: [{name: g, driver: exec, max: 1, command: [/etc/passwd], " + sized + "}]",
       "use chmod +x"},
      {"instanceGroups: [" + Aws("name: g") + ", " + Aws("name: g") + "]", "is used twice"},
      {"instanceGroups: [" + Aws("name: g") + ", " + Aws("name: h, aws: {autoScalingGroup: g}") +
           "]",
       "\"g\" already belongs to group g"},
      {"instanceGroups: [" + Aws("name: g, aws: {autoScalingGroup: 'arn:aws:x'}") + "]",
       "and not its ARN"},
      {"instanceGroups: [" + Aws("name: g, aws: {endpoint: 'localhost:5000'}") + "]",
       "aws.endpoint: \"localhost:5000\" is not valid"},
      {"advertiseAddress: 10.0.0.2", "advertiseAddress: \"10.0.0.2\" is not valid"},
      {"advertiseAddress: '0.0.0.0:7400'", "advertiseAddress: \"0.0.0.0:7400\" is not valid"},
  };
  for (const auto& [yaml, message] : cases) {
    EXPECT_THAT(std::string(Read(yaml).status().message()), HasSubstr(message)) << yaml;
  }
}

}  // namespace
}  // namespace berth
