// `berth webhook`.

#include "absl/time/time.h"
#include "base/text.h"
#include "berth/v1/webhook.pb.h"
#include "cli/client/api_client.h"
#include "cli/commands/commands.h"
#include "cli/flags/common_flags.h"
#include "cli/output/format.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

CommandResult ListWebhooks(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const auto all,
                   ApiClient(arguments).Call<v1::ListWebhooksResponse>(v1::ListWebhooksRequest()));
  if (PrintIfJson(arguments, all)) return kSuccess;
  Table table({"NAME", "FORMAT", "DELIVERED", "DROPPED", "PENDING", "OLDEST", "FAILURE"});
  for (const v1::Webhook& webhook : all.webhooks()) {
    const bool waits = webhook.pending_events() > 0;
    table.Add({webhook.name(), webhook.format(), WithCommas(webhook.delivered_events()),
               WithCommas(webhook.abandoned_events() + webhook.expired_events()),
               WithCommas(webhook.pending_events()),
               waits ? ShortDuration(absl::Seconds(webhook.oldest_event_seconds())) : "",
               webhook.failure()});
  }
  Print(table.Render());
  return kSuccess;
}

CommandResult ShowWebhookSecret(const Arguments& arguments) {
  v1::GetWebhookSecretRequest request;
  request.set_name(arguments.Text("NAME"));
  ASSIGN_OR_RETURN(const auto response,
                   ApiClient(arguments).Call<v1::GetWebhookSecretResponse>(request));
  if (!PrintIfJson(arguments, response)) PrintLine(response.secret());
  return kSuccess;
}

}  // namespace

Command WebhookCommands() {
  return {.name = "webhook",
          .summary = "Inspect the webhooks to which the server posts events",
          .details = "Webhooks are declared in the server's config.",
          .subcommands = {
              {.name = "list",
               .summary = "List the webhooks, with how their deliveries fare",
               .details = "The counts are those since the server started, or became the leader.",
               .parameters = ClientParameters(),
               .examples = {"berth webhook list"},
               .run = ListWebhooks},
              {.name = "secret",
               .summary = "Show the secret with which a receiver can verify its requests",
               .parameters = ClientParameters(
                   {{.name = "NAME", .help = "The webhook's name", .required = true}}),
               .examples = {"berth webhook secret pager"},
               .run = ShowWebhookSecret}}};
}

}  // namespace berth::cli
