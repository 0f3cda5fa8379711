// `berth logs` and `berth job logs`.

#include <absl/time/clock.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <set>

#include "absl/strings/match.h"
#include "cli/client/batch_resources.h"
#include "cli/client/resources.h"
#include "cli/commands/commands.h"
#include "cli/commands/logs/log_sources.h"
#include "cli/flags/common_flags.h"
#include "cli/flags/moment.h"
#include "cli/output/terminal.h"
#include "server/logs/line_filter.h"
#include "server/rpc/timestamps.h"

namespace berth::cli {
namespace {

struct Kind {
  const char* name;
  decltype(&AddTaskSources) add;
  std::string* (v1::ListLoggedTasksRequest::*field)();
};

// A service comes first, since its name can look like the start of an id.
constexpr std::array kKinds{
    Kind{"service", AddServiceSources, &v1::ListLoggedTasksRequest::mutable_service},
    Kind{"task", AddTaskSources, &v1::ListLoggedTasksRequest::mutable_task},
    Kind{"job", AddJobSources, &v1::ListLoggedTasksRequest::mutable_job}};

absl::Status SetMoment(const Arguments& arguments, const std::string& flag,
                       google::protobuf::Timestamp& out) {
  ASSIGN_OR_RETURN(const absl::Time time,
                   ParseMoment(flag, arguments.Text(flag), absl::Now(), absl::LocalTimeZone()));
  SetTime(std::max(time, absl::UnixEpoch()), out);
  return absl::OkStatus();
}

// Returns what the flags ask of each task.
absl::StatusOr<v1::StreamLogsRequest> LogsRequestOf(const Arguments& arguments) {
  if (arguments.Text("--output") == "json") {
    return absl::InvalidArgumentError("--output: logs are the container's own bytes, never json");
  }
  v1::StreamLogsRequest request;
  request.set_container(arguments.Text("--container"));
  request.set_follow(arguments.Has("--follow"));
  request.set_timestamps(arguments.Has("--timestamps"));
  request.set_grep(arguments.Text("--grep"));
  RETURN_IF_ERROR(LineFilter::FromRegex("--grep", request.grep()).status());
  if (arguments.Has("--tail")) request.set_tail(arguments.Integer("--tail"));
  if (arguments.Has("--since"))
    RETURN_IF_ERROR(SetMoment(arguments, "--since", *request.mutable_since()));
  if (arguments.Has("--until"))
    RETURN_IF_ERROR(SetMoment(arguments, "--until", *request.mutable_until()));
  if (request.has_since() && request.has_until() &&
      MicrosOf(request.until()) <= MicrosOf(request.since()))
    return absl::InvalidArgumentError("--until: is not after --since; swap them");
  return request;
}

// Adds the tasks of a target that has left the history, and whose output has not. Returns NOT_FOUND
// if the log store has none either.
absl::Status AddForgottenSources(ApiClient& client, const Kind& kind, absl::string_view name,
                                 LogReader& reader) {
  v1::ListLoggedTasksRequest request;
  *(request.*kind.field)() = std::string(name);
  ASSIGN_OR_RETURN(const std::vector<v1::LoggedTask> tasks,
                   ListLoggedTasks(client, request, reader));
  std::set<std::string> targets;
  for (const v1::LoggedTask& task : tasks) {
    if (!request.task().empty()) targets.insert(task.task_arn());
    if (!request.job().empty())
      targets.insert(task.job_id().substr(0, task.job_id().find_first_of(":#")));
  }
  if (tasks.empty()) return absl::NotFoundError("");
  if (targets.size() > 1) {
    return absl::InvalidArgumentError(absl::StrCat(Quote(name), " is the start of ", targets.size(),
                                                   " ", kind.name,
                                                   "s' ids in the log store; give more of one"));
  }
  for (const v1::LoggedTask& task : tasks) {
    RETURN_IF_ERROR(reader.Add({.task_arn = task.task_arn(),
                                .label = tasks.size() > 1 ? ShortId(task.task_arn()) : "",
                                .has_several_containers = task.containers_size() > 1}));
  }
  return absl::OkStatus();
}

absl::Status AddSources(const Arguments& arguments, ApiClient& client, const std::string& target,
                        LogReader& reader) {
  if (absl::EndsWith(target, "/"))
    return absl::InvalidArgumentError(
        absl::StrCat(Quote(target), " lacks a name or an id; add one"));
  const bool has_kind = absl::StrContains(target, '/');
  std::vector<Kind> kinds;
  std::ranges::copy_if(kKinds, std::back_inserter(kinds), [&](const Kind& kind) {
    return !has_kind || absl::StrContains(":" + target, absl::StrCat(":", kind.name, "/"));
  });
  absl::Status missing =
      absl::NotFoundError(absl::StrCat("no service, task or job matches ", Quote(target),
                                       "; see `berth task list`, or give --cluster"));
  for (const Kind& kind : kinds) {
    const absl::StatusOr<std::string> arn =
        ResolveResource(client, has_kind ? target : absl::StrCat(kind.name, "/", target));
    if (absl::IsNotFound(arn.status())) {
      if (has_kind) missing = arn.status();
      continue;
    }
    RETURN_IF_ERROR(arn.status());
    if (arguments.Has("--attempt") && kind.add != AddJobSources)
      return absl::InvalidArgumentError(
          absl::StrCat("--attempt: a ", kind.name, " has no attempts; name a job"));
    return kind.add(arguments, client, *arn, reader);
  }
  for (const Kind& kind : kinds) {
    const std::string name = target.substr(target.rfind('/') + 1);
    if (name.empty() || arguments.Has("--attempt")) break;
    if (absl::Status added = AddForgottenSources(client, kind, name, reader);
        !absl::IsNotFound(added))
      return added;
  }
  return missing;
}

CommandResult ShowLogs(const Arguments& arguments, const std::string& target) {
  ASSIGN_OR_RETURN(v1::StreamLogsRequest request, LogsRequestOf(arguments));
  ApiClient client(arguments);
  LogReader reader(arguments, std::move(request));
  RETURN_IF_ERROR(AddSources(arguments, client, target, reader));
  return reader.Finish();
}

CommandResult ShowAny(const Arguments& arguments) {
  return ShowLogs(arguments, arguments.Text("TARGET"));
}

CommandResult ShowJobLogs(const Arguments& arguments) {
  const std::string job = arguments.Text("JOB");
  return ShowLogs(arguments, absl::StrContains(job, '/') ? job : "job/" + job);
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
       {.name = "--all", .help = "Every task that a service has had, or every attempt of a job"},
       {.name = "--since",
        .value = "TIME",
        .help = "Only lines from this time on: 10m, 2h or 3d ago, or such as 2027-01-31T14:00"},
       {.name = "--until",
        .value = "TIME",
        .help = "Only lines before this time",
        .excludes = {"--follow"}},
       {.name = "--grep",
        .value = "PATTERN",
        .help = "Only lines that match this regular expression; (?i) ignores case"},
       {.name = "--timestamps",
        .help = "Start each line with the time at which it was written",
        .short_name = "-t"},
       {.name = "--raw", .help = "Do not escape control characters, even on a terminal"}});
}

constexpr char kDetails[] =
    "The output comes from the server's log store. With --since, --until or --grep, it is that of "
    "every task that a service has had, or every attempt of a job. A container's standard error "
    "goes to standard error. With several "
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
                   "berth logs -f service/web", "berth logs --all job/5c1e",
                   "berth logs web --since 2h --grep 'timed out' --timestamps"},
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
