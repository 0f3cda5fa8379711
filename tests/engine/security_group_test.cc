#include "absl/strings/str_cat.h"
#include "protocol/agent_features.h"
#include "tests/engine/world/world.h"

namespace berth {
namespace {

class SecurityGroups : public testing::Test {
 protected:
  SecurityGroups() {
    host.hello.add_features(std::string(kSecurityGroupsFeature));
    host.Disconnect();
    host.Connect();
    world.Settle();
    world.Define("web", "memory: 64", "networkMode: awsvpc");
    Must("CreateSecurityGroup", "groupName: sg-web");
    Must("CreateSecurityGroup", "groupName: sg-db");
  }

  void Must(const std::string& method, const std::string& request) {
    ASSERT_EQ(world.Try("Ec2." + method, request), absl::OkStatus()) << request;
  }

  std::string Refusal(const std::string& method, const std::string& request) {
    return std::string(world.Try("Ec2." + method, request).message());
  }

  static std::string In(const std::string& group) {
    return "networkConfiguration: {awsvpcConfiguration: {subnets: [net], securityGroups: [" +
           group + "]}}";
  }

  void Watch(const std::string& group) {
    agent::v1::AgentMessage message;
    message.mutable_firewall_watch()->set_id(1);
    message.mutable_firewall_watch()->add_groups(group);
    host.Send(message);
  }

  // Returns what the host has been told since the last call, as lines such as "sg-web +10.80.0.4".
  std::vector<std::string> News() {
    world.Advance(absl::Seconds(1));
    std::vector<std::string> lines;
    for (const agent::v1::ServerMessage& message : std::exchange(host.heard, {})) {
      for (const auto& group : message.firewall_update().groups())
        lines.push_back(absl::StrCat(group.id(), " has ", group.rules_size()));
      for (const auto& set : message.firewall_update().sets()) {
        std::string& line = lines.emplace_back(set.name() + (set.replace() ? " =" : ""));
        for (const Ipv4 address : set.added()) line += " +" + FormatIpv4(address);
        for (const Ipv4 address : set.removed()) line += " -" + FormatIpv4(address);
      }
    }
    return lines;
  }

  World world{"subnets: [{id: net, cidr: 10.80.0.0/24}]"};
  Host& host = world.AddHost({.enis = 8});
  const std::string from_web =
      "groupId: sg-db, ipPermissions: [{ipProtocol: tcp, fromPort: 5432, toPort: 5432, groups: "
      "[{groupId: sg-web}]}]";
};

TEST_F(SecurityGroups, AHostIsToldOnlyWhatChangesInWhatItWatches) {
  const std::string first = world.Run("web", In("sg-web"))[0];
  EXPECT_THAT(host.AssignmentOf(first).interface().security_groups(), ElementsAre("sg-web"));
  Watch("sg-db");
  EXPECT_THAT(News(), ElementsAre("sg-db has 1"));

  Must("AuthorizeSecurityGroupIngress", from_web);
  EXPECT_THAT(News(), ElementsAre("sg-db has 2", "sg-web = +10.80.0.4"));
  world.Run("web", In("sg-web"));
  world.Run("web", In("sg-db"));
  EXPECT_THAT(News(), ElementsAre("sg-web +10.80.0.5"));
  world.Stop(first);
  world.Advance(absl::Seconds(5));
  EXPECT_THAT(News(), ElementsAre("sg-web -10.80.0.4"));

  Must("RevokeSecurityGroupIngress", from_web);
  world.Run("web", In("sg-web"));
  EXPECT_THAT(News(), ElementsAre("sg-db has 1"));
}

TEST_F(SecurityGroups, MembersAreKnownAgainAfterARestart) {
  Must("AuthorizeSecurityGroupIngress", from_web);
  world.Run("web", In("sg-web"));
  world.Restart();
  world.Advance(absl::Seconds(5));
  Watch("sg-db");
  EXPECT_THAT(News(), ElementsAre("sg-db has 2", "sg-web = +10.80.0.4"));
}

TEST_F(SecurityGroups, AGroupThatDoesNotExistIsRefusedWithTheCommandThatMakesIt) {
  EXPECT_THAT(std::string(world.Try("RunTask", "taskDefinition: web, " + In("sg-0123")).message()),
              HasSubstr("`berth security-group create sg-0123`"));
}

TEST_F(SecurityGroups, NoTaskOfAGroupGoesToAnAgentThatWouldNotFilterIt) {
  host.hello.clear_features();
  host.hello.add_features(std::string(kOverridesFeature));
  host.Disconnect();
  host.Connect();
  world.Settle();
  EXPECT_THAT(world.Refused("web", In("sg-web")).detail(),
              HasSubstr("does not enforce security-groups"));
}

TEST_F(SecurityGroups, AGroupInUseIsNotDeleted) {
  Must("AuthorizeSecurityGroupIngress", from_web);
  ASSERT_EQ(world.Try("CreateService",
                      "serviceName: api, taskDefinition: web, desiredCount: 0, " + In("sg-web")),
            absl::OkStatus());
  EXPECT_THAT(Refusal("DeleteSecurityGroup", "groupId: sg-web"),
              HasSubstr(R"(a rule of "sg-db" and service api of cluster default)"));
  Must("DeleteSecurityGroup", "groupId: sg-db");
}

TEST_F(SecurityGroups, ABadRuleIsNamedAndAddsNothing) {
  const std::pair<std::string, std::string> rules[] = {
      {"ipProtocol: tcp, cidrIp: 10.0.0.0/8", "need FromPort and ToPort"},
      {"ipProtocol: tcp, fromPort: 9, toPort: 8, cidrIp: 10.0.0.0/8", "ToPort"},
      {"ipProtocol: '-1', fromPort: 22, toPort: 22, cidrIp: 10.0.0.0/8", "allows every port"},
      {"ipProtocol: tpc, cidrIp: 10.0.0.0/8", "\"tpc\" is not valid"},
      {"ipProtocol: '-1', cidrIp: '10.0.0.0/8 accept'", "is not an IPv4 range"},
      {"ipPermissions: [{ipProtocol: '-1'}]", "either an address range or a security group"},
      {"ipPermissions: [{ipProtocol: '-1', prefixListIds: [{prefixListId: pl-1}]}]",
       "no prefix list"},
      {"ipPermissions: [{ipProtocol: '-1', ipRanges: [{cidrIp: 10.0.0.0/8}, {cidrIp: "
       "10.1.2.3/8}]}]",
       "already exists"}};
  for (const auto& [rule, words] : rules) {
    EXPECT_THAT(Refusal("AuthorizeSecurityGroupIngress", "groupId: sg-db, " + rule),
                HasSubstr(words));
  }
  EXPECT_EQ(world.state().FindSecurityGroup("sg-db")->rules_size(), 1);
}

}  // namespace
}  // namespace berth
