#pragma once

#include "berth/v1/exec.pb.h"

// Returns the size of the terminal on standard input.
namespace berth::cli {

v1::TerminalSize SizeOfTerminal();

// Keeps the terminal in raw mode, without echo or line editing, for as long as the object exists.
// The old settings are restored even if a signal ends the process. Only one may exist at a time.
class RawTerminal {
 public:
  // Adds 1 to the event descriptor `on_resize` whenever the window's size changes.
  explicit RawTerminal(int on_resize);
  RawTerminal(const RawTerminal&) = delete;
  ~RawTerminal();
};

}  // namespace berth::cli
