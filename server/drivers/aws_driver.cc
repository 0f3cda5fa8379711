#include "server/drivers/aws_driver.h"

#include <algorithm>
#include <mutex>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "server/drivers/aws_client.h"
#include "server/drivers/aws_credentials.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth {
namespace {

using absl::StrCat;

constexpr size_t kMaxGroupNameLength = 255;
constexpr size_t kMaxIdsPerProtection = 50;  // AWS's limit.
constexpr int kMaxActivitiesRead = 300;
constexpr size_t kMaxFailureBytes = 400;

struct GroupDescription {
  std::vector<ListedMachine> members;
  GroupSize size;
  // AWS leaves members on standby out of its sizes, whereas the scaler counts every member.
  int32_t standing_by = 0;
  absl::flat_hash_set<std::string> counted;  // The members that make up the desired capacity.
  // The members that can be protected from scale-in. AWS refuses a whole call that names any other.
  absl::flat_hash_set<std::string> protectable;
  // AWS may end members to even out the group's zones, whatever they run.
  bool rebalances = false;
};

absl::Status Unusable(const std::string& group, absl::string_view why) {
  return absl::FailedPreconditionError(StrCat("the Auto Scaling group ", Quote(group), " ", why));
}

absl::StatusOr<GroupDescription> ReadGroup(const std::string& name, pugi::xml_node group) {
  GroupDescription found;
  if (!absl::SimpleAtoi(group.child_value("DesiredCapacity"), &found.size.desired) ||
      !absl::SimpleAtoi(group.child_value("MinSize"), &found.size.min) ||
      !absl::SimpleAtoi(group.child_value("MaxSize"), &found.size.max) ||
      found.size.min > found.size.max || !group.child("Instances")) {
    return Unusable(name, "was described without its sizes or its instances");
  }
  const absl::string_view unit = group.child_value("DesiredCapacityType");
  bool weighted = !unit.empty() && unit != "units";
  for (const pugi::xml_node instance : group.child("Instances").children("member")) {
    const absl::string_view state = instance.child_value("LifecycleState");
    ListedMachine member{
        .id = Printable(instance.child_value("InstanceId")),
        .type = Printable(instance.child_value("InstanceType")),
        .zone = Printable(instance.child_value("AvailabilityZone")),
        .leaving = absl::StartsWith(state, "Terminat") || absl::StartsWith(state, "Detach"),
        .scale_in_protected = instance.child("ProtectedFromScaleIn").text().as_bool()};
    if (member.id.empty()) return Unusable(name, "was described with an instance that has no id");
    weighted |= instance.child("WeightedCapacity").text().as_int(1) > 1;
    const bool stands_by = absl::EndsWith(state, "Standby");
    if (stands_by) ++found.standing_by;
    if (!member.leaving && !stands_by) found.counted.insert(member.id);
    if (state == "InService" || stands_by) found.protectable.insert(member.id);
    found.members.push_back(std::move(member));
  }
  found.rebalances = group.select_nodes("AvailabilityZones/member").size() > 1 &&
                     !group.select_node("SuspendedProcesses/member[ProcessName='AZRebalance']");
  if (weighted) {
    return Unusable(name, "does not count its capacity in machines; remove its instance weights");
  }
  return found;
}

class AwsDriver final : public GroupDriver {
 public:
  explicit AwsDriver(AwsTarget target) : target_(std::move(target)) {}

  absl::Status Run(const DriverCall& call, const std::string&, const CallDeadline& deadline,
                   DriverResult& result) override {
    // Calls run one at a time, because a resize that overlapped a termination would undo its
    // decrement. This also keeps a group within AWS's request rate.
    const std::unique_lock lock(mutex_, absl::ToChronoMilliseconds(deadline.left()));
    if (!lock || deadline.stop().stop_requested()) {
      return absl::DeadlineExceededError(StrCat("earlier calls to AWS took all of ",
                                                ShortDuration(deadline.limit()),
                                                " (driverTimeoutSeconds)"));
    }
    AwsClient client(target_.endpoint, target_.region, deadline);
    switch (call.verb) {
      case DriverCall::kList:
        return List(client, result);
      case DriverCall::kResize:
        return client.Retry([&] { return Resize(client, call.size); });
      case DriverCall::kProtect:
        return client.Retry([&] { return Protect(client, call.machines); });
      case DriverCall::kTerminate:
        return client.Retry([&] { return Terminate(client, call.machines.front()); });
      default:
        return absl::UnimplementedError("an Auto Scaling group launches its own machines");
    }
  }

 private:
  absl::StatusOr<GroupDescription> Describe(AwsClient& client) const {
    absl::StatusOr<GroupDescription> found = Unusable(
        target_.group, StrCat("does not exist in ", target_.region,
                              "; check aws.autoScalingGroup and aws.region in the config"));
    RETURN_IF_ERROR(client.ForEachPage(
        "DescribeAutoScalingGroups", {{"AutoScalingGroupNames.member.1", target_.group}},
        [&](pugi::xml_node page) {
          for (const pugi::xml_node group : page.child("AutoScalingGroups").children("member")) {
            if (group.child_value("AutoScalingGroupName") != target_.group) continue;
            found = ReadGroup(target_.group, group);
            return false;
          }
          return true;
        }));
    return found;
  }

  // Scaling activities only explain failures, so an error in reading them is ignored, and the group
  // works without the permission.
  std::string LaunchFailure(AwsClient& client) const {
    std::string failure;
    int read = 0;
    const auto find = [&](pugi::xml_node page) {
      for (const pugi::xml_node activity : page.child("Activities").children("member")) {
        ++read;
        if (!absl::StartsWith(activity.child_value("Description"), "Launching")) continue;
        const absl::string_view code = activity.child_value("StatusCode");
        if (code == "Failed" || code == "Cancelled") {
          failure = Excerpt(activity.child("StatusMessage").text().as_string("no reason given"),
                            kMaxFailureBytes);
        }
        return false;
      }
      return read < kMaxActivitiesRead;
    };
    client.ForEachPage("DescribeScalingActivities", {{"AutoScalingGroupName", target_.group}}, find)
        .IgnoreError();
    return failure;
  }

  absl::Status SuspendRebalancing(AwsClient& client) const {
    const absl::Status status = client.Retry([&] {
      return client
          .Request("SuspendProcesses", {{"AutoScalingGroupName", target_.group},
                                        {"ScalingProcesses.member.1", "AZRebalance"}})
          .status();
    });
    if (status.ok()) return status;
    return Unusable(target_.group,
                    StrCat("spans several zones, so its process AZRebalance could end a busy "
                           "machine; suspend that, or allow autoscaling:SuspendProcesses (",
                           status.message(), ")"));
  }

  absl::Status List(AwsClient& client, DriverResult& result) const {
    ASSIGN_OR_RETURN(GroupDescription group, Describe(client));
    if (group.rebalances) RETURN_IF_ERROR(SuspendRebalancing(client));
    if (std::cmp_less(group.counted.size(), group.size.desired)) {
      result.launch_failure = LaunchFailure(client);
    }
    result.members = std::move(group.members);
    result.size = {group.size.desired + group.standing_by, group.size.min + group.standing_by,
                   group.size.max + group.standing_by};
    return absl::OkStatus();
  }

  absl::Status Resize(AwsClient& client, int32_t size) const {
    ASSIGN_OR_RETURN(const GroupDescription group, Describe(client));
    const auto members = static_cast<int32_t>(group.counted.size());
    size = std::clamp(std::max(size - group.standing_by, members), group.size.min, group.size.max);
    if (size == group.size.desired) return absl::OkStatus();
    return client
        .Request("SetDesiredCapacity", {{"AutoScalingGroupName", target_.group},
                                        {"DesiredCapacity", StrCat(size)},
                                        {"HonorCooldown", "false"}})
        .status();
  }

  // A machine that cannot be protected yet shows as unshielded in the next listing.
  absl::Status Protect(AwsClient& client, const std::vector<std::string>& machines) const {
    ASSIGN_OR_RETURN(GroupDescription group, Describe(client));
    for (const ListedMachine& member : group.members) {
      if (member.scale_in_protected) group.protectable.erase(member.id);
    }
    std::vector<std::string> ids = machines;
    std::erase_if(ids, [&](const std::string& id) { return !group.protectable.contains(id); });
    for (size_t first = 0; first < ids.size(); first += kMaxIdsPerProtection) {
      AwsClient::Parameters parameters = {{"AutoScalingGroupName", target_.group},
                                          {"ProtectedFromScaleIn", "true"}};
      for (size_t at = 0; at < kMaxIdsPerProtection && first + at < ids.size(); ++at) {
        parameters.emplace_back(StrCat("InstanceIds.member.", at + 1), ids[first + at]);
      }
      RETURN_IF_ERROR(client.Request("SetInstanceProtection", parameters).status());
    }
    return absl::OkStatus();
  }

  // AWS's action names no group and would terminate any group's instance, so membership is checked
  // first. The check also makes a retry safe: a blind repeat after a lost reply could lower the
  // size twice, and AWS would then terminate another machine of its own choice.
  absl::Status Terminate(AwsClient& client, const std::string& id) const {
    ASSIGN_OR_RETURN(const GroupDescription group, Describe(client));
    const auto member = std::ranges::find(group.members, id, &ListedMachine::id);
    if (member == group.members.end() || member->leaving) return absl::OkStatus();
    // At its own minimum AWS refuses to shrink, and the machine is replaced instead.
    const bool shrinks = group.counted.contains(id) && group.size.desired > group.size.min;
    return client
        .Request(
            "TerminateInstanceInAutoScalingGroup",
            {{"InstanceId", id}, {"ShouldDecrementDesiredCapacity", shrinks ? "true" : "false"}})
        .status();
  }

  const AwsTarget target_;
  std::timed_mutex mutex_;  // It guards no member, and only makes calls run one at a time.
};

bool IsEndpoint(absl::string_view url) {
  return (absl::ConsumePrefix(&url, "https://") || absl::ConsumePrefix(&url, "http://")) &&
         !url.empty() && url.front() != '/' && url.find_first_of("?#@") == url.npos &&
         std::ranges::all_of(url, absl::ascii_isgraph);
}

}  // namespace

absl::StatusOr<AwsTarget> AwsTargetOf(const std::string& field,
                                      const config::v1::InstanceGroup& group,
                                      const std::string& region) {
  const config::v1::AwsGroup& aws = group.aws();
  AwsTarget target{
      .group = aws.auto_scaling_group().empty() ? group.name() : aws.auto_scaling_group(),
      .region = aws.region().empty() ? region : aws.region(),
      .endpoint = aws.endpoint()};
  RETURN_IF_ERROR(CheckLength(field + ".aws.autoScalingGroup", target.group, kMaxGroupNameLength));
  if (absl::StrContains(target.group, ':')) {
    return InvalidParameter(field + ".aws.autoScalingGroup", Quote(target.group),
                            " is not valid; give the group's name, and not its ARN");
  }
  RETURN_IF_ERROR(CheckName(field + ".aws.region", target.region));
  if (target.endpoint.empty()) {
    const std::string regional = StrCat("https://autoscaling.", target.region, ".amazonaws.com",
                                        absl::StartsWith(target.region, "cn-") ? ".cn" : "");
    target.endpoint =
        GetEnvOr("AWS_ENDPOINT_URL_AUTO_SCALING", GetEnvOr("AWS_ENDPOINT_URL", regional));
  }
  if (!IsEndpoint(target.endpoint)) {
    return InvalidParameter(field + ".aws.endpoint", Quote(target.endpoint), " is not valid; give ",
                            "a URL such as https://autoscaling.eu-west-1.amazonaws.com");
  }
  return target;
}

std::unique_ptr<GroupDriver> NewAwsDriver(AwsTarget target) {
  return std::make_unique<AwsDriver>(std::move(target));
}

}  // namespace berth
