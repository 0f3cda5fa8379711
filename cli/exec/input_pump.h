#pragma once

#include <sys/eventfd.h>

#include <atomic>
#include <stop_token>
#include <string>

#include "base/descriptor.h"
#include "berth/v1/exec.pb.h"
#include "cli/connection.h"

namespace berth::cli {

// Passes standard input, and a terminal's size, to an exec session as fast as the command takes it.
class InputPump {
 public:
  explicit InputPump(const v1::ExecStart& start)
      : has_terminal_(start.has_terminal()), size_(start.terminal()) {}

  // Lets it send this many more messages. It reads nothing before the first call. From any thread.
  void Allow(uint32_t messages);
  // An event descriptor that makes it look at the terminal's size.
  int wake_event() const { return wake_.number(); }

  // Until the input ends, or the call does. An error means that the session is to be abandoned:
  // the input failed, or the user typed "~." at the start of a line.
  absl::Status Run(const Connection::Send& send, const std::stop_token& stop);

 private:
  bool SendWhatIsAllowed(const Connection::Send& send);
  absl::Status Read();
  absl::Status AddKeys(absl::string_view keys);

  const bool has_terminal_;
  const Descriptor wake_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::atomic<uint32_t> allowed_ = 0;
  std::atomic<bool> has_started_ = false;
  v1::TerminalSize size_;  // As last sent.
  std::string unsent_;
  bool has_ended_ = false;
  bool at_line_start_ = true;
  bool holds_tilde_ = false;
};

}  // namespace berth::cli
