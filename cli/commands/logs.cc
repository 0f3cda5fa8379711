// `berth logs` and `berth job logs`.

#include <array>

#include "absl/strings/match.h"
#include "cli/client/batch_resources.h"
#include "cli/client/resources.h"
#include "cli/commands/commands.h"
#include "cli/commands/logs/log_sources.h"
#include "cli/flags/common_flags.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

struct Kind {
  const char* name;
  decltype(&AddTaskSources) add;
};

constexpr Kind kJob{"job", AddJobSources};
// A service comes first, since its name can look like the start of an id.
constexpr std::array kKinds{Kind{"service", AddServiceSources}, Kind{"task", AddTaskSources}, kJob};

CommandResult ShowLogs(const Arguments& arguments, ApiClient& client, const Kind& kind,
                       const std::string& arn) {
  if (arguments.Text("--output") == "json") {
    return absl::InvalidArgumentError("--output: logs are the container's own bytes, never json");
  }
  if (arguments.Has("--attempt") && kind.add != AddJobSources) {
    return absl::InvalidArgumentError(
        absl::StrCat("--attempt: a ", kind.name, " has no attempts; name a job"));
  }
  LogReader reader(arguments);
  RETURN_IF_ERROR(kind.add(arguments, client, arn, reader));
  return reader.Finish();
}

CommandResult ShowAny(const Arguments& arguments) {
  ApiClient client(arguments);
  const std::string target = arguments.Text("TARGET");
  const bool has_kind = absl::StrContains(target, '/');
  for (const Kind& kind : kKinds) {
    const std::string prefix = absl::StrCat(kind.name, "/");
    if (has_kind && !target.starts_with(prefix) && !absl::StrContains(target, ":" + prefix)) {
      continue;
    }
    const absl::StatusOr<std::string> arn =
        ResolveResource(client, has_kind ? target : prefix + target);
    if (arn.ok()) return ShowLogs(arguments, client, kind, *arn);
    if (has_kind || !absl::IsNotFound(arn.status())) return arn.status();
  }
  return absl::NotFoundError(absl::StrCat("no service, task or job matches ", Quote(target),
                                          "; see `berth task list`, or give --cluster"));
}

CommandResult ShowJobLogs(const Arguments& arguments) {
  ApiClient client(arguments);
  ASSIGN_OR_RETURN(const std::string arn, ResolveJob(client, arguments.Text("JOB")));
  return ShowLogs(arguments, client, kJob, arn);
}

std::vector<Parameter> LogParameters(Parameter operand) {
  return ClientParameters(
      {std::move(operand),
       {.name = "--follow",
        .help = "Keep printing new output, including that of new tasks and attempts",
        .short_name = "-f"},
       {.name = "--tail",
        .value = "N",
        .help = "Start with each container's last N lines",
        .kind = ValueKind::kInteger},
       {.name = "--container", .value = "NAME", .help = "Only this container"},
       {.name = "--attempt",
        .value = "N",
        .help = "Only this attempt of a job; the first is 1",
        .kind = ValueKind::kInteger,
        .min = 1,
        .excludes = {"--all"}},
       {.name = "--all",
        .help = "Also a job's earlier attempts, or a service's last stopped tasks"},
       {.name = "--raw", .help = "Do not escape control characters, even on a terminal"}});
}

constexpr char kDetails[] =
    "The output comes from each task's host or, once the host no longer has it, from the last part "
    "that the server has kept. A container's standard error goes to standard error. With several "
    "tasks or containers, each line starts with the name of its source.";

}  // namespace

Command LogsCommand() {
  return {
      .name = "logs",
      .summary = "Show the output of a task, a service or a job",
      .details = kDetails,
      .parameters = LogParameters({.name = "TARGET",
                                   .help = "A service's name, the start of a task's or job's id, "
                                           "or an ARN; service/, task/ or job/ may come first",
                                   .required = true}),
      .examples = {"berth logs 7f3a", "berth logs -f --tail 20 --container trainer 7f3a",
                   "berth logs -f service/web", "berth logs --all job/5c1e"},
      .run = ShowAny};
}

Command JobLogsCommand() {
  return {
      .name = "logs",
      .summary = "Show the output of a job, or of its children or nodes",
      .details = kDetails,
      .parameters = LogParameters(
          {.name = "JOB",
           .help =
               "The start of a job's id, with :INDEX for a child or #INDEX for a node; or an ARN",
           .required = true}),
      .examples = {"berth job logs -f 7f3a", "berth job logs 7f3a:12 --attempt 1"},
      .run = ShowJobLogs};
}

}  // namespace berth::cli
