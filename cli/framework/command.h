#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

// Each command is described as data. Its parsing, its checks and its help all come from that
// description.
namespace berth::cli {

// Scripts rely on these codes, which are documented, so they must not change.
enum ExitCode : int {
  kSuccess = 0,
  kFailure = 1,
  kBadInput = 2,
  kNotFound = 3,
  kUnreachable = 4,
  kNotPlaced = 5,
  // Berth itself failed, in a command that otherwise exits with a container's code.
  kNoContainerCode = 125,
  kInterrupted = 130,
};

// A command's exit code, or an error for Dispatch to print and turn into one.
using CommandResult = absl::StatusOr<int>;

enum class ValueKind {
  kText,
  kInteger,   // An integer from `min` to `max`.
  kDuration,  // A positive length of time: "90", "90s" or "1h30m".
  kDelay,     // A length of time that may also be 0.
  kPair,      // KEY=VALUE.
};

// A flag such as "--count", or an operand such as "FILE".
struct Parameter {
  std::string name;
  std::string value;  // The placeholder in help, such as "N". A flag without one is a switch.
  std::string help;
  ValueKind kind = ValueKind::kText;
  int32_t min = 0;
  int32_t max = std::numeric_limits<int32_t>::max();
  std::vector<std::string> choices;
  std::string env_name;       // The environment variable that is read if the flag is absent.
  std::string default_value;  // Used if neither the flag nor the variable is set.
  bool required = false;
  bool repeated = false;
  std::string short_name;
  std::string needs;                  // Another flag that must be given with this one.
  std::vector<std::string> excludes;  // Flags that must not be given with this one.
  // With this switch the command exits with a container's code, so every error of Berth's own
  // becomes kNoContainerCode.
  bool forwards_exit_code = false;

  bool is_flag() const { return name.starts_with('-'); }
};

// The values of a command's parameters, already checked against their descriptions. Asking for a
// name that the command did not describe is a bug.
class Arguments {
 public:
  void Set(const std::string& name, std::vector<std::string> values);
  void MarkGiven(const std::string& name) { given_.insert(name); }

  // Whether the parameter has a value, from the command line, the environment or its default.
  bool Has(absl::string_view name) const { return !List(name).empty(); }
  // Whether the parameter was on the command line itself.
  bool Given(const std::string& name) const { return given_.contains(name); }
  const std::vector<std::string>& List(absl::string_view name) const;

  // These return the parameter's last value, or "" and 0 if it has none.
  std::string Text(absl::string_view name) const;
  int32_t Integer(absl::string_view name) const;
  int32_t Seconds(absl::string_view name) const;

  std::vector<std::pair<std::string, std::string>> Pairs(absl::string_view name) const;

 private:
  std::map<std::string, std::vector<std::string>> values_;
  std::set<std::string> given_;
};

// Returns INVALID_ARGUMENT, naming the parameter, if `value` does not match its description.
absl::Status CheckValue(const Parameter& parameter, const std::string& value);

// A command has `subcommands`, a function to `run`, or both. If it has both, it runs unless the
// next word names a subcommand.
struct Command {
  std::string name;
  std::string summary;
  std::string details;
  std::vector<Parameter> parameters;
  // If this is set, the words after "--" are kept unparsed, under this name.
  std::string trailing_args;
  std::vector<std::string> examples;
  CommandResult (*run)(const Arguments&) = nullptr;
  // A long-running command waits for an unreachable server, so it never exits with kUnreachable.
  bool is_long_running = false;
  std::vector<Command> subcommands;
};

// `path` is what a user types to reach the command, such as "berth task list".
std::string HelpFor(const Command& command, const std::string& path);

}  // namespace berth::cli
