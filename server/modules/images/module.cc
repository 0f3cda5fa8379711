#include "server/modules/images/module.h"

#include "server/engine/registry.h"
#include "server/modules/images/image_pinner.h"
#include "server/modules/images/prefetcher.h"

namespace berth::images {

void Register(Registry& registry) {
  registry.AddComponent<ImagePinner, Transaction&, agents::AssignmentSender&>();
  registry.AddComponent<Prefetcher, Transaction&, Scheduler&, agents::AgentHub&,
                        const secrets::SecretStore&>();
}

}  // namespace berth::images
