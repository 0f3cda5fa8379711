#include "absl/strings/str_cat.h"
#include "agent/docker_api/docker_client.h"
#include "agent/docker_api/http_upgrade.h"
#include "agent/host/json.h"
#include "base/status.h"

// The methods of DockerClient that run commands in containers.
namespace berth::agent {
namespace {

// The timeout is short because a person is waiting at a terminal.
constexpr absl::Duration kAnswerTimeout = absl::Seconds(30);

std::string ExecPath(const std::string& id) { return "/exec/" + UrlEscape(id); }

}  // namespace

absl::StatusOr<std::string> DockerClient::CreateExec(const std::string& container_id,
                                                     const ::berth::v1::ExecStart& start,
                                                     Stop stop) {
  Json config{{"AttachStdin", true}, {"AttachStdout", true}, {"AttachStderr", true}};
  for (const std::string& word : start.command()) config["Cmd"].push_back(word);
  if (start.has_terminal()) {
    config["Tty"] = true;
    config["ConsoleSize"] = {start.terminal().rows(), start.terminal().columns()};
    if (!start.term().empty()) config["Env"].push_back("TERM=" + start.term());
  }
  ASSIGN_OR_RETURN(const std::string body,
                   Call({.method = "POST",
                         .target = absl::StrCat("/containers/", UrlEscape(container_id), "/exec"),
                         .body = ToText(config),
                         .answer_timeout = kAnswerTimeout},
                        stop));
  return TextOf(Member(ParseJson(body), "Id"));
}

absl::StatusOr<FileDescriptor> DockerClient::StartExec(const std::string& id, bool has_terminal,
                                                       Stop stop) {
  ASSIGN_OR_RETURN(const std::string target, Versioned(ExecPath(id) + "/start", stop));
  return PostAndUpgrade(socket_path_, target, ToText({{"Tty", has_terminal}}));
}

absl::StatusOr<ExecInfo> DockerClient::InspectExec(const std::string& id, Stop stop) {
  ASSIGN_OR_RETURN(
      const std::string body,
      Call({.target = ExecPath(id) + "/json", .answer_timeout = kAnswerTimeout}, stop));
  const Json details = ParseJson(body);
  ExecInfo info{.pid = NumberOf(Member(details, "Pid"))};
  if (const Json& code = Member(details, "ExitCode"); !code.is_null()) {
    info.exit_code = NumberOf(code);
  }
  return info;
}

absl::Status DockerClient::ResizeExec(const std::string& id, const ::berth::v1::TerminalSize& size,
                                      Stop stop) {
  return Call({.method = "POST",
               .target =
                   absl::StrCat(ExecPath(id), "/resize?h=", size.rows(), "&w=", size.columns()),
               .answer_timeout = kAnswerTimeout},
              stop)
      .status();
}

}  // namespace berth::agent
