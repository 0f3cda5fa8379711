#include "cli/logs/log_reader.h"

#include "berth/v1/task.pb.h"
#include "cli/format.h"
#include "cli/task_output.h"
#include "cli/terminal.h"

namespace berth::cli {
namespace {

// Whether the task has stopped, or was given up when its host was lost. It is false while the
// server is unreachable.
bool IsOver(Session& session, const std::string& task_arn, const std::stop_token& stop) {
  session.AdoptClusterOf(task_arn);
  v1::DescribeTasksRequest request;
  request.add_tasks(task_arn);
  const auto response = session.Call<v1::DescribeTasksResponse>(request, stop);
  if (!response.ok() || response->tasks().empty()) return false;
  const v1::Task& task = response->tasks(0);
  return task.last_status() == "STOPPED" ||
         (task.desired_status() == "STOPPED" && StateOf(task) == "UNREACHABLE");
}

}  // namespace

absl::Status LogReader::Add(LogSource source) {
  const std::scoped_lock lock(mutex_);
  if (waiting_.size() == kMaxWaiting) {
    return absl::ResourceExhaustedError(absl::StrCat(
        WithCommas(kMaxWaiting), " tasks are waiting for their turn; name one task instead"));
  }
  waiting_.push_back(std::move(source));
  const bool follows = arguments_.Has("--follow");
  if (busy_labels_.size() + waiting_.size() > threads_.size()) {
    if (threads_.size() < (follows ? kMaxFollowed : 1)) {
      threads_.emplace_back([this](const std::stop_token& stop) { Serve(stop); });
    } else if (follows && !std::exchange(has_told_of_limit_, true)) {
      Note("berth: following ", kMaxFollowed,
           " tasks, the most at once; others follow as they stop");
    }
  }
  changed_.notify_all();
  return absl::OkStatus();
}

Outcome LogReader::Finish() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return waiting_.empty() && busy_labels_.empty(); });
  return outcome_;
}

void LogReader::Serve(const std::stop_token& stop) {
  Session session(arguments_);
  std::unique_lock lock(mutex_);
  auto next = waiting_.end();
  const auto finds_one = [&] {
    next = std::ranges::find_if(
        waiting_, [this](const LogSource& source) { return !busy_labels_.contains(source.label); });
    return next != waiting_.end();
  };
  while (changed_.wait(lock, stop, finds_one) && !stop.stop_requested()) {
    const LogSource source = std::move(*next);
    waiting_.erase(next);
    busy_labels_.insert(source.label);
    lock.unlock();
    const absl::Status copied = Copy(session, source, stop);
    lock.lock();
    busy_labels_.erase(source.label);
    changed_.notify_all();
    if (copied.ok() || stop.stop_requested()) continue;
    if (source.label.empty() && source.heading.empty()) {
      outcome_ = copied;
    } else {
      Note("berth: ", source.label, source.label.empty() ? "" : ": ", copied.message());
      if (outcome_.ok()) outcome_ = kFailure;
    }
  }
}

absl::Status LogReader::Copy(Session& session, const LogSource& source,
                             const std::stop_token& stop) const {
  v1::StreamLogsRequest request;
  request.set_task(source.task_arn);
  request.set_container(arguments_.Text("--container"));
  request.set_follow(arguments_.Has("--follow"));
  if (arguments_.Has("--tail") && !source.is_new) request.set_tail(arguments_.Integer("--tail"));
  OutputOptions options{.task_label = source.label,
                        .label_lines = source.has_several_containers && request.container().empty(),
                        .raw = arguments_.Has("--raw")};
  bool has_told = false;
  bool was_over = false;
  if (request.follow()) {
    options.should_retry = [&](const absl::Status& why) {
      // Try once more after the task is over, since its last output may have reached the server
      // together with the report of its end.
      if (std::exchange(was_over, IsOver(session, source.task_arn, stop))) return false;
      if (!was_over && !std::exchange(has_told, true)) {
        Note("berth: ", why.message(), "; trying again");
      }
      return true;
    };
  }
  if (!source.heading.empty()) Note(source.heading);
  return CopyTaskOutput(session.connection(), std::move(request), options, stop);
}

}  // namespace berth::cli
