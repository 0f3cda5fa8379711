// `berth key`.

#include "absl/strings/str_join.h"
#include "base/files.h"
#include "berth/v1/access_key.pb.h"
#include "cli/client/api_client.h"
#include "cli/commands/commands.h"
#include "cli/flags/common_flags.h"
#include "cli/output/format.h"
#include "cli/output/terminal.h"
#include "server/auth/key_pair.h"

namespace berth::cli {
namespace {

// The server reveals a key's secret only once, so check that the file can be written before
// creating the key.
absl::Status CheckMayWrite(const std::string& file) {
  if (std::error_code ignored; std::filesystem::exists(file, ignored)) {
    return absl::InvalidArgumentError(
        absl::StrCat("--file: ", Quote(file), " exists; remove it, or name another"));
  }
  const absl::Status trial = WriteFile(file, "");
  if (!trial.ok()) return absl::InvalidArgumentError(absl::StrCat("--file: ", trial.message()));
  return RemoveFile(file);
}

CommandResult CreateKey(const Arguments& arguments) {
  const std::string file = arguments.Text("--file");
  if (arguments.Has("--file")) RETURN_IF_ERROR(CheckMayWrite(file));
  v1::CreateAccessKeyRequest request;
  request.set_name(arguments.Text("NAME"));
  request.set_role(arguments.Text("--role"));
  request.set_privileged(arguments.Has("--privileged"));
  request.set_reads_secrets(arguments.Has("--read-secrets"));
  for (const std::string& cluster : arguments.List("--cluster")) request.add_clusters(cluster);
  v1::CreateAccessKeyResponse response;
  RETURN_IF_ERROR(Connection(arguments.Text("--server")).Call(request, response));

  const v1::AccessKey& key = response.key();
  const std::string text = KeyPair{key.id(), response.secret()}.AsFile();
  if (!file.empty()) {
    RETURN_IF_ERROR(WriteFile(file, text));
    response.clear_secret();
  }
  if (PrintIfJson(arguments, response)) return kSuccess;
  if (file.empty()) {
    Print(text);
    PrintNote("Created key ", key.name(), ". Its secret will not be shown again.");
  } else {
    PrintLine("Created key ", key.name(), " (", key.id(), ") in ", file, ".");
  }
  return kSuccess;
}

CommandResult ListKeys(const Arguments& arguments) {
  v1::ListAccessKeysRequest request;
  request.set_include_revoked(arguments.Has("--all"));
  v1::ListAccessKeysResponse response;
  RETURN_IF_ERROR(Connection(arguments.Text("--server")).Call(request, response));
  if (PrintIfJson(arguments, response)) return kSuccess;
  Table table({"ID", "NAME", "ROLE", "PRIVILEGED", "STATE", "AGE", "CLUSTERS", "READS SECRETS"});
  for (const v1::AccessKey& key : response.keys()) {
    table.Add({key.id(), key.name(), key.role(), key.privileged() ? "yes" : "no",
               key.has_revoked_at() ? "REVOKED" : "ACTIVE", Age(key.created_at()),
               key.clusters().empty() ? "*" : absl::StrJoin(key.clusters(), ","),
               key.reads_secrets() ? "yes" : "no"});
  }
  Print(table.Render());
  return kSuccess;
}

CommandResult RevokeKey(const Arguments& arguments) {
  v1::RevokeAccessKeyRequest request;
  request.set_key(arguments.Text("KEY"));
  v1::RevokeAccessKeyResponse response;
  RETURN_IF_ERROR(Connection(arguments.Text("--server")).Call(request, response));
  if (!PrintIfJson(arguments, response)) {
    PrintLine("Revoked key ", response.key().name(), " (", response.key().id(), ").");
  }
  return kSuccess;
}

std::vector<Parameter> WithServer(std::vector<Parameter> parameters) {
  parameters.insert(parameters.end(), {ServerFlag(), OutputFlag()});
  return parameters;
}

Command CreateKeyCommand() {
  return {
      .name = "create",
      .summary = "Make an access key",
      .details =
          "It prints the key as a credentials file, for $BERTH_CREDENTIALS and "
          "$AWS_SHARED_CREDENTIALS_FILE. From its first key on, a server asks everyone for one.",
      .parameters = WithServer(
          {{.name = "NAME", .help = "Who or what the key is for", .required = true},
           {.name = "--role",
            .value = "ROLE",
            .help = "A viewer reads, a deployer also runs work, and an admin also manages hosts",
            .choices = {"viewer", "deployer", "admin"},
            .required = true},
           {.name = "--cluster",
            .value = "NAME",
            .help = "Confine the key to this cluster; by default it can use all",
            .repeated = true},
           {.name = "--privileged",
            .help = "Let it run containers that can take over a host, such as with a host mount"},
           {.name = "--read-secrets",
            .help =
                "Let it read secrets' values through Secrets Manager and SSM, as Terraform does"},
           {.name = "--file",
            .value = "FILE",
            .help =
                "Write the key to this new file, which only you can read, and print no secret"}}),
      .examples = {"berth key create ci --role deployer --cluster web --file ci.credentials",
                   "berth key create prometheus --role viewer"},
      .run = CreateKey};
}

}  // namespace

Command KeyCommands() {
  return {
      .name = "key",
      .summary = "Create, list and revoke access keys",
      .subcommands = {
          CreateKeyCommand(),
          {.name = "list",
           .summary = "List access keys",
           .parameters = WithServer({{.name = "--all", .help = "Also those that were revoked"}}),
           .examples = {"berth key list"},
           .run = ListKeys},
          {.name = "revoke",
           .summary = "Revoke an access key, and end its streams",
           .details = "What it has started keeps running.",
           .parameters =
               WithServer({{.name = "KEY", .help = "Its name or its id", .required = true}}),
           .examples = {"berth key revoke ci"},
           .run = RevokeKey}}};
}

}  // namespace berth::cli
