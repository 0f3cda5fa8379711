#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/drivers/group_driver.h"

namespace berth {

// A program that the config names. It may leave processes running, and those must outlive both the
// program and the server.
struct Program {
  static constexpr size_t kMaxOutputBytes = 16 << 20;

  std::vector<std::string> arguments;    // The first argument is the program's path.
  std::vector<std::string> environment;  // Changes to the server's own, as Spawn takes them.
  // Whether the program only reports. A query's standard output is kept, and it is killed if the
  // server stops, whereas a program that changes something is left to finish.
  bool is_query = false;
  // Whether the program handles secrets. A failure's message then says only how the program ended,
  // and quotes none of its output.
  bool is_secret = false;
  size_t max_output_bytes = kMaxOutputBytes;
};

// Checks a command from the config's `field`, and returns it with its program's full path.
absl::StatusOr<std::vector<std::string>> CheckedCommand(const std::string& field,
                                                        std::vector<std::string> command);

// Runs the program until it exits, and returns the whole output of a query. A failure's message
// quotes the end of standard error. When the time is up, the program's process group is killed.
absl::StatusOr<std::string> RunProgram(const Program& program, const CallDeadline& deadline);

}  // namespace berth
