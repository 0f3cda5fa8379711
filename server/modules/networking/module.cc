#include "server/modules/networking/module.h"

#include "server/engine/registry.h"
#include "server/modules/networking/firewall_sender.h"
#include "server/modules/networking/group_migration.h"

namespace berth::networking {

void Register(Registry& registry) {
  registry.AddComponent<GroupMigration, Transaction&, Random&>();
  registry.AddComponent<Memberships, Transaction&>();
  registry.AddComponent<FirewallSender, Transaction&, agents::AgentHub&, Memberships&>();
  RegisterGroupCalls(registry);
  RegisterRuleCalls(registry);
  RegisterNetworkCalls(registry);
}

}  // namespace berth::networking
