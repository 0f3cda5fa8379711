#pragma once

#include <string>
#include <vector>

#include "cli/framework/command.h"

namespace berth::cli {

// Finds the command that `words` name under `root`, runs it or shows its help, prints any error,
// and returns the process's exit code.
int Dispatch(const Command& root, std::vector<std::string> words);

}  // namespace berth::cli
