#include "server/modules/recovery/recovery_handlers.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text.h"
#include "model/restore.h"
#include "server/lookup/lookup.h"
#include "server/modules/instances/instance_view.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth {
namespace {

absl::StatusOr<TaskId> RequireUnknownTask(const Instance& instance, const std::string& prefix) {
  std::vector<TaskId> found;
  for (const auto& [id, task] : instance.unknown_tasks) {
    if (!prefix.empty() && absl::StartsWith(id.ToString(), prefix)) found.push_back(id);
  }
  if (found.size() == 1) return found.front();
  if (!found.empty()) {
    return InvalidParameter("tasks", Quote(prefix), " begins the ids of ", found.size(),
                            " unknown tasks; give more digits");
  }
  return absl::NotFoundError(absl::StrCat("tasks: ", instance.host_id, " has no unknown task ",
                                          Quote(prefix),
                                          "; `berth instance describe` lists those that it has"));
}

}  // namespace

absl::Status ConfirmBackup(Call& call, const v1::ConfirmBackupRequest& request,
                           v1::ConfirmBackupResponse& /*response*/) {
  const absl::Time taken_at = absl::FromUnixSeconds(request.taken_at().seconds());
  if (!HasHappened(taken_at) || request.taken_at().seconds() < 0 || taken_at > call.now()) {
    return InvalidParameter("takenAt", request.taken_at().seconds(),
                            " is not in the past; give the time in the backup's header");
  }
  call.transaction.NoteBackup(taken_at);
  return absl::OkStatus();
}

absl::Status DescribeStore(Call& call, const v1::DescribeStoreRequest& /*request*/,
                           v1::DescribeStoreResponse& response) {
  const store::v1::Meta& meta = call.state.meta();
  response.set_store_id(meta.store_id());
  response.set_epoch(meta.epoch());
  if (meta.last_backup_at() != 0) {
    SetTime(absl::FromUnixMicros(meta.last_backup_at()), *response.mutable_last_backup_at());
  }
  if (meta.has_restore()) {
    SetTime(absl::FromUnixMicros(meta.restore().at()), *response.mutable_restored_at());
    SetTime(absl::FromUnixMicros(meta.restore().backup_at()),
            *response.mutable_restored_backup_at());
  }
  response.set_hold_reason(SchedulingPauseReason(call.state));
  for (const auto& [name, cluster] : call.state.clusters()) {
    response.set_unknown_tasks(response.unknown_tasks() + cluster->totals.unknown_tasks);
    response.set_unaccounted_instances(response.unaccounted_instances() +
                                       cluster->totals.unaccounted_instances);
  }
  return absl::OkStatus();
}

absl::Status ResumeScheduling(Call& call, const v1::ResumeSchedulingRequest& /*request*/,
                              v1::ResumeSchedulingResponse& response) {
  response.set_was_held(call.state.scheduling_paused());
  if (response.was_held()) call.transaction.ResumeScheduling();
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
      ShowUnknownTask(id, task, *response.add_tasks());
    }
  });
  return absl::OkStatus();
}

void ShowUnknownTask(TaskId id, const UnknownTask& task, v1::UnknownTask& out) {
  out.set_task_id(id.ToString());
  if (!task.family().empty()) {
    out.set_task_definition(absl::StrCat(task.family(), ":", task.revision()));
  }
  out.set_cpu(task.reservation().cpu());
  out.set_memory_mib(task.reservation().memory_mib());
  for (const store::v1::GpuGrant& grant : task.gpus()) out.add_gpu_ids(grant.gpu_id());
  for (const HostPort port : task.reservation().ports()) out.add_ports(PortName(port));
  if (task.address() != 0) out.set_address(FormatIpv4(task.address()));
  out.set_job_id(task.job());
  if (task.started_at() != 0) {
    SetTime(absl::FromUnixMicros(task.started_at()), *out.mutable_started_at());
  }
  out.set_stopping(task.stop());
}

}  // namespace berth
