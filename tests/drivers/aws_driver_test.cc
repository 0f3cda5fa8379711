#include "server/drivers/aws_driver.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/http/http_server.h"

namespace berth {
namespace {

using absl::StrCat;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

using Form = std::map<std::string, std::string>;

std::string Tag(const std::string& name, const absl::AlphaNum& inside) {
  return StrCat("<", name, ">", inside, "</", name, ">");
}

HttpResponse Refusal(int status, const std::string& code) {
  return {
      .status = status,
      .body = Tag("ErrorResponse", Tag("Error", Tag("Code", code) + Tag("Message", "a &lt; b")))};
}

// The driver against a stand-in for one Auto Scaling group, which has one item on each page.
class AwsDriver : public ::testing::Test {
 protected:
  AwsDriver() {
    setenv("AWS_ACCESS_KEY_ID", "test", 1);
    setenv("AWS_SECRET_ACCESS_KEY", "test", 1);
    setenv("no_proxy", "*", 1);
  }

  DriverResult Run(const DriverCall& call) {
    // The server's thread lives within the call, so the test may look at the members after it.
    const auto server =
        HttpServer::Start("127.0.0.1:0", [this](const HttpRequest& request, HttpResponder respond) {
          respond(Answer(request));
        }).value();
    DriverResult result;
    result.status = NewAwsDriver({"asg", "eu-west-1", StrCat("http://127.0.0.1:", server->port())})
                        ->Run(call, "", CallDeadline(absl::Minutes(1), {}), result);
    return result;
  }

  void AddActivity(const std::string& description, const std::string& code) {
    activities_.push_back(Tag("Description", description) + Tag("StatusCode", code) +
                          Tag("StatusMessage", "no capacity"));
  }

  std::map<std::string, std::string> members_;  // Lifecycle states by id.
  GroupSize size_{.max = 200};
  std::string name_ = "asg";
  std::string more_of_each_member_;
  std::string more_of_the_group_;
  std::vector<std::string> activities_;
  // Replies that replace an action's next ones. The action is carried out only before a 500.
  std::map<std::string, std::deque<HttpResponse>> faults_;
  std::map<std::string, std::vector<Form>> requests_;  // By action.

 private:
  HttpResponse Answer(const HttpRequest& request) {
    Form form;
    for (const absl::string_view pair : absl::StrSplit(request.body, '&')) {
      form.insert(std::pair<std::string, std::string>(absl::StrSplit(pair, '=')));
    }
    const std::string action = form["Action"];
    requests_[action].push_back(form);
    std::deque<HttpResponse>& faults = faults_[action];
    if (faults.empty()) return {.body = Tag(action + "Response", Tag(action + "Result", Do(form)))};
    HttpResponse fault = faults.front();
    faults.pop_front();
    if (fault.status == 500) Do(form);
    return fault;
  }

  std::string Do(Form& form) {
    const size_t page = form["NextToken"].empty() ? 0 : std::stoul(form["NextToken"]);
    if (form["Action"] == "DescribeAutoScalingGroups") {
      if (page == 0) return "<AutoScalingGroups/>" + Tag("NextToken", 1);
      return Tag("AutoScalingGroups", Tag("member", Description()));
    }
    if (form["Action"] == "DescribeScalingActivities" && page < activities_.size()) {
      return Tag("Activities", Tag("member", activities_[page])) + Tag("NextToken", page + 1);
    }
    if (form["Action"] == "SetDesiredCapacity") size_.desired = std::stoi(form["DesiredCapacity"]);
    if (form["Action"] == "TerminateInstanceInAutoScalingGroup") {
      members_[form["InstanceId"]] = "Terminating";
      if (form["ShouldDecrementDesiredCapacity"] == "true") --size_.desired;
    }
    return "";
  }

  std::string Description() const {
    std::string instances;
    for (const auto& [id, state] : members_) {
      instances += Tag("member", Tag("InstanceId", id) + Tag("LifecycleState", state) +
                                     Tag("InstanceType", "m5.large") +
                                     Tag("AvailabilityZone", "a") + more_of_each_member_);
    }
    return Tag("AutoScalingGroupName", name_) + Tag("DesiredCapacity", size_.desired) +
           Tag("MinSize", size_.min) + Tag("MaxSize", size_.max) + Tag("Instances", instances) +
           more_of_the_group_;
  }
};

constexpr char kDescribe[] = "DescribeAutoScalingGroups";
constexpr char kTerminate[] = "TerminateInstanceInAutoScalingGroup";

DriverCall Termination(const std::string& id) {
  return {.verb = DriverCall::kTerminate, .machines = {id}};
}

std::string MessageOf(const DriverResult& result) { return std::string(result.status.message()); }

TEST_F(AwsDriver, ListsMembersThroughPagesAndThrottling) {
  members_ = {{"i-1", "InService"}, {"i-2", "Terminating:Wait"}};
  more_of_each_member_ = Tag("ProtectedFromScaleIn", "true");
  size_.desired = 1;
  faults_[kDescribe] = {Refusal(400, "Throttling"), {.status = 503}, {.body = "<Describe"}};
  const DriverResult result = Run({});
  ASSERT_THAT(result.members, SizeIs(2)) << result.status;
  const ListedMachine& first = result.members[0];
  EXPECT_EQ(std::tie(first.id, first.type, first.zone, first.leaving, first.scale_in_protected),
            std::tuple("i-1", "m5.large", "a", false, true));
  EXPECT_TRUE(result.members[1].leaving);
  EXPECT_EQ(std::tie(result.size->desired, result.size->max), std::tuple(1, 200));
  EXPECT_THAT(requests_[kDescribe], SizeIs(5));
}

TEST_F(AwsDriver, AGroupInSeveralZonesIsKeptFromRebalancingOrRefused) {
  more_of_the_group_ = Tag("AvailabilityZones", Tag("member", "a"));
  EXPECT_EQ(MessageOf(Run({})), "");
  EXPECT_THAT(requests_["SuspendProcesses"], IsEmpty());

  more_of_the_group_ = Tag("AvailabilityZones", Tag("member", "a") + Tag("member", "b"));
  faults_["SuspendProcesses"] = {Refusal(403, "AccessDenied")};
  EXPECT_THAT(MessageOf(Run({})), HasSubstr("AZRebalance could end a busy machine"));
  EXPECT_EQ(MessageOf(Run({})), "");
  EXPECT_EQ(requests_["SuspendProcesses"].back()["ScalingProcesses.member.1"], "AZRebalance");

  more_of_the_group_ += Tag("SuspendedProcesses", Tag("member", Tag("ProcessName", "AZRebalance")));
  EXPECT_EQ(MessageOf(Run({})), "");
  EXPECT_THAT(requests_["SuspendProcesses"], SizeIs(2));
}

TEST_F(AwsDriver, GivesUpAfterFiveAttemptsAndDoesNotRepeatARefusal) {
  faults_[kDescribe].assign(5, Refusal(503, "ServiceUnavailable"));
  faults_[kDescribe].push_back(Refusal(403, "AccessDenied"));
  EXPECT_EQ(MessageOf(Run(Termination("i-1"))),
            "DescribeAutoScalingGroups: ServiceUnavailable: a < b (5 attempts)");
  EXPECT_EQ(MessageOf(Run({})), "DescribeAutoScalingGroups: AccessDenied: a < b");
  EXPECT_THAT(requests_[kDescribe], SizeIs(6));
}

TEST_F(AwsDriver, AGroupThatIsMissingOrWeightedIsNotAnEmptyOne) {
  members_ = {{"i-1", "InService"}};
  more_of_each_member_ = Tag("WeightedCapacity", 4);
  EXPECT_THAT(MessageOf(Run({})), HasSubstr("remove its instance weights"));
  name_ = "another";
  EXPECT_THAT(MessageOf(Run({})), HasSubstr("\"asg\" does not exist in eu-west-1"));
}

TEST_F(AwsDriver, SaysWhyTheLatestLaunchFailedWhileTheGroupIsShort) {
  AddActivity("Terminating EC2 instance: i-0", "Successful");
  AddActivity("Launching a new EC2 instance.  Status Reason: no capacity", "Failed");
  EXPECT_EQ(Run({}).launch_failure, "");
  size_.desired = 1;
  EXPECT_EQ(Run({}).launch_failure, "no capacity");

  faults_["DescribeScalingActivities"] = {Refusal(403, "AccessDenied")};
  EXPECT_EQ(Run({}).status, absl::OkStatus());
  AddActivity("Launching a new EC2 instance: i-1", "PreInService");
  std::swap(activities_.front(), activities_.back());
  EXPECT_EQ(Run({}).launch_failure, "");
}

TEST_F(AwsDriver, NeverAsksForFewerThanTheMembersOrMoreThanTheMaximum) {
  members_ = {{"i-1", "InService"}, {"i-2", "Pending"}, {"i-3", "Terminating"}};
  size_.desired = 5;
  EXPECT_EQ(Run({.verb = DriverCall::kResize, .size = 0}).status, absl::OkStatus());
  EXPECT_EQ(size_.desired, 2);
  Run({.verb = DriverCall::kResize, .size = 999});
  EXPECT_EQ(size_.desired, 200);
}

TEST_F(AwsDriver, AMemberOnStandbyDoesNotMakeTheGroupGrow) {
  members_ = {{"i-1", "InService"}, {"i-2", "Standby"}};
  size_.desired = 1;
  EXPECT_EQ(Run({}).size->desired, 2);
  Run({.verb = DriverCall::kResize, .size = 2});
  EXPECT_EQ(size_.desired, 1);
}

TEST_F(AwsDriver, TerminatesOnlyAMemberAndShrinksOnceThoughTheReplyIsLost) {
  members_ = {{"i-1", "InService"}, {"i-2", "InService"}};
  size_.desired = 2;
  EXPECT_EQ(Run(Termination("i-of-another-group")).status, absl::OkStatus());
  EXPECT_THAT(requests_[kTerminate], IsEmpty());

  faults_[kTerminate] = {Refusal(400, "ScalingActivityInProgress"), {.status = 500}};
  EXPECT_EQ(Run(Termination("i-1")).status, absl::OkStatus());
  EXPECT_EQ(members_["i-1"], "Terminating");
  EXPECT_EQ(size_.desired, 1);
}

TEST_F(AwsDriver, DoesNotShrinkAGroupBelowItsOwnMinimum) {
  members_ = {{"i-1", "InService"}};
  size_.desired = size_.min = 1;
  Run(Termination("i-1"));
  EXPECT_EQ(members_["i-1"], "Terminating");
  EXPECT_EQ(size_.desired, 1);
}

TEST_F(AwsDriver, ProtectsFiftyAtATimeAndOnlyThoseInService) {
  DriverCall call{.verb = DriverCall::kProtect, .machines = {"i-pending", "i-gone"}};
  members_["i-pending"] = "Pending";
  for (int i = 0; i < 51; ++i) members_[call.machines.emplace_back(StrCat("i-", i))] = "InService";
  EXPECT_EQ(Run(call).status, absl::OkStatus());
  const std::vector<Form>& sent = requests_["SetInstanceProtection"];
  ASSERT_THAT(sent, SizeIs(2));
  EXPECT_EQ(sent[0].at("InstanceIds.member.1"), "i-0");
  EXPECT_EQ(sent[0].at("InstanceIds.member.50"), "i-49");
  EXPECT_EQ(sent[1].at("InstanceIds.member.1"), "i-50");
  EXPECT_FALSE(sent[1].contains("InstanceIds.member.2"));
}

}  // namespace
}  // namespace berth
