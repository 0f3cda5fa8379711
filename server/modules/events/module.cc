#include "server/modules/events/module.h"

#include "server/engine/registry.h"
#include "server/lookup/lookup.h"
#include "server/modules/events/event_watchers.h"

namespace berth::events {
namespace {

absl::Status ReachesCluster(Call& call, const v1::WatchEventsRequest& request) {
  return CheckReach(call, "", request.cluster());
}

}  // namespace

void Register(Registry& registry) {
  registry.AddComponent<EventWatchers, const Registry&, const Call&, Outbox&>();
  registry.AddStream<v1::WatchEventsRequest, &EventWatchers::Handle>(
      rules::kView.WithScope(Checking<ReachesCluster>));
}

}  // namespace berth::events
