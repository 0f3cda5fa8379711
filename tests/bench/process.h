#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace berth::bench {

// A child program. It is killed with this object, or with the benchmark if that ends first.
class Process {
 public:
  Process(std::vector<std::string> arguments, std::string log_path,
          std::vector<std::string> environment = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  // Waits until a line of the log has `marker`, and returns the rest of that line.
  std::string AwaitLog(absl::string_view marker) const;

  // The same for a program that ends after that line, and must succeed.
  std::string AwaitLastWords(absl::string_view marker);
  // Waits for a program that must succeed.
  void AwaitEnd();

  void Signal(int signal) const;

  // Of all its threads, in the kernel too.
  absl::Duration cpu_time() const;
  double memory_mib() const { return StatusMib("VmRSS:"); }
  double peak_memory_mib() const { return StatusMib("VmHWM:"); }

 private:
  double StatusMib(absl::string_view field) const;

  const std::string log_path_;
  pid_t pid_;
};

}  // namespace berth::bench
