// `berth exec`.

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <optional>

#include "cli/client/api_client.h"
#include "cli/commands/commands.h"
#include "cli/commands/exec/input_pump.h"
#include "cli/commands/exec/raw_terminal.h"
#include "cli/flags/common_flags.h"
#include "cli/output/output_formatter.h"
#include "cli/output/terminal.h"
#include "protocol/exec_limits.h"

namespace berth::cli {
namespace {

// Runs one command in a container, from the request to the exit code.
class RemoteCommand {
 public:
  explicit RemoteCommand(const v1::ExecRequest& request)
      : request_(request), input_(request.start()), texts_{TextFor(false), TextFor(true)} {}

  CommandResult Run(Connection& connection) {
    std::stop_source abandon;
    absl::Status input_status;
    const auto write_requests = [&](const Connection::Send& send, const std::stop_token& stop) {
      input_status = input_.Run(send, stop);
      if (!input_status.ok()) abandon.request_stop();
    };
    const absl::Status ended = connection.BidiStream(
        request_, response_, [this] { return OnResponse(); }, write_requests, abandon.get_token());
    Print(texts_[0].Finish());
    PrintError(texts_[1].Finish());
    if (exit_code_) return *exit_code_;
    // The remote program may have left the cursor anywhere, so start a new line.
    if (terminal_) Print("\r\n");
    RETURN_IF_ERROR(input_status);
    if (!has_started_ && !ended.ok()) return ended;
    return absl::AbortedError(
        absl::IsUnavailable(ended)
            ? absl::StrCat("the connection to the task's host was lost (", ended.message(), ")")
            : absl::StrCat("the session ended early: ", ended.message()));
  }

 private:
  // The output of a program that was given a terminal is not escaped, since it is meant to control
  // that terminal.
  OutputFormatter TextFor(bool is_stderr) const {
    return {!request_.start().has_terminal() && IsTerminal(is_stderr), ""};
  }

  absl::Status OnResponse() {
    if (!std::exchange(has_started_, true)) {
      if (request_.start().has_terminal()) terminal_.emplace(input_.wake_event());
      input_.Allow(kMaxExecMessagesAhead);
    }
    if (response_.inputs_taken() > 0) input_.Allow(response_.inputs_taken());
    const bool is_stderr = response_.is_stderr();
    (is_stderr ? PrintError : Print)(texts_[is_stderr ? 1 : 0].Add(response_.data()));
    RETURN_IF_ERROR(OutputStatus());
    if (response_.has_exit_code()) exit_code_ = response_.exit_code();
    return absl::OkStatus();
  }

  const v1::ExecRequest& request_;
  v1::ExecResponse response_;
  InputPump input_;
  std::array<OutputFormatter, 2> texts_;
  std::optional<RawTerminal> terminal_;
  bool has_started_ = false;
  std::optional<int> exit_code_;
};

CommandResult Exec(const Arguments& arguments) {
  ApiClient client(arguments);
  v1::ExecRequest request;
  v1::ExecStart& start = *request.mutable_start();
  ASSIGN_OR_RETURN(*start.mutable_task(), client.ResolveTask(arguments.Text("TASK")));
  start.set_cluster(client.cluster());
  start.set_container(arguments.Text("--container"));
  for (const std::string& word : arguments.List("COMMAND")) start.add_command(word);
  // A remote terminal would add carriage returns to output that is redirected to a file.
  if (isatty(STDIN_FILENO) == 1 && IsTerminal(/*is_stderr=*/false) && !arguments.Has("--no-tty")) {
    *start.mutable_terminal() = SizeOfTerminal();
    if (const char* term = std::getenv("TERM")) start.set_term(term);
  }
  return RemoteCommand(request).Run(client.connection());
}

// Every error of Berth's own exits with 125, since all other codes belong to the remote command.
CommandResult ExecOr125(const Arguments& arguments) {
  const CommandResult outcome = Exec(arguments);
  if (!outcome.ok()) PrintNote("berth: ", outcome.status().message());
  return outcome.value_or(kNoContainerCode);
}

}  // namespace

Command ExecCommand() {
  return {
      .name = "exec",
      .summary = "Run a shell or a command in a task's container",
      .details =
          "It goes through the agent's own connection, and is audited. The command gets a terminal "
          "if standard input and output are one, and pipes otherwise. Enter, then ~. disconnects. "
          "The exit code is the command's, or 125 if there is none.",
      .parameters = {{.name = "TASK", .help = "The start of its id, or its ARN", .required = true},
                     {.name = "--container",
                      .value = "NAME",
                      .help = "The container, if not the only essential one"},
                     {.name = "--no-tty", .help = "Use pipes even at a terminal"},
                     ServerFlag(),
                     ClusterFlag()},
      .trailing_args = "COMMAND",
      .examples = {"berth exec 7f3a", "berth exec 7f3a --container trainer -- nvidia-smi",
                   "berth exec 7f3a -- tar -cf - /checkpoints > checkpoints.tar"},
      .run = ExecOr125};
}

}  // namespace berth::cli
