// `berth service`.

#include <span>
#include <string>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "berth/v1/service_deployment.pb.h"
#include "cli/client/api_client.h"
#include "cli/client/resources.h"
#include "cli/commands/commands.h"
#include "cli/flags/common_flags.h"
#include "cli/flags/placement_flags.h"
#include "cli/flags/provider_flags.h"
#include "cli/flags/service_flags.h"
#include "cli/output/format.h"
#include "cli/output/terminal.h"
#include "cli/wait/deployment_wait.h"

namespace berth::cli {
namespace {

// Prints the reply to a call that began a deployment or, with --wait, follows the deployment.
template <typename Response>
CommandResult ReportDeployment(const Arguments& arguments, ApiClient& client,
                               const Response& response, absl::string_view what) {
  const v1::Service& service = response.service();
  const std::string line =
      absl::StrCat(what, " service ", service.service_name(), " in cluster ",
                   NameFromArn(service.cluster_arn()), ": ", NameFromArn(service.task_definition()),
                   service.deployments().empty() ? "" : ", as " + service.deployments(0).id(), ".");
  if (arguments.Has("--wait")) {
    PrintNote(line);
    return WaitForDeployment(arguments, client, service);
  }
  if (!PrintIfJson(arguments, response)) PrintLine(line);
  return kSuccess;
}

CommandResult CreateService(const Arguments& arguments) {
  ApiClient client(arguments);
  ASSIGN_OR_RETURN(const auto request, ServiceFrom(arguments, client));
  ASSIGN_OR_RETURN(const auto response, client.Call<v1::CreateServiceResponse>(request));
  return ReportDeployment(arguments, client, response, "Created");
}

absl::Status TagStrategy(ApiClient& client, const std::string& service, bool ordered) {
  v1::TagResourceRequest request;
  ASSIGN_OR_RETURN(*request.mutable_resource_arn(), ResolveService(client, service));
  v1::Tag& tag = *request.add_tags();
  tag.set_key(kStrategyTag);
  tag.set_value(ordered ? "ordered" : "weighted");
  return client.Call<v1::TagResourceResponse>(request).status();
}

// UpdateService replaces the whole network configuration, so the subnets are read first.
absl::Status ReplaceSecurityGroups(ApiClient& client, const std::vector<std::string>& groups,
                                   v1::UpdateServiceRequest& request) {
  v1::DescribeServicesRequest describe;
  describe.add_services(request.service());
  ASSIGN_OR_RETURN(const auto found, client.Call<v1::DescribeServicesResponse>(describe));
  v1::NetworkConfiguration& network = *request.mutable_network_configuration();
  if (!found.services().empty()) network = found.services(0).network_configuration();
  network.mutable_awsvpc_configuration()->mutable_security_groups()->Assign(groups.begin(),
                                                                            groups.end());
  return absl::OkStatus();
}

CommandResult Deploy(const Arguments& arguments) {
  // An unset shell variable must not come to mean the old revision.
  if (arguments.Has("DEFINITION") && arguments.Text("DEFINITION").empty()) {
    return absl::InvalidArgumentError("DEFINITION is empty");
  }
  ApiClient client(arguments);
  client.AdoptClusterOf(arguments.Text("SERVICE"));
  v1::UpdateServiceRequest request;
  request.set_service(arguments.Text("SERVICE"));
  request.set_task_definition(arguments.Text("DEFINITION"));
  request.set_force_new_deployment(true);
  if (arguments.Has("--health-path")) request.set_health_path(arguments.Text("--health-path"));
  SetDeploymentLimits(arguments, *request.mutable_deployment_configuration());
  RETURN_IF_ERROR(
      AddProviders(arguments, "--provider", *request.mutable_capacity_provider_strategy()));
  if (arguments.Has("--ordered") || request.capacity_provider_strategy_size() > 1) {
    RETURN_IF_ERROR(TagStrategy(client, request.service(), arguments.Has("--ordered")));
  }
  if (arguments.Has("--security-group"))
    RETURN_IF_ERROR(ReplaceSecurityGroups(client, arguments.List("--security-group"), request));
  ASSIGN_OR_RETURN(const auto response, client.Call<v1::UpdateServiceResponse>(request));
  return ReportDeployment(arguments, client, response, "Deploying");
}

absl::StatusOr<v1::Service> FetchActiveService(ApiClient& client, const std::string& name) {
  ASSIGN_OR_RETURN(const std::string arn, ResolveService(client, name));
  ASSIGN_OR_RETURN(const auto response, DescribeServices(client, std::span(&arn, 1)));
  if (response.services().empty() || response.services(0).status() != "ACTIVE")
    return absl::FailedPreconditionError(absl::StrCat("service ", Quote(name), " was deleted"));
  return response.services(0);
}

CommandResult RollBackService(const Arguments& arguments) {
  ApiClient client(arguments);
  client.AdoptClusterOf(arguments.Text("SERVICE"));
  ASSIGN_OR_RETURN(const v1::Service before, FetchActiveService(client, arguments.Text("SERVICE")));
  v1::StopServiceDeploymentRequest request;
  request.set_service_deployment_arn(before.deployments(0).service_deployment_arn());
  request.set_stop_type("ROLLBACK");
  request.set_even_if_completed(true);
  ASSIGN_OR_RETURN(const auto response, client.Call<v1::StopServiceDeploymentResponse>(request));
  ASSIGN_OR_RETURN(const v1::Service after, FetchActiveService(client, before.service_arn()));
  const std::string line =
      absl::StrCat("Rolling service ", after.service_name(), " back to ",
                   NameFromArn(after.task_definition()), ", as ", after.deployments(0).id(), ".");
  if (arguments.Has("--wait")) {
    PrintNote(line);
    return WaitForRollback(arguments, client, after, response.service_deployment_arn());
  }
  if (!PrintIfJson(arguments, response)) PrintLine(line);
  return kSuccess;
}

CommandResult SetServiceExec(const Arguments& arguments) {
  v1::UpdateServiceRequest request;
  request.set_service(arguments.Text("SERVICE"));
  request.set_enable_execute_command(arguments.Text("STATE") == "on");
  ApiClient client(arguments);
  client.AdoptClusterOf(request.service());
  ASSIGN_OR_RETURN(const auto response, client.Call<v1::UpdateServiceResponse>(request));
  if (!PrintIfJson(arguments, response)) {
    PrintLine("Exec is ", arguments.Text("STATE"), " for the tasks of ",
              response.service().service_name(), ".");
  }
  return kSuccess;
}

CommandResult ScaleService(const Arguments& arguments) {
  ApiClient client(arguments);
  client.AdoptClusterOf(arguments.Text("SERVICE"));
  v1::UpdateServiceRequest request;
  request.set_service(arguments.Text("SERVICE"));
  request.set_desired_count(arguments.Integer("COUNT"));
  ASSIGN_OR_RETURN(const auto response, client.Call<v1::UpdateServiceResponse>(request));
  if (!PrintIfJson(arguments, response)) {
    PrintLine("Scaling service ", response.service().service_name(), " to ",
              Counted(response.service().desired_count(), "task"), ".");
  }
  return kSuccess;
}

CommandResult DeleteService(const Arguments& arguments) {
  ApiClient client(arguments);
  client.AdoptClusterOf(arguments.Text("SERVICE"));
  v1::DeleteServiceRequest request;
  request.set_service(arguments.Text("SERVICE"));
  request.set_force(arguments.Has("--force"));
  ASSIGN_OR_RETURN(const auto response, client.Call<v1::DeleteServiceResponse>(request));
  if (!PrintIfJson(arguments, response)) {
    PrintLine("Deleting service ", response.service().service_name(), ".");
  }
  return kSuccess;
}

CommandResult ListServices(const Arguments& arguments) {
  ApiClient client(arguments);
  ASSIGN_OR_RETURN(const auto arns,
                   client.List(v1::ListServicesRequest(), &v1::ListServicesResponse::service_arns));
  ASSIGN_OR_RETURN(const auto response, DescribeServices(client, arns));
  if (PrintIfJson(arguments, response)) return kSuccess;
  Table table({"NAME", "TYPE", "STATUS", "DEFINITION", "DESIRED", "RUNNING", "PENDING", "AGE"});
  for (const v1::Service& service : response.services()) {
    table.Add({service.service_name(), service.scheduling_strategy(), DisplayState(service),
               NameFromArn(service.task_definition()), WithCommas(service.desired_count()),
               WithCommas(service.running_count()), WithCommas(service.pending_count()),
               Age(service.created_at())});
  }
  Print(table.Render());
  return kSuccess;
}

std::string LimitsOf(const v1::DeploymentConfiguration& limits) {
  const v1::DeploymentCircuitBreaker& breaker = limits.deployment_circuit_breaker();
  return absl::StrCat("at least ", limits.minimum_healthy_percent(), "% healthy, at most ",
                      limits.maximum_percent(), "%; circuit breaker ",
                      breaker.enable() ? "on" : "off",
                      breaker.enable() && breaker.rollback() ? ", with rollback" : "");
}

std::string WithPort(const std::string& name, const std::string& container, int32_t port) {
  if (port == 0) return name;
  return absl::StrCat(name, " (", container.empty() ? "port " : container + ":", port, ")");
}

std::string RenderServiceFields(const v1::Service& service) {
  Table fields;
  fields.AddField("Service", service.service_name());
  fields.AddField("ARN", service.service_arn());
  fields.AddField("Type", service.scheduling_strategy());
  fields.AddField("Status", DisplayState(service));
  fields.AddField("Definition", NameFromArn(service.task_definition()));
  fields.AddField("Tasks", absl::StrCat(WithCommas(service.desired_count()), " desired, ",
                                        WithCommas(service.running_count()), " running, ",
                                        WithCommas(service.pending_count()), " pending"));
  if (!service.state().empty() && service.ready_count() < service.running_count()) {
    fields.AddField(
        "Not ready",
        absl::StrCat(Counted(service.running_count() - service.ready_count(), "running task"),
                     "; see `berth explain ", service.service_name(), "`"));
  }
  fields.AddField("Providers",
                  FormatStrategy(service.capacity_provider_strategy(), service.tags()));
  fields.AddField("Limits", LimitsOf(service.deployment_configuration()));
  for (const v1::PlacementConstraint& constraint : service.placement_constraints()) {
    fields.AddField("Constraint",
                    constraint.expression().empty() ? constraint.type() : constraint.expression());
  }
  for (const v1::PlacementStrategy& strategy : service.placement_strategy()) {
    fields.AddField("Strategy",
                    strategy.type() + (strategy.field().empty() ? "" : ":" + strategy.field()));
  }
  fields.AddField(
      "Subnets",
      absl::StrJoin(service.network_configuration().awsvpc_configuration().subnets(), ", "));
  for (const v1::LoadBalancer& group : service.load_balancers()) {
    const std::string& name =
        group.target_group_arn().empty() ? group.load_balancer_name() : group.target_group_arn();
    fields.AddField("Target group", WithPort(name, group.container_name(), group.container_port()));
  }
  for (const v1::ServiceRegistry& registry : service.service_registries()) {
    fields.AddField("Registry",
                    WithPort(registry.registry_arn(), registry.container_name(),
                             registry.has_port() ? registry.port() : registry.container_port()));
  }
  fields.AddField("Created", LocalTime(service.created_at()));
  fields.AddField("Tags", FormatTags(service.tags()));
  return fields.RenderWrapped();
}

std::string RenderService(const v1::Service& service, int most_events) {
  std::string text = RenderServiceFields(service);
  Table deployments({"DEPLOYMENT", "STATUS", "ROLLOUT", "DEFINITION", "DESIRED", "RUNNING",
                     "PENDING", "FAILED", "AGE"});
  for (const v1::Deployment& one : service.deployments()) {
    deployments.Add({one.id(), one.status(), one.rollout_state(),
                     NameFromArn(one.task_definition()), WithCommas(one.desired_count()),
                     WithCommas(one.running_count()), WithCommas(one.pending_count()),
                     WithCommas(one.failed_tasks()), Age(one.created_at())});
  }
  if (!service.deployments().empty()) text += "\n" + deployments.Render();
  Table events;
  for (int i = std::min(service.events_size(), most_events) - 1; i >= 0; --i) {
    events.Add({LocalTime(service.events(i).created_at()), service.events(i).message()});
  }
  return events.empty() ? text : text + "\n" + events.RenderWrapped();
}

CommandResult ShowService(const Arguments& arguments) {
  ApiClient client(arguments);
  ASSIGN_OR_RETURN(const auto response, DescribeServices(client, arguments.List("SERVICE")));
  if (!PrintIfJson(arguments, response)) {
    Print(absl::StrJoin(response.services(), "\n", [&](std::string* out, const v1::Service& one) {
      *out += RenderService(one, arguments.Integer("--events"));
    }));
  }
  return ReportFailures(response.failures());
}

Parameter ServiceOperand() {
  return {.name = "SERVICE", .help = "A service's name or ARN", .required = true};
}

Parameter WaitFlag() {
  return {.name = "--wait",
          .help = "Show progress and what blocks it, and fail if the deployment does"};
}

Command CreateServiceCommand() {
  std::vector<Parameter> parameters = ServiceParameters();
  parameters.push_back(WaitFlag());
  return {.name = "create",
          .summary = "Create a service: a number of replicas, or a daemon on each instance",
          .details =
              "Arguments and options replace the values in --file, and add to its lists. A "
              "PORT is one of the definition's container ports, or CONTAINER:PORT, and can be "
              "left out if there is only one.",
          .parameters = ClientParameters(std::move(parameters)),
          .examples = {"berth service create web web:3 --count 4 --target-group shop --wait",
                       "berth service create logs fluent-bit --daemon --drain keep",
                       "berth service create --file web-service.json"},
          .run = CreateService};
}

Command DeployCommand() {
  std::vector<Parameter> parameters = DeploymentLimitFlags();
  parameters.insert(parameters.begin(),
                    {ServiceOperand(),
                     {.name = "DEFINITION",
                      .help = "FAMILY for its latest revision, FAMILY:REVISION or an ARN; by "
                              "default the revision that it has"},
                     WaitFlag(),
                     ProviderFlag(),
                     OrderedFlag(),
                     HealthPathFlag(),
                     SecurityGroupFlag()});
  return {.name = "deploy",
          .summary = "Roll out a revision, or replace a service's tasks with new ones",
          .details =
              "It always begins a new deployment, and the service keeps any limits, providers, "
              "security groups and health path that are given. An empty PATH removes the health "
              "path. With --wait it "
              "exits with 0 only if this particular deployment completes, and "
              "with 1 if it fails, is rolled back or is overtaken by another. Ctrl-C ends the "
              "wait, and not the deployment.",
          .parameters = ClientParameters(std::move(parameters)),
          .examples = {"berth service deploy web web:4 --circuit-breaker rollback --wait",
                       "berth service deploy web"},
          .run = Deploy};
}

Command RollbackCommand() {
  return {
      .name = "rollback",
      .summary = "Return a service to the revision that it ran before",
      .details =
          "It stops the current deployment, whether that is under way, has failed or has "
          "completed, "
          "and brings back the last one that succeeded before it, with the same image digests. "
          "Running it again afterwards goes further back. With --wait it exits with 0 only if the "
          "rollback completes.",
      .parameters = ClientParameters({ServiceOperand(), WaitFlag()}),
      .examples = {"berth service rollback web --wait"},
      .run = RollBackService};
}

}  // namespace

Command ServiceCommands() {
  Parameter services = ServiceOperand();
  services.repeated = true;
  return {
      .name = "service",
      .summary = "Keep tasks running, and roll out new revisions",
      .subcommands = {
          CreateServiceCommand(),
          {.name = "list",
           .summary = "List the services",
           .parameters = ClientParameters(),
           .examples = {"berth service list"},
           .run = ListServices},
          {.name = "describe",
           .summary = "Show services, with their deployments and latest events",
           .parameters = ClientParameters({services,
                                           {.name = "--events",
                                            .value = "N",
                                            .help = "The most events to show",
                                            .kind = ValueKind::kInteger,
                                            .default_value = "10"}}),
           .examples = {"berth service describe web"},
           .run = ShowService},
          {.name = "scale",
           .summary = "Change the number of replicas",
           .parameters = ClientParameters({ServiceOperand(),
                                           {.name = "COUNT",
                                            .help = "How many",
                                            .kind = ValueKind::kInteger,
                                            .required = true}}),
           .examples = {"berth service scale web 8"},
           .run = ScaleService},
          DeployCommand(),
          RollbackCommand(),
          {.name = "set-exec",
           .summary = "Allow or forbid `berth exec` in a service's tasks, without replacing them",
           .parameters = ClientParameters({ServiceOperand(),
                                           {.name = "STATE",
                                            .help = "Its enableExecuteCommand",
                                            .choices = {"on", "off"},
                                            .required = true}}),
           .examples = {"berth service set-exec web on"},
           .run = SetServiceExec},
          {.name = "delete",
           .summary = "Delete a service, and stop its tasks",
           .parameters = ClientParameters(
               {ServiceOperand(), {.name = "--force", .help = "Even if it is not scaled to 0"}}),
           .examples = {"berth service delete web --force"},
           .run = DeleteService}}};
}

}  // namespace berth::cli
