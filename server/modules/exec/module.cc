#include "server/modules/exec/module.h"

#include "base/status.h"
#include "server/engine/registry.h"
#include "server/lookup/lookup.h"
#include "server/modules/definitions/privileges.h"
#include "server/modules/exec/exec_relay.h"

namespace berth::exec {
namespace {

absl::Status ReachesCluster(Call& call, const v1::ExecRequest& request) {
  if (!request.has_start()) return absl::OkStatus();
  return CheckReach(call, request.start().task(), request.start().cluster());
}

// The containers of a task share volumes and namespaces, so a privilege of any of them counts.
absl::Status EntersUnprivileged(Call& call, const v1::ExecRequest& request) {
  if (!request.has_start()) return absl::OkStatus();
  const v1::ExecStart& start = request.start();
  const auto cluster = RequireClusterOf(call, start.task(), start.cluster());
  if (!cluster.ok()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const TaskPtr task, FindTask(call, **cluster, start.task()));
  return task == nullptr ? absl::OkStatus()
                         : definitions::CheckUnprivileged(call, *task->task_template);
}

}  // namespace

void Register(Registry& registry) {
  registry
      .AddComponent<ExecRelay, const Call&, agents::AgentHub&, Outbox&, const SecurityContext&>();
  // The rule is not audited, because the relay audits each session's start and end by itself.
  registry.AddStream<v1::ExecRequest, &ExecRelay::Handle>(
      {.role = AccessRole::kDeployer,
       .scope = Checking<ReachesCluster>,
       .unprivileged = Checking<EntersUnprivileged>},
      {.reports_input_ended = true});
}

}  // namespace berth::exec
