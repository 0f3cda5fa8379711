// `berth secret`.

#include <fcntl.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/files.h"
#include "base/text_file.h"
#include "berth/v1/secret.pb.h"
#include "cli/client/api_client.h"
#include "cli/commands/commands.h"
#include "cli/flags/common_flags.h"
#include "cli/output/format.h"
#include "cli/output/terminal.h"
#include "server/modules/secrets/task_secrets.h"

namespace berth::cli {
namespace {

absl::StatusOr<std::string> ReadValue(const Arguments& arguments) {
  const std::string path = arguments.Text("--file");
  const bool is_file = !path.empty() && path != "-";
  // A terminal would show the value, and keep it in its scrollback.
  if (!is_file && isatty(STDIN_FILENO) != 0) {
    return absl::InvalidArgumentError(
        "pipe the value in, or give --file. To type one: read -rs v; printf %s \"$v\" | berth "
        "secret put NAME");
  }
  const FileDescriptor input(is_file ? open(path.c_str(), O_RDONLY | O_CLOEXEC)
                                     : dup(STDIN_FILENO));
  std::string value;
  if (!input.ok() || (!ReadAll(input, value) && errno != EFBIG)) {
    const int cause = errno;
    return absl::ErrnoToStatus(cause, "cannot read " + (is_file ? Quote(path) : "standard input"));
  }
  // Bytes that are not text go on to the check below, whose message suggests base64.
  value = secrets::WithoutLoneLineEnd(DecodeText(value).value_or(value));
  if (const absl::Status usable = secrets::CheckSecretValue(value); !usable.ok()) {
    return absl::InvalidArgumentError(absl::StrCat("the value ", usable.message()));
  }
  return value;
}

template <typename Response, typename Request>
absl::StatusOr<Response> CallForSecret(const Arguments& arguments, Request request) {
  request.set_name(arguments.Text("NAME"));
  request.set_all_clusters(arguments.Has("--all-clusters"));
  ApiClient client(arguments);
  if (request.all_clusters() && !arguments.Given("--cluster")) client.set_cluster("");
  return client.Call<Response>(std::move(request));
}

std::string SecretTitle(const v1::SecretSummary& secret) {
  return absl::StrCat("secret ", secret.name(), " of ",
                      secret.cluster().empty() ? "all clusters" : "cluster " + secret.cluster());
}

CommandResult PutSecret(const Arguments& arguments) {
  v1::PutSecretRequest request;
  ASSIGN_OR_RETURN(*request.mutable_value(), ReadValue(arguments));
  for (const std::string& arn : arguments.List("--arn")) request.add_arns(arn);
  request.set_label(arguments.Text("--version"));
  ASSIGN_OR_RETURN(const auto response,
                   CallForSecret<v1::PutSecretResponse>(arguments, std::move(request)));
  if (PrintIfJson(arguments, response)) return kSuccess;
  if (response.secret().version() == 1) {
    PrintLine("Created ", SecretTitle(response.secret()), ".");
  } else if (arguments.Has("--version") && arguments.Text("--version") != secrets::kCurrent) {
    PrintLine("Added a version to ", SecretTitle(response.secret()),
              ". Its current value is unchanged.");
  } else {
    PrintLine("Updated ", SecretTitle(response.secret()),
              ". Tasks that have started keep the old value.");
  }
  return kSuccess;
}

std::string ClusterColumn(const v1::SecretSummary& secret) {
  if (!secret.cluster().empty()) return secret.cluster();
  return secret.unshared() ? "(none)" : "(all)";
}

std::string NotesColumn(const v1::SecretSummary& secret) {
  if (secret.has_purge_at())
    return "deleted; can be restored until " + LocalTime(secret.purge_at());
  return secret.arns().empty() ? "" : "also " + absl::StrJoin(secret.arns(), ", ");
}

CommandResult ListSecrets(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const auto all, ApiClient(arguments).AllPages<v1::ListSecretsResponse>(
                                       v1::ListSecretsRequest()));
  if (PrintIfJson(arguments, all)) return kSuccess;
  Table table({"NAME", "CLUSTER", "VERSION", "UPDATED", "NOTES"});
  for (const v1::SecretSummary& secret : all.secrets()) {
    table.Add({secret.name(), ClusterColumn(secret), absl::StrCat(secret.version()),
               LocalTime(secret.updated_at()), NotesColumn(secret)});
  }
  Print(table.Render());
  return kSuccess;
}

CommandResult DeleteSecret(const Arguments& arguments) {
  v1::DeleteSecretRequest request;
  request.set_force(arguments.Has("--force"));
  ASSIGN_OR_RETURN(const auto response,
                   CallForSecret<v1::DeleteSecretResponse>(arguments, request));
  if (PrintIfJson(arguments, response)) return kSuccess;
  const v1::SecretSummary& secret = response.secret();
  PrintLine("Deleted ", SecretTitle(secret), ".");
  if (std::ranges::count(secret.arns(), secret.name()) > 0)
    PrintNote("That ARN was a second name. The value stays under the secret's own name.");
  return kSuccess;
}

}  // namespace

Command SecretCommands() {
  const Parameter name{.name = "NAME",
                       .help = "The secret's name, or the ARN by which definitions name it",
                       .required = true};
  const Parameter all{.name = "--all-clusters",
                      .help = "The secret is for the tasks of every cluster"};
  return {
      .name = "secret",
      .summary = "Store the secrets that task definitions refer to in valueFrom",
      .subcommands = {
          {.name = "put",
           .summary = "Create a secret or give it a new version, from standard input or a file",
           .details = "Whoever may run a task in the cluster can use the secret. A value of one "
                      "line loses its line break. No command shows a value.",
           .parameters = ClientParameters(
               {name,
                {.name = "--file", .value = "FILE", .help = "Where the value is"},
                {.name = "--arn",
                 .value = "ARN",
                 .help = "An ARN of Secrets Manager or SSM that names the secret too",
                 .repeated = true},
                {.name = "--version",
                 .value = "LABEL",
                 .help = "Store the value under this stage, label, id or number, and keep the "
                         "current one"},
                all}),
           .examples = {"openssl rand -hex 32 | berth secret put shop/session-key",
                        "berth secret put registry --file login.json --all-clusters"},
           .run = PutSecret},
          {.name = "list",
           .summary = "List the secrets that a cluster's tasks can use",
           .parameters = ClientParameters(),
           .examples = {"berth secret list --cluster shop"},
           .run = ListSecrets},
          {.name = "delete",
           .summary = "Delete a secret; tasks that have already started keep its value",
           .details = "A secret that services or jobs use is refused, with their names. Given an "
                      "ARN from --arn, it removes only that ARN.",
           .parameters = ClientParameters(
               {name, all, {.name = "--force", .help = "Delete it even if it is in use"}}),
           .examples = {"berth secret delete shop/session-key"},
           .run = DeleteSecret}}};
}

}  // namespace berth::cli
