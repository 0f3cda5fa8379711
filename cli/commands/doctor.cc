#include "agent/doctor/doctor.h"

#include "base/status.h"
#include "cli/commands/commands.h"
#include "cli/flags/common_flags.h"
#include "cli/flags/host_flags.h"
#include "cli/flags/join_flags.h"
#include "cli/framework/signals.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

void PrintFindings(const std::vector<agent::Finding>& findings) {
  Table table({"CHECK", "RESULT", "DETAIL"});
  Table remedies;
  for (const agent::Finding& finding : findings) {
    table.Add({finding.check, std::string(NameOf(finding.verdict)), finding.detail});
    remedies.AddField(finding.check, finding.remedy);
  }
  Print(table.RenderWrapped());
  if (!remedies.empty()) Print("\nTo fix:\n" + remedies.RenderWrapped(2));
}

CommandResult RunDoctor(const Arguments& arguments) {
  ASSIGN_OR_RETURN(agent::HostOptions options,
                   HostOptionsFrom(arguments, arguments.Text("--state-dir")));
  RETURN_IF_ERROR(SetServerOptions(arguments, options.join));
  SurviveBrokenPipes();
  const std::vector<agent::Finding> findings = agent::RunChecks(options, {});
  if (arguments.Text("--output") == "json") {
    Print(agent::FindingsAsJson(findings));
  } else {
    PrintFindings(findings);
  }
  return agent::IsHealthy(findings) ? kSuccess : kFailure;
}

}  // namespace

Command DoctorCommand() {
  std::vector<Parameter> parameters = AgentFlags();
  parameters.push_back(OutputFlag());
  return {
      .name = "doctor",
      .summary = "Check that this host can run an agent, and say how to fix any problem",
      .details =
          "Give it the flags, the environment and the user of `berth agent`. It changes nothing, "
          "so the agent may be running, and a join token is not spent. It exits with 1 if a "
          "check fails; a warning is no failure.",
      .parameters = std::move(parameters),
      .examples = {"berth doctor", "berth doctor --server 10.0.0.2:7400 --cluster gpu -o json"},
      .run = RunDoctor};
}

}  // namespace berth::cli
