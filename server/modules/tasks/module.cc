#include "server/modules/tasks/module.h"

#include "server/config/settings.h"
#include "server/modules/definitions/privileges.h"
#include "server/modules/tasks/client_token.h"

namespace berth::tasks {

void Register(Registry& registry) {
  registry.AddComponent<CallsInFlight>();
  registry.AddArchivedTable(kIdempotencyRecordTable, [](const Settings& settings) {
    return Retention{kIdempotencyRecordLife, settings.archive.history.max_bytes / 4};
  });
  registry.AddMethod<RunTask>(
      rules::kDeploy.WithUnprivileged(Checking<definitions::RunsUnprivileged<v1::RunTaskRequest>>));
  registry.AddMethod<StartTask>(rules::kDeploy.WithUnprivileged(
      Checking<definitions::RunsUnprivileged<v1::StartTaskRequest>>));
  registry.AddMethod<StopTask>(rules::kDeploy);
  registry.AddMethod<StopTasks>(rules::kDeploy);
  registry.AddMethod<UpdateTaskProtection>(rules::kDeploy);
  registry.AddMethod<DescribeTasks>(rules::kView);
  registry.AddMethod<ListTasks>(rules::kView);
  registry.AddMethod<GetTaskProtection>(rules::kView);
}

}  // namespace berth::tasks
