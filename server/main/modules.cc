#include "server/main/modules.h"

#include <array>

#include "server/modules/account/module.h"
#include "server/modules/agents/module.h"
#include "server/modules/backup/module.h"
#include "server/modules/batch/module.h"
#include "server/modules/capacity/module.h"
#include "server/modules/clusters/module.h"
#include "server/modules/definitions/module.h"
#include "server/modules/discovery/module.h"
#include "server/modules/events/module.h"
#include "server/modules/exec/module.h"
#include "server/modules/explain/module.h"
#include "server/modules/idempotency/module.h"
#include "server/modules/ids/module.h"
#include "server/modules/images/module.h"
#include "server/modules/instances/module.h"
#include "server/modules/joining/module.h"
#include "server/modules/keys/module.h"
#include "server/modules/logs/module.h"
#include "server/modules/networking/module.h"
#include "server/modules/overview/module.h"
#include "server/modules/recovery/module.h"
#include "server/modules/secrets/module.h"
#include "server/modules/services/module.h"
#include "server/modules/tags/module.h"
#include "server/modules/tasks/module.h"
#include "server/modules/usage/module.h"
#include "server/modules/volumes/module.h"
#include "server/modules/webhooks/module.h"

namespace berth {
namespace {

// A module comes after those whose components it takes. Components are created, loaded and run in
// this order, so changing it can change what a seed of the simulator does.
constexpr std::array kModules{
    // clang-format off
    keys::Register,
    definitions::Register,
    joining::Register,
    agents::Register,
    recovery::Register,
    secrets::Register,
    images::Register,
    volumes::Register,
    networking::Register,
    capacity::Register,
    clusters::Register,
    instances::Register,
    idempotency::Register,
    tasks::Register,
    services::Register,
    batch::Register,
    logs::Register,
    exec::Register,
    events::Register,
    webhooks::Register,
    discovery::Register,
    tags::Register,
    explain::Register,
    ids::Register,
    overview::Register,
    usage::Register,
    account::Register,
    backup::Register,
    // clang-format on
};

}  // namespace

const Registry& AllModules() {
  static const Registry& all = *[] {
    auto* registry = new Registry;
    for (const auto add : kModules) add(*registry);
    return registry;
  }();
  return all;
}

}  // namespace berth
