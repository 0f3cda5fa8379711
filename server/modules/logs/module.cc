#include "server/modules/logs/module.h"

#include "server/engine/registry.h"
#include "server/logs/tail_import.h"
#include "server/lookup/lookup.h"
#include "server/modules/logs/log_intake.h"
#include "server/modules/logs/log_queries.h"
#include "server/modules/logs/output_streams.h"

namespace berth::logs {
namespace {

absl::Status ReachesCluster(Call& call, const berth::v1::StreamLogsRequest& request) {
  return CheckReach(call, request.task(), request.cluster());
}

}  // namespace

void Register(Registry& registry) {
  registry.AddComponent<LogGroups, Transaction&, Outbox&, const Settings&, LogService*>();
  registry
      .AddComponent<LogIntake, const Call&, agents::AgentHub&, Outbox&, LogGroups&, LogService*>();
  registry.AddComponent<LogQueries, const LogGroups&, Outbox&, LogService*>();
  registry.AddComponent<OutputStreams, const Call&, Outbox&, LogService*>();
  registry.AddTable<LogGroups>(kLogGroupTable, &LogGroups::Load);
  registry.AddArchivedTable(kLogTailTable, [](const Settings& settings) {
    return Retention{settings.archive.history.max_age, settings.archive.max_tail_bytes};
  });
  RegisterGroupCalls(registry);
  registry.AddMethod<&LogQueries::DescribeLogGroups>(rules::kView);
  registry.AddMethod<&LogQueries::DescribeLogStreams>(rules::kView);
  registry.AddMethod<&LogQueries::GetLogEvents>(rules::kView);
  registry.AddMethod<&LogQueries::FilterLogEvents>(rules::kView);
  registry.AddMethod<&LogQueries::ListLoggedTasks>(rules::kView);
  registry.AddStream<berth::v1::StreamLogsRequest, &OutputStreams::Handle>(
      rules::kView.WithScope(Checking<ReachesCluster>));
}

}  // namespace berth::logs
