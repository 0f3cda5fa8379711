#include "cli/flags/service_flags.h"

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "cli/flags/common_flags.h"
#include "cli/flags/placement_flags.h"
#include "cli/flags/provider_flags.h"
#include "codec/document.h"

namespace berth::cli {
namespace {

constexpr char kPortForm[] = "NAME[=PORT]";

struct Port {
  std::string container;
  int32_t number = 0;
};

std::vector<Port> PortsOf(const v1::TaskDefinition& definition) {
  std::vector<Port> ports;
  for (const v1::ContainerDefinition& container : definition.container_definitions()) {
    for (const v1::PortMapping& mapping : container.port_mappings()) {
      // One port may be mapped for both TCP and UDP.
      const auto same = [&](const Port& port) {
        return port.container == container.name() && port.number == mapping.container_port();
      };
      if (mapping.container_port() != 0 && std::ranges::none_of(ports, same)) {
        ports.push_back({container.name(), mapping.container_port()});
      }
    }
  }
  return ports;
}

// Returns the port that `choice` selects. `choice` is "CONTAINER:PORT", "PORT", or "" if the
// definition has only one port.
absl::StatusOr<Port> ChoosePort(const std::vector<Port>& ports, absl::string_view flag,
                                const std::string& name, const std::string& choice) {
  std::vector<Port> matches;
  std::vector<std::string> names;
  for (const Port& port : ports) {
    names.push_back(absl::StrCat(port.container, ":", port.number));
    if (choice.empty() || choice == names.back() || choice == absl::StrCat(port.number)) {
      matches.push_back(port);
    }
  }
  if (matches.size() == 1) return matches[0];
  return absl::InvalidArgumentError(
      absl::StrCat(flag, ": ", Quote(name), " needs one of the definition's ports",
                   ports.empty() ? ", and it has none; add a port mapping"
                                 : "; after \"=\", give one of " + absl::StrJoin(names, ", ")));
}

absl::Status AddTraffic(const Arguments& arguments, ApiClient& client,
                        v1::CreateServiceRequest& request) {
  if (!arguments.Has("--target-group") && !arguments.Has("--registry")) return absl::OkStatus();
  v1::DescribeTaskDefinitionRequest describe;
  describe.set_task_definition(request.task_definition());
  describe.set_cluster(client.cluster_or_default());
  ASSIGN_OR_RETURN(const auto described, client.Call<v1::DescribeTaskDefinitionResponse>(describe));
  const std::vector<Port> ports = PortsOf(described.task_definition());
  for (const auto& [name, choice] : arguments.Pairs("--target-group")) {
    ASSIGN_OR_RETURN(const Port port, ChoosePort(ports, "--target-group", name, choice));
    v1::LoadBalancer& group = *request.add_load_balancers();
    group.set_target_group_arn(name);
    group.set_container_name(port.container);
    group.set_container_port(port.number);
  }
  for (const auto& [name, choice] : arguments.Pairs("--registry")) {
    v1::ServiceRegistry& registry = *request.add_service_registries();
    registry.set_registry_arn(name);
    if (ports.empty() && choice.empty()) continue;
    ASSIGN_OR_RETURN(const Port port, ChoosePort(ports, "--registry", name, choice));
    registry.set_container_name(port.container);
    registry.set_container_port(port.number);
  }
  return absl::OkStatus();
}

void SetTag(const std::string& key, const std::string& value, Repeated<v1::Tag>& tags) {
  const auto found = std::ranges::find(tags, key, &v1::Tag::key);
  v1::Tag& tag = found == tags.end() ? *tags.Add() : *found;
  tag.set_key(key);
  tag.set_value(value);
}

absl::Status SetTags(const Arguments& arguments, bool daemon, Repeated<v1::Tag>& tags) {
  struct Setting {
    const char* flag;
    const char* tag;
    std::string value;
    bool for_daemons = false;
  };
  const auto seconds = [&](const char* flag) { return absl::StrCat(arguments.Seconds(flag)); };
  const Setting settings[] = {
      {"--deregistration-delay", "berth:deregistration-seconds", seconds("--deregistration-delay")},
      {"--settle-time", "berth:settle-seconds", seconds("--settle-time")},
      {"--health-path", "berth:health-path", arguments.Text("--health-path")},
      {"--ordered", kStrategyTag, "ordered"},
      {"--drain", "berth:drain", arguments.Text("--drain"), true},
      {"--after", "berth:after", absl::StrJoin(arguments.List("--after"), " "), true},
      {"--no-gate", "berth:gate", "false", true},
      {"--overlap", "berth:overlap", "true", true}};
  for (const auto& [key, value] : arguments.Pairs("--tag")) SetTag(key, value, tags);
  for (const Setting& setting : settings) {
    if (!arguments.Has(setting.flag)) continue;
    if (setting.for_daemons && !daemon) {
      return absl::InvalidArgumentError(
          absl::StrCat(setting.flag, " is for daemons; add --daemon"));
    }
    SetTag(setting.tag, setting.value, tags);
  }
  return absl::OkStatus();
}

std::vector<Parameter> DaemonServiceParameters() {
  return {
      {.name = "--daemon",
       .help = "One task on every instance that meets the constraints",
       .excludes = {"--count", "--strategy", "--provider", "--ordered"}},
      {.name = "--drain",
       .value = "WHEN",
       .help = "When a daemon stops on a draining instance; last by default",
       .choices = {"last", "with-tasks", "keep"}},
      {.name = "--after",
       .value = "DAEMON",
       .help = "A daemon that starts before this one, and stops after it",
       .repeated = true},
      {.name = "--no-gate", .help = "Other work need not wait for this daemon on a new instance"},
      {.name = "--overlap", .help = "A daemon's new copy may start while the old one stops"}};
}

std::vector<Parameter> TrafficParameters() {
  return {
      {.name = "--target-group",
       .value = kPortForm,
       .help = "A load balancer's group for the ready tasks",
       .repeated = true},
      {.name = "--registry",
       .value = kPortForm,
       .help = "A DNS name for the ready tasks",
       .repeated = true},
      HealthPathFlag(),
      {.name = "--deregistration-delay",
       .value = "TIME",
       .help = "How long a task runs on after it leaves its target groups and DNS; 15s by default",
       .kind = ValueKind::kDelay},
      {.name = "--settle-time",
       .value = "TIME",
       .help = "How long a task with no health check must run to count as healthy; 40s by default",
       .kind = ValueKind::kDelay},
      {.name = "--grace-period",
       .value = "TIME",
       .help = "How long after a task's start a failing health check or probe is ignored",
       .kind = ValueKind::kDelay}};
}

}  // namespace

Parameter HealthPathFlag() {
  return {.name = "--health-path",
          .value = "PATH",
          .help =
              "A task takes traffic only while an HTTP GET of this path succeeds; by default a "
              "TCP connection is enough"};
}

std::vector<Parameter> DeploymentLimitFlags() {
  return {{.name = "--min-healthy-percent",
           .value = "N",
           .help = "The fewest healthy tasks in a rollout, as a percentage of the count; initially "
                   "100, and 0 for a daemon",
           .kind = ValueKind::kInteger,
           .max = 100},
          {.name = "--max-percent",
           .value = "N",
           .help = "The most tasks in a rollout, as a percentage of the count; initially 200, and "
                   "100 for a daemon",
           .kind = ValueKind::kInteger,
           .min = 100},
          {.name = "--circuit-breaker",
           .value = "MODE",
           .help = "If tasks keep failing, `on` fails the deployment and `rollback` also undoes "
                   "it; initially off",
           .choices = {"off", "on", "rollback"}}};
}

void SetDeploymentLimits(const Arguments& arguments, v1::DeploymentConfiguration& limits) {
  if (arguments.Has("--min-healthy-percent")) {
    limits.set_minimum_healthy_percent(arguments.Integer("--min-healthy-percent"));
  }
  if (arguments.Has("--max-percent"))
    limits.set_maximum_percent(arguments.Integer("--max-percent"));
  if (const std::string mode = arguments.Text("--circuit-breaker"); !mode.empty()) {
    limits.mutable_deployment_circuit_breaker()->set_enable(mode != "off");
    limits.mutable_deployment_circuit_breaker()->set_rollback(mode == "rollback");
  }
}

std::vector<Parameter> ServiceParameters() {
  std::vector<Parameter> parameters{
      {.name = "NAME", .help = "The service's name"},
      {.name = "DEFINITION", .help = "FAMILY, FAMILY:REVISION or an ARN"},
      {.name = "--file",
       .value = "FILE",
       .help = "What `aws ecs create-service --cli-input-json` takes, as JSON or YAML, or - for "
               "standard input",
       .short_name = "-f"},
      {.name = "--count",
       .value = "N",
       .help = "How many replicas; 1 by default",
       .kind = ValueKind::kInteger},
      ProviderFlag(),
      OrderedFlag(),
      ConstraintFlag(),
      StrategyFlag(),
      SubnetFlag(),
      SecurityGroupFlag(),
      NoExecFlag(),
      TagFlag("service")};
  for (const auto& group :
       {DaemonServiceParameters(), DeploymentLimitFlags(), TrafficParameters()}) {
    parameters.insert(parameters.end(), group.begin(), group.end());
  }
  return parameters;
}

absl::StatusOr<v1::CreateServiceRequest> ServiceFrom(const Arguments& arguments,
                                                     ApiClient& client) {
  v1::CreateServiceRequest request;
  if (arguments.Has("--file")) RETURN_IF_ERROR(ReadDocument(arguments.Text("--file"), request));
  if (arguments.Has("NAME")) request.set_service_name(arguments.Text("NAME"));
  if (arguments.Has("DEFINITION")) request.set_task_definition(arguments.Text("DEFINITION"));
  if (request.service_name().empty() || request.task_definition().empty()) {
    return absl::InvalidArgumentError(
        "give NAME and DEFINITION, or a --file that has serviceName and taskDefinition");
  }
  if (arguments.Given("--cluster")) request.set_cluster(arguments.Text("--cluster"));
  if (arguments.Has("--daemon")) request.set_scheduling_strategy("DAEMON");
  const bool daemon = request.scheduling_strategy() == "DAEMON";
  if (arguments.Has("--count")) request.set_desired_count(arguments.Integer("--count"));
  if (!daemon && !request.has_desired_count()) request.set_desired_count(1);
  if (arguments.Has("--grace-period")) {
    request.set_health_check_grace_period_seconds(arguments.Seconds("--grace-period"));
  }
  SetDeploymentLimits(arguments, *request.mutable_deployment_configuration());
  AddPlacement(arguments, request);
  AddNetwork(arguments, request);
  // A file means what it would to ECS, where exec is off unless it is asked for.
  if (arguments.Has("--no-exec") || !arguments.Has("--file"))
    request.set_enable_execute_command(!arguments.Has("--no-exec"));
  RETURN_IF_ERROR(
      AddProviders(arguments, "--provider", *request.mutable_capacity_provider_strategy()));
  if (arguments.Has("--provider")) request.clear_launch_type();
  RETURN_IF_ERROR(SetTags(arguments, daemon, *request.mutable_tags()));
  RETURN_IF_ERROR(AddTraffic(arguments, client, request));
  return request;
}

}  // namespace berth::cli
