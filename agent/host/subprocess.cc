#include "agent/host/subprocess.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/spawn.h"
#include "base/status.h"
#include "base/text.h"
#include "base/waiting.h"

namespace berth::agent {
namespace {

constexpr absl::Duration kPollInterval = absl::Milliseconds(5);

bool Rewind(const FileDescriptor& file) { return lseek(file.number(), 0, SEEK_SET) == 0; }

}  // namespace

// The streams are files in memory, so that neither side can block on a full pipe.
absl::StatusOr<CommandResult> RunCommand(const Command& command, const std::stop_token& stop) {
  const auto new_file = [] { return FileDescriptor(memfd_create("berth", MFD_CLOEXEC)); };
  const FileDescriptor streams[3] = {new_file(), new_file(), new_file()};
  if (!std::ranges::all_of(streams, &FileDescriptor::ok) || !WriteAll(streams[0], command.input) ||
      !Rewind(streams[0])) {
    return absl::ErrnoToStatus(errno, "cannot make the streams of a program");
  }
  ASSIGN_OR_RETURN(const pid_t child,
                   Spawn(command.arguments, command.environment,
                         {streams[0].number(), streams[1].number(), streams[2].number()}));

  int status = 0;
  for (absl::Duration waited; waitpid(child, &status, WNOHANG) == 0; waited += kPollInterval) {
    if (waited < command.timeout && Sleep(kPollInterval, stop)) continue;
    kill(-child, SIGKILL);
    waitpid(child, &status, 0);
    return absl::AbortedError(absl::StrCat(command.arguments[0], " did not finish within ",
                                           ShortDuration(command.timeout)));
  }
  CommandResult result{.succeeded = WIFEXITED(status) && WEXITSTATUS(status) == 0};
  if (!Rewind(streams[1]) || !ReadAll(streams[1], result.output) || !Rewind(streams[2]) ||
      !ReadAll(streams[2], result.errors)) {
    return absl::ErrnoToStatus(errno, "cannot read the output of a program");
  }
  return result;
}

}  // namespace berth::agent
