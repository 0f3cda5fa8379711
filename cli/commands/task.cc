// `berth task`.

#include <absl/hash/hash.h>

#include <array>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "berth/v1/service_deployment.pb.h"
#include "cli/client/api_client.h"
#include "cli/client/list_printer.h"
#include "cli/commands/commands.h"
#include "cli/flags/common_flags.h"
#include "cli/output/format.h"
#include "cli/output/terminal.h"
#include "cli/output/usage_format.h"

namespace berth::cli {
namespace {

constexpr size_t kMaxDetailBytes = 80;
constexpr std::array kFilters{"--family", "--service", "--started-by", "--instance"};

Parameter TaskOperand() {
  return {.name = "TASK", .help = "The start of a task's id, or its ARN", .required = true};
}

std::vector<Parameter> WithFilters(std::vector<Parameter> parameters) {
  parameters.insert(
      parameters.end(),
      {{.name = "--family", .value = "FAMILY", .help = "Only tasks of this family"},
       {.name = "--service", .value = "SERVICE", .help = "Only tasks of this service"},
       {.name = "--started-by", .value = "TEXT", .help = "Only tasks that were started with this"},
       {.name = "--instance", .value = "INSTANCE", .help = "Only tasks on this instance"}});
  return ClientParameters(std::move(parameters));
}

absl::StatusOr<v1::ListTasksRequest> Filter(const Arguments& arguments, ApiClient& client) {
  for (const char* flag : kFilters) {
    if (!arguments.Has(flag) || !arguments.Text(flag).empty()) continue;
    return absl::InvalidArgumentError(absl::StrCat(flag, " is empty, and would match every task"));
  }
  v1::ListTasksRequest request;
  request.set_family(arguments.Text("--family"));
  client.AdoptClusterOf(arguments.Text("--service"));
  request.set_service_name(NameFromArn(arguments.Text("--service")));
  request.set_started_by(arguments.Text("--started-by"));
  if (arguments.Has("--instance")) {
    ASSIGN_OR_RETURN(*request.mutable_container_instance(),
                     client.ResolveInstance(arguments.Text("--instance")));
  }
  return request;
}

absl::StatusOr<v1::DescribeTasksResponse> DescribeAllTasks(ApiClient& client,
                                                           const std::vector<std::string>& arns) {
  v1::DescribeTasksRequest request;
  request.add_include("TAGS");
  return client.CallForAll<v1::DescribeTasksResponse>(
      request, &v1::DescribeTasksRequest::mutable_tasks, arns);
}

std::string DetailOf(const v1::Task& task) {
  if (task.desired_status() == "STOPPED") return Excerpt(FormatEnd(task), kMaxDetailBytes);
  if (task.container_instance_arn().empty()) {
    return absl::StrCat("waiting; see `berth explain ", ShortId(task.task_arn()), "`");
  }
  return task.health_status() == "UNKNOWN" ? "" : task.health_status();
}

// Prints the active tasks, oldest first, followed by the most recently stopped ones.
CommandResult ListTasks(const Arguments& arguments) {
  ApiClient client(arguments);
  ASSIGN_OR_RETURN(v1::ListTasksRequest request, Filter(arguments, client));
  ListPrinter printer(arguments, v1::DescribeTasksResponse(),
                      {"ID", "DEFINITION", "STATUS", "HOST", "AGE", "DETAIL"});
  // A task that stops meanwhile is in both lists.
  absl::flat_hash_set<size_t> printed;
  const auto print = [&](std::vector<std::string> arns) -> absl::Status {
    std::erase_if(
        arns, [&](const std::string& arn) { return !printed.insert(absl::HashOf(arn)).second; });
    if (arns.empty()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const auto page, DescribeAllTasks(client, arns));
    for (const v1::Task& task : page.tasks()) {
      printer.AddRow({ShortId(task.task_arn()), NameFromArn(task.task_definition_arn()),
                      DisplayState(task), task.ec2_instance_id(), Age(task.created_at()),
                      DetailOf(task)});
    }
    printer.AddPage(page);
    return OutputStatus();
  };

  const std::string status = arguments.Text("--status");
  if (status != "stopped")
    RETURN_IF_ERROR(client.ForEachPage(request, &v1::ListTasksResponse::task_arns, print));
  auto room = static_cast<size_t>(arguments.Integer("--last"));
  bool has_more = false;
  const auto print_stopped = [&](std::vector<std::string> arns) {
    has_more = arns.size() > room;
    arns.resize(std::min(arns.size(), room));
    room -= arns.size();
    return print(std::move(arns));
  };
  request.set_desired_status("STOPPED");
  if (status != "active") {
    RETURN_IF_ERROR(
        client.ForEachPage(request, &v1::ListTasksResponse::task_arns, print_stopped, room + 1));
  }
  printer.Finish();
  if (has_more) {
    PrintNote("Showing the last ", Counted(arguments.Integer("--last"), "task"),
              " to stop; --last N shows more.");
  }
  return kSuccess;
}

std::string RenderTaskContainers(const v1::Task& task) {
  const auto port = [](std::string* out, const v1::NetworkBinding& binding) {
    absl::StrAppend(out, binding.host_port(), "->", binding.container_port(), "/",
                    binding.protocol());
  };
  Table table({"CONTAINER", "IMAGE", "STATUS", "EXIT", "HEALTH", "PORTS", "GPUS", "REASON"});
  for (const v1::Container& container : task.containers()) {
    const int32_t restarts = container.restart_count();
    table.Add({container.name(), container.image(),
               container.last_status() +
                   (restarts > 0 ? " (" + Counted(restarts, "restart") + ")" : std::string()),
               container.has_exit_code() ? absl::StrCat(container.exit_code()) : "",
               container.health_status() == "UNKNOWN" ? "" : container.health_status(),
               absl::StrJoin(container.network_bindings(), ",", port),
               absl::StrJoin(container.gpu_ids(), ","), container.reason()});
  }
  return table.Render();
}

std::string RenderTask(const v1::Task& task) {
  Table fields;
  fields.AddField("Task", NameFromArn(task.task_arn()));
  fields.AddField("ARN", task.task_arn());
  fields.AddField("Definition", NameFromArn(task.task_definition_arn()));
  fields.AddField("Status", DisplayState(task));
  fields.AddField("Stop code", task.stop_code());
  fields.AddField("Reason", task.stopped_reason());
  if (!task.container_instance_arn().empty()) {
    fields.AddField("Host", absl::StrCat(task.ec2_instance_id(), " (",
                                         ShortId(task.container_instance_arn()), ")"));
  }
  fields.AddField("Zone", task.availability_zone());
  for (const v1::Attachment& attachment : task.attachments()) {
    for (const v1::KeyValuePair& detail : attachment.details()) {
      if (detail.name() == "subnetId") fields.AddField("Subnet", detail.value());
      if (detail.name() == "privateIPv4Address") fields.AddField("Address", detail.value());
    }
  }
  fields.AddField("CPU", task.cpu().empty() ? "" : task.cpu() + " units");
  fields.AddField("Memory", task.memory().empty() ? "" : task.memory() + " MiB");
  if (task.has_usage()) {
    fields.AddField("CPU used", FormatCpuUsed(task.usage()));
    fields.AddField("Memory used", FormatMemoryUsed(task.usage()));
    fields.AddField("GPU used", FormatGpuUsed(task.usage()));
  }
  fields.AddField("Group", task.group());
  fields.AddField("Started by", task.started_by());
  fields.AddField("Created", LocalTime(task.created_at()));
  fields.AddField("Started", LocalTime(task.started_at()));
  fields.AddField("Stopped", LocalTime(task.stopped_at()));
  fields.AddField("Tags", FormatTags(task.tags()));
  return fields.RenderWrapped() + "\n" + RenderTaskContainers(task);
}

CommandResult ShowTask(const Arguments& arguments) {
  ApiClient client(arguments);
  ASSIGN_OR_RETURN(const auto arns, client.ResolveTasks(arguments.List("TASK")));
  ASSIGN_OR_RETURN(const auto response, DescribeAllTasks(client, arns));
  if (!PrintIfJson(arguments, response)) {
    Print(absl::StrJoin(response.tasks(), "\n",
                        [](std::string* out, const v1::Task& task) { *out += RenderTask(task); }));
  }
  return ReportFailures(response.failures());
}

absl::StatusOr<std::vector<std::string>> TasksToStop(const Arguments& arguments,
                                                     ApiClient& client) {
  if (arguments.Has("TASK")) return client.ResolveTasks(arguments.List("TASK"));
  const auto given = [&](const char* flag) { return arguments.Has(flag); };
  if (!given("--all") && std::ranges::none_of(kFilters, given)) {
    return absl::InvalidArgumentError(
        "say which tasks to stop: their ids, --family, --service, --started-by, --instance or "
        "--all");
  }
  ASSIGN_OR_RETURN(const v1::ListTasksRequest request, Filter(arguments, client));
  return client.List(request, &v1::ListTasksResponse::task_arns);
}

CommandResult StopTask(const Arguments& arguments) {
  ApiClient client(arguments);
  ASSIGN_OR_RETURN(const auto arns, TasksToStop(arguments, client));
  v1::StopTasksRequest request;
  request.set_reason(arguments.Text("--reason"));
  ASSIGN_OR_RETURN(const auto response, client.CallForAll<v1::StopTasksResponse>(
                                            request, &v1::StopTasksRequest::mutable_tasks, arns));
  if (!PrintIfJson(arguments, response)) {
    PrintLine("Stopping ", Counted(response.task_ids_size(), "task"), ".");
  }
  return ReportFailures(response.failures());
}

CommandResult UpdateProtection(const Arguments& arguments,
                               const v1::UpdateTaskProtectionRequest& request) {
  ApiClient client(arguments);
  ASSIGN_OR_RETURN(const auto arns, client.ResolveTasks(arguments.List("TASK")));
  ASSIGN_OR_RETURN(const auto response,
                   client.CallForAll<v1::UpdateTaskProtectionResponse>(
                       request, &v1::UpdateTaskProtectionRequest::mutable_tasks, arns));
  if (PrintIfJson(arguments, response)) return ReportFailures(response.failures());
  for (const v1::ProtectedTask& task : response.protected_tasks()) {
    PrintLine("Task ", ShortId(task.task_arn()), " is ",
              task.protection_enabled() ? "protected until " + LocalTime(task.expiration_date())
                                        : "not protected",
              ".");
  }
  return ReportFailures(response.failures());
}

CommandResult Protect(const Arguments& arguments) {
  v1::UpdateTaskProtectionRequest request;
  request.set_protection_enabled(true);
  if (arguments.Has("--for"))
    request.set_expires_in_minutes((arguments.Seconds("--for") - 1) / 60 + 1);
  return UpdateProtection(arguments, request);
}

CommandResult Unprotect(const Arguments& arguments) { return UpdateProtection(arguments, {}); }

}  // namespace

Command TaskCommands() {
  Parameter tasks = TaskOperand();
  tasks.repeated = true;
  Parameter tasks_or_filters = tasks;
  tasks_or_filters.required = false;
  tasks_or_filters.excludes = {kFilters.begin(), kFilters.end()};
  tasks_or_filters.excludes.emplace_back("--all");
  return {
      .name = "task",
      .summary = "List, describe, stop and protect tasks",
      .subcommands = {
          {.name = "list",
           .summary = "List the active tasks, then the recently stopped ones and why they stopped",
           .parameters = WithFilters(
               {{.name = "--status",
                 .value = "STATUS",
                 .help = "Which tasks to list; those that are stopping count as stopped",
                 .choices = {"all", "active", "stopped"},
                 .default_value = "all"},
                {.name = "--last",
                 .value = "N",
                 .help = "The most stopped tasks to show",
                 .kind = ValueKind::kInteger,
                 .min = 1,
                 .default_value = "20"}}),
           .examples = {"berth task list",
                        "berth task list --status stopped --family train --last 500"},
           .run = ListTasks},
          {.name = "describe",
           .summary = "Show tasks and their containers",
           .parameters = ClientParameters({tasks}),
           .examples = {"berth task describe 7f3a"},
           .run = ShowTask},
          {.name = "stop",
           .summary = "Stop tasks, by id or by filter",
           .parameters = WithFilters({tasks_or_filters,
                                      {.name = "--reason",
                                       .value = "TEXT",
                                       .help = "Why; it is recorded as the tasks' stoppedReason"},
                                      {.name = "--all", .help = "Every task of the cluster"}}),
           .examples = {"berth task stop 7f3a 91c2 --reason 'wrong data set'",
                        "berth task stop --started-by sweep-12"},
           .run = StopTask},
          {.name = "protect",
           .summary = "Protect a service's tasks from scale-in, deployments and drains",
           .parameters = ClientParameters(
               {tasks,
                {.name = "--for",
                 .value = "TIME",
                 .help = "For how long, in whole minutes up to 720h; 2h by default",
                 .kind = ValueKind::kDuration}}),
           .examples = {"berth task protect 7f3a --for 12h"},
           .run = Protect},
          {.name = "unprotect",
           .summary = "End the protection of tasks",
           .parameters = ClientParameters({tasks}),
           .examples = {"berth task unprotect 7f3a"},
           .run = Unprotect}}};
}

}  // namespace berth::cli
