#include "berth/v1/streams.pb.h"
#include "cli/client/outage_retrier.h"
#include "cli/commands/logs/log_sources.h"
#include "cli/output/format.h"
#include "cli/output/terminal.h"

// The log sources of a task and of a service.
namespace berth::cli {
namespace {

absl::StatusOr<v1::DescribeTasksResponse> Describe(ApiClient& client,
                                                   const std::vector<std::string>& arns) {
  return client.CallForAll<v1::DescribeTasksResponse>(
      v1::DescribeTasksRequest(), &v1::DescribeTasksRequest::mutable_tasks, arns);
}

class ServiceLogSources {
 public:
  ServiceLogSources(ApiClient& client, std::string name, LogReader& reader)
      : client_(client), name_(std::move(name)), reader_(reader) {}

  absl::Status AddPresent() {
    if (reader_.wants_all()) {
      v1::ListLoggedTasksRequest request;
      request.set_service(name_);
      ASSIGN_OR_RETURN(const std::vector<v1::LoggedTask> logged,
                       ListLoggedTasks(client_, request, reader_));
      for (const v1::LoggedTask& task : logged)
        RETURN_IF_ERROR(Add(task.task_arn(), task.containers_size(), /*is_new=*/false));
    }
    v1::ListTasksRequest request;
    request.set_service_name(name_);
    ASSIGN_OR_RETURN(const auto arns, client_.List(request, &v1::ListTasksResponse::task_arns,
                                                   LogReader::kMaxWaiting));
    ASSIGN_OR_RETURN(const auto described, Describe(client_, arns));
    for (const v1::Task& task : described.tasks()) RETURN_IF_ERROR(Add(task, /*is_new=*/false));
    if (added_.empty()) {
      PrintNote(
          "Service ", name_, " has no task on a host",
          reader_.wants_all() ? ", and no such output." : "; --all shows those that have stopped.");
    }
    return absl::OkStatus();
  }

  // This watches events and does not poll, so that it sees even a replacement that fails at once.
  absl::Status Follow() {
    v1::WatchEventsRequest request;
    request.set_cluster(client_.cluster());
    v1::WatchEventsResponse response;
    OutageRetrier outage;
    const auto on_events = [&] {
      if (request.cursor().empty()) RETURN_IF_ERROR(AddPresent());
      outage.End();
      request.set_cursor(response.cursor());
      for (const v1::Event& event : response.events()) RETURN_IF_ERROR(OnChange(event.task()));
      return OutputStatus();
    };
    absl::Status status;
    do {
      status = client_.connection().Stream(request, response, on_events, {});
      if (status.ok()) status = absl::UnavailableError("the server ended the stream");
    } while (!request.cursor().empty() && outage.ShouldRetry(status, {}));
    return status;
  }

 private:
  absl::Status OnChange(const v1::Task& task) {
    if (task.group() != "service:" + name_) return absl::OkStatus();
    // A task that was already stopping when the command began is not added.
    if (task.desired_status() == "RUNNING") return Add(task, /*is_new=*/true);
    if (task.last_status() == "STOPPED") added_.erase(task.task_arn());
    return absl::OkStatus();
  }

  absl::Status Add(const v1::Task& task, bool is_new) {
    if (task.container_instance_arn().empty()) return absl::OkStatus();
    return Add(task.task_arn(), task.containers_size(), is_new);
  }

  absl::Status Add(const std::string& arn, int containers, bool is_new) {
    if (!added_.insert(arn).second) return absl::OkStatus();
    return reader_.Add({.task_arn = arn,
                        .label = ShortId(arn),
                        .has_several_containers = containers > 1,
                        .is_new = is_new});
  }

  ApiClient& client_;
  const std::string name_;
  LogReader& reader_;
  std::set<std::string> added_;  // A task stays here until its STOPPED event.
};

}  // namespace

absl::StatusOr<std::vector<v1::LoggedTask>> ListLoggedTasks(ApiClient& client,
                                                            v1::ListLoggedTasksRequest request,
                                                            const LogReader& reader) {
  if (reader.request().has_since()) *request.mutable_since() = reader.request().since();
  if (reader.request().has_until()) *request.mutable_until() = reader.request().until();
  ASSIGN_OR_RETURN(const auto listed, client.AllPages<v1::ListLoggedTasksResponse>(request));
  return std::vector(listed.tasks().begin(), listed.tasks().end());
}

absl::Status AddTaskSources(const Arguments& /*arguments*/, ApiClient& client,
                            const std::string& arn, LogReader& reader) {
  ASSIGN_OR_RETURN(const auto described, Describe(client, {arn}));
  if (described.tasks().empty()) {
    return absl::NotFoundError("there is no task " + Quote(NameFromArn(arn)) +
                               "; see `berth task list`");
  }
  const v1::Task& task = described.tasks(0);
  if (task.last_status() == "STOPPED" &&
      std::ranges::none_of(task.containers(), &v1::Container::has_exit_code) &&
      !task.has_started_at()) {
    PrintNote(Title(task), " stopped before it was running: ", Printable(task.stopped_reason()));
  } else if (task.container_instance_arn().empty()) {
    PrintNote(Title(task), " has not been placed, so it has no output. `berth explain ",
              ShortId(arn), "` says why.");
  }
  return reader.Add({.task_arn = arn, .has_several_containers = task.containers_size() > 1});
}

absl::Status AddServiceSources(const Arguments& arguments, ApiClient& client,
                               const std::string& arn, LogReader& reader) {
  ServiceLogSources tasks(client, NameFromArn(arn), reader);
  return arguments.Has("--follow") ? tasks.Follow() : tasks.AddPresent();
}

}  // namespace berth::cli
