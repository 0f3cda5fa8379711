#pragma once

#include <sys/eventfd.h>

#include <atomic>
#include <stop_token>
#include <string>

#include "base/file_descriptor.h"
#include "berth/v1/exec.pb.h"
#include "cli/client/connection.h"

namespace berth::cli {

// Sends standard input and changes of the terminal's size to a remote command, no faster than the
// command takes them.
class InputPump {
 public:
  explicit InputPump(const v1::ExecStart& start)
      : has_terminal_(start.has_terminal()), size_(start.terminal()) {}

  // Allows this many more messages to be sent. Standard input is not read before the first call.
  // Any thread may call this.
  void Allow(uint32_t messages);
  // Writing to this eventfd makes the pump check the terminal's size.
  int wake_event() const { return wake_.number(); }

  // Runs until the input or the call ends. An error means that the call must be abandoned, because
  // reading failed or the user typed "~." at the start of a line.
  absl::Status Run(const Connection::Send& send, const std::stop_token& stop);

 private:
  bool SendWhatIsAllowed(const Connection::Send& send);
  absl::Status Read();
  absl::Status AddKeys(absl::string_view keys);

  const bool has_terminal_;
  const FileDescriptor wake_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::atomic<uint32_t> allowed_ = 0;
  std::atomic<bool> has_started_ = false;
  v1::TerminalSize size_;  // The size that was last sent.
  std::string unsent_;
  bool has_ended_ = false;
  bool at_line_start_ = true;
  bool tilde_pending_ = false;
};

}  // namespace berth::cli
