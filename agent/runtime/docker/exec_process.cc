#include "agent/runtime/docker/exec_process.h"

#include <sys/socket.h>

#include <csignal>
#include <fstream>
#include <thread>
#include <variant>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "agent/docker_api/http_upgrade.h"
#include "agent/runtime/docker/exec_mailbox.h"
#include "base/status.h"
#include "base/waiting.h"
#include "protocol/exec_limits.h"

namespace berth::agent {
namespace {

using ::berth::v1::ExecResponse;
using ::berth::v1::ExecStart;

constexpr size_t kMaxReadAheadBytes = kMaxExecMessagesAhead * kMaxExecDataBytes;
// Two seconds after a command exits, Docker drops the output that it has not been able to buffer.
// So after the exit the agent reads all the rest at once, however slow the client is. Docker holds
// about 1 MB.
constexpr size_t kMaxBytesAfterExit = size_t{4} << 20;
constexpr absl::Duration kExitCheckInterval = absl::Milliseconds(100);

constexpr absl::Duration kExecPollInterval = absl::Milliseconds(20);
constexpr int kMaxPolls = 1500;
constexpr int kMaxPollsAfterKill = 50;
constexpr int32_t kKilled = 128 + SIGKILL;
constexpr char kEndOfFileKey[] = "\x04";

absl::Status ContainerStopped() {
  return absl::FailedPreconditionError("the container stopped while the command was running");
}

// Runs one command from its start to its end, blocking the calling thread.
class RunningCommand {
 public:
  RunningCommand(DockerClient& engine, const std::string& container_id, const ExecStart& start,
                 ExecMailbox& mailbox, std::function<void()> notify)
      : engine_(engine),
        container_id_(container_id),
        start_(start),
        mailbox_(mailbox),
        notify_(std::move(notify)) {}

  // Returns the last response.
  absl::StatusOr<ExecResponse> RunToEnd(const std::stop_token& stop) {
    ASSIGN_OR_RETURN(id_, engine_.CreateExec(container_id_, start_, stop));
    ASSIGN_OR_RETURN(const FileDescriptor socket,
                     engine_.StartExec(id_, start_.has_terminal(), stop));
    // This wait ignores `stop`, because the command can be signalled only once its pid is known.
    ASSIGN_OR_RETURN(const ExecInfo info, AwaitInfo(/*until_exit=*/false, {}));
    if (info.pid == 0) return WhyNotStarted(socket);
    pid_ = info.pid;
    // Before version 1.42 of its API, the engine takes no size at the start.
    if (start_.has_terminal()) engine_.ResizeExec(id_, start_.terminal(), stop).IgnoreError();
    mailbox_.PutResponse(ExecResponse());
    notify_();

    CopyStreams(socket, stop);
    absl::StatusOr<ExecResponse> end = AwaitExit(stop);
    if (!end.ok()) HangUp();
    return end;
  }

 private:
  absl::StatusOr<ExecInfo> AwaitInfo(bool until_exit, const std::stop_token& stop) {
    // A command can close its output and keep running, so only the wait for its start has a
    // deadline.
    for (int64_t polls = 0; until_exit || polls < kMaxPolls; ++polls) {
      absl::StatusOr<ExecInfo> info = engine_.InspectExec(id_, stop);
      if (absl::IsNotFound(info.status())) return ContainerStopped();
      if (!info.ok() || info->exit_code || (info->pid != 0 && !until_exit)) return info;
      Sleep(kExecPollInterval, stop);
    }
    return absl::DeadlineExceededError("the Docker engine did not start the command in time");
  }

  // Docker sends the reason as if it were the command's output.
  absl::Status WhyNotStarted(const FileDescriptor& socket) const {
    std::vector<OutputChunk> chunks;
    LogDecoder(start_.has_terminal()).Decode(ReceiveSome(socket, kMaxExecDataBytes), chunks);
    return absl::FailedPreconditionError(absl::StrCat(
        "the command could not be started: ",
        chunks.empty() ? "the engine gave no reason" : absl::StripAsciiWhitespace(chunks[0].data)));
  }

  void CopyStreams(const FileDescriptor& socket, const std::stop_token& stop) {
    const auto unblock = [&socket] { shutdown(socket.number(), SHUT_RDWR); };
    const std::stop_callback on_stop(stop, unblock);
    const std::jthread input([&](const std::stop_token& done) { PassInput(socket, done); });
    PassOutput(socket, stop);
    unblock();
  }

  void PassInput(const FileDescriptor& socket, const std::stop_token& stop) {
    while (const ExecMailbox::Input input = mailbox_.AwaitInput(stop)) {
      if (!input->has_resize()) {
        if (!SendAll(socket, input->data())) return;
      } else if (start_.has_terminal()) {
        engine_.ResizeExec(id_, input->resize(), stop).IgnoreError();
      }
      mailbox_.CountInputTaken();
      notify_();
    }
    // With a terminal, the engine would take a closed input as the end of the output too.
    if (start_.has_terminal()) {
      SendAll(socket, kEndOfFileKey);
    } else {
      shutdown(socket.number(), SHUT_WR);
    }
  }

  void PassOutput(const FileDescriptor& socket, const std::stop_token& stop) {
    LogDecoder decoder(start_.has_terminal());
    size_t max_waiting_bytes = kMaxReadAheadBytes;
    while (!stop.stop_requested()) {
      if (!mailbox_.AwaitRoom(max_waiting_bytes, kExitCheckInterval, stop)) {
        if (!IsInContainer()) max_waiting_bytes = kMaxBytesAfterExit;
        continue;
      }
      const std::string bytes = ReceiveSome(socket, kMaxExecDataBytes);
      if (bytes.empty()) return;
      std::vector<OutputChunk> chunks;
      decoder.Decode(bytes, chunks);
      for (const OutputChunk& chunk : chunks) mailbox_.PutOutput(chunk);
      notify_();
    }
  }

  absl::StatusOr<ExecResponse> AwaitExit(const std::stop_token& stop) {
    ASSIGN_OR_RETURN(const ExecInfo info, AwaitInfo(/*until_exit=*/true, stop));
    // A container that stops kills its commands first, and is seen to have stopped a little later.
    for (int polls = 0; info.exit_code == kKilled && polls < kMaxPollsAfterKill; ++polls) {
      const absl::StatusOr<ContainerInspection> container =
          engine_.InspectContainer(container_id_, stop);
      if (!container.ok() || container->pid == 0) return ContainerStopped();
      Sleep(kExecPollInterval, stop);
    }
    ExecResponse last;
    last.set_exit_code(*info.exit_code);
    return last;
  }

  // Returns false once the command has ended, and also if the agent cannot see Docker's processes.
  bool IsInContainer() const {
    std::ifstream groups(absl::StrCat("/proc/", pid_, "/cgroup"));
    for (std::string line; std::getline(groups, line);) {
      if (absl::StrContains(line, container_id_)) return true;
    }
    return false;
  }

  // Sends the command SIGHUP. Docker would leave it running, and has no call that ends one.
  void HangUp() const {
    if (!IsInContainer()) return;
    for (const int signal : {SIGHUP, SIGCONT}) {
      if (kill(-pid_, signal) != 0) kill(pid_, signal);
    }
  }

  DockerClient& engine_;
  const std::string& container_id_;
  const ExecStart& start_;
  ExecMailbox& mailbox_;
  const std::function<void()> notify_;
  std::string id_;
  int pid_ = 0;
};

class DockerProcess final : public Process {
 public:
  explicit DockerProcess(WorkerPool& workers) : background_(workers) {}

  void Begin(DockerClient& engine, const std::string& container_id, const ExecStart& start,
             std::function<void()> on_ready) {
    background_.RunStreaming<std::monostate>(
        [&engine, container_id, start, mailbox = mailbox_](const std::stop_token& stop,
                                                           const auto& emit) {
          RunningCommand run(engine, container_id, start, *mailbox, [&emit] { emit({}); });
          mailbox->PutResponse(run.RunToEnd(stop));
          emit({});
        },
        [on_ready = std::move(on_ready)](std::monostate) { on_ready(); });
  }

  void Send(const ::berth::v1::ExecInput& input) override { mailbox_->PutInput(input); }
  void EndInput() override { mailbox_->PutInput(std::nullopt); }
  std::optional<ExecMailbox::Response> Take() override { return mailbox_->Take(); }

 private:
  const std::shared_ptr<ExecMailbox> mailbox_ = std::make_shared<ExecMailbox>();
  BackgroundWork background_;
};

}  // namespace

std::unique_ptr<Process> ExecInContainer(WorkerPool& workers, DockerClient& engine,
                                         const std::string& container_id, const ExecStart& start,
                                         std::function<void()> on_ready) {
  auto process = std::make_unique<DockerProcess>(workers);
  process->Begin(engine, container_id, start, std::move(on_ready));
  return process;
}

}  // namespace berth::agent
