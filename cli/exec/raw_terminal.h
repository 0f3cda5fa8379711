#pragma once

#include "berth/v1/exec.pb.h"

// The terminal on standard input.
namespace berth::cli {

v1::TerminalSize SizeOfTerminal();

// While there is one, the terminal passes on each key as it is and draws only what it is given. Its
// settings come back at the end, also if a signal ends the process. There can be one at a time.
class RawTerminal {
 public:
  // Adds 1 to the event descriptor `on_resize` whenever the window's size changes.
  explicit RawTerminal(int on_resize);
  RawTerminal(const RawTerminal&) = delete;
  ~RawTerminal();
};

}  // namespace berth::cli
