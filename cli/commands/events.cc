// `berth events`.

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

std::string TextLine(const v1::Event& event) {
  const auto line = [&](const char* kind, const std::string& arn, const std::string& state,
                        const std::string& detail) {
    return Printable(absl::StrFormat("%s  %-8s  %s  %-12s  %s", LocalTime(event.time()), kind,
                                     ShortId(arn), state, detail));
  };
  if (event.has_container_instance()) {
    const v1::ContainerInstance& instance = event.container_instance();
    return line("instance", instance.container_instance_arn(), DisplayState(instance),
                instance.ec2_instance_id());
  }
  const v1::Task& task = event.task();
  std::string detail = NameFromArn(task.task_definition_arn());
  if (!task.ec2_instance_id().empty()) detail += " on " + task.ec2_instance_id();
  if (const std::string end = FormatEnd(task); !end.empty()) detail += ", " + end;
  return line("task", task.task_arn(), DisplayState(task), detail);
}

CommandResult WatchEvents(const Arguments& arguments) {
  const std::stop_token stop = StopOnSignal();
  const bool as_json = arguments.Text("--output") == "json";
  ApiClient client(arguments);
  v1::WatchEventsRequest request;
  request.set_cluster(client.cluster());
  request.set_cursor(arguments.Text("--cursor"));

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
  if (watching) PrintNote("To go on from here: berth events --cursor ", request.cursor());
  return kSuccess;
}

}  // namespace

Command EventsCommand() {
  return {.name = "events",
          .summary = "Follow the changes of a cluster's tasks and instances",
          .details =
              "It misses and repeats nothing when the server restarts. As JSON, each event is one "
              "line, and has its cursor.",
          .parameters = ClientParameters({{.name = "--cursor",
                                           .value = "CURSOR",
                                           .help = "Start after this event, instead of now"}}),
          .examples = {"berth events", "berth events --output json | jq .task.lastStatus"},
          .run = WatchEvents};
}

}  // namespace berth::cli
