#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/framework/command.h"

// Puts this program under systemd, and takes it out again. These block.

namespace berth::cli {

inline constexpr char kSettingsFolder[] = "/etc/berth";

// Fails unless the caller is root and systemd runs here.
absl::Status CheckCanInstall();

// Runs one of the host's own programs. An error has what it printed.
absl::Status RunSystemProgram(const std::vector<std::string>& words);

// Returns the flags that `arguments` has from the command line or the environment, with each path
// made absolute.
std::vector<std::string> FlagsToKeep(const std::vector<Parameter>& parameters,
                                     const Arguments& arguments);

// Returns the text of a packaged unit, changed to run `words`. Each stays one word, whatever it
// has.
std::string UnitThatRuns(absl::string_view packaged, const std::vector<std::string>& words,
                         absl::string_view variable);

// Writes the unit, enables it and starts or restarts it. It fails if the program exits at once.
absl::Status InstallUnit(const std::string& name, const std::string& text);

// Whether InstallUnit or the Debian package has put the unit here.
bool HasUnit(const std::string& name);

// Returns the value of a flag in the unit that InstallUnit wrote, or an empty string.
std::string FlagInUnit(const std::string& name, const std::string& flag);

// Stops and disables the unit, and removes it unless it is the Debian package's.
absl::Status UninstallUnit(const std::string& name);

// Removes these files from kSettingsFolder, and then Berth's folders in /etc and /var/lib if they
// are empty.
absl::Status RemoveSettings(const std::vector<std::string>& files);

}  // namespace berth::cli
