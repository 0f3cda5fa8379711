#include "server/modules/tasks/template_rules.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "protocol/overrides.h"
#include "scheduler/placement/fit/unreported_ports.h"
#include "server/lookup/audience.h"
#include "server/lookup/lookup.h"
#include "server/modules/capacity/provider_rules.h"
#include "server/modules/definitions/definition_notes.h"
#include "server/modules/definitions/definition_rules.h"
#include "server/modules/definitions/volume_rules.h"
#include "server/modules/networking/group_lookup.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth::tasks {
namespace {

constexpr int kMaxConstraints = 10;
constexpr int kMaxStrategies = 5;
constexpr int32_t kMaxPriority = 1'000'000;

absl::Status AddNetwork(const Call& call, const v1::TaskDefinition& definition,
                        const v1::RunTaskRequest& request, store::v1::Launch& launch) {
  if (definition.network_mode() != "awsvpc") {
    if (!request.network_configuration().has_awsvpc_configuration()) return absl::OkStatus();
    return InvalidParameter(
        "networkConfiguration", "is valid only when networkMode is awsvpc, and ",
        definition.family(), " uses ",
        definition.network_mode().empty() ? "bridge" : definition.network_mode(), "; leave it out");
  }
  const std::string field = "networkConfiguration.awsvpcConfiguration.";
  const v1::AwsVpcConfiguration& vpc = request.network_configuration().awsvpc_configuration();
  const Subnets& declared = call.state.subnets();
  const auto choices = [&] {
    if (declared.all().empty()) return std::string("any id, such as subnet-local");
    return "one of " +
           absl::StrJoin(declared.all(), ", ",
                         [](std::string* out, const Subnet& subnet) { out->append(subnet.id); });
  };
  if (vpc.subnets().empty()) {
    return InvalidParameter(field + "subnets", "is empty, but networkMode is awsvpc; give ",
                            choices());
  }
  RETURN_IF_ERROR(CheckCount(field + "subnets", vpc.subnets_size(), 1, 16));
  RETURN_IF_ERROR(CheckCount(field + "securityGroups", vpc.security_groups_size(), 0, 5));
  for (const std::string& id : vpc.subnets()) {
    RETURN_IF_ERROR(CheckName(field + "subnets", id));
    if (!declared.all().empty() && declared.Find(id) == nullptr) {
      return InvalidParameter(field + "subnets", "the server's config has no subnet ", Quote(id),
                              "; give ", choices());
    }
  }
  *launch.mutable_shape()->mutable_subnets() = vpc.subnets();
  return networking::AddSecurityGroups(call, field + "securityGroups", vpc.security_groups(),
                                       launch);
}

// Expressions and strategies are checked by the scheduler, as it compiles the shape.
absl::Status AddPlacement(const v1::TaskDefinition& definition, const v1::RunTaskRequest& request,
                          const std::string& group, store::v1::Shape& shape) {
  RETURN_IF_ERROR(
      CheckCount("placementConstraints, with the definition's",
                 definition.placement_constraints_size() + request.placement_constraints_size(), 0,
                 kMaxConstraints));
  RETURN_IF_ERROR(
      CheckCount("placementStrategy", request.placement_strategy_size(), 0, kMaxStrategies));
  for (const v1::PlacementConstraint& constraint : definition.placement_constraints()) {
    shape.add_member_of(constraint.expression());
  }
  for (int index = 0; index < request.placement_constraints_size(); ++index) {
    const v1::PlacementConstraint& constraint = request.placement_constraints(index);
    if (constraint.type() == "memberOf") {
      shape.add_member_of(constraint.expression());
    } else if (constraint.type() == "distinctInstance" && constraint.expression().empty()) {
      shape.set_distinct_instance(true);
    } else {
      return InvalidParameter(absl::StrCat("placementConstraints[", index, "]"),
                              "give memberOf with an expression, or distinctInstance without one");
    }
  }
  *shape.mutable_strategies() = request.placement_strategy();
  const bool spreads =
      std::ranges::count(shape.strategies(), "spread", &v1::PlacementStrategy::type) > 0;
  if (spreads) shape.set_cohort(group);
  if (shape.distinct_instance()) shape.set_group(group);
  shape.set_architecture(absl::AsciiStrToLower(definition.runtime_platform().cpu_architecture()));
  return absl::OkStatus();
}

// Applies the capacity provider strategy. AddTags must have run first.
absl::Status AddProviders(const Call& call, const Cluster& cluster,
                          const v1::RunTaskRequest& request, store::v1::Launch& launch) {
  const capacity::ProviderStrategy& asked = request.capacity_provider_strategy();
  RETURN_IF_ERROR(capacity::CheckProviderStrategy(call.state, cluster.record.capacity_providers(),
                                                  "capacityProviderStrategy", asked));
  if (!asked.empty() && !request.launch_type().empty()) {
    return InvalidParameter("launchType", Quote(request.launch_type()),
                            " was given beside a capacityProviderStrategy; give only one of them");
  }
  ASSIGN_OR_RETURN(const bool tagged_ordered, IsOrderedStrategy(launch.tags()));
  const capacity::ProviderStrategy& strategy =
      asked.empty() ? cluster.record.default_strategy() : asked;
  if (!request.launch_type().empty() || strategy.empty()) {
    launch.set_launch_type(request.launch_type().empty() ? "EC2" : request.launch_type());
    return absl::OkStatus();
  }
  const std::string& first = strategy[0].capacity_provider();
  launch.set_capacity_provider(first);
  launch.set_launch_type(IsFargate(first) ? "FARGATE" : "EC2");
  if (IsFargate(first)) return absl::OkStatus();
  store::v1::Shape& shape = *launch.mutable_shape();
  shape.set_provider(first);
  if (strategy.size() == 1) return absl::OkStatus();
  shape.set_ordered(request.ordered_strategy() || tagged_ordered ||
                    (asked.empty() && IsOrderedStrategy(cluster.record.tags()).value_or(false)));
  if (!shape.ordered() &&
      std::ranges::none_of(strategy, &v1::CapacityProviderStrategyItem::weight)) {
    return InvalidParameter(asked.empty() ? "the cluster's defaultCapacityProviderStrategy"
                                          : "capacityProviderStrategy",
                            "every weight is 0; give one a weight, or use them in order with the "
                            "tag berth:strategy=ordered");
  }
  for (const auto& item : strategy) shape.add_providers(item.capacity_provider());
  *launch.mutable_strategy() = strategy;
  return absl::OkStatus();
}

absl::Status AddTags(const Definition& definition, const v1::RunTaskRequest& request,
                     store::v1::Launch& launch) {
  RETURN_IF_ERROR(CheckTags("tags", request.tags()));
  *launch.mutable_tags() = request.tags();
  if (request.propagate_tags() == "SERVICE") {
    return InvalidParameter("propagateTags",
                            "SERVICE is only for a service's tasks; use TASK_DEFINITION");
  }
  if (request.propagate_tags() == "TASK_DEFINITION") {
    for (const v1::Tag& tag : definition.record.tags()) {
      if (tag.key() != kClustersTag &&
          std::ranges::count(request.tags(), tag.key(), &v1::Tag::key) == 0)
        *launch.add_tags() = tag;
    }
    RETURN_IF_ERROR(CheckCount("tags, with the definition's", launch.tags_size(), 0, kMaxTags));
  }
  if (request.enable_ecs_managed_tags()) {
    v1::Tag& tag = *launch.add_tags();
    tag.set_key("aws:ecs:clusterName");
    tag.set_value(launch.cluster());
  }
  return absl::OkStatus();
}

absl::Status ApplyBerthTag(const v1::Tag& tag, store::v1::Launch& launch) {
  const std::string field = absl::StrCat("tags[", Excerpt(tag.key(), 128), "]");
  if (tag.key() == kStrategyTag) return absl::OkStatus();
  if (tag.key() == "berth:wait") {
    if (tag.value() != "true" && tag.value() != "false") {
      return InvalidParameter(field, Quote(tag.value()), " is not valid; use true or false");
    }
    launch.set_waits(tag.value() == "true");
    return absl::OkStatus();
  }
  int32_t number = 0;
  const bool is_number = absl::SimpleAtoi(tag.value(), &number);
  if (tag.key() == "berth:priority") {
    launch.set_priority(number);
  } else if (tag.key() == "berth:wait-seconds") {
    launch.set_wait_seconds(number);
  } else if (tag.key() == "berth:max-run-seconds") {
    launch.set_max_run_seconds(number);
  } else {
    return InvalidParameter(field, "is not one of a task's settings: berth:wait, berth:priority, ",
                            "berth:wait-seconds, berth:max-run-seconds and berth:strategy");
  }
  if (is_number) return absl::OkStatus();
  return InvalidParameter(field, Quote(tag.value()), " is not a whole number");
}

// Typed fields take precedence over tags.
absl::Status AddWaitingAndLimits(const v1::RunTaskRequest& request, store::v1::Launch& launch) {
  for (const v1::Tag& tag : launch.tags()) {
    if (absl::StartsWith(tag.key(), "berth:")) RETURN_IF_ERROR(ApplyBerthTag(tag, launch));
  }
  if (request.has_wait()) {
    launch.set_waits(true);
    launch.set_priority(request.wait().priority());
    launch.set_wait_seconds(request.wait().deadline_seconds());
  }
  if (!launch.shape().provider().empty()) launch.set_waits(true);
  if (request.max_run_seconds() != 0) launch.set_max_run_seconds(request.max_run_seconds());
  if (!launch.waits() && (launch.priority() != 0 || launch.wait_seconds() != 0)) {
    return InvalidParameter("tags", "berth:priority and berth:wait-seconds are for a task that ",
                            "waits; add berth:wait=true");
  }
  RETURN_IF_ERROR(CheckRange("wait.priority", launch.priority(), -kMaxPriority, kMaxPriority));
  RETURN_IF_ERROR(
      CheckRange("wait.deadlineSeconds", launch.wait_seconds(), 0, kMaxDeadlineSeconds));
  return CheckRange("maxRunSeconds", launch.max_run_seconds(), 0, kMaxDeadlineSeconds);
}

absl::StatusOr<const Definition*> RunnableDefinition(const Call& call, const Cluster& cluster,
                                                     const v1::RunTaskRequest& request) {
  ASSIGN_OR_RETURN(
      const Definition* definition,
      RequireDefinition(call, request.task_definition(), Revision::kLatestByDefault, &cluster));
  if (definition->record.status() != store::v1::Definition::STATUS_ACTIVE) {
    return EcsError(absl::StatusCode::kFailedPrecondition, "InvalidParameterException",
                    absl::StrCat("taskDefinition: ", Quote(request.task_definition()),
                                 " is inactive; register it again, or run an active revision"));
  }
  RETURN_IF_ERROR(definitions::CheckRunnable(*definition->document));
  return definition;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const TaskTemplate>> MakeTaskTemplate(
    const Call& call, const Cluster& cluster, const v1::RunTaskRequest& request) {
  ASSIGN_OR_RETURN(const Definition* definition, RunnableDefinition(call, cluster, request));
  const v1::TaskDefinition& document = *definition->document;
  RETURN_IF_ERROR(CheckLength("group", request.group(), 255));
  RETURN_IF_ERROR(CheckLength("startedBy", request.started_by(), 128));
  RETURN_IF_ERROR(CheckLength("platformVersion", request.platform_version(), 64));

  store::v1::Launch launch;
  launch.set_cluster(cluster.name());
  launch.set_family(document.family());
  launch.set_revision(document.revision());
  launch.set_group(request.group().empty() ? "family:" + document.family() : request.group());
  launch.set_started_by(request.started_by());
  launch.set_platform_version(request.platform_version());
  launch.set_enable_execute_command(request.enable_execute_command());
  store::v1::Shape& shape = *launch.mutable_shape();
  if (request.has_overrides()) {
    if (request.overrides().has_ephemeral_storage()) {
      RETURN_IF_ERROR(CheckRange("overrides.ephemeralStorage.sizeInGiB",
                                 request.overrides().ephemeral_storage().size_in_gib(), 1,
                                 INT32_MAX));
    }
    ASSIGN_OR_RETURN(*launch.mutable_overrides(),
                     definitions::NormalizeOverrides(document, request.overrides()));
    *shape.mutable_reservation() = ReservationOf(ApplyOverrides(document, launch.overrides()));
  } else {
    *shape.mutable_reservation() = ReservationOf(document);
  }
  shape.set_dynamic_ports(HasDynamicPorts(document));
  RETURN_IF_ERROR(
      definitions::CheckNamedVolumes(call.state.host_access(), document, cluster.name()));
  AddHostNeeds(call.state.host_access(), document, {&cluster.name(), 1}, launch);
  RETURN_IF_ERROR(AddNetwork(call, document, request, launch));
  RETURN_IF_ERROR(AddPlacement(document, request, launch.group(), shape));
  RETURN_IF_ERROR(AddTags(*definition, request, launch));
  RETURN_IF_ERROR(AddProviders(call, cluster, request, launch));
  RETURN_IF_ERROR(AddWaitingAndLimits(request, launch));
  return call.state.InternTaskTemplate(launch.SerializeAsString());
}

absl::Status CheckRoomForTasks(const Call& call, const std::string& cluster,
                               absl::string_view field, int32_t more) {
  const State& state = call.state;
  const bool is_own =
      state.FindCluster(cluster)->totals.promised_tasks + more > State::kMaxTasksOfCluster;
  const int64_t all = std::max<int64_t>(state.promised_tasks(), std::ssize(state.tasks()));
  if (more <= 0 || (!is_own && all + more <= State::kMaxTasks)) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      field, ": ", is_own ? "cluster " + cluster : "the server", " would have more than ",
      WithCommas(is_own ? State::kMaxTasksOfCluster : State::kMaxTasks),
      " live tasks, with those that services ask for; stop some, or scale a service in"));
}

}  // namespace berth::tasks
