#include "berth/v1/streams.pb.h"
#include "cli/client/outage_retrier.h"
#include "cli/commands/logs/log_sources.h"
#include "cli/output/format.h"
#include "cli/output/terminal.h"

// The log sources of a task and of a service.
namespace berth::cli {
namespace {

constexpr size_t kMaxStoppedTasks = 10;

absl::StatusOr<v1::DescribeTasksResponse> Describe(ApiClient& client,
                                                   const std::vector<std::string>& arns) {
  return client.CallForAll<v1::DescribeTasksResponse>(
      v1::DescribeTasksRequest(), &v1::DescribeTasksRequest::mutable_tasks, arns);
}

class ServiceLogSources {
 public:
  ServiceLogSources(const Arguments& arguments, ApiClient& client, std::string name,
                    LogReader& reader)
      : arguments_(arguments), client_(client), name_(std::move(name)), reader_(reader) {}

  absl::Status AddPresent() {
    std::vector<std::string> arns;
    if (arguments_.Has("--all")) {
      ASSIGN_OR_RETURN(arns, List("STOPPED", kMaxStoppedTasks));
      std::ranges::reverse(arns);
    }
    ASSIGN_OR_RETURN(const auto running, List("RUNNING", LogReader::kMaxWaiting - arns.size()));
    arns.insert(arns.end(), running.begin(), running.end());
    ASSIGN_OR_RETURN(const auto described, Describe(client_, arns));
    for (const v1::Task& task : described.tasks()) RETURN_IF_ERROR(Add(task, /*is_new=*/false));
    if (added_.empty()) {
      PrintNote("Service ", name_, " has no task on a host",
                arguments_.Has("--all") ? "." : "; --all shows those that have stopped.");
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
  absl::StatusOr<std::vector<std::string>> List(const char* desired_status, size_t limit) {
    v1::ListTasksRequest request;
    request.set_service_name(name_);
    request.set_desired_status(desired_status);
    return client_.List(request, &v1::ListTasksResponse::task_arns, limit);
  }

  absl::Status OnChange(const v1::Task& task) {
    if (task.group() != "service:" + name_) return absl::OkStatus();
    // A task that was already stopping when the command began is not added.
    if (task.desired_status() == "RUNNING") return Add(task, /*is_new=*/true);
    if (task.last_status() == "STOPPED") added_.erase(task.task_arn());
    return absl::OkStatus();
  }

  absl::Status Add(const v1::Task& task, bool is_new) {
    if (task.container_instance_arn().empty() || !added_.insert(task.task_arn()).second) {
      return absl::OkStatus();
    }
    return reader_.Add({.task_arn = task.task_arn(),
                        .label = ShortId(task.task_arn()),
                        .has_several_containers = task.containers_size() > 1,
                        .is_new = is_new});
  }

  const Arguments& arguments_;
  ApiClient& client_;
  const std::string name_;
  LogReader& reader_;
  std::set<std::string> added_;  // A task stays here until its STOPPED event.
};

}  // namespace

absl::Status AddTaskSources(const Arguments& /*arguments*/, ApiClient& client,
                            const std::string& arn, LogReader& reader) {
  ASSIGN_OR_RETURN(const auto described, Describe(client, {arn}));
  if (described.tasks().empty()) {
    return absl::NotFoundError("there is no task " + Quote(NameFromArn(arn)) +
                               "; see `berth task list`");
  }
  const v1::Task& task = described.tasks(0);
  if (task.container_instance_arn().empty()) {
    PrintNote(Title(task), " has not been placed, so it has no output. `berth explain ",
              ShortId(arn), "` says why.");
  }
  return reader.Add({.task_arn = arn, .has_several_containers = task.containers_size() > 1});
}

absl::Status AddServiceSources(const Arguments& arguments, ApiClient& client,
                               const std::string& arn, LogReader& reader) {
  ServiceLogSources tasks(arguments, client, NameFromArn(arn), reader);
  return arguments.Has("--follow") ? tasks.Follow() : tasks.AddPresent();
}

}  // namespace berth::cli
