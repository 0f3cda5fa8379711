#include "cli/commands/install/install.h"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "agent/doctor/doctor.h"
#include "agent/host/state_folder.h"
#include "agent/main/remove.h"
#include "base/files.h"
#include "base/status.h"
#include "base/text.h"
#include "berth/config/v1/config.pb.h"
#include "cli/commands/install/systemd_unit.h"
#include "cli/flags/join_flags.h"
#include "cli/output/terminal.h"
#include "codec/document.h"
#include "packaged_files.h"

namespace berth::cli {
namespace {

namespace fs = std::filesystem;

constexpr char kAgentUnitName[] = "berth-agent.service";
constexpr char kServerUnitName[] = "berth-server.service";
constexpr char kServerUser[] = "berth";
constexpr char kUsualDataFolder[] = "/var/lib/berth/server";
constexpr mode_t kReadableFolder = 0755;
constexpr mode_t kReadableFile = 0644;
// All that a server keeps in its data folder.
constexpr const char* kServerFiles[] = {"db",   "db.restoring", "checkpoints", "audit", "SEQUENCE",
                                        "LOCK", "FORMAT.new",   "FORMAT",      "keys"};

std::vector<std::string> CommandLine(const std::string& command,
                                     const std::vector<std::string>& flags) {
  std::error_code ignored;
  std::vector<std::string> words{fs::canonical("/proc/self/exe", ignored), command};
  words.insert(words.end(), flags.begin(), flags.end());
  return words;
}

fs::path SettingsFile(const char* name) {
  mkdir(kSettingsFolder, kReadableFolder);
  return fs::path(kSettingsFolder) / name;
}

// A unit is for all to read, so the token goes in a file that is not. Other lines there are kept.
absl::Status SaveAgentVariables(const std::string& token) {
  const fs::path file = SettingsFile("agent.env");
  std::vector<std::string> lines =
      absl::StrSplit(ReadFile(file).value_or(""), '\n', absl::SkipEmpty());
  const auto save = [&](const std::string& name, const std::string& value) {
    if (value.empty()) return;
    std::erase_if(lines,
                  [&](const std::string& line) { return absl::StartsWith(line, name + "="); });
    lines.push_back(absl::StrCat(
        name, "=\"", absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"\"", "\\\""}}), "\""));
  };
  save("BERTH_JOIN_TOKEN", token);
  for (const char* name : {"BERTH_TLS_SERVER_NAME", "BERTH_INSECURE"}) save(name, GetEnv(name));
  if (std::error_code ignored; !GetEnv("BERTH_CA_FILE").empty())
    save("BERTH_CA_FILE", fs::absolute(GetEnv("BERTH_CA_FILE"), ignored));
  std::string text;
  for (const std::string& line : lines) absl::StrAppend(&text, line, "\n");
  return WriteFile(file, text);
}

// Returns what the unit was installed with, unless the flag is given. Those two must agree.
absl::StatusOr<std::string> InstalledValue(const char* unit, const std::string& flag,
                                           const Arguments& arguments) {
  const std::string installed = FlagInUnit(unit, flag);
  const std::string given = arguments.Text(flag);
  if (installed.empty()) return given;
  if (std::error_code ignored;
      !arguments.Given(flag) || given == installed || fs::equivalent(given, installed, ignored))
    return installed;
  return absl::InvalidArgumentError(absl::StrCat(flag, ": ", Quote(given), " is not the ",
                                                 Quote(installed), " of ", unit,
                                                 "; leave the flag out"));
}

absl::Status CheckCanJoin(const agent::HostOptions& options) {
  for (const agent::Finding& finding : agent::RunChecks(options, {})) {
    if (finding.verdict != agent::Finding::kFailed ||
        (finding.check != "server" && finding.check != "admission"))
      continue;
    return absl::FailedPreconditionError(absl::StrCat(
        kAgentUnitName, " is installed, but the host cannot join yet: ", finding.detail, "; ",
        finding.remedy));
  }
  return absl::OkStatus();
}

CommandResult InstallAgent(const Arguments& arguments) {
  ASSIGN_OR_RETURN(agent::HostOptions options,
                   HostOptionsFrom(arguments, arguments.Text("--state-dir")));
  RETURN_IF_ERROR(SetServerOptions(arguments, options.join));
  RETURN_IF_ERROR(CheckCanInstall());
  RETURN_IF_ERROR(SaveAgentVariables(options.join.join_token));
  Parameters kept = AgentFlags();
  std::erase_if(kept, [](const Parameter& flag) { return flag.name == "--join-token-file"; });
  // The unit is installed in any case, since a server that is away may return.
  const absl::Status can_join = CheckCanJoin(options);
  const absl::Status installed = InstallUnit(
      kAgentUnitName, UnitThatRuns(kAgentUnit, CommandLine("agent", FlagsToKeep(kept, arguments)),
                                   "BERTH_AGENT_FLAGS"));
  if (HasUnit(kAgentUnitName)) RETURN_IF_ERROR(can_join);
  RETURN_IF_ERROR(installed);
  PrintLine("The agent runs as ", kAgentUnitName,
            ", also after a reboot. `journalctl -u berth-agent` shows its log.");
  return kSuccess;
}

CommandResult UninstallAgent(const Arguments& arguments) {
  RETURN_IF_ERROR(CheckCanInstall());
  agent::HostOptions options;
  ASSIGN_OR_RETURN(options.state_dir, InstalledValue(kAgentUnitName, "--state-dir", arguments));
  ASSIGN_OR_RETURN(const std::string socket,
                   InstalledValue(kAgentUnitName, "--docker-socket", arguments));
  options.docker_socket = std::string(absl::StripPrefix(socket, "unix://"));
  const bool has_state = agent::StateFolder::IsAt(options.state_dir);
  if (!has_state && !HasUnit(kAgentUnitName)) {
    PrintLine("No agent is installed, and none has used ", options.state_dir, ".");
    return kSuccess;
  }
  const bool keeps_data = arguments.Has("--keep-data");
  if (has_state && !keeps_data && !arguments.Has("--force")) {
    ASSIGN_OR_RETURN(const int running, agent::CountRunningContainers(options));
    if (running > 0) {
      return absl::FailedPreconditionError(absl::StrCat(
          "this host still runs ", Counted(running, "container"),
          "; drain it first with `berth instance drain`, or give --force to kill them"));
    }
  }
  RETURN_IF_ERROR(UninstallUnit(kAgentUnitName));
  if (keeps_data) {
    PrintLine("The agent is uninstalled. Its containers and its state are kept.");
    return kSuccess;
  }
  if (has_state) RETURN_IF_ERROR(agent::RemoveAgentFromHost(options));
  RETURN_IF_ERROR(RemoveSettings({"agent.env"}));
  if (!has_state) {
    PrintLine("The agent's unit is uninstalled. No agent has used ", options.state_dir,
              ", so if it had another folder, run this again with --state-dir.");
    return kSuccess;
  }
  PrintLine(
      "The agent is uninstalled. If its instance is still listed, run `berth instance "
      "deregister`.");
  return kSuccess;
}

Parameters ServerFlagsWithUsualFolder() {
  Parameters flags = AllServerFlags();
  // These two are for a single start.
  std::erase_if(flags, [](const Parameter& flag) {
    return flag.name == "--discard-sealed" || flag.name == "--reset-clock";
  });
  Parameter& folder = *std::ranges::find(flags, "--data-dir", &Parameter::name);
  folder.required = false;
  folder.default_value = kUsualDataFolder;
  return flags;
}

// The server's unit has a /tmp of its own, and no home folders.
absl::Status CheckServerSees(const std::vector<std::string>& words) {
  for (const absl::string_view word : words) {
    const absl::string_view path = word.substr(word.find('=') + 1);
    for (const char* hidden : {"/home/", "/root/", "/run/user/", "/tmp/", "/var/tmp/"}) {
      if (!absl::StartsWith(path, hidden)) continue;
      return absl::InvalidArgumentError(absl::StrCat(
          "the server could not see ", Quote(path), ", since its unit hides ", hidden,
          "; put the program in /usr/local, its config in /etc/berth and its data in /var/lib"));
    }
  }
  return absl::OkStatus();
}

// The folder is given to the server's user, so it must not have anybody else's files.
absl::Status CheckHasOnlyServerFiles(const fs::path& folder) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (name == "lost+found" || std::ranges::count(kServerFiles, name) > 0) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("--data-dir: ", Quote(folder.string()), " has ", Quote(name),
                     ", which is not the server's; move that, or give a folder of its own"));
  }
  return absl::OkStatus();
}

bool HasKeys(const fs::path& folder) {
  std::error_code ignored;
  return fs::exists(folder / "keys/admin.credentials", ignored);
}

absl::Status DeleteServerFiles(const fs::path& folder) {
  for (const char* name : kServerFiles) {
    std::error_code error;
    fs::remove_all(folder / name, error);
    if (error)
      return absl::ErrnoToStatus(error.value(), "cannot delete " + (folder / name).string());
  }
  rmdir(folder.c_str());
  return absl::OkStatus();
}

CommandResult InstallServer(const Arguments& arguments) {
  if (config::v1::ServerConfig config; arguments.Has("--config"))
    RETURN_IF_ERROR(ReadDocument(arguments.Text("--config"), config));
  RETURN_IF_ERROR(CheckCanInstall());
  const std::string folder = arguments.Text("--data-dir");
  std::vector<std::string> words =
      CommandLine("server", FlagsToKeep(ServerFlagsWithUsualFolder(), arguments));
  if (!arguments.Given("--data-dir")) words.push_back("--data-dir=" + folder);
  RETURN_IF_ERROR(CheckServerSees(words));
  RETURN_IF_ERROR(CheckHasOnlyServerFiles(folder));
  if (!arguments.Has("--config")) {
    const fs::path config = SettingsFile("server.yaml");
    if (absl::IsNotFound(ReadFile(config).status())) {
      RETURN_IF_ERROR(WriteFile(config, kDefaultServerConfig));
      chmod(config.c_str(), kReadableFile);
    }
    words.push_back("--config=" + config.string());
  }
  if (getpwnam(kServerUser) == nullptr) {
    RETURN_IF_ERROR(RunSystemProgram({"useradd", "--system", "--user-group", "--home-dir", folder,
                                      "--shell", "/usr/sbin/nologin", kServerUser}));
  }
  RETURN_IF_ERROR(RunSystemProgram({"install", "-d", "-m", "700", "--", folder}));
  // `berth init` makes the folders above its own for root alone.
  if (folder == kUsualDataFolder) chmod("/var/lib/berth", kReadableFolder);
  RETURN_IF_ERROR(RunSystemProgram({"chown", "-R", absl::StrCat(kServerUser, ":"), "--", folder}));
  RETURN_IF_ERROR(
      InstallUnit(kServerUnitName, UnitThatRuns(kServerUnit, words, "BERTH_SERVER_FLAGS")));
  PrintLine("The server runs as ", kServerUnitName,
            ", also after a reboot. `journalctl -u berth-server` shows its log.");
  if (!HasKeys(folder))
    PrintLine("For other hosts and users, run `berth init` on ", folder, ", and install it again.");
  return kSuccess;
}

CommandResult UninstallServer(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const std::string folder,
                   InstalledValue(kServerUnitName, "--data-dir", arguments));
  const bool keeps_data = arguments.Has("--keep-data");
  if (!keeps_data && !arguments.Has("--delete-data")) {
    return absl::InvalidArgumentError(absl::StrCat(
        "give --keep-data, or --delete-data to delete the store and the keys in ", folder));
  }
  RETURN_IF_ERROR(CheckCanInstall());
  std::error_code ignored;
  const bool has_data = HasKeys(folder) || fs::exists(fs::path(folder) / "FORMAT", ignored);
  if (!has_data && !HasUnit(kServerUnitName)) {
    PrintLine("No server is installed, and none has used ", folder, ".");
    return kSuccess;
  }
  RETURN_IF_ERROR(UninstallUnit(kServerUnitName));
  if (keeps_data || !has_data) {
    PrintLine("The server is uninstalled. Its config is kept, and ", folder,
              has_data ? " is too." : " has no server's data.");
    return kSuccess;
  }
  RETURN_IF_ERROR(DeleteServerFiles(folder));
  // systemd makes this one for the unit, even if the data is elsewhere.
  rmdir(kUsualDataFolder);
  RETURN_IF_ERROR(RemoveSettings({"server.yaml", "server.env"}));
  PrintLine("The server is uninstalled, and its data is deleted.");
  return kSuccess;
}

Parameter Named(const Parameters& parameters, const std::string& name) {
  return *std::ranges::find(parameters, name, &Parameter::name);
}

}  // namespace

Command AgentInstallCommand() {
  return {.name = "install",
          .summary = "Have systemd run the agent with these flags, now and after each boot",
          .details =
              "It takes the flags of `berth agent`, and saves the join token in "
              "/etc/berth/agent.env. Run it again to change the flags.",
          .parameters = AgentFlags(),
          .examples = {"berth agent install --server 10.0.0.2:7400 --join-token-file token"},
          .run = InstallAgent};
}

Command AgentUninstallCommand() {
  return {.name = "uninstall",
          .summary = "Remove the agent's unit, and all that the agent has left on this host",
          .details =
              "That is its containers, volumes, pulled images, routes, firewall rules and state "
              "folder. The program itself stays.",
          .parameters = {StateDirFlag(),
                         Named(HostFlags(), "--docker-socket"),
                         {.name = "--keep-data",
                          .help = "Remove only the unit, and leave the containers running"},
                         {.name = "--force",
                          .help = "Kill the tasks that still run here",
                          .excludes = {"--keep-data"}}},
          .examples = {"berth agent uninstall"},
          .run = UninstallAgent};
}

Command ServerInstallCommand() {
  return {.name = "install",
          .summary = "Have systemd run the server with these flags, now and after each boot",
          .details =
              "It runs as the user berth, who is given the data folder. Without --config, it reads "
              "/etc/berth/server.yaml. Run it again to change the flags.",
          .parameters = ServerFlagsWithUsualFolder(),
          .examples = {"berth server install --grpc-addr 0.0.0.0:7400 --http-addr 0.0.0.0:7401"},
          .run = InstallServer};
}

Command ServerUninstallCommand() {
  return {
      .name = "uninstall",
      .summary = "Remove the server's unit, and keep or delete its data",
      .parameters = {Named(ServerFlagsWithUsualFolder(), "--data-dir"),
                     {.name = "--keep-data", .help = "Keep the store, the keys and the config"},
                     {.name = "--delete-data", .help = "Delete them", .excludes = {"--keep-data"}}},
      .examples = {"berth server uninstall --keep-data"},
      .run = UninstallServer};
}

}  // namespace berth::cli
