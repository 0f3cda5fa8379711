#include "server/modules/webhooks/eventbridge.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "codec/json.h"
#include "scheduler/scaling/scaling_event.h"

namespace berth::webhooks {
namespace {

Node& AddMember(Node& parent, absl::string_view key, Node::Kind kind) {
  return parent.children.emplace_back(Node{.kind = kind, .key = std::string(key)});
}

void AddString(Node& parent, absl::string_view key, absl::string_view text) {
  Node& member = AddMember(parent, key, Node::Kind::kScalar);
  member.text = std::string(text);
  member.quoted = true;
}

void AddNumber(Node& parent, absl::string_view key, int32_t number) {
  AddMember(parent, key, Node::Kind::kScalar).text = absl::StrCat(number);
}

void EraseMember(Node& object, absl::string_view key) {
  std::erase_if(object.children, [&](const Node& member) { return member.key == key; });
}

// Most details are the API's own message, with its times in RFC 3339.
absl::StatusOr<Node> TreeOf(const google::protobuf::Message& message) {
  return ParseJson(ToJson(message, JsonDialect::kBerth), JsonComments::kRefused);
}

// Returns the part of the envelope that all events of one type share.
Node HeadOf(const Arns& arns, absl::string_view source, absl::string_view detail_type) {
  Node head{.kind = Node::Kind::kObject};
  AddString(head, "version", "0");
  AddString(head, "detail-type", detail_type);
  AddString(head, "source", source);
  AddString(head, "account", arns.account_id());
  AddString(head, "region", arns.region());
  return head;
}

constexpr std::array<absl::string_view, 4> kRestOfEnvelope{"id", "time", "resources", "detail"};

// Writes the two parts of an envelope that depend on the kind of event.
class DetailWriter {
 public:
  DetailWriter(const Arns& arns, const ShownEvent& shown) : arns_(arns), shown_(shown) {}

  absl::Status Write() {
    const v1::Event& event = shown_.event;
    switch (event.detail_case()) {
      case v1::Event::kTask:
        return WriteTask(event.task());
      case v1::Event::kContainerInstance:
        return WriteInstance(event.container_instance());
      case v1::Event::kService:
        return WriteEcs(event.service(), event.service().service_arn(), "createdAt");
      case v1::Event::kDeployment:
        return WriteEcs(event.deployment(), event.deployment().service_arn(), "updatedAt");
      case v1::Event::kJob:
        return WriteJob(event.job());
      case v1::Event::kScaling:
        return WriteScaling(event.scaling());
      case v1::Event::DETAIL_NOT_SET:
        break;
    }
    return absl::DataLossError("the event has no detail");
  }

  Node resources{.kind = Node::Kind::kList, .key = "resources"};  // The first is the subject.
  Node detail{.kind = Node::Kind::kObject};

 private:
  std::string Time() const {
    return absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", shown_.at, absl::UTCTimeZone());
  }

  absl::Status WriteEcs(const google::protobuf::Message& message, const std::string& arn,
                        absl::string_view time_key) {
    AddString(resources, "", arn);
    ASSIGN_OR_RETURN(detail, TreeOf(message));
    if (detail.Find("clusterArn") == nullptr)
      AddString(detail, "clusterArn", arns_.OfCluster(shown_.cluster));
    AddString(detail, time_key, Time());
    return absl::OkStatus();
  }

  // An event does not record the members that are erased here and below, so each would wrongly read
  // as empty or zero.
  absl::Status WriteTask(const v1::Task& task) {
    RETURN_IF_ERROR(WriteEcs(task, task.task_arn(), "updatedAt"));
    EraseMember(detail, "tags");
    return absl::OkStatus();
  }

  absl::Status WriteInstance(const v1::ContainerInstance& instance) {
    RETURN_IF_ERROR(WriteEcs(instance, instance.container_instance_arn(), "updatedAt"));
    for (const char* key : {"remainingResources", "runningTasksCount", "pendingTasksCount", "tags"})
      EraseMember(detail, key);
    return absl::OkStatus();
  }

  absl::Status WriteJob(const v1::JobStateChange& job) {
    AddString(resources, "", job.job_arn());
    ASSIGN_OR_RETURN(detail, TreeOf(job));
    // Batch has these further down.
    for (const char* key : {"exitCode", "arraySize", "failedChildren"}) EraseMember(detail, key);
    if (job.has_exit_code())
      AddNumber(AddMember(detail, "container", Node::Kind::kObject), "exitCode", job.exit_code());
    if (job.array_size() == 0) return absl::OkStatus();
    Node& array = AddMember(detail, "arrayProperties", Node::Kind::kObject);
    AddNumber(array, "size", job.array_size());
    AddNumber(AddMember(array, "statusSummary", Node::Kind::kObject), "FAILED",
              job.failed_children());
    return absl::OkStatus();
  }

  absl::Status WriteScaling(const v1::ScalingActivity& activity) {
    const bool failed = activity.event_name() == kMachineLaunchFailedEvent;
    const bool terminated = activity.event_name() == kMachineTerminatedEvent;
    const std::string& machine = activity.machine();
    AddString(resources, "",
              arns_.OfService("autoscaling",
                              "autoScalingGroup:berth:autoScalingGroupName/" + activity.group()));
    if (!machine.empty()) AddString(resources, "", arns_.OfService("ec2", "instance/" + machine));
    // Auto Scaling says "InProgress" even when it reports a success.
    AddString(detail, "StatusCode", failed ? "Failed" : "InProgress");
    AddString(detail, "AutoScalingGroupName", activity.group());
    AddString(detail, "ActivityId", shown_.id);
    AddString(detail, "Description",
              absl::StrCat(terminated ? "Terminating EC2 instance" : "Launching a new EC2 instance",
                           machine.empty() ? "" : ": ", machine));
    AddString(detail, "EC2InstanceId", machine);
    AddString(detail, "StatusMessage", failed ? activity.reason() : "");
    AddString(detail, "Cause", activity.reason());
    AddString(detail, "EndTime", Time());
    AddString(AddMember(detail, "Details", Node::Kind::kObject), "Availability Zone",
              activity.zone());
    AddString(detail, "clusterArn", arns_.OfCluster(shown_.cluster));
    AddString(detail, "capacityProviderName", activity.capacity_provider());
    AddString(detail, "instanceType", activity.instance_type());
    return absl::OkStatus();
  }

  const Arns& arns_;
  const ShownEvent& shown_;
};

}  // namespace

absl::StatusOr<Envelope> EnvelopeOf(const Arns& arns, const ShownEvent& shown) {
  DetailWriter writer(arns, shown);
  RETURN_IF_ERROR(writer.Write());
  writer.detail.key = "detail";
  Envelope envelope{HeadOf(arns, shown.kind.source, shown.event.detail_type()),
                    writer.resources.children.front().text};
  AddString(envelope.json, "id", shown.id);
  AddString(envelope.json, "time",
            absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", shown.at, absl::UTCTimeZone()));
  envelope.json.children.push_back(std::move(writer.resources));
  envelope.json.children.push_back(std::move(writer.detail));
  return envelope;
}

bool MayMatchKind(const Arns& arns, const EventPattern& pattern, const EventKind& kind) {
  const auto may_match = [&](absl::string_view detail_type) {
    return pattern.MayMatch(HeadOf(arns, kind.source, detail_type), kRestOfEnvelope);
  };
  return may_match(kind.detail_type) || std::ranges::any_of(kind.other_detail_types, may_match);
}

}  // namespace berth::webhooks
