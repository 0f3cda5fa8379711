#include "cli/flags/join_flags.h"

#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "base/text_file.h"
#include "cli/client/credentials.h"
#include "cli/flags/common_flags.h"
#include "protocol/server_list.h"

namespace berth::cli {
namespace {

// The token itself is never a flag, because other users of the host can read a command line.
absl::StatusOr<std::string> JoinTokenOf(const Arguments& arguments) {
  const char* variable = std::getenv("BERTH_JOIN_TOKEN");
  if (!arguments.Has("--join-token-file")) return variable == nullptr ? "" : variable;
  absl::StatusOr<std::string> text = ReadTextFile(arguments.Text("--join-token-file"));
  if (!absl::IsNotFound(text.status())) return text;
  // It is good practice to remove the file once the host has joined.
  Log(LogLevel::kInfo, "there is no join token file, so only a host that has joined can connect",
      {{"file", arguments.Text("--join-token-file")}});
  return "";
}

// The document is taken byte for byte, because that is what was signed.
absl::Status SetIdentity(const Arguments& arguments, agent::JoinOptions& join) {
  if (arguments.Has("--identity-document") != arguments.Has("--identity-signature")) {
    return absl::InvalidArgumentError(
        "--identity-document and --identity-signature go together; give both or neither");
  }
  if (!arguments.Has("--identity-document")) return absl::OkStatus();
  ASSIGN_OR_RETURN(join.identity_document, ReadFile(arguments.Text("--identity-document")));
  const std::string file = arguments.Text("--identity-signature");
  ASSIGN_OR_RETURN(std::string base64, ReadTextFile(file));
  std::erase_if(base64, absl::ascii_isspace);
  if (!base64.empty() && absl::Base64Unescape(base64, &join.identity_signature)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat("--identity-signature: ", Quote(file),
                   " does not hold base64; save EC2's instance-identity/signature there as it is"));
}

}  // namespace

std::vector<Parameter> JoinFlags() {
  return {ServerFlag(),
          ClusterFlag(),
          {.name = "--join-token-file",
           .value = "FILE",
           .help = "The token from `berth token create`, in place of $BERTH_JOIN_TOKEN"},
          {.name = "--identity-document",
           .value = "FILE",
           .help = "On EC2, the instance identity document, which proves the host's id"},
          {.name = "--identity-signature",
           .value = "FILE",
           .help = "That document's signature, in base64 as EC2 gives it"}};
}

absl::Status SetServerOptions(const Arguments& arguments, agent::JoinOptions& join) {
  ASSIGN_OR_RETURN(join.servers, ParseServerList("--server", arguments.Text("--server")));
  if (arguments.Has("--cluster")) join.cluster = arguments.Text("--cluster");
  ASSIGN_OR_RETURN(join.join_token, JoinTokenOf(arguments));
  absl::StripAsciiWhitespace(&join.join_token);
  RETURN_IF_ERROR(SetIdentity(arguments, join));
  ASSIGN_OR_RETURN(join.security, SecurityFromEnvironment(join.servers));
  // A machine that a driver launched may inherit the server's environment. It must present its join
  // token, and not the access key in that environment.
  if (!join.join_token.empty()) join.security.bearer.clear();
  return absl::OkStatus();
}

}  // namespace berth::cli
