#include "server/modules/logs/module.h"

#include "server/engine/registry.h"
#include "server/lookup/lookup.h"
#include "server/modules/logs/log_relay.h"
#include "server/modules/logs/stored_tails.h"

namespace berth::logs {
namespace {

absl::Status ReachesCluster(Call& call, const v1::StreamLogsRequest& request) {
  return CheckReach(call, request.task(), request.cluster());
}

}  // namespace

void Register(Registry& registry) {
  registry.AddComponent<LogRelay, const Call&, agents::AgentHub&, Outbox&, const Settings&>();
  registry.AddArchivedTable(kLogTailTable, [](const Settings& settings) {
    return Retention{settings.archive.history.max_age, settings.archive.max_tail_bytes};
  });
  registry.AddStream<v1::StreamLogsRequest, &LogRelay::Handle>(
      rules::kView.WithScope(Checking<ReachesCluster>));
}

}  // namespace berth::logs
