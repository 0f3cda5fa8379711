#pragma once

#include <sys/types.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

// These functions start other programs without a shell. Any thread may call them.
namespace berth {

// Returns the path of the executable `name` in the first of `folders` that has one.
std::optional<std::string> FindProgram(absl::string_view name,
                                       const std::vector<std::string>& folders);
// Searches PATH and then /usr/sbin and /sbin, which PATH can lack.
std::optional<std::string> FindProgram(absl::string_view name);

// Starts the program at the path arguments[0], as the leader of a new session and process group.
// It has `streams` as its standard input, output and error, and no other descriptor. It has our
// environment with `changes`: NAME=VALUE sets a variable, and a bare NAME withholds it.
absl::StatusOr<pid_t> Spawn(const std::vector<std::string>& arguments,
                            const std::vector<std::string>& changes, std::array<int, 3> streams);

}  // namespace berth
