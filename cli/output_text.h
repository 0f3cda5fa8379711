#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace berth::cli {

// Turns one stream of a container's bytes, which may be cut anywhere, into what is printed.
class OutputText {
 public:
  // A longer line is broken, and gets its label again.
  static constexpr size_t kMaxLineBytes = size_t{256} * 1024;

  // `for_terminal` writes as escapes all that could do more than draw on the present line: only
  // text, tabs, returns, backspaces, erasing the line's rest and colours pass, and colours end with
  // their line. With a `label`, only whole lines are given, each starting with it, and a return
  // ends a line, so that streams can share a file and none can pass for another.
  OutputText(bool for_terminal, absl::string_view label);

  std::string Add(absl::string_view bytes);
  // What Add has held back.
  std::string Finish();

 private:
  std::string Labelled(absl::string_view bytes);
  std::string TakeLine();
  // Removes from `bytes` what it has used, which is all unless `more_may_come`.
  std::string Harmless(absl::string_view& bytes, bool more_may_come);
  absl::string_view EndColour();

  const bool for_terminal_;
  const std::string prefix_;
  std::string held_;
  bool after_return_ = false;
  bool coloured_ = false;
};

// Whether standard error, or else standard output, is a terminal.
bool IsTerminal(bool is_stderr);

}  // namespace berth::cli
