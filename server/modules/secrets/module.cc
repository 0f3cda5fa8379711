#include "server/modules/secrets/module.h"

#include "server/auth/security_context.h"
#include "server/engine/registry.h"
#include "server/modules/secrets/secret_migration.h"
#include "server/modules/secrets/secret_resolver.h"

namespace berth::secrets {

void Register(Registry& registry) {
  registry.AddComponent<SecretStore, Transaction&, SecurityContext&, const Arns&>();
  registry.AddTable<SecretStore>(kSecretTable, &SecretStore::Load);
  registry.AddComponent<SecretMigration, const State&, SecretStore&>();
  registry.AddComponent<SecretResolver, const State&, const SecretStore&, SecretHook*, Outbox&,
                        agents::AssignmentSender&>();
  RegisterOwnCalls(registry);
  RegisterSecretsManager(registry);
  RegisterSsm(registry);
}

}  // namespace berth::secrets
