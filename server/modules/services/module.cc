#include "server/modules/services/module.h"

#include "base/status.h"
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
}

}  // namespace berth::services
