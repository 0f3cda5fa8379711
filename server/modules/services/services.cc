#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "model/rollback.h"
#include "model/service_event.h"
#include "server/lookup/audience.h"
#include "server/lookup/lookup.h"
#include "server/modules/idempotency/idempotency_record.h"
#include "server/modules/services/module.h"
#include "server/modules/services/service_rules.h"
#include "server/modules/services/service_view.h"
#include "server/modules/tasks/template_rules.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"
#include "server/rpc/page.h"

namespace berth::services {
namespace {

using ServiceRecord = store::v1::Service;

constexpr size_t kMaxServices = 50'000;
constexpr int kMaxServicesPerCall = 100;

absl::Status NotActive(const Service& service) {
  return EcsError(absl::StatusCode::kFailedPrecondition, "ServiceNotActiveException",
                  absl::StrCat("service: ", service.name(), " was deleted; create it again"));
}

absl::Status ApplyLists(const v1::UpdateServiceRequest& update, v1::CreateServiceRequest& service) {
  std::vector<std::string> emptied(update.emptied_lists().begin(), update.emptied_lists().end());
  const auto apply = [&](const std::string& name, const auto& given, auto* list) {
    if (std::erase(emptied, name) > 0 || !given.empty()) *list = given;
  };
  apply("loadBalancers", update.load_balancers(), service.mutable_load_balancers());
  apply("serviceRegistries", update.service_registries(), service.mutable_service_registries());
  apply("placementConstraints", update.placement_constraints(),
        service.mutable_placement_constraints());
  apply("placementStrategy", update.placement_strategy(), service.mutable_placement_strategy());
  apply("capacityProviderStrategy", update.capacity_provider_strategy(),
        service.mutable_capacity_provider_strategy());
  if (!update.capacity_provider_strategy().empty()) service.clear_launch_type();
  if (emptied.empty()) return absl::OkStatus();
  return InvalidParameter("emptiedLists", Quote(emptied.front()),
                          " is not one of the request's lists");
}

void ApplyLimits(const v1::DeploymentConfiguration& given, v1::DeploymentConfiguration& limits) {
  // A merge could turn the flags in these two messages on, but never off.
  if (given.has_deployment_circuit_breaker()) limits.clear_deployment_circuit_breaker();
  if (given.has_alarms()) limits.clear_alarms();
  limits.MergeFrom(given);
}

absl::Status ApplyUpdate(const Call& call, const Cluster& cluster,
                         const v1::UpdateServiceRequest& update,
                         v1::CreateServiceRequest& service) {
  if (!update.task_definition().empty()) {
    ASSIGN_OR_RETURN(
        const Definition* definition,
        RequireDefinition(call, update.task_definition(), Revision::kLatestByDefault, &cluster));
    service.set_task_definition(
        absl::StrCat(definition->document->family(), ":", definition->document->revision()));
  }
  if (update.has_desired_count()) service.set_desired_count(update.desired_count());
  ApplyLimits(update.deployment_configuration(), *service.mutable_deployment_configuration());
  if (update.has_network_configuration())
    *service.mutable_network_configuration() = update.network_configuration();
  if (!update.platform_version().empty()) service.set_platform_version(update.platform_version());
  if (update.has_health_check_grace_period_seconds()) {
    service.set_health_check_grace_period_seconds(update.health_check_grace_period_seconds());
  }
  if (update.has_enable_ecs_managed_tags())
    service.set_enable_ecs_managed_tags(update.enable_ecs_managed_tags());
  if (!update.propagate_tags().empty()) service.set_propagate_tags(update.propagate_tags());
  if (!update.availability_zone_rebalancing().empty()) {
    service.set_availability_zone_rebalancing(update.availability_zone_rebalancing());
  }
  if (update.has_enable_execute_command())
    service.set_enable_execute_command(update.enable_execute_command());
  if (update.has_service_connect_configuration()) {
    *service.mutable_service_connect_configuration() = update.service_connect_configuration();
  }
  if (update.has_health_path()) SetHealthPath(*service.mutable_tags(), update.health_path());
  return ApplyLists(update, service);
}

// Gives the rollout or rollback that is under way, if there is one, its last event.
void ReportAbandonment(Call& call, const Service& service, const std::string& reason) {
  if (service.primary().rollout() != Deployment::ROLLOUT_IN_PROGRESS) return;
  AddServiceEvent(call.transaction, service,
                  {.kind = ServiceEvent::kDeploymentAbandoned, .detail = reason});
}

void OnDeploymentBegun(Call& call, const Service& service) {
  ShareWithService(call.transaction, service.task_template->record);
  AddServiceEvent(call.transaction, service, {ServiceEvent::kDeploymentStarted});
}

// Stores the service's settings, and begins `deployment` if there is one.
void StoreUpdate(Call& call, const Service& service, v1::CreateServiceRequest document,
                 std::optional<Deployment> deployment) {
  if (deployment) ReportAbandonment(call, service, OvertakenReason(deployment->id()));
  call.transaction.UpdateService(service, [&](ServiceRecord& record) {
    *record.mutable_document() = std::move(document);
    if (deployment) BeginDeployment(record, *std::move(deployment), call.now());
  });
  if (deployment) OnDeploymentBegun(call, service);
}

// A new path gets a deployment of its own, so that a wrong one cannot take down running tasks.
bool ChangesHealthPath(const Service& service, const Tags& tags) {
  const auto tag = std::ranges::find(tags, kHealthPathTag, &v1::Tag::key);
  return (tag == tags.end() ? "" : tag->value()) != service.policy.health_path;
}

}  // namespace

absl::Status CreateService(Call& call, const v1::CreateServiceRequest& request,
                           v1::CreateServiceResponse& response) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, request.cluster()));
  ServiceRecord record;
  v1::CreateServiceRequest& document = *record.mutable_document() = request;
  RETURN_IF_ERROR(NormalizeService(*cluster, document));
  record.set_fingerprint(idempotency::FingerprintOf(document));
  const Service* existing = cluster->FindService(request.service_name());
  if (existing != nullptr && existing->active() && !request.client_token().empty() &&
      existing->record.fingerprint() == record.fingerprint()) {
    ShowService(call, *existing, /*with_tags=*/true, *response.mutable_service());
    return absl::OkStatus();
  }
  if (existing != nullptr && existing->record.status() != ServiceRecord::STATUS_INACTIVE) {
    return EcsError(
        absl::StatusCode::kAlreadyExists, "InvalidParameterException",
        absl::StrCat("serviceName: ", existing->name(),
                     existing->active()
                         ? " exists. Creation of service was not idempotent; update it instead"
                         : " is still Draining; try again when its tasks have stopped"));
  }
  if (existing == nullptr && cluster->services.size() >= kMaxServices) {
    return InvalidParameter("serviceName", "the cluster already has ", WithCommas(kMaxServices),
                            " services, which is the limit; delete some first");
  }
  RETURN_IF_ERROR(
      tasks::CheckRoomForTasks(call, cluster->name(), "desiredCount", document.desired_count()));
  v1::CreateServiceRequest revision = SplitOffRevision(document);
  ASSIGN_OR_RETURN(Deployment deployment,
                   MakeDeployment(call, *cluster, document, std::move(revision)));
  record.set_status(ServiceRecord::STATUS_ACTIVE);
  record.set_created_at(absl::ToUnixMicros(call.now()));
  BeginDeployment(record, std::move(deployment), call.now());
  const Service& service = call.transaction.PutService(std::move(record));
  OnDeploymentBegun(call, service);
  ShowService(call, service, /*with_tags=*/true, *response.mutable_service());
  return absl::OkStatus();
}

absl::Status UpdateService(Call& call, const v1::UpdateServiceRequest& request,
                           v1::UpdateServiceResponse& response) {
  ASSIGN_OR_RETURN(const Service* service,
                   RequireService(call, request.cluster(), "service", request.service()));
  if (!service->active()) return NotActive(*service);
  const Cluster& cluster = *call.state.FindCluster(service->cluster());
  v1::CreateServiceRequest document = FullServiceRequest(*service);
  RETURN_IF_ERROR(ApplyUpdate(call, cluster, request, document));
  RETURN_IF_ERROR(NormalizeService(cluster, document));
  RETURN_IF_ERROR(tasks::CheckRoomForTasks(call, cluster.name(), "desiredCount",
                                           document.desired_count() - service->counted_replicas));
  v1::CreateServiceRequest revision = SplitOffRevision(document);
  std::optional<Deployment> deployment;
  if (request.force_new_deployment() || ChangesHealthPath(*service, document.tags()) ||
      revision.SerializeAsString() != service->primary().document().SerializeAsString()) {
    ASSIGN_OR_RETURN(deployment, MakeDeployment(call, cluster, document, std::move(revision)));
  }
  StoreUpdate(call, *service, std::move(document), std::move(deployment));
  ShowService(call, *service, /*with_tags=*/false, *response.mutable_service());
  return absl::OkStatus();
}

absl::Status RetagService(Call& call, const Service& service, const Tags& tags) {
  if (!service.active())
    return InvalidParameter("resourceArn", "service ", service.name(), " was deleted");
  const Cluster& cluster = *call.state.FindCluster(service.cluster());
  v1::CreateServiceRequest document = service.record.document();
  RETURN_IF_ERROR(CheckServiceTags(cluster, document, tags));
  *document.mutable_tags() = tags;
  std::optional<Deployment> deployment;
  if (ChangesHealthPath(service, tags)) {
    ASSIGN_OR_RETURN(deployment,
                     MakeDeployment(call, cluster, document, service.primary().document()));
    // Only the path changes, so the tasks keep their images.
    *deployment->mutable_image_pins() = service.primary().image_pins();
  }
  StoreUpdate(call, service, std::move(document), std::move(deployment));
  return absl::OkStatus();
}

absl::Status DeleteService(Call& call, const v1::DeleteServiceRequest& request,
                           v1::DeleteServiceResponse& response) {
  ASSIGN_OR_RETURN(const Service* service,
                   RequireService(call, request.cluster(), "service", request.service()));
  if (service->active()) {
    const int32_t desired = service->record.document().desired_count();
    if (desired > 0 && !request.force()) {
      return EcsError(absl::StatusCode::kFailedPrecondition, "InvalidParameterException",
                      absl::StrCat("service: ", service->name(),
                                   " cannot be stopped while it is scaled above 0, at ", desired,
                                   "; scale it to 0 first, or use force"));
    }
    const std::string reason = "Its service was deleted.";
    ReportAbandonment(call, *service, reason);
    call.transaction.UpdateService(*service, [&](ServiceRecord& record) {
      record.set_status(ServiceRecord::STATUS_DRAINING);
      AbandonRollouts(record, reason, call.now());
    });
  }
  ShowService(call, *service, /*with_tags=*/false, *response.mutable_service());
  return absl::OkStatus();
}

absl::Status DescribeServices(Call& call, const v1::DescribeServicesRequest& request,
                              v1::DescribeServicesResponse& response) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, request.cluster()));
  RETURN_IF_ERROR(CheckCount("services", request.services_size(), 1, kMaxServicesPerCall));
  for (const std::string& reference : request.services()) {
    if (const Service* service = cluster->FindService(NameIn(reference, "service"))) {
      ShowService(call, *service, Includes(request, "TAGS"), *response.add_services());
    } else {
      SetMissing(call, *cluster, "service", reference, *response.add_failures());
    }
  }
  return absl::OkStatus();
}

absl::Status ListServices(Call& call, const v1::ListServicesRequest& request,
                          v1::ListServicesResponse& response) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, request.cluster()));
  ASSIGN_OR_RETURN(Page page, Page::For("services", request));
  for (auto it = cluster->services.upper_bound(page.after()); it != cluster->services.end(); ++it) {
    const Service& service = *it->second;
    const bool matches =
        service.record.status() != ServiceRecord::STATUS_INACTIVE &&
        PassesFilter(request.launch_type(), service.task_template->record.launch_type()) &&
        PassesFilter(request.scheduling_strategy(),
                     service.record.document().scheduling_strategy());
    if (!page.Admit(it->first, matches)) break;
    if (matches) response.add_service_arns(ArnOf(call, service));
  }
  response.set_next_token(page.NextToken());
  return absl::OkStatus();
}

}  // namespace berth::services
