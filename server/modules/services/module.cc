#include "server/modules/services/module.h"

#include "base/status.h"
#include "berth/v1/streams.pb.h"
#include "model/event_kinds.h"
#include "model/rollback.h"
#include "model/table.h"
#include "server/lookup/lookup.h"
#include "server/modules/definitions/privileges.h"

namespace berth::services {
namespace {

absl::Status CheckUnprivilegedTasks(const Call& call, const Deployment* deployment) {
  if (deployment == nullptr) return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto launch, call.state.InternTaskTemplate(deployment->launch()));
  return definitions::CheckUnprivileged(call, *launch);
}

// Even a change of count or placement puts the service's containers on other hosts.
absl::Status UpdatesUnprivileged(Call& call, const v1::UpdateServiceRequest& update) {
  const auto service = RequireService(call, update.cluster(), "", update.service());
  if (!service.ok()) return absl::OkStatus();
  RETURN_IF_ERROR(CheckMayRedeploy(call, **service));
  return definitions::CheckUnprivileged(call, update.task_definition(),
                                        call.state.FindCluster((*service)->cluster()));
}

absl::Status RollsBackUnprivileged(Call& call, const v1::StopServiceDeploymentRequest& stop) {
  const Service* service = FindDeployment(call, "", stop.service_deployment_arn()).first;
  if (service == nullptr || stop.stop_type() == "ABORT") return absl::OkStatus();
  return CheckUnprivilegedTasks(call, PreviousGoodDeployment(*service));
}

// `kDetail` is the member of v1::Event that returns the detail to fill in.
template <auto kDetail>
absl::Status ShowServiceEvent(const Call& call, const std::string& cluster,
                              absl::string_view record, v1::Event& out) {
  auto& detail = *(out.*kDetail)();
  RETURN_IF_ERROR(ParseRecord(record, detail));
  detail.set_service_arn(call.arns.Of("service", cluster, detail.service_arn()));
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckMayRedeploy(const Call& call, const Service& service) {
  if (!service.active()) return absl::OkStatus();
  RETURN_IF_ERROR(CheckUnprivilegedTasks(call, &service.primary()));
  return CheckUnprivilegedTasks(call, RollbackTarget(service.record));
}

void Register(Registry& registry) {
  registry.AddMethod<CreateService>(rules::kDeploy.WithUnprivileged(
      Checking<definitions::RunsUnprivileged<v1::CreateServiceRequest>>));
  registry.AddMethod<UpdateService>(rules::kDeploy.WithUnprivileged(Checking<UpdatesUnprivileged>));
  registry.AddMethod<DeleteService>(rules::kDeploy);
  registry.AddMethod<DescribeServices>(rules::kView);
  registry.AddMethod<ListServices>(rules::kView);
  registry.AddMethod<ListServiceDeployments>(rules::kView);
  registry.AddMethod<DescribeServiceDeployments>(rules::kView);
  registry.AddMethod<StopServiceDeployment>(
      rules::kDeploy.WithUnprivileged(Checking<RollsBackUnprivileged>));
  registry.AddMethod<DescribeServiceRevisions>(rules::kView);
  registry.AddEventKind(
      {kServiceEvent, "ECS Service Action", ShowServiceEvent<&v1::Event::mutable_service>});
  registry.AddEventKind({kDeploymentEvent, "ECS Deployment State Change",
                         ShowServiceEvent<&v1::Event::mutable_deployment>});
}

}  // namespace berth::services
