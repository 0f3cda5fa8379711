#include "server/modules/recovery/module.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "berth/v1/backup.pb.h"
#include "scheduler/scheduler.h"
#include "server/engine/registry.h"
#include "server/lookup/lookup.h"
#include "server/modules/instances/instance_view.h"
#include "server/modules/recovery/address_conflicts.h"
#include "server/modules/recovery/held_work_handlers.h"
#include "server/modules/recovery/inventory_reconciler.h"
#include "server/modules/recovery/old_copy_detector.h"
#include "server/modules/recovery/restore_controller.h"
#include "server/modules/recovery/revocation_keeper.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth::recovery {
namespace {

absl::StatusOr<TaskId> RequireUnknownTask(const Instance& instance, const std::string& prefix) {
  std::vector<TaskId> found;
  for (const auto& [id, task] : instance.unknown_tasks) {
    if (!prefix.empty() && absl::StartsWith(id.ToString(), prefix)) found.push_back(id);
  }
  if (found.size() == 1) return found.front();
  if (!found.empty()) {
    return InvalidParameter("tasks", Quote(prefix), " matches the ids of ", found.size(),
                            " unknown tasks; give more digits");
  }
  return absl::NotFoundError(absl::StrCat("tasks: ", instance.host_id, " has no unknown task ",
                                          Quote(prefix),
                                          "; `berth instance describe` lists those that it has"));
}

}  // namespace

// Held work stays held. A server that the hosts refuse must hear from them before it schedules, so
// it takes them over and resumes by itself.
absl::Status ResumeScheduling(OldCopyDetector& detector, Call& call,
                              const v1::ResumeSchedulingRequest& /*request*/,
                              v1::ResumeSchedulingResponse& response) {
  const bool takes_over = detector.TakeOverIfOutranked();
  response.set_was_held(call.state.scheduling_paused());
  if (response.was_held() && !takes_over) call.transaction.ResumeScheduling();
  return absl::OkStatus();
}

absl::Status StopUnknownTasks(Call& call, const v1::StopUnknownTasksRequest& request,
                              v1::StopUnknownTasksResponse& response) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, request.cluster()));
  ASSIGN_OR_RETURN(const Instance* instance, RequireInstance(call, *cluster, "containerInstance",
                                                             request.container_instance()));
  if (request.all() != request.tasks().empty()) {
    return InvalidParameter("tasks", "give either the ids of some, or all");
  }
  RETURN_IF_ERROR(CheckCount("tasks", request.tasks_size(), 0, 100));
  absl::btree_set<TaskId> chosen;
  for (const std::string& prefix : request.tasks()) {
    ASSIGN_OR_RETURN(const TaskId id, RequireUnknownTask(*instance, prefix));
    chosen.insert(id);
  }
  call.transaction.UpdateInstance(*instance, [&](Instance& changed) {
    for (auto& [id, task] : changed.unknown_tasks) {
      if (!request.all() && !chosen.contains(id)) continue;
      task.set_stop(true);
      instances::ShowUnknownTask(id, task, *response.add_tasks());
    }
  });
  return absl::OkStatus();
}

void Register(Registry& registry) {
  registry.AddComponent<HostAccounts, Transaction&, agents::AgentHub&>();
  registry.AddComponent<JobAdoption, Transaction&, const Archive&, Scheduler&>();
  registry
      .AddComponent<InventoryReconciler, Transaction&, const Archive&, Scheduler&,
                    agents::AgentHub&, agents::AssignmentSender&, HostAccounts&, JobAdoption&>();
  registry.AddComponent<RestoreController, Transaction&, Scheduler&, const Settings&, HostAccounts&,
                        JobAdoption&>();
  registry
      .AddComponent<OldCopyDetector, Transaction&, const StoreReader&, const CommitLog&,
                    const Settings&, agents::AgentHub&, InventoryReconciler&, RestoreController&>();
  registry.AddComponent<AddressConflicts, Transaction&>();
  registry.AddComponent<RevocationKeeper, Transaction&, Outbox&, SecurityContext&,
                        keys::Authorizer&, joining::HostAuthenticator&, agents::AgentHub&>();
  registry.AddMethod<SettleHeldWork>(rules::kAdministerServer);
  registry.AddMethod<ResumeScheduling>(rules::kAdministerServer);
  registry.AddMethod<StopUnknownTasks>(rules::kAdministerCluster);
}

}  // namespace berth::recovery
