#include "server/drivers/program.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <optional>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/file_descriptor.h"
#include "base/spawn.h"
#include "base/status.h"
#include "base/text.h"
#include "server/rpc/errors.h"

namespace berth {
namespace {

using absl::StrCat;

constexpr size_t kMaxReasonBytes = 400;
constexpr size_t kPipeBytes = 65536;
constexpr int kPollMillis = 20;
// A query's output may pass through another process, which gets this long to finish after the
// query.
constexpr absl::Duration kOutputGrace = absl::Seconds(2);
// A process that is stuck in the kernel does not die even of SIGKILL.
constexpr absl::Duration kDeathGrace = absl::Seconds(1);

FileDescriptor Null() { return FileDescriptor(open("/dev/null", O_RDWR | O_CLOEXEC)); }

// A pipe from the program, and the text that has been read from it.
class OutputPipe {
 public:
  OutputPipe() : OutputPipe(NewPipe()) {}

  // A process that still writes to the pipe would die of SIGPIPE if it were closed. So a `cat`
  // takes over, which ends with the last writer and does not depend on the server.
  ~OutputPipe() {
    writer_.Close();
    Read();
    if (!open()) return;
    const std::optional<std::string> setsid = FindProgram("setsid");
    const FileDescriptor null = Null();
    if (!setsid || !null.ok() || fcntl(reader_.number(), F_SETFL, 0) != 0) return;
    // As the leader of a group, setsid forks and exits, which leaves us nothing to reap later.
    const absl::StatusOr<pid_t> child =
        Spawn({*setsid, "cat"}, {}, {reader_.number(), null.number(), null.number()});
    if (child.ok()) waitpid(*child, nullptr, 0);
  }

  bool open() const { return reader_.ok(); }
  pollfd watch() const { return {.fd = reader_.number(), .events = POLLIN}; }
  FileDescriptor& writer() { return writer_; }
  std::string& text() { return text_; }

  // Reads what the pipe holds, without waiting. The second read detects the end of the output.
  void Read() {
    char buffer[kPipeBytes];
    for (int reads = 0; open() && reads < 2; ++reads) {
      const ssize_t count = read(reader_.number(), buffer, sizeof(buffer));
      if (count == 0) reader_.Close();
      if (count > 0) text_.append(buffer, count);
    }
  }

 private:
  explicit OutputPipe(std::array<int, 2> ends) : reader_(ends[0]), writer_(ends[1]) {}

  static std::array<int, 2> NewPipe() {
    std::array<int, 2> ends = {-1, -1};
    if (pipe2(ends.data(), O_CLOEXEC) == 0) fcntl(ends[0], F_SETFL, O_NONBLOCK);
    return ends;
  }

  FileDescriptor reader_;
  FileDescriptor writer_;
  std::string text_;
};

class ProgramRun {
 public:
  ProgramRun(const Program& program, const CallDeadline& deadline)
      : program_(program), deadline_(deadline) {}

  absl::StatusOr<std::string> Finish() && {
    RETURN_IF_ERROR(Begin());
    while (!Reap()) {
      RETURN_IF_ERROR(PollOutput());
    }
    errors_.Read();
    if (WIFSIGNALED(*status_)) return Failure(StrCat("was killed by signal ", WTERMSIG(*status_)));
    if (*status_ != 0) return Failure(StrCat("exited with ", WEXITSTATUS(*status_)));

    for (const CallDeadline grace(kOutputGrace, {}); program_.is_query && output_.open();) {
      if (grace.expired()) {
        return Failure(
            "left a process holding its standard output, which may therefore be incomplete");
      }
      RETURN_IF_ERROR(PollOutput());
    }
    return std::move(output_.text());
  }

 private:
  absl::Status Begin() {
    const FileDescriptor null = Null();
    if (!null.ok() || !output_.open() || !errors_.open()) {
      return absl::ErrnoToStatus(errno, "cannot make the streams of a program");
    }
    const int output = program_.is_query ? output_.writer().number() : null.number();
    ASSIGN_OR_RETURN(child_, Spawn(program_.arguments, program_.environment,
                                   {null.number(), output, errors_.writer().number()}));
    output_.writer().Close();
    errors_.writer().Close();
    return absl::OkStatus();
  }

  bool Reap() {
    if (int status = 0; !status_ && waitpid(child_, &status, WNOHANG) == child_) status_ = status;
    return status_.has_value();
  }

  // Waits a moment for output. An error ends the run.
  absl::Status PollOutput() {
    pollfd streams[] = {output_.watch(), errors_.watch()};
    poll(streams, 2, kPollMillis);
    output_.Read();
    errors_.Read();
    if (std::string& errors = errors_.text(); errors.size() > kPipeBytes) {
      errors.erase(0, errors.size() - kPipeBytes);
    }
    if (deadline_.stop().stop_requested()) {
      if (program_.is_query) Kill();
      return absl::CancelledError("the server is stopping");
    }
    const bool too_much = output_.text().size() > program_.max_output_bytes;
    if (!too_much && !deadline_.expired()) return absl::OkStatus();
    Kill();
    if (too_much) {
      const size_t kib = program_.max_output_bytes >> 10;
      return Failure(StrCat("printed more than ", kib >= 1024 ? kib >> 10 : kib,
                            kib >= 1024 ? " MiB" : " KiB", ", and was killed"));
    }
    return Failure(StrCat("did not finish within ", ShortDuration(deadline_.limit()),
                          program_.is_secret ? " (timeoutSeconds)" : " (driverTimeoutSeconds)",
                          ", and was killed"));
  }

  void Kill() {
    // Once the leader has been reaped, its id may be another process's.
    if (status_) return;
    kill(-child_, SIGKILL);
    for (const CallDeadline grace(kDeathGrace, {}); !Reap() && !grace.expired();) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  // The message quotes the end of standard error, which is where a program says what went wrong.
  absl::Status Failure(absl::string_view what) {
    if (program_.is_secret) return absl::UnknownError(what);
    std::vector<absl::string_view> lines;
    for (const absl::string_view line :
         absl::StrSplit(errors_.text(), absl::ByAnyChar("\r\n"), absl::SkipWhitespace())) {
      lines.push_back(absl::StripAsciiWhitespace(line));
    }
    std::string reason = absl::StrJoin(lines, "; ");
    if (reason.size() > kMaxReasonBytes) reason.replace(0, reason.size() - kMaxReasonBytes, "...");
    return absl::UnknownError(StrCat("`", program_.arguments.back(), "` ", what,
                                     reason.empty() ? "" : ": ", Printable(reason)));
  }

  const Program& program_;
  const CallDeadline& deadline_;
  OutputPipe output_;
  OutputPipe errors_;
  pid_t child_ = 0;
  std::optional<int> status_;  // The wait status, once the program has exited.
};

absl::StatusOr<std::string> Locate(const std::string& field, const std::string& program) {
  const std::string path =
      absl::StrContains(program, '/') ? program : FindProgram(program).value_or("");
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) {
    return InvalidParameter(field, "there is no program ", Quote(program), "; give its path",
                            absl::StrContains(program, ' ')
                                ? ", and each argument as an entry of its own, since no shell runs"
                                : "");
  }
  if (access(path.c_str(), X_OK) != 0) {
    return InvalidParameter(field, Quote(program), " cannot be run by this user; use chmod +x");
  }
  return path;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> CheckedCommand(const std::string& field,
                                                        std::vector<std::string> command) {
  if (command.empty())
    return InvalidParameter(field, "is required; give a program and its arguments");
  for (const std::string& word : command) {
    if (!absl::StrContains(word, '\0')) continue;
    return InvalidParameter(field, Quote(word), " holds a NUL; remove it");
  }
  ASSIGN_OR_RETURN(command[0], Locate(field + "[0]", command[0]));
  return command;
}

absl::StatusOr<std::string> RunProgram(const Program& program, const CallDeadline& deadline) {
  return ProgramRun(program, deadline).Finish();
}

}  // namespace berth
