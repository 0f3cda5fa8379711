#include "server/modules/logs/module.h"

#include "server/engine/registry.h"
#include "server/lookup/lookup.h"
#include "server/modules/logs/log_relay.h"

namespace berth::logs {
namespace {

absl::Status ReachesCluster(Call& call, const v1::StreamLogsRequest& request) {
  return CheckReach(call, request.task(), request.cluster());
}

}  // namespace

void Register(Registry& registry) {
  registry.AddComponent<LogRelay, const Call&, agents::AgentHub&, Outbox&>();
  registry.AddStream<v1::StreamLogsRequest, &LogRelay::Handle>(
      rules::kView.WithScope(Checking<ReachesCluster>));
}

}  // namespace berth::logs
