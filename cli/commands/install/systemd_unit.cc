#include "cli/commands/install/systemd_unit.h"

#include <re2/re2.h>
#include <unistd.h>

#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "agent/host/subprocess.h"
#include "base/files.h"
#include "base/spawn.h"
#include "base/status.h"
#include "cli/flags/host_flags.h"

namespace berth::cli {
namespace {

namespace fs = std::filesystem;

// A bad flag, config or token ends the program within this time.
constexpr absl::Duration kTimeToFail = absl::Seconds(2);

fs::path PathOfUnit(const std::string& name) { return fs::path("/etc/systemd/system") / name; }

std::string AsSystemdWord(const std::string& word) {
  return "\"" +
         absl::StrReplaceAll(word, {{"\\", "\\\\"},
                                    {"\"", "\\\""},
                                    {"\n", "\\n"},
                                    {"\r", "\\r"},
                                    {"%", "%%"},
                                    {"$", "$$"}}) +
         "\"";
}

}  // namespace

absl::Status CheckCanInstall() {
  if (geteuid() != 0) return absl::FailedPreconditionError("this needs root; run it with sudo");
  if (access("/run/systemd/system", F_OK) == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "systemd does not run here; have the host's own service manager run the command without "
      "`install`");
}

absl::Status RunSystemProgram(const std::vector<std::string>& words) {
  agent::Command command{.arguments = words, .timeout = absl::Minutes(5)};
  command.arguments[0] = FindProgram(words[0]).value_or("");
  if (command.arguments[0].empty())
    return absl::FailedPreconditionError(words[0] + " is not installed");
  ASSIGN_OR_RETURN(const agent::CommandResult result, agent::RunCommand(command, {}));
  if (result.succeeded) return absl::OkStatus();
  return absl::UnknownError(
      absl::StrCat(absl::StrJoin(words, " "), ": ", absl::StripAsciiWhitespace(result.errors)));
}

std::vector<std::string> FlagsToKeep(const std::vector<Parameter>& parameters,
                                     const Arguments& arguments) {
  std::vector<std::string> flags;
  for (const Parameter& flag : parameters) {
    if (!arguments.Given(flag.name) && GetEnv(flag.env_name.c_str()).empty()) continue;
    const bool is_path = flag.value == "FILE" || flag.value == "DIR";
    for (const std::string& value : arguments.List(flag.name)) {
      std::error_code ignored;
      flags.push_back(flag.value.empty()
                          ? flag.name
                          : flag.name + "=" +
                                (is_path ? fs::absolute(value, ignored).string() : value));
    }
  }
  return flags;
}

std::string UnitThatRuns(absl::string_view packaged, const std::vector<std::string>& words,
                         absl::string_view variable) {
  std::string text;
  for (const absl::string_view line : absl::StrSplit(packaged, '\n')) {
    if (absl::StartsWith(line, "Documentation=")) continue;
    if (!absl::StartsWith(line, "ExecStart=")) {
      absl::StrAppend(&text, line, "\n");
      continue;
    }
    text += "ExecStart=";
    for (const std::string& word : words) absl::StrAppend(&text, AsSystemdWord(word), " ");
    absl::StrAppend(&text, "$", variable, "\n");
  }
  return text;
}

absl::Status InstallUnit(const std::string& name, const std::string& text) {
  RETURN_IF_ERROR(WriteFile(PathOfUnit(name), text));
  std::error_code ignored;
  fs::permissions(PathOfUnit(name), fs::perms::group_read | fs::perms::others_read,
                  fs::perm_options::add, ignored);
  // Enabling it also makes systemd read it.
  RETURN_IF_ERROR(RunSystemProgram({"systemctl", "enable", name}));
  RETURN_IF_ERROR(RunSystemProgram({"systemctl", "restart", name}));
  absl::SleepFor(kTimeToFail);
  if (RunSystemProgram({"systemctl", "is-active", name}).ok()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat(name, " is installed, but does not stay up; see `journalctl -u ", name, "`"));
}

bool HasUnit(const std::string& name) {
  return access(PathOfUnit(name).c_str(), F_OK) == 0 ||
         access(("/lib/systemd/system/" + name).c_str(), F_OK) == 0;
}

std::string FlagInUnit(const std::string& name, const std::string& flag) {
  std::string escaped;
  std::string value;
  RE2::PartialMatch(ReadFile(PathOfUnit(name)).value_or(""),
                    absl::StrCat("(?m)^ExecStart=.* \"", flag, R"(=((?:[^"\\]|\\.)*))"), &escaped);
  absl::CUnescape(absl::StrReplaceAll(escaped, {{"%%", "%"}, {"$$", "$"}}), &value);
  return value;
}

absl::Status UninstallUnit(const std::string& name) {
  if (!HasUnit(name)) return absl::OkStatus();
  RETURN_IF_ERROR(RunSystemProgram({"systemctl", "disable", "--now", name}));
  RETURN_IF_ERROR(RemoveFile(PathOfUnit(name)));
  return RunSystemProgram({"systemctl", "daemon-reload"});
}

absl::Status RemoveSettings(const std::vector<std::string>& files) {
  std::error_code ignored;
  if (fs::exists(kSettingsFolder, ignored)) {
    for (const std::string& file : files)
      RETURN_IF_ERROR(RemoveFile(fs::path(kSettingsFolder) / file));
  }
  for (const char* folder : {kSettingsFolder, "/var/lib/berth"}) rmdir(folder);
  return absl::OkStatus();
}

}  // namespace berth::cli
