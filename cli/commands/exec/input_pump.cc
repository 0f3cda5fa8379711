#include "cli/commands/exec/input_pump.h"

#include <poll.h>

#include <array>
#include <cerrno>
#include <system_error>
#include <utility>

#include "base/status.h"
#include "cli/commands/exec/raw_terminal.h"
#include "protocol/exec_limits.h"

namespace berth::cli {

void InputPump::Allow(uint32_t messages) {
  allowed_ += messages;
  has_started_ = true;
  eventfd_write(wake_.number(), 1);
}

absl::Status InputPump::Run(const Connection::Send& send, const std::stop_token& stop) {
  const std::stop_callback wake(stop, [this] { eventfd_write(wake_.number(), 1); });
  while (!stop.stop_requested() && SendWhatIsAllowed(send) && !(has_ended_ && unsent_.empty())) {
    // Reading a little ahead lets "~." work even when the remote command has stopped taking input.
    const bool reads = has_started_ && !has_ended_ && unsent_.size() < kMaxExecDataBytes;
    std::array<pollfd, 2> watched{{{.fd = wake_.number(), .events = POLLIN},
                                   {.fd = reads ? STDIN_FILENO : -1, .events = POLLIN}}};
    poll(watched.data(), watched.size(), -1);
    eventfd_t count = 0;
    if (watched[0].revents != 0) eventfd_read(wake_.number(), &count);
    if (watched[1].revents != 0) RETURN_IF_ERROR(Read());
  }
  return absl::OkStatus();
}

bool InputPump::SendWhatIsAllowed(const Connection::Send& send) {
  for (; allowed_ > 0; --allowed_) {
    v1::ExecRequest request;
    const v1::TerminalSize size = has_terminal_ ? SizeOfTerminal() : size_;
    if (size.rows() != size_.rows() || size.columns() != size_.columns()) {
      *request.mutable_input()->mutable_resize() = size_ = size;
    } else if (!unsent_.empty()) {
      request.mutable_input()->set_data(unsent_.substr(0, kMaxExecDataBytes));
      unsent_.erase(0, kMaxExecDataBytes);
    } else {
      break;
    }
    if (!send(request)) return false;
  }
  return true;
}

absl::Status InputPump::Read() {
  std::array<char, kMaxExecDataBytes> buffer;
  const ssize_t size = read(STDIN_FILENO, buffer.data(), buffer.size());
  if (size < 0) {
    if (errno == EINTR || errno == EAGAIN) return absl::OkStatus();
    return absl::DataLossError("cannot read standard input: " +
                               std::generic_category().message(errno));
  }
  if (has_terminal_) {
    return size == 0 ? absl::AbortedError("the terminal has closed")
                     : AddKeys(absl::string_view(buffer.data(), size));
  }
  has_ended_ = size == 0;
  unsent_.append(buffer.data(), size);
  return absl::OkStatus();
}

// Handles ssh's escapes at the start of a line: "~." disconnects, and "~~" sends one tilde.
absl::Status InputPump::AddKeys(absl::string_view keys) {
  for (const char key : keys) {
    if (std::exchange(tilde_pending_, false)) {
      if (key == '.') return absl::AbortedError("disconnected");
      if (key != '~') unsent_ += '~';
    } else if (at_line_start_ && key == '~') {
      tilde_pending_ = true;
      continue;
    }
    unsent_ += key;
    at_line_start_ = key == '\r' || key == '\n';
  }
  return absl::OkStatus();
}

}  // namespace berth::cli
