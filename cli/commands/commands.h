#pragma once

#include "cli/framework/command.h"

namespace berth::cli {

// The `berth` command itself. All the commands below are its descendants.
Command RootCommand();

Command RunCommand();
Command LogsCommand();
Command ExecCommand();
Command ExplainCommand();
Command StatusCommand();
Command TopCommand();
Command EventsCommand();
Command EndpointsCommand();

Command TaskCommands();
Command ServiceCommands();
Command DefinitionCommands();
Command InstanceCommands();
Command ClusterCommands();
Command ProviderCommands();
Command GroupCommands();
Command TagCommands();
Command JobCommands();
Command QueueCommands();
Command EnvironmentCommands();
Command PolicyCommands();
Command SecretCommands();
Command SecurityGroupCommands();
Command TokenCommands();
Command WebhookCommands();

// Subcommands of `berth job`.
Command SubmitCommand();
Command JobLogsCommand();
Command JobDefinitionCommands();

// Subcommands of `berth instance`.
Command DrainCommand();
Command ActivateCommand();
Command CordonCommand();
Command UncordonCommand();

Command InitCommand();
Command KeyCommands();
Command BackupCommand();
Command RestoreCommand();
Command StoreCommands();

// Subcommands of `berth store`.
Command DetachCommand();
Command ForgetCommand();
// Tells the operator what a server will do with a store that has been restored.
void PrintRestoreAdvice(int64_t cordoned, bool hold);

Command DevCommand();
Command ServerCommand();
Command AgentCommand();
Command DoctorCommand();
Command FleetCommand();
Command CompletionCommand();

}  // namespace berth::cli
