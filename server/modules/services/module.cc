#include "server/modules/services/module.h"

#include "base/status.h"
#include "berth/v1/streams.pb.h"
#include "model/event_kinds.h"
#include "model/table.h"
#include "server/lookup/lookup.h"
#include "server/modules/definitions/privileges.h"

namespace berth::services {
namespace {

// Even a change of count or placement puts the service's containers on other hosts, and a rollback
// brings back the last revision that succeeded. So those revisions are checked as well as the new.
absl::Status UpdatesUnprivileged(Call& call, const v1::UpdateServiceRequest& update) {
  const auto service = RequireService(call, update.cluster(), "", update.service());
  if (service.ok() && (*service)->active()) {
    RETURN_IF_ERROR(definitions::CheckUnprivileged(call, *(*service)->task_template->definition));
    if (const Deployment* good = RollbackTarget((*service)->record)) {
      ASSIGN_OR_RETURN(const auto launch, call.state.InternTaskTemplate(good->launch()));
      RETURN_IF_ERROR(definitions::CheckUnprivileged(call, *launch->definition));
    }
  }
  return definitions::RunsUnprivileged(call, update);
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

void Register(Registry& registry) {
  registry.AddMethod<CreateService>(rules::kDeploy.WithUnprivileged(
      Checking<definitions::RunsUnprivileged<v1::CreateServiceRequest>>));
  registry.AddMethod<UpdateService>(rules::kDeploy.WithUnprivileged(Checking<UpdatesUnprivileged>));
  registry.AddMethod<DeleteService>(rules::kDeploy);
  registry.AddMethod<DescribeServices>(rules::kView);
  registry.AddMethod<ListServices>(rules::kView);
  registry.AddMethod<ListServiceDeployments>(rules::kView);
  registry.AddMethod<DescribeServiceDeployments>(rules::kView);
  registry.AddMethod<DescribeServiceRevisions>(rules::kView);
  registry.AddEventKind(
      {kServiceEvent, "ECS Service Action", ShowServiceEvent<&v1::Event::mutable_service>});
  registry.AddEventKind({kDeploymentEvent, "ECS Deployment State Change",
                         ShowServiceEvent<&v1::Event::mutable_deployment>});
}

}  // namespace berth::services
