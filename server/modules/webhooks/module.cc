#include "server/modules/webhooks/module.h"

#include "base/status.h"
#include "server/engine/registry.h"
#include "server/modules/webhooks/dispatcher.h"

namespace berth::webhooks {
namespace {

absl::Status ListWebhooks(Dispatcher& dispatcher, Call& /*call*/,
                          const v1::ListWebhooksRequest& /*request*/,
                          v1::ListWebhooksResponse& response) {
  response = dispatcher.List();
  return absl::OkStatus();
}

absl::Status GetWebhookSecret(Dispatcher& dispatcher, Call& /*call*/,
                              const v1::GetWebhookSecretRequest& request,
                              v1::GetWebhookSecretResponse& response) {
  ASSIGN_OR_RETURN(*response.mutable_secret(), dispatcher.SecretOf(request.name()));
  return absl::OkStatus();
}

}  // namespace

void Register(Registry& registry) {
  registry.AddComponent<Dispatcher, const Registry&, const Settings&, Call&, Outbox&,
                        SecurityContext&, Sender*>();
  registry.AddTable<Dispatcher>(kWebhookCursorTable, &Dispatcher::Load);
  registry.AddMethod<ListWebhooks>(rules::kViewServer);
  registry.AddMethod<GetWebhookSecret>(rules::kAdministerServer);
}

}  // namespace berth::webhooks
