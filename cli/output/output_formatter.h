#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace berth::cli {

// Prepares one of a container's output streams for printing. The bytes may arrive in pieces that
// are cut anywhere.
class OutputFormatter {
 public:
  // A longer line is broken, and gets its label again.
  static constexpr size_t kMaxLineBytes = size_t{256} * 1024;

  // With `for_terminal`, it escapes everything that could affect more than the current line. Only
  // text, tabs, carriage returns, backspaces, erasing to the end of the line and colours pass, and
  // a colour ends with its line. With a `label`, it returns only whole lines, each prefixed with
  // the label, and treats a carriage return as the end of a line. Several streams can then share a
  // file, and none can imitate another.
  OutputFormatter(bool for_terminal, absl::string_view label);

  std::string Add(absl::string_view bytes);
  // Returns the incomplete line or character that Add has buffered.
  std::string Finish();

 private:
  std::string Labelled(absl::string_view bytes);
  std::string TakeLine();
  // Escapes `bytes` and consumes them. If `more_may_come`, it leaves an incomplete sequence at the
  // end unconsumed.
  std::string Sanitize(absl::string_view& bytes, bool more_may_come);
  absl::string_view EndColour();

  const bool for_terminal_;
  const std::string prefix_;
  std::string pending_;
  bool after_return_ = false;
  bool coloured_ = false;
};

// Whether standard error (if `is_stderr`) or standard output is a terminal.
bool IsTerminal(bool is_stderr);

}  // namespace berth::cli
