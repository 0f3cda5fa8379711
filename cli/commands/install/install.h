#pragma once

#include "cli/flags/host_flags.h"
#include "cli/framework/command.h"

// The subcommands `install` and `uninstall` of `berth agent` and `berth server`.

namespace berth::cli {

Command AgentInstallCommand();
Command AgentUninstallCommand();

// These are the flags of `berth server`, of which `install` gives --data-dir a default.
Parameters AllServerFlags();
Command ServerInstallCommand();
Command ServerUninstallCommand();

}  // namespace berth::cli
