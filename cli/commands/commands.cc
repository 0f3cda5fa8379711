#include "cli/commands/commands.h"

#include "cli/flags/common_flags.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

CommandResult ShowVersion(const Arguments& arguments) {
  Print(arguments.Text("--output") == "json" ? "{\"version\": \"" BERTH_VERSION "\"}\n"
                                             : "berth " BERTH_VERSION "\n");
  return kSuccess;
}

Command VersionCommand() {
  return {.name = "version",
          .summary = "Show this program's version",
          .parameters = {OutputFlag()},
          .examples = {"berth version"},
          .run = ShowVersion};
}

}  // namespace

Command RootCommand() {
  return {.name = "berth",
          .summary = "Berth runs containers on your own hosts, with Amazon ECS's model and API",
          .details =
              "Every command has --help. Exit codes: 0 success, 1 failure, 2 bad input, 3 not "
              "found, 4 server or agent unreachable, 5 not placed. With --wait, `berth run` and "
              "`berth job submit` exit with "
              "the container's code instead, or 125 if there is none.",
          .examples = {"berth dev", "berth definition register examples/hello.json",
                       "berth run hello --wait"},
          .subcommands = {
              RunCommand(),      LogsCommand(),         ExecCommand(),           ExplainCommand(),
              StatusCommand(),   TopCommand(),          EventsCommand(),         EndpointsCommand(),
              TaskCommands(),    ServiceCommands(),     DefinitionCommands(),    InstanceCommands(),
              ClusterCommands(), ProviderCommands(),    GroupCommands(),         JobCommands(),
              QueueCommands(),   EnvironmentCommands(), PolicyCommands(),        TagCommands(),
              KeyCommands(),     SecretCommands(),      SecurityGroupCommands(), TokenCommands(),
              WebhookCommands(), InitCommand(),         BackupCommand(),         RestoreCommand(),
              StoreCommands(),   DevCommand(),          ServerCommand(),         AgentCommand(),
              DoctorCommand(),   FleetCommand(),        CompletionCommand(),     VersionCommand()}};
}

}  // namespace berth::cli
