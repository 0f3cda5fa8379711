// `berth cluster` and `berth status`.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "berth/v1/cluster.pb.h"
#include "cli/client/api_client.h"
#include "cli/commands/commands.h"
#include "cli/flags/common_flags.h"
#include "cli/flags/provider_flags.h"
#include "cli/output/format.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

absl::StatusOr<v1::DescribeClustersResponse> DescribeAllClusters(
    ApiClient& client, const std::vector<std::string>& names) {
  v1::DescribeClustersRequest request;
  for (const char* part : {"TAGS", "SETTINGS", "CONFIGURATIONS"}) request.add_include(part);
  return client.CallForAll<v1::DescribeClustersResponse>(
      request, &v1::DescribeClustersRequest::mutable_clusters, names);
}

CommandResult CreateCluster(const Arguments& arguments) {
  v1::CreateClusterRequest request;
  request.set_cluster_name(arguments.Text("NAME"));
  AddTags(arguments, "--tag", *request.mutable_tags());
  ASSIGN_OR_RETURN(const auto response,
                   ApiClient(arguments).Call<v1::CreateClusterResponse>(request));
  if (!PrintIfJson(arguments, response)) {
    PrintLine("Cluster ", response.cluster().cluster_name(), " is active.");
  }
  return kSuccess;
}

CommandResult ListClusters(const Arguments& arguments) {
  ApiClient client(arguments);
  ASSIGN_OR_RETURN(const auto arns,
                   client.List(v1::ListClustersRequest(), &v1::ListClustersResponse::cluster_arns));
  ASSIGN_OR_RETURN(const auto response, DescribeAllClusters(client, arns));
  if (PrintIfJson(arguments, response)) return kSuccess;
  Table table({"NAME", "INSTANCES", "RUNNING", "PENDING"});
  for (const v1::Cluster& cluster : response.clusters()) {
    table.Add({cluster.cluster_name(), WithCommas(cluster.registered_container_instances_count()),
               WithCommas(cluster.running_tasks_count()),
               WithCommas(cluster.pending_tasks_count())});
  }
  Print(table.Render());
  return kSuccess;
}

CommandResult ShowCluster(const Arguments& arguments) {
  ApiClient client(arguments);
  const std::string name = arguments.Has("NAME") ? arguments.Text("NAME") : client.cluster();
  ASSIGN_OR_RETURN(const auto response,
                   DescribeAllClusters(client, {name.empty() ? "default" : name}));
  if (PrintIfJson(arguments, response)) return ReportFailures(response.failures());
  for (const v1::Cluster& cluster : response.clusters()) {
    Table fields;
    fields.AddField("Cluster", cluster.cluster_name());
    fields.AddField("ARN", cluster.cluster_arn());
    fields.AddField("Status", cluster.status());
    fields.AddField("Instances", WithCommas(cluster.registered_container_instances_count()));
    fields.AddField("Tasks", absl::StrCat(WithCommas(cluster.running_tasks_count()), " running, ",
                                          WithCommas(cluster.pending_tasks_count()), " pending"));
    fields.AddField("Services", WithCommas(cluster.active_services_count()));
    fields.AddField("Providers", absl::StrJoin(cluster.capacity_providers(), ", "));
    fields.AddField("Default strategy",
                    FormatStrategy(cluster.default_capacity_provider_strategy(), cluster.tags()));
    fields.AddField("Tags", FormatTags(cluster.tags()));
    Print(fields.Render());
  }
  return ReportFailures(response.failures());
}

CommandResult DeleteCluster(const Arguments& arguments) {
  // An unset shell variable must not come to mean the default cluster.
  if (arguments.Text("NAME").empty()) return absl::InvalidArgumentError("NAME is empty");
  v1::DeleteClusterRequest request;
  request.set_cluster(arguments.Text("NAME"));
  ASSIGN_OR_RETURN(const auto response,
                   ApiClient(arguments).Call<v1::DeleteClusterResponse>(request));
  if (!PrintIfJson(arguments, response)) {
    PrintLine("Deleted cluster ", response.cluster().cluster_name(), ".");
  }
  return kSuccess;
}

void PrintResources(const Repeated<v1::ResourceUse>& resources) {
  const bool any_unavailable = std::ranges::any_of(
      resources, [](const v1::ResourceUse& use) { return use.unavailable() > 0; });
  // The column of what is unavailable is left out while it would hold only zeros.
  const auto row = [&](std::vector<std::string> cells) {
    if (!any_unavailable) cells.erase(cells.begin() + 3);
    return cells;
  };
  Table table(row({"RESOURCE", "USED", "FREE", "UNAVAILABLE", "TOTAL", "USE"}));
  bool any = false;
  for (const v1::ResourceUse& use : resources) {
    if (use.registered() <= 0) continue;
    any = true;
    const char* unit = use.name() == "CPU" ? " (units)" : use.name() == "MEMORY" ? " (MiB)" : "";
    const double left = use.registered() - use.used() - use.unavailable();
    table.Add(row({use.name() + unit, FormatAmount(use.used()), FormatAmount(std::max(left, 0.0)),
                   FormatAmount(std::max(use.unavailable(), 0.0)), FormatAmount(use.registered()),
                   absl::StrCat(std::lround(100 * use.used() / use.registered()), "%")}));
  }
  if (any) Print("\n" + table.Render());
}

void AddServiceFields(const v1::SummarizeClusterResponse& summary, Table& fields) {
  fields.AddField("Services", FormatCounts({{summary.steady_services(), "steady"},
                                            {summary.deploying_services(), "deploying"},
                                            {summary.degraded_services(), "degraded"},
                                            {summary.flapping_services(), "flapping"},
                                            {summary.failed_services(), "failed"}}));
  if (summary.missing_daemons() > 0) {
    fields.AddField("Daemons", Counted(summary.missing_daemons(), "task") + " missing");
  }
  if (summary.draining_instances() > 0) {
    fields.AddField(
        "Draining",
        absl::StrCat(Counted(summary.draining_instances(), "instance"), ", the longest for ",
                     ShortDuration(absl::Seconds(summary.oldest_drain_seconds()))));
  }
  if (summary.replacements_held()) {
    fields.AddField("Warning",
                    "So many instances are disconnected that their tasks are not being replaced.");
  }
}

void PrintServers(const Repeated<v1::ServerStanding>& servers) {
  if (servers.empty()) return;
  Table table({"SERVER", "ROLE", "COMMIT", "BEHIND", "VERSION"});
  for (const v1::ServerStanding& server : servers) {
    table.Add({server.address(), server.role(), WithCommas(server.commit()),
               WithCommas(server.commits_behind()), server.version()});
  }
  Print("\n" + table.Render());
  if (std::ranges::count(servers, "LEADER", &v1::ServerStanding::role) == 0) {
    PrintLine(
        "\nNo server leads, so nothing can be changed or placed, and no agent is heard. Check "
        "whether etcd is full, with `etcdctl alarm list`.");
  }
}

CommandResult ShowStatus(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const auto summary, ApiClient(arguments).Call<v1::SummarizeClusterResponse>(
                                           v1::SummarizeClusterRequest()));
  if (PrintIfJson(arguments, summary)) return kSuccess;
  Table fields;
  fields.AddField("Cluster", summary.cluster_name());
  const int32_t heard = summary.connected_instances() - summary.silent_instances();
  fields.AddField("Instances", FormatCounts({{heard, "connected"},
                                             {summary.silent_instances(), "silent"},
                                             {summary.disconnected_instances(), "disconnected"},
                                             {summary.lost_instances(), "lost"},
                                             {summary.cordoned_instances(), "cordoned"},
                                             {summary.drained_instances(), "drained"},
                                             {summary.instances_short_of_disk(), "short of disk"},
                                             {summary.instances_set_aside(), "set aside"}}));
  for (const v1::SetAsideInstance& instance : summary.set_aside()) {
    fields.AddField("Set aside", instance.host() + ": " + instance.reason());
  }
  fields.AddField("Tasks", FormatCounts({{summary.running_tasks(), "running"},
                                         {summary.pending_tasks(), "starting"},
                                         {summary.provisioning_tasks(), "waiting"},
                                         {summary.stopping_tasks(), "stopping"},
                                         {summary.unreachable_tasks(), "of these unreachable"}}));
  if (summary.unknown_tasks() > 0) {
    fields.AddField("Unknown",
                    Counted(summary.unknown_tasks(), "task") +
                        " that the server has no record of; `berth instance list` shows where");
  }
  if (summary.unaccounted_instances() > 0) {
    fields.AddField("Not reported", Counted(summary.unaccounted_instances(), "instance") +
                                        " that may be running unknown tasks");
  }
  if (summary.held_work() > 0) {
    fields.AddField("Held", absl::StrCat(WithCommas(summary.held_work()),
                                         " of the jobs and tasks, which may have run since the "
                                         "backup: ",
                                         summary.held_work_reason(), ". See `berth store status`"));
  }
  fields.AddField("Scheduling paused", summary.hold_reason());
  AddServiceFields(summary, fields);
  Print(fields.RenderWrapped());
  PrintServers(summary.servers());
  PrintResources(summary.resources());

  if (!summary.waiting().empty()) {
    Table table({"WAITING", "VERDICT", "CAUSE", "OLDEST", "FOR"});
    for (const v1::WaitingTasks& group : summary.waiting()) {
      table.Add({WithCommas(group.count()), group.verdict(), group.cause(),
                 ShortId(group.oldest_task_id()),
                 ShortDuration(absl::Seconds(group.oldest_seconds()))});
    }
    Print("\n" + table.Render() + "\n");
    PrintLine("`berth explain ", ShortId(summary.waiting(0).oldest_task_id()),
              "` says why that task waits, and what to do.");
  }
  return kSuccess;
}

}  // namespace

Command ClusterCommands() {
  const Parameter name{.name = "NAME", .help = "The cluster's name", .required = true};
  return {
      .name = "cluster",
      .summary = "Create, list and delete clusters",
      .subcommands = {{.name = "create",
                       .summary = "Create a cluster, unless it exists",
                       .parameters = ClientParameters({name, TagFlag("cluster")}),
                       .examples = {"berth cluster create gpu --tag team=ml"},
                       .run = CreateCluster},
                      {.name = "list",
                       .summary = "List the clusters",
                       .parameters = ClientParameters(),
                       .examples = {"berth cluster list"},
                       .run = ListClusters},
                      {.name = "describe",
                       .summary = "Show a cluster",
                       .parameters = ClientParameters(
                           {{.name = "NAME", .help = "The cluster, if --cluster is not given"}}),
                       .examples = {"berth cluster describe gpu"},
                       .run = ShowCluster},
                      {.name = "delete",
                       .summary = "Delete a cluster that has no instances, services or tasks",
                       .parameters = ClientParameters({name}),
                       .examples = {"berth cluster delete gpu"},
                       .run = DeleteCluster}}};
}

Command StatusCommand() {
  return {.name = "status",
          .summary =
              "Summarize a cluster: its instances, tasks, services, free capacity and waiting work",
          .parameters = ClientParameters(),
          .examples = {"berth status", "berth status --cluster gpu --output json"},
          .run = ShowStatus};
}

}  // namespace berth::cli
