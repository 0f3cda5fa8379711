#include "server/modules/recovery/held_work_handlers.h"

#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "base/text.h"
#include "model/held_work.h"
#include "model/job_transaction.h"
#include "scheduler/jobs/job_controller.h"
#include "scheduler/scheduler.h"
#include "server/lookup/lookup.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"

namespace berth::recovery {
namespace {

using store::v1::Recovery;

constexpr int kMaxChosen = 100;

// A task, a whole job, or one child of an array.
struct Chosen {
  const Task* task = nullptr;
  const Job* job = nullptr;
  std::optional<int32_t> child;
};

int32_t CountHeldIn(const State& state, const Chosen& chosen) {
  if (chosen.task != nullptr) return int32_t{IsHeld(state, *chosen.task)};
  if (chosen.job == nullptr || ClusterHolding(state, *chosen.job) == nullptr) return 0;
  if (!chosen.child) return CountHeld(state, *chosen.job);
  return int32_t{*chosen.child < chosen.job->size() &&
                 chosen.job->StatusOf(*chosen.child) == JobStatus::kPending &&
                 IsHeld(state, *chosen.job, *chosen.child)};
}

absl::StatusOr<Chosen> RequireHeld(const State& state, const std::string& id) {
  Chosen chosen;
  if (const std::optional<TaskId> task = TaskId::Parse(id)) chosen.task = state.FindTask(*task);
  if (const std::optional<JobRef> ref = JobRef::Parse(id); ref && !ref->node) {
    chosen.job = state.jobs().FindJob(ref->id);
    chosen.child = ref->child;
  }
  if (CountHeldIn(state, chosen) > 0) return chosen;
  return absl::NotFoundError(absl::StrCat("ids: ", Quote(id),
                                          " is not the whole id of a held job, child or task; ",
                                          "`berth store status` lists those"));
}

void Release(Call& call, const Chosen& chosen) {
  const uint64_t epoch = call.state.meta().restore().epoch();
  if (chosen.task != nullptr) {
    call.transaction.UpdateTask(*chosen.task, [&](Task& task) { task.released_in = epoch; });
  } else if (chosen.child) {
    call.transaction.jobs().UpdateRun(*chosen.job, *chosen.child,
                                      [&](JobRun& run) { run.set_released_in(epoch); });
    call.scheduler.jobs().ReviewHold(*chosen.job);
  } else {
    call.transaction.jobs().UpdateJob(*chosen.job, [&](Job& job) { job.released_in = epoch; });
  }
}

void Cancel(Call& call, const Chosen& chosen) {
  if (chosen.task != nullptr) {
    return call.transaction.StopTask(*chosen.task, StopCause::ByUser(kHeldWorkCancelled));
  }
  store::v1::JobStop stop;
  stop.set_reason(std::string(kHeldWorkCancelled));
  call.scheduler.jobs().Stop(*chosen.job, chosen.child, stop);
}

absl::Status SettleChosen(Call& call, const v1::SettleHeldWorkRequest& request,
                          v1::SettleHeldWorkResponse& response) {
  std::vector<Chosen> all;
  for (const std::string& id : request.ids()) {
    ASSIGN_OR_RETURN(all.emplace_back(), RequireHeld(call.state, id));
  }
  for (const Chosen& chosen : all) {
    // An earlier id may have named the same work.
    const int32_t count = CountHeldIn(call.state, chosen);
    if (count == 0) continue;
    if (chosen.task != nullptr) {
      response.set_tasks(response.tasks() + count);
    } else {
      response.set_jobs(response.jobs() + count);
    }
    request.cancel() ? Cancel(call, chosen) : Release(call, chosen);
  }
  return absl::OkStatus();
}

absl::Status SettleAll(RestoreController& restore, Call& call,
                       const v1::SettleHeldWorkRequest& request,
                       v1::SettleHeldWorkResponse& response) {
  const Cluster* only = nullptr;
  if (!request.cluster().empty()) {
    ASSIGN_OR_RETURN(only, RequireCluster(call, request.cluster()));
  }
  std::vector<const Cluster*> holding;
  for (const auto& [name, cluster] : call.state.clusters()) {
    if (only != nullptr && only != cluster.get()) continue;
    const HeldWork held = HeldWorkOf(call.state, *cluster);
    response.set_jobs(response.jobs() + held.jobs);
    response.set_tasks(response.tasks() + held.tasks);
    if (cluster->record.recovery().held_through() != 0) holding.push_back(cluster.get());
  }
  for (const Cluster* cluster : holding) {
    restore.Decide(*cluster,
                   request.cancel() ? Recovery::DECISION_CANCEL : Recovery::DECISION_RELEASE);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SettleHeldWork(RestoreController& restore, Call& call,
                            const v1::SettleHeldWorkRequest& request,
                            v1::SettleHeldWorkResponse& response) {
  if (request.all() != request.ids().empty()) {
    return InvalidParameter("ids", "give either the ids of some, or all");
  }
  RETURN_IF_ERROR(CheckCount("ids", request.ids_size(), 0, kMaxChosen));
  if (restore.is_collecting()) {
    return absl::FailedPreconditionError(
        "the hosts' reports are still being collected, and may show that the work has run; try "
        "again when they are in, or after `berth store resume`");
  }
  return request.all() ? SettleAll(restore, call, request, response)
                       : SettleChosen(call, request, response);
}

}  // namespace berth::recovery
