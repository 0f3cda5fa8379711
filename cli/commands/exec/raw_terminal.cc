#include "cli/commands/exec/raw_terminal.h"

#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>

namespace berth::cli {
namespace {

constexpr std::array kFatalSignals{SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGPIPE, SIGALRM,
                                   SIGUSR1, SIGUSR2, SIGABRT, SIGSEGV, SIGBUS};

// These are global because signal handlers need them.
termios former_settings;
std::atomic<int> resize_event = -1;

void Restore() { tcsetattr(STDIN_FILENO, TCSANOW, &former_settings); }

void RestoreAndDie(int number) {
  Restore();
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

v1::TerminalSize SizeOfTerminal() {
  winsize window{};
  ioctl(STDIN_FILENO, TIOCGWINSZ, &window);
  v1::TerminalSize size;
  size.set_rows(window.ws_row);
  size.set_columns(window.ws_col);
  return size;
}

RawTerminal::RawTerminal(int on_resize) {
  tcgetattr(STDIN_FILENO, &former_settings);
  for (const int number : kFatalSignals) {
    if (std::signal(number, RestoreAndDie) == SIG_IGN) std::signal(number, SIG_IGN);
  }
  resize_event = on_resize;
  std::signal(SIGWINCH, [](int) { eventfd_write(resize_event, 1); });
  termios raw = former_settings;
  cfmakeraw(&raw);
  tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
}

RawTerminal::~RawTerminal() {
  std::signal(SIGWINCH, SIG_DFL);
  Restore();
}

}  // namespace berth::cli
