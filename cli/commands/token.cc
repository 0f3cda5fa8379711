// `berth token`.

#include "absl/strings/str_split.h"
#include "berth/v1/join_token.pb.h"
#include "cli/client/api_client.h"
#include "cli/commands/commands.h"
#include "cli/flags/common_flags.h"
#include "cli/output/format.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

std::string Expiry(const v1::JoinToken& token) {
  return token.has_expires_at() ? LocalTime(token.expires_at()) : "never";
}

// Only the token goes to standard output, so that a script can capture it.
CommandResult CreateToken(const Arguments& arguments) {
  v1::CreateJoinTokenRequest request;
  if (arguments.Has("--expires")) request.set_lifetime_seconds(arguments.Seconds("--expires"));
  request.set_max_uses(arguments.Integer("--uses"));
  request.set_group(arguments.Text("--group"));
  request.set_description(arguments.Text("--description"));
  request.set_adopts(arguments.Has("--adopt"));
  ApiClient client(arguments);
  ASSIGN_OR_RETURN(const auto response, client.Call<v1::CreateJoinTokenResponse>(request));
  if (PrintIfJson(arguments, response)) return kSuccess;
  const v1::JoinToken& token = response.join_token();
  PrintLine(response.token());
  PrintNote("");
  PrintNote("Token ", token.id(), " is shown only now, and lasts until ",
            token.has_expires_at() ? Expiry(token) : "it is revoked", ". On the host, as root:");
  PrintNote("");
  PrintNote("  BERTH_JOIN_TOKEN=", response.token(), " berth agent --server ",
            response.server().empty() ? client.connection().servers() : response.server(),
            " --cluster ", token.cluster(),
            token.group().empty() ? "" : " --host-id EC2_INSTANCE_ID");
  return kSuccess;
}

CommandResult ListTokens(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const auto all, ApiClient(arguments).Call<v1::ListJoinTokensResponse>(
                                       v1::ListJoinTokensRequest()));
  if (PrintIfJson(arguments, all)) return kSuccess;
  Table table({"ID", "GROUP", "ADOPTS", "USES", "EXPIRES", "DESCRIPTION"});
  for (const v1::JoinToken& token : all.join_tokens()) {
    table.Add({token.id(), token.group(), token.adopts() ? "yes" : "",
               token.max_uses() == 0 ? absl::StrCat(token.uses())
                                     : absl::StrCat(token.uses(), "/", token.max_uses()),
               Expiry(token), token.description()});
  }
  Print(table.Render());
  return kSuccess;
}

CommandResult RevokeToken(const Arguments& arguments) {
  v1::RevokeJoinTokenRequest request;
  // If the user gave a whole token, send only its id, to keep its secret out of the audit log.
  const std::vector<std::string> parts = absl::StrSplit(arguments.Text("ID"), '.');
  request.set_id(parts[parts.size() > 1 ? 1 : 0]);
  ASSIGN_OR_RETURN(const auto response,
                   ApiClient(arguments).Call<v1::RevokeJoinTokenResponse>(request));
  if (PrintIfJson(arguments, response)) return kSuccess;
  PrintLine("Revoked token ", request.id(), ". Hosts that joined with it stay until they are ",
            "deregistered.");
  return kSuccess;
}

Command CreateTokenCommand() {
  return {
      .name = "create",
      .summary = "Create a token, and show the command with which a host joins",
      .details = "The token also names the server's CA, so the host needs nothing else.",
      .parameters = ClientParameters(
          {{.name = "--expires",
            .value = "DURATION",
            .help = "How long it lasts; by default 1h, and with --group until it is revoked",
            .kind = ValueKind::kDuration},
           {.name = "--uses",
            .value = "N",
            .help = "The most hosts that may join with it",
            .kind = ValueKind::kInteger,
            .min = 1},
           {.name = "--group",
            .value = "NAME",
            .help = "Only the present members of this Auto Scaling group may use it"},
           {.name = "--adopt",
            .help = "Let hosts that registered while the server was open keep their instances"},
           {.name = "--description", .value = "TEXT", .help = "What it is for"}}),
      .examples = {"berth token create", "berth token create --cluster gpu --uses 8 --expires 2h",
                   "berth token create --group training"},
      .run = CreateToken};
}

}  // namespace

Command TokenCommands() {
  return {.name = "token",
          .summary = "Manage the tokens with which hosts join a secured server",
          .subcommands = {CreateTokenCommand(),
                          {.name = "list",
                           .summary = "List a cluster's tokens that have not expired",
                           .parameters = ClientParameters(),
                           .examples = {"berth token list"},
                           .run = ListTokens},
                          {.name = "revoke",
                           .summary = "Revoke a token; hosts that have already joined with it stay",
                           .parameters = ClientParameters(
                               {{.name = "ID", .help = "The token's id", .required = true}}),
                           .examples = {"berth token revoke 5c1e09f27f3a"},
                           .run = RevokeToken}}};
}

}  // namespace berth::cli
