// `berth queue`.

#include <cmath>

#include "absl/strings/str_join.h"
#include "cli/client/batch_resources.h"
#include "cli/commands/commands.h"
#include "cli/flags/common_flags.h"
#include "cli/flags/environment_flags.h"
#include "cli/output/format.h"
#include "cli/output/job_format.h"
#include "cli/output/terminal.h"
#include "codec/document.h"

namespace berth::cli {
namespace {

template <typename Request>
void SetQueueSettings(const Arguments& arguments, Request& request) {
  if (arguments.Has("--priority")) request.set_priority(arguments.Integer("--priority"));
  if (arguments.Has("--policy")) request.set_scheduling_policy_arn(arguments.Text("--policy"));
  if (arguments.Has("--environment")) request.clear_compute_environment_order();
  for (const std::string& name : arguments.List("--environment")) {
    v1::ComputeEnvironmentOrder& environment = *request.add_compute_environment_order();
    environment.set_compute_environment(name);
    environment.set_order(request.compute_environment_order_size());
  }
}

// Creates an environment with the queue's name and then the queue. If the queue is refused, it
// deletes the environment again.
absl::StatusOr<v1::CreateJobQueueResponse> CreateWithEnvironment(
    const Arguments& arguments, ApiClient& client, v1::CreateJobQueueRequest request) {
  const std::string& name = request.job_queue_name();
  if (DescribeQueue(client, name).ok()) {
    return absl::AlreadyExistsError(absl::StrCat("queue ", name, " already exists"));
  }
  if (DescribeEnvironment(client, name).ok()) {
    return absl::AlreadyExistsError(
        absl::StrCat("environment ", name, " already exists; to use it, add --environment ", name));
  }
  v1::CreateComputeEnvironmentRequest environment;
  environment.set_compute_environment_name(name);
  SetComputeResources(arguments, environment);
  RETURN_IF_ERROR(client.Call<v1::CreateComputeEnvironmentResponse>(environment).status());
  v1::ComputeEnvironmentOrder& order = *request.add_compute_environment_order();
  order.set_compute_environment(name);
  order.set_order(1);
  auto response = client.Call<v1::CreateJobQueueResponse>(request);
  if (!response.ok() && !DeleteEnvironment(client, name).ok()) {
    PrintNote("berth: environment ", name, " is left over; `berth environment delete ", name,
              "` removes it");
  }
  return response;
}

CommandResult CreateQueue(const Arguments& arguments) {
  v1::CreateJobQueueRequest request;
  if (arguments.Has("--file")) RETURN_IF_ERROR(ReadDocument(arguments.Text("--file"), request));
  if (arguments.Has("NAME")) request.set_job_queue_name(arguments.Text("NAME"));
  if (request.job_queue_name().empty()) {
    return absl::InvalidArgumentError("give NAME, or a --file that has jobQueueName");
  }
  SetQueueSettings(arguments, request);
  SetPairs(arguments, "--tag", *request.mutable_tags());
  ApiClient client(arguments);
  ASSIGN_OR_RETURN(const auto response, request.compute_environment_order().empty()
                                            ? CreateWithEnvironment(arguments, client, request)
                                            : client.Call<v1::CreateJobQueueResponse>(request));
  if (PrintIfJson(arguments, response)) return kSuccess;
  ASSIGN_OR_RETURN(const auto queue, DescribeQueue(client, response.job_queue_arn()));
  std::vector<std::string> places;
  for (const v1::ComputeEnvironmentOrder& order : queue.compute_environment_order()) {
    ASSIGN_OR_RETURN(const auto environment,
                     DescribeEnvironment(client, order.compute_environment()));
    places.push_back(FormatMachines(environment));
  }
  PrintLine("Created queue ", queue.job_queue_name(), ", on ", absl::StrJoin(places, "; then "),
            ".");
  return kSuccess;
}

absl::StatusOr<v1::SummarizeJobQueuesResponse> Summarize(ApiClient& client,
                                                         const std::string& name) {
  v1::SummarizeJobQueuesRequest request;
  request.set_job_queue(name);
  return client.Call<v1::SummarizeJobQueuesResponse>(request);
}

std::string OldestOf(const v1::JobQueueSummary& queue) {
  return queue.runnable() == 0 ? "" : ShortDuration(absl::Seconds(queue.oldest_runnable_seconds()));
}

CommandResult ListQueues(const Arguments& arguments) {
  ApiClient client(arguments);
  ASSIGN_OR_RETURN(const auto response, Summarize(client, ""));
  if (PrintIfJson(arguments, response)) return kSuccess;
  Table table({"NAME", "STATE", "PRIORITY", "PENDING", "RUNNABLE", "STARTING", "RUNNING", "OLDEST",
               "ENVIRONMENTS"});
  for (const v1::JobQueueSummary& queue : response.job_queues()) {
    table.Add({queue.job_queue_name(), queue.state(), WithCommas(queue.priority()),
               WithCommas(queue.pending()), WithCommas(queue.runnable()),
               WithCommas(queue.starting()), WithCommas(queue.running()), OldestOf(queue),
               absl::StrJoin(queue.compute_environments(), ",")});
  }
  Print(table.Render());
  if (response.job_queues().empty()) PrintNote("No queues. `berth queue create` makes one.");
  return kSuccess;
}

std::string RenderShares(const v1::JobQueueSummary& queue) {
  const auto rounded = [](double amount) { return FormatAmount(std::round(amount * 100) / 100); };
  Table table(
      {"SHARE", "WEIGHT", "RUNNABLE", "RUNNING", "VCPUS", "GPUS", "RECENT_VCPUS", "RECENT_GPUS"});
  for (const v1::ShareUsage& share : queue.shares()) {
    table.Add({share.share_identifier(), FormatAmount(share.weight_factor()),
               WithCommas(share.runnable()), WithCommas(share.running()), rounded(share.vcpus()),
               rounded(share.gpus()), rounded(share.recent_vcpus()), rounded(share.recent_gpus())});
  }
  return queue.shares().empty() ? "" : "\n" + table.Render();
}

CommandResult ShowQueue(const Arguments& arguments) {
  ApiClient client(arguments);
  ASSIGN_OR_RETURN(const auto queue, DescribeQueue(client, arguments.Text("NAME")));
  if (PrintIfJson(arguments, queue)) return kSuccess;
  ASSIGN_OR_RETURN(const auto summaries, Summarize(client, queue.job_queue_name()));
  const v1::JobQueueSummary& jobs = summaries.job_queues(0);
  Table fields;
  fields.AddField("Queue", queue.job_queue_name());
  fields.AddField("ARN", queue.job_queue_arn());
  fields.AddField("State", queue.state());
  fields.AddField("Status", queue.status());
  fields.AddField("Priority", WithCommas(queue.priority()));
  fields.AddField("Policy", NameFromArn(queue.scheduling_policy_arn()));
  fields.AddField("Environments", absl::StrJoin(jobs.compute_environments(), ", then "));
  fields.AddField("Jobs", FormatCounts({{jobs.pending(), "pending"},
                                        {jobs.runnable(), "runnable"},
                                        {jobs.starting(), "starting"},
                                        {jobs.running(), "running"}}));
  fields.AddField("Longest wait", OldestOf(jobs));
  for (const v1::JobStateTimeLimitAction& limit : queue.job_state_time_limit_actions()) {
    fields.AddField("Time limit",
                    absl::StrCat(ShortDuration(absl::Seconds(limit.max_time_seconds())), " for ",
                                 limit.reason()));
  }
  fields.AddField("Tags", FormatPairs(queue.tags()));
  Print(fields.RenderWrapped() + (queue.scheduling_policy_arn().empty() ? "" : RenderShares(jobs)));
  return kSuccess;
}

CommandResult UpdateQueue(const Arguments& arguments) {
  v1::UpdateJobQueueRequest request;
  request.set_job_queue(arguments.Text("NAME"));
  request.set_state(StateIn(arguments));
  SetQueueSettings(arguments, request);
  ASSIGN_OR_RETURN(const auto response,
                   ApiClient(arguments).Call<v1::UpdateJobQueueResponse>(request));
  if (!PrintIfJson(arguments, response))
    PrintLine("Updated queue ", response.job_queue_name(), ".");
  return kSuccess;
}

absl::Status CheckEmpty(ApiClient& client, const std::string& name) {
  ASSIGN_OR_RETURN(const auto summaries, Summarize(client, name));
  const v1::JobQueueSummary& jobs = summaries.job_queues(0);
  const int64_t unfinished = jobs.pending() + jobs.runnable() + jobs.starting() + jobs.running();
  if (unfinished == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "queue ", name, " has ", Counted(unfinished, "unfinished job"), "; --force terminates them"));
}

CommandResult DeleteQueue(const Arguments& arguments) {
  ApiClient client(arguments);
  ASSIGN_OR_RETURN(const auto queue, DescribeQueue(client, arguments.Text("NAME")));
  const std::string& name = queue.job_queue_name();
  const bool force = arguments.Has("--force");
  if (queue.state() != "DISABLED") {
    // Check before disabling, so that a refused deletion leaves the queue enabled.
    if (!force) RETURN_IF_ERROR(CheckEmpty(client, name));
    v1::UpdateJobQueueRequest disable;
    disable.set_job_queue(name);
    disable.set_state("DISABLED");
    RETURN_IF_ERROR(client.Call<v1::UpdateJobQueueResponse>(disable).status());
  }
  if (!force) RETURN_IF_ERROR(CheckEmpty(client, name));
  v1::DeleteJobQueueRequest request;
  request.set_job_queue(name);
  ASSIGN_OR_RETURN(const auto response, client.Call<v1::DeleteJobQueueResponse>(request));
  if (!PrintIfJson(arguments, response))
    PrintLine("Deleting queue ", name, ". Its environments stay.");
  return kSuccess;
}

std::vector<Parameter> WithQueueSettings(std::vector<Parameter> parameters) {
  parameters.insert(parameters.end(),
                    {{.name = "--environment",
                      .value = "NAME",
                      .help = "Where its jobs run; up to three, which are tried in order",
                      .repeated = true},
                     {.name = "--priority",
                      .value = "N",
                      .help = "Of queues that share hosts, the higher goes first; initially 0",
                      .kind = ValueKind::kInteger},
                     {.name = "--policy",
                      .value = "NAME",
                      .help = "A fair-share policy, from `berth policy list`"}});
  return ClientParameters(std::move(parameters));
}

Command CreateQueueCommand() {
  std::vector<Parameter> parameters{{.name = "NAME", .help = "The queue's name"},
                                    BatchFileFlag("create-job-queue"),
                                    TagFlag("queue")};
  for (Parameter& parameter : ComputeResourceFlags()) {
    parameter.excludes.insert(parameter.excludes.end(), {"--environment", "--file"});
    parameters.push_back(std::move(parameter));
  }
  return {.name = "create",
          .summary = "Create a queue",
          .details =
              "Without --environment it also creates an environment of the same name: on the "
              "hosts of --cluster, or with --group or --instance-type on machines that are "
              "launched for its jobs.",
          .parameters = WithQueueSettings(std::move(parameters)),
          .examples =
              {"berth queue create main", "berth queue create gpu --group gpu --policy teams",
               "berth queue create urgent --priority 10 --environment racks --environment burst"},
          .run = CreateQueue};
}

}  // namespace

Command QueueCommands() {
  const Parameter name{.name = "NAME", .help = "A queue's name or ARN", .required = true};
  return {
      .name = "queue",
      .summary = "Create, list and delete job queues",
      .subcommands = {
          CreateQueueCommand(),
          {.name = "list",
           .summary = "List the queues, with their unfinished jobs",
           .parameters = ClientParameters(),
           .examples = {"berth queue list"},
           .run = ListQueues},
          {.name = "describe",
           .summary = "Show a queue, and what each share uses",
           .parameters = ClientParameters({name}),
           .examples = {"berth queue describe main"},
           .run = ShowQueue},
          {.name = "update",
           .summary = "Change the settings that are given",
           .parameters = WithQueueSettings(
               {name, StateFlag("A disabled queue takes no new jobs, and finishes those it has")}),
           .examples = {"berth queue update main --state disabled"},
           .run = UpdateQueue},
          {.name = "delete",
           .summary = "Disable and delete a queue that has no unfinished jobs",
           .parameters = ClientParameters(
               {name, {.name = "--force", .help = "Even if it has some, which are terminated"}}),
           .examples = {"berth queue delete main"},
           .run = DeleteQueue}}};
}

}  // namespace berth::cli
