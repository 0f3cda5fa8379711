#include "server/modules/volumes/module.h"

#include "server/engine/registry.h"
#include "server/modules/volumes/volume_tracker.h"

namespace berth::volumes {

void Register(Registry& registry) {
  registry
      .AddComponent<VolumeTracker, Transaction&, agents::AgentHub&, agents::AssignmentSender&>();
}

}  // namespace berth::volumes
