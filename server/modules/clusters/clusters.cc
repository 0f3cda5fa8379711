#include "base/status.h"
#include "base/text.h"
#include "berth/v1/capacity_provider.pb.h"
#include "model/held_work.h"
#include "model/job_state.h"
#include "model/restore.h"
#include "scheduler/placement/explain/impairment_wording.h"
#include "scheduler/scheduler.h"
#include "server/engine/registry.h"
#include "server/lookup/lookup.h"
#include "server/modules/capacity/cluster_providers.h"
#include "server/modules/clusters/cluster_limit.h"
#include "server/modules/clusters/module.h"
#include "server/modules/services/service_state.h"
#include "server/rpc/caller.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"
#include "server/rpc/page.h"

namespace berth::clusters {
namespace {

constexpr size_t kMaxClusterBytes = size_t{128} * 1024;

struct ClusterParts {
  bool tags = true;
  bool settings = true;
  bool configuration = true;
  bool statistics = false;
};

int32_t LiveServices(const Cluster& cluster) {
  return static_cast<int32_t>(
      std::count_if(cluster.services.begin(), cluster.services.end(), [](const auto& entry) {
        return entry.second->record.status() != store::v1::Service::STATUS_INACTIVE;
      }));
}

void ShowCluster(const Call& call, const Cluster& cluster, ClusterParts parts, v1::Cluster& out) {
  const store::v1::Cluster& record = cluster.record;
  out.set_cluster_arn(call.arns.OfCluster(cluster.name()));
  out.set_cluster_name(cluster.name());
  out.set_status(record.active() ? "ACTIVE" : "INACTIVE");
  out.set_registered_container_instances_count(static_cast<int32_t>(cluster.instances.size()));
  out.set_running_tasks_count(cluster.totals.running_tasks);
  out.set_pending_tasks_count(cluster.totals.provisioning_tasks + cluster.totals.pending_tasks);
  out.set_active_services_count(LiveServices(cluster));
  *out.mutable_capacity_providers() = record.capacity_providers();
  *out.mutable_default_capacity_provider_strategy() = record.default_strategy();
  if (!record.service_connect_namespace().empty()) {
    out.mutable_service_connect_defaults()->set_namespace_(record.service_connect_namespace());
  }
  if (parts.tags) *out.mutable_tags() = record.tags();
  if (parts.configuration && record.has_configuration()) {
    *out.mutable_configuration() = record.configuration();
  }
  if (parts.settings) *out.mutable_settings() = record.settings();
  if (parts.settings && record.settings().empty()) {
    v1::ClusterSetting& setting = *out.add_settings();
    setting.set_name("containerInsights");
    setting.set_value("disabled");
  }
  if (!parts.statistics) return;
  for (const auto& [name, count] : {std::pair("runningEC2TasksCount", out.running_tasks_count()),
                                    std::pair("pendingEC2TasksCount", out.pending_tasks_count())}) {
    v1::KeyValuePair& statistic = *out.add_statistics();
    statistic.set_name(name);
    statistic.set_value(absl::StrCat(count));
  }
}

absl::Status CheckEnforceable(const v1::ClusterConfiguration& configuration) {
  if (configuration.managed_storage_configuration().ByteSizeLong() == 0) return absl::OkStatus();
  return InvalidParameter("configuration.managedStorageConfiguration",
                          "Berth cannot encrypt tasks' storage with a KMS key; leave it out, and "
                          "encrypt the hosts' disks");
}

absl::Status StoreCluster(Call& call, store::v1::Cluster record, v1::Cluster& out) {
  RETURN_IF_ERROR(CheckCount("settings", record.settings_size(), 0, 1));
  if (record.ByteSizeLong() > kMaxClusterBytes) {
    return InvalidParameter("configuration", "the cluster would take more than ",
                            kMaxClusterBytes / 1024, " KiB; shorten its values");
  }
  const std::string name = record.name();
  call.transaction.PutCluster(std::move(record));
  ShowCluster(call, *call.state.FindCluster(name), {}, out);
  return absl::OkStatus();
}

constexpr int kMaxSetAsideNamed = 10;

void SummarizeSetAside(const Cluster& cluster, v1::SummarizeClusterResponse& out) {
  out.set_instances_set_aside(static_cast<int32_t>(cluster.impaired.size()));
  for (const auto& [ordinal, instance] : cluster.impaired) {
    if (out.set_aside_size() == kMaxSetAsideNamed) return;
    v1::SetAsideInstance& named = *out.add_set_aside();
    named.set_host(instance->host_id);
    named.set_reason(CauseOfImpairment(*instance));
  }
}

void SummarizeServices(const Call& call, const Cluster& cluster,
                       v1::SummarizeClusterResponse& out) {
  const ServiceTracker& tracker = call.scheduler.service_tracker();
  for (const auto& [name, service] : cluster.services) {
    if (!service->active()) continue;
    const ServiceTasks& tasks = tracker.Of(*service);
    if (service->daemon())
      out.set_missing_daemons(out.missing_daemons() + services::MissingTasks(tasks));
    const services::ServiceState state = services::StateOf(tasks);
    if (state == services::ServiceState::kFailed) {
      out.set_failed_services(out.failed_services() + 1);
    } else if (state == services::ServiceState::kDeploying) {
      out.set_deploying_services(out.deploying_services() + 1);
    } else if (state == services::ServiceState::kFlapping) {
      out.set_flapping_services(out.flapping_services() + 1);
    } else if (state == services::ServiceState::kDegraded) {
      out.set_degraded_services(out.degraded_services() + 1);
    } else {
      out.set_steady_services(out.steady_services() + 1);
    }
  }
  out.set_replacements_held(cluster.totals.unreachable_tasks > 0 &&
                            cluster.totals.instances_in_outage > 0);
  out.set_draining_instances(static_cast<int32_t>(cluster.draining.size()));
  for (const auto& [ordinal, instance] : cluster.draining) {
    out.set_oldest_drain_seconds(
        std::max(out.oldest_drain_seconds(),
                 absl::ToDoubleSeconds(call.now() - instance->drain->started_at)));
  }
}

}  // namespace

absl::Status CreateCluster(Call& call, const v1::CreateClusterRequest& request,
                           v1::CreateClusterResponse& response) {
  store::v1::Cluster record;
  record.set_name(request.cluster_name().empty() ? std::string(kDefaultCluster)
                                                 : request.cluster_name());
  RETURN_IF_ERROR(CheckName("clusterName", record.name()));
  RETURN_IF_ERROR(CheckTags("tags", request.tags()));
  RETURN_IF_ERROR(capacity::CheckClusterTags(request.tags()));
  RETURN_IF_ERROR(capacity::SetProviders(call, request.capacity_providers(),
                                         request.default_capacity_provider_strategy(), record));
  const Cluster* existing = call.state.FindCluster(record.name());
  if (existing != nullptr && existing->record.active()) {
    ShowCluster(call, *existing, {}, *response.mutable_cluster());
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(CheckRoomForCluster(call.state, "clusterName", record.name()));
  record.set_active(true);
  *record.mutable_tags() = request.tags();
  *record.mutable_settings() = request.settings();
  RETURN_IF_ERROR(CheckEnforceable(request.configuration()));
  if (request.has_configuration()) *record.mutable_configuration() = request.configuration();
  record.set_service_connect_namespace(request.service_connect_defaults().namespace_());
  return StoreCluster(call, std::move(record), *response.mutable_cluster());
}

absl::Status UpdateCluster(Call& call, const v1::UpdateClusterRequest& request,
                           v1::UpdateClusterResponse& response) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, request.cluster()));
  store::v1::Cluster record = cluster->record;
  if (!request.settings().empty()) *record.mutable_settings() = request.settings();
  RETURN_IF_ERROR(CheckEnforceable(request.configuration()));
  if (request.has_configuration()) *record.mutable_configuration() = request.configuration();
  if (request.has_service_connect_defaults()) {
    record.set_service_connect_namespace(request.service_connect_defaults().namespace_());
  }
  return StoreCluster(call, std::move(record), *response.mutable_cluster());
}

absl::Status UpdateClusterSettings(Call& call, const v1::UpdateClusterSettingsRequest& request,
                                   v1::UpdateClusterSettingsResponse& response) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, request.cluster()));
  store::v1::Cluster record = cluster->record;
  *record.mutable_settings() = request.settings();
  return StoreCluster(call, std::move(record), *response.mutable_cluster());
}

absl::Status PutClusterCapacityProviders(Call& call,
                                         const v1::PutClusterCapacityProvidersRequest& request,
                                         v1::PutClusterCapacityProvidersResponse& response) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, request.cluster()));
  store::v1::Cluster record = cluster->record;
  RETURN_IF_ERROR(capacity::SetProviders(call, request.capacity_providers(),
                                         request.default_capacity_provider_strategy(), record));
  return StoreCluster(call, std::move(record), *response.mutable_cluster());
}

absl::Status ChangeClusterCapacityProviders(
    Call& call, const v1::ChangeClusterCapacityProvidersRequest& request,
    v1::ChangeClusterCapacityProvidersResponse& response) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, request.cluster()));
  store::v1::Cluster record = cluster->record;
  RETURN_IF_ERROR(capacity::ChangeProviders(call, request, record));
  return StoreCluster(call, std::move(record), *response.mutable_cluster());
}

absl::Status DeleteCluster(Call& call, const v1::DeleteClusterRequest& request,
                           v1::DeleteClusterResponse& response) {
  if (request.cluster().empty()) return InvalidParameter("cluster", "is empty; name the cluster");
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, request.cluster()));
  const auto in_use = [&](absl::string_view exception, absl::string_view by) {
    return EcsError(absl::StatusCode::kFailedPrecondition, exception,
                    absl::StrCat("cluster: ", cluster->name(), " still has ", by));
  };
  if (const ComputeEnvironment* environment = call.state.jobs().EnvironmentOf(cluster->name())) {
    return in_use("ClientException", "compute environment " +
                                         environment->document().compute_environment_name() +
                                         "; delete that first");
  }
  if (!cluster->instances.empty()) {
    const bool launched = std::ranges::any_of(
        cluster->instances, [](const auto& entry) { return !entry.second->machine.empty(); });
    return in_use("ClusterContainsContainerInstancesException",
                  Counted(std::ssize(cluster->instances), "instance") + "; deregister them first" +
                      (launched ? ", or detach their providers and let them be terminated" : ""));
  }
  if (const int32_t services = LiveServices(*cluster); services > 0) {
    return in_use("ClusterContainsServicesException",
                  Counted(services, "service") + "; delete them first");
  }
  if (!cluster->wanted_tasks.empty() || call.scheduler.admissions().AnyFor(cluster->name())) {
    return in_use("ClusterContainsTasksException", "tasks that wait for room; stop them first");
  }
  store::v1::Cluster record;
  record.set_name(cluster->name());
  return StoreCluster(call, std::move(record), *response.mutable_cluster());
}

absl::Status DescribeClusters(Call& call, const v1::DescribeClustersRequest& request,
                              v1::DescribeClustersResponse& response) {
  RETURN_IF_ERROR(CheckCount("clusters", request.clusters_size(), 0, kMaxNamesPerCall));
  const ClusterParts parts{Includes(request, "TAGS"), Includes(request, "SETTINGS"),
                           Includes(request, "CONFIGURATIONS"), Includes(request, "STATISTICS")};
  std::vector<std::string> names(request.clusters().begin(), request.clusters().end());
  if (names.empty()) names.emplace_back(kDefaultCluster);
  for (const std::string& name : names) {
    if (const Cluster* cluster = FindCluster(call, name)) {
      ShowCluster(call, *cluster, parts, *response.add_clusters());
      continue;
    }
    v1::Failure& failure = *response.add_failures();
    failure.set_arn(SplitArn(name) ? name : call.arns.OfCluster(name));
    failure.set_reason("MISSING");
  }
  return absl::OkStatus();
}

absl::Status ListClusters(Call& call, const v1::ListClustersRequest& request,
                          v1::ListClustersResponse& response) {
  ASSIGN_OR_RETURN(Page page, Page::For("clusters", request));
  const auto& clusters = call.state.clusters();
  for (auto it = clusters.upper_bound(page.after()); it != clusters.end(); ++it) {
    if (!call.caller->CanAccess(it->first)) continue;
    const bool active = it->second->record.active();
    if (!page.Admit(it->first, active)) break;
    if (active) response.add_cluster_arns(call.arns.OfCluster(it->first));
  }
  response.set_next_token(page.NextToken());
  return absl::OkStatus();
}

absl::Status SummarizeCluster(Call& call, const v1::SummarizeClusterRequest& request,
                              v1::SummarizeClusterResponse& response) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, request.cluster()));
  const ClusterTotals& totals = cluster->totals;
  response.set_cluster_name(cluster->name());
  response.set_connected_instances(totals.connected_instances);
  response.set_silent_instances(totals.silent_instances);
  response.set_cordoned_instances(totals.cordoned_instances);
  response.set_drained_instances(totals.drained_instances);
  response.set_disconnected_instances(totals.disconnected_instances);
  response.set_lost_instances(totals.lost_instances);
  response.set_instances_short_of_disk(totals.instances_short_of_disk);
  SummarizeSetAside(*cluster, response);
  response.set_provisioning_tasks(totals.provisioning_tasks);
  response.set_pending_tasks(totals.pending_tasks);
  response.set_running_tasks(totals.running_tasks);
  response.set_stopping_tasks(totals.stopping_tasks);
  response.set_unreachable_tasks(totals.unreachable_tasks);
  response.set_unknown_tasks(totals.unknown_tasks);
  response.set_unaccounted_instances(totals.unaccounted_instances);
  response.set_hold_reason(SchedulingPauseReason(call.state));
  const HeldWork held = HeldWorkOf(call.state, *cluster);
  response.set_held_work(held.jobs + held.tasks);
  if (response.held_work() > 0) response.set_held_work_reason(DoubtAbout(call.state, *cluster));
  for (const Resource resource : kAllResources) {
    const ResourceInfo& info = InfoOf(resource);
    v1::ResourceUse& use = *response.add_resources();
    use.set_name(info.name);
    use.set_registered(static_cast<double>(totals.registered[resource]) / info.scale);
    use.set_used(static_cast<double>(totals.used[resource]) / info.scale);
    use.set_unavailable(static_cast<double>(totals.unavailable[resource]) / info.scale);
  }
  SummarizeServices(call, *cluster, response);
  for (const WaitingGroup& group :
       call.scheduler.placers().For(cluster->name()).SummarizeWaiting(call.now())) {
    v1::WaitingTasks& waiting = *response.add_waiting();
    waiting.set_verdict(std::string(group.verdict));
    waiting.set_cause(std::string(group.cause));
    waiting.set_count(group.tasks);
    waiting.set_oldest_task_id(group.oldest->id.ToString());
    waiting.set_oldest_seconds(absl::ToDoubleSeconds(call.now() - group.oldest->created_at));
  }
  return absl::OkStatus();
}

void Register(Registry& registry) {
  registry.AddMethod<CreateCluster>(rules::kAdministerServer);
  registry.AddMethod<PutClusterCapacityProviders>(rules::kAdministerServer);
  registry.AddMethod<ChangeClusterCapacityProviders>(rules::kAdministerServer);
  registry.AddMethod<UpdateCluster>(rules::kAdministerCluster);
  registry.AddMethod<UpdateClusterSettings>(rules::kAdministerCluster);
  registry.AddMethod<DeleteCluster>(rules::kAdministerCluster);
  registry.AddMethod<DescribeClusters>(rules::kView);
  registry.AddMethod<ListClusters>(rules::kView);
  registry.AddMethod<SummarizeCluster>(rules::kView);
}

}  // namespace berth::clusters
