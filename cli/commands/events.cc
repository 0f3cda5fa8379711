// `berth events`.

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "berth/v1/streams.pb.h"
#include "cli/client/api_client.h"
#include "cli/client/outage_retrier.h"
#include "cli/commands/commands.h"
#include "cli/flags/common_flags.h"
#include "cli/framework/signals.h"
#include "cli/output/format.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

std::string JobDetail(const v1::JobStateChange& job) {
  std::string detail = absl::StrCat(job.job_name(), " in ", NameFromArn(job.job_queue()));
  if (job.array_size() > 0) absl::StrAppend(&detail, ", array of ", job.array_size());
  if (job.has_exit_code()) absl::StrAppend(&detail, ", exit code ", job.exit_code());
  if (!job.status_reason().empty()) absl::StrAppend(&detail, ": ", job.status_reason());
  return detail;
}

std::string MachineDetail(const v1::ScalingActivity& activity) {
  std::string detail = activity.machine().empty() ? "a machine" : activity.machine();
  if (!activity.instance_type().empty())
    absl::StrAppend(&detail, " (", activity.instance_type(), ")");
  if (!activity.reason().empty()) absl::StrAppend(&detail, ": ", activity.reason());
  return detail;
}

std::string TextLine(const v1::Event& event) {
  const auto line = [&](const char* kind, const std::string& id, const std::string& state,
                        const std::string& detail) {
    return Printable(absl::StrFormat("%s  %-10s  %s  %-12s  %s", LocalTime(event.time()), kind, id,
                                     state, detail));
  };
  if (event.has_service()) {
    const v1::ServiceAction& action = event.service();
    return line("service", NameFromArn(action.service_arn()), action.event_name(), action.reason());
  }
  if (event.has_deployment()) {
    const v1::DeploymentStateChange& change = event.deployment();
    return line("deployment", NameFromArn(change.service_arn()), change.event_name(),
                change.reason());
  }
  if (event.has_job()) {
    const v1::JobStateChange& job = event.job();
    return line("job", ShortId(job.job_arn()), job.status(), JobDetail(job));
  }
  if (event.has_scaling()) {
    const v1::ScalingActivity& activity = event.scaling();
    return line("scaling", activity.group(), activity.event_name(), MachineDetail(activity));
  }
  if (event.has_container_instance()) {
    const v1::ContainerInstance& instance = event.container_instance();
    return line("instance", ShortId(instance.container_instance_arn()), DisplayState(instance),
                instance.ec2_instance_id());
  }
  // A newer server may have kinds that this program does not know.
  if (!event.has_task()) return line("other", "-", "-", event.detail_type());
  const v1::Task& task = event.task();
  std::string detail = NameFromArn(task.task_definition_arn());
  if (!task.ec2_instance_id().empty()) detail += " on " + task.ec2_instance_id();
  if (const std::string end = FormatEnd(task); !end.empty()) detail += ", " + end;
  return line("task", ShortId(task.task_arn()), DisplayState(task), detail);
}

CommandResult WatchEvents(const Arguments& arguments) {
  const std::stop_token stop = StopOnSignal();
  const bool as_json = arguments.Text("--output") == "json";
  ApiClient client(arguments);
  v1::WatchEventsRequest request;
  request.set_cluster(client.cluster());
  request.set_cursor(arguments.Text("--cursor"));
  for (const std::string& kind : arguments.List("--kind")) request.add_kinds(kind);
  // A script that reads JSON may expect only tasks and instances, so it has to ask for more.
  if (request.kinds().empty() && !as_json) request.add_kinds("all");

  v1::WatchEventsResponse response;
  OutageRetrier outage;
  bool watching = false;
  const auto show = [&] {
    if (!std::exchange(watching, true)) PrintNote("Watching for changes; Ctrl-C ends it.");
    outage.End();
    std::string lines;
    for (const v1::Event& event : response.events()) {
      absl::StrAppend(&lines, as_json ? JsonLine(event) : TextLine(event), "\n");
    }
    Print(lines);
    request.set_cursor(response.cursor());
    return OutputStatus();
  };

  absl::Status status;
  do {
    status = client.connection().Stream(request, response, show, stop);
    // The server ends this stream only when it is shutting down.
    if (status.ok()) status = absl::UnavailableError("the server ended the stream");
  } while (watching && outage.ShouldRetry(status, stop));
  if (!stop.stop_requested()) return status;
  if (watching) PrintNote("To resume from here: berth events --cursor ", request.cursor());
  return kSuccess;
}

}  // namespace

Command EventsCommand() {
  return {
      .name = "events",
      .summary = "Follow the changes of a cluster's tasks, instances, services, jobs and machines",
      .details =
          "No event is missed or repeated when the server restarts. As JSON, each event is one "
          "line, and has its cursor. Without --kind, text shows every kind, and JSON has only "
          "tasks and instances.",
      .parameters = ClientParameters(
          {{.name = "--cursor",
            .value = "CURSOR",
            .help = "Start after this event, instead of now"},
           {.name = "--kind",
            .value = "KIND",
            .help = "Show only events of this kind",
            .choices = {"task", "instance", "service", "deployment", "job", "scaling", "all"},
            .repeated = true}}),
      .examples = {"berth events", "berth events --kind deployment --kind job",
                   "berth events --output json | jq .task.lastStatus"},
      .run = WatchEvents};
}

}  // namespace berth::cli
