#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/drivers/group_driver.h"

namespace berth {

// A program that may leave processes running, which must outlive both it and the server.
struct Program {
  static constexpr size_t kMaxOutputBytes = 16 << 20;

  std::vector<std::string> arguments;    // The first is its path.
  std::vector<std::string> environment;  // Changes to the server's own, as Spawn takes them.
  // It only reports. Its standard output is kept, and it is killed if the server stops, whereas a
  // program that changes something is left to finish.
  bool is_query = false;
  // It handles secrets. A failure's message then says only how it ended, and none of its words.
  bool is_secret = false;
  size_t max_output_bytes = kMaxOutputBytes;
};

// A command from the config's `field`, with its program's full path; or why it cannot be run.
absl::StatusOr<std::vector<std::string>> CheckedCommand(const std::string& field,
                                                        std::vector<std::string> command);

// Runs it to its end, and returns the whole output of a query. A failure's message has the end of
// its standard error. When its time is up, its process group is killed.
absl::StatusOr<std::string> RunProgram(const Program& program, const Patience& patience);

}  // namespace berth
