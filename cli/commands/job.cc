// `berth job`.

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "cli/client/batch_resources.h"
#include "cli/client/list_printer.h"
#include "cli/commands/commands.h"
#include "cli/flags/common_flags.h"
#include "cli/output/format.h"
#include "cli/output/job_format.h"
#include "cli/output/terminal.h"
#include "cli/output/usage_format.h"

namespace berth::cli {
namespace {

// The list shortens a long reason. `describe` and `explain` show all of it.
constexpr size_t kMaxReasonColumnBytes = 100;

absl::StatusOr<v1::JobDetail> FindJob(ApiClient& client, const std::string& reference) {
  ASSIGN_OR_RETURN(const std::string arn, ResolveJob(client, reference));
  return DescribeJob(client, arn);
}

// Returns one request for each queue or, with --of, a single request for that job's children or
// nodes.
absl::StatusOr<std::vector<v1::ListJobsRequest>> Listings(const Arguments& arguments,
                                                          ApiClient& client) {
  v1::ListJobsRequest request;
  request.set_job_status(absl::AsciiStrToUpper(arguments.Text("--status")));
  request.set_all_statuses(!arguments.Has("--status"));
  if (arguments.Has("--of")) {
    ASSIGN_OR_RETURN(const v1::JobDetail job, FindJob(client, arguments.Text("--of")));
    *(job.has_node_properties() ? request.mutable_multi_node_job_id()
                                : request.mutable_array_job_id()) = job.job_id();
    return std::vector{request};
  }
  ASSIGN_OR_RETURN(const std::vector<std::string> queues,
                   arguments.Has("--queue") ? arguments.List("--queue") : QueueNames(client));
  std::vector<v1::ListJobsRequest> listings;
  for (const std::string& queue : queues) listings.emplace_back(request).set_job_queue(queue);
  return listings;
}

std::string ReasonColumn(const v1::JobSummary& job) {
  if (job.array_properties().has_size() && !job.array_properties().status_summary().empty()) {
    return FormatChildCounts(job.array_properties());
  }
  if (job.status() == "SUCCEEDED") return "";
  return Excerpt(FormatEnd(job.container(), job.status_reason()), kMaxReasonColumnBytes);
}

CommandResult ShowJobs(const Arguments& arguments) {
  ApiClient client(arguments);
  ASSIGN_OR_RETURN(const auto listings, Listings(arguments, client));
  ListPrinter printer(arguments, v1::ListJobsResponse(),
                      {"ID", "NAME", "QUEUE", "STATUS", "SHARE", "AGE", "REASON"});
  bool more = false;
  for (v1::ListJobsRequest listing : listings) {
    int32_t room = arguments.Integer("--limit");
    do {
      listing.set_max_results(std::min(room, kPageSize));
      ASSIGN_OR_RETURN(auto page, client.Call<v1::ListJobsResponse>(listing));
      listing.set_next_token(std::exchange(*page.mutable_next_token(), ""));
      room -= page.job_summary_list_size();
      for (const v1::JobSummary& job : page.job_summary_list()) {
        printer.AddRow({ShortJobId(job.job_id()), job.job_name(), NameFromArn(listing.job_queue()),
                        job.status(), job.share_identifier(), Age(FromMillis(job.created_at())),
                        ReasonColumn(job)});
      }
      printer.AddPage(page);
    } while (!listing.next_token().empty() && room > 0);
    more |= !listing.next_token().empty();
  }
  printer.Finish();
  if (more) PrintNote("There may be more; raise --limit, or choose a --status.");
  return kSuccess;
}

std::string NeedsOf(const v1::ContainerDetail& container) {
  std::map<std::string, std::string> amounts;
  if (container.has_vcpus()) amounts["VCPU"] = absl::StrCat(container.vcpus());
  if (container.has_memory()) amounts["MEMORY"] = absl::StrCat(container.memory());
  for (const auto& need : container.resource_requirements()) amounts[need.type()] = need.value();
  std::vector<std::string> needs;
  for (const auto& [type, unit] :
       {std::pair("VCPU", " vCPU"), std::pair("MEMORY", " MiB"), std::pair("GPU", " GPU")}) {
    if (amounts.contains(type)) needs.push_back(amounts[type] + unit);
  }
  return absl::StrJoin(needs, ", ");
}

std::string RenderAttempts(const v1::JobDetail& job) {
  Table table({"ATTEMPT", "TASK", "INSTANCE", "RAN", "END"});
  for (int i = 0; i < job.attempts_size(); ++i) {
    const v1::AttemptDetail& attempt = job.attempts(i);
    const absl::Duration ran = absl::Milliseconds(attempt.stopped_at() - attempt.started_at());
    table.Add({absl::StrCat(i + 1, attempt.uncounted() ? " (uncounted)" : ""),
               ShortId(attempt.container().task_arn()),
               ShortId(attempt.container().container_instance_arn()),
               attempt.has_started_at() ? ShortDuration(ran) : "",
               FormatEnd(attempt.container(), attempt.status_reason())});
  }
  return job.attempts().empty() ? "" : "\n" + table.RenderWrapped();
}

std::string RenderUsageOfAttempts(const v1::JobDetail& job) {
  Table table({"ATTEMPT", "CPU", "MEMORY", "GPU"});
  bool has_any = false;
  for (int i = 0; i < job.attempts_size(); ++i) {
    if (!job.attempts(i).has_usage()) continue;
    const v1::UsageSummary& usage = job.attempts(i).usage();
    table.Add(
        {absl::StrCat(i + 1), FormatCpuUsed(usage), FormatMemoryUsed(usage), FormatGpuUsed(usage)});
    has_any = true;
  }
  return has_any ? "\n" + table.Render() : "";
}

std::string RenderJob(const v1::JobDetail& job) {
  const v1::ContainerDetail& container = job.container();
  Table fields;
  fields.AddField("Job", job.job_id());
  fields.AddField("Name", job.job_name());
  fields.AddField("ARN", job.job_arn());
  fields.AddField("Status", job.status());
  fields.AddField("Reason", job.status_reason());
  fields.AddField("Queue", NameFromArn(job.job_queue()));
  fields.AddField("Share", job.share_identifier());
  fields.AddField("Definition", NameFromArn(job.job_definition()));
  if (job.array_properties().has_size())
    fields.AddField("Children", FormatChildCounts(job.array_properties()));
  if (job.has_node_properties())
    fields.AddField("Nodes", WithCommas(job.node_properties().num_nodes()));
  for (const v1::JobDependency& dependency : job.depends_on()) {
    const std::string after = absl::StrCat(ShortJobId(dependency.job_id()), " ", dependency.type());
    fields.AddField("After", std::string(absl::StripAsciiWhitespace(after)));
  }
  fields.AddField("Image", container.image());
  fields.AddField("Command", absl::StrJoin(container.command(), " "));
  fields.AddField("Reserves", NeedsOf(container));
  fields.AddField("Task", container.task_arn());
  fields.AddField("Submitted", LocalTime(FromMillis(job.created_at())));
  fields.AddField("Started", LocalTime(FromMillis(job.started_at())));
  fields.AddField("Ended", LocalTime(FromMillis(job.stopped_at())));
  fields.AddField("Tags", FormatPairs(job.tags()));
  return fields.RenderWrapped() + RenderAttempts(job) + RenderUsageOfAttempts(job);
}

CommandResult ShowJob(const Arguments& arguments) {
  ApiClient client(arguments);
  v1::DescribeJobsResponse all;
  for (const std::string& reference : arguments.List("JOB")) {
    ASSIGN_OR_RETURN(*all.add_jobs(), FindJob(client, reference));
  }
  if (!PrintIfJson(arguments, all)) {
    Print(absl::StrJoin(all.jobs(), "\n", [](std::string* out, const v1::JobDetail& job) {
      *out += RenderJob(job);
    }));
  }
  return kSuccess;
}

// An array counts as started when all of its unfinished children have started.
bool HasStarted(const v1::JobDetail& job) {
  const auto count = [&](const char* status) {
    const auto& children = job.array_properties().status_summary();
    return job.status() == status && children.empty() ? 1
           : children.contains(status)                ? children.at(status)
                                                      : 0;
  };
  return count("STARTING") + count("RUNNING") > 0 && count("PENDING") + count("RUNNABLE") == 0;
}

template <typename Request, typename Response>
CommandResult EndJobs(const Arguments& arguments) {
  ApiClient client(arguments);
  std::vector<v1::JobDetail> jobs;
  for (const std::string& reference : arguments.List("JOB")) {
    ASSIGN_OR_RETURN(jobs.emplace_back(), FindJob(client, reference));
  }
  v1::DescribeJobsResponse after;
  int code = kSuccess;
  for (const v1::JobDetail& before : jobs) {
    Request request;
    request.set_job_id(before.job_id());
    request.set_reason(arguments.Text("--reason"));
    RETURN_IF_ERROR(client.Call<Response>(request).status());
    ASSIGN_OR_RETURN(const v1::JobDetail job, DescribeJob(client, before.job_id()));
    *after.add_jobs() = job;
    // Cancelling an array counts as a success if it had waiting children, even if others run on.
    const bool placed =
        HasStarted(job) && (HasStarted(before) || !job.array_properties().has_size());
    if (placed && std::is_same_v<Request, v1::CancelJobRequest>) {
      PrintNote("berth: ", Title(job),
                " has started, so it cannot be cancelled; `berth job terminate ",
                ShortJobId(job.job_id()), "` stops it");
      code = kFailure;
    } else if (arguments.Text("--output") != "json") {
      PrintLine(Title(job),
                before.has_stopped_at() ? " had already " + absl::AsciiStrToLower(job.status())
                : job.has_stopped_at()  ? " has ended"
                                        : " is ending",
                ".");
    }
  }
  PrintIfJson(arguments, after);
  return code;
}

Parameter JobOperand(bool repeated) {
  return {
      .name = "JOB",
      .help = "The start of a job's id, with :INDEX for a child or #INDEX for a node; or an ARN",
      .required = true,
      .repeated = repeated};
}

std::vector<Parameter> EndParameters(const char* reason) {
  return ClientParameters({JobOperand(/*repeated=*/true),
                           {.name = "--reason",
                            .value = "TEXT",
                            .help = "Why; it is recorded as the jobs' statusReason",
                            .default_value = reason}});
}

Command ListCommand() {
  return {.name = "list",
          .summary = "List each queue's unfinished jobs, then the recently finished ones",
          .parameters = ClientParameters(
              {{.name = "--queue",
                .value = "NAME",
                .help = "Only this queue",
                .env_name = "BERTH_QUEUE"},
               {.name = "--of",
                .value = "JOB",
                .help = "The children of an array, or the nodes of a multi-node job",
                .excludes = {"--queue"}},
               {.name = "--status",
                .value = "STATUS",
                .help = "Only jobs with this status",
                .choices = {"pending", "runnable", "starting", "running", "succeeded", "failed"}},
               {.name = "--limit",
                .value = "N",
                .help = "The most jobs to show of each queue",
                .kind = ValueKind::kInteger,
                .min = 1,
                .default_value = "100"}}),
          .examples = {"berth job list", "berth job list --of 7f3a --status failed"},
          .run = ShowJobs};
}

}  // namespace

Command JobCommands() {
  return {.name = "job",
          .summary = "Submit work to queues, and follow it",
          .examples = {"berth queue create main",
                       "berth job definition register examples/hello-job.json",
                       "berth job submit hello --wait"},
          .subcommands = {SubmitCommand(),
                          ListCommand(),
                          {.name = "describe",
                           .summary = "Show jobs and their attempts",
                           .parameters = ClientParameters({JobOperand(/*repeated=*/true)}),
                           .examples = {"berth job describe 7f3a", "berth job describe 7f3a:12"},
                           .run = ShowJob},
                          JobLogsCommand(),
                          {.name = "cancel",
                           .summary = "Cancel jobs that have not started; they end as FAILED",
                           .parameters = EndParameters("Cancelled by a user"),
                           .examples = {"berth job cancel 7f3a --reason 'wrong data set'"},
                           .run = EndJobs<v1::CancelJobRequest, v1::CancelJobResponse>},
                          {.name = "terminate",
                           .summary = "Stop jobs, even running ones; they end as FAILED",
                           .parameters = EndParameters("Terminated by a user"),
                           .examples = {"berth job terminate 7f3a 91c2"},
                           .run = EndJobs<v1::TerminateJobRequest, v1::TerminateJobResponse>},
                          JobDefinitionCommands()}};
}

}  // namespace berth::cli
