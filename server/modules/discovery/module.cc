#include "server/modules/discovery/module.h"

#include "server/engine/registry.h"
#include "server/lookup/lookup.h"
#include "server/modules/discovery/endpoint_watchers.h"

namespace berth::discovery {
namespace {

absl::Status ReachesCluster(Call& call, const v1::WatchEndpointsRequest& request) {
  return CheckReach(call, request.service(), request.cluster());
}

}  // namespace

void Register(Registry& registry) {
  registry.AddComponent<EndpointDirectory, Transaction&, Outbox&>();
  registry.AddComponent<EndpointWatchers, const Call&, EndpointDirectory&, Outbox&>();
  registry.AddStream<v1::WatchEndpointsRequest, &EndpointWatchers::Handle>(
      rules::kView.WithScope(Checking<ReachesCluster>));
}

}  // namespace berth::discovery
