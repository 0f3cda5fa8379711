#include "cli/commands/logs/log_reader.h"

#include "berth/v1/task.pb.h"
#include "cli/client/task_output.h"
#include "cli/output/format.h"
#include "cli/output/terminal.h"

namespace berth::cli {

absl::Status LogReader::Add(LogSource source) {
  const MutexLock lock(mutex_);
  if (waiting_.size() == kMaxWaiting) {
    return absl::ResourceExhaustedError(absl::StrCat(
        WithCommas(kMaxWaiting), " tasks are waiting for their turn; name one task instead"));
  }
  waiting_.push_back(std::move(source));
  const bool follows = arguments_.Has("--follow");
  if (busy_labels_.size() + waiting_.size() > threads_.size()) {
    if (threads_.size() < (follows ? kMaxFollowed : 1)) {
      threads_.emplace_back([this](const std::stop_token& stop) { RunWorker(stop); });
    } else if (follows && !std::exchange(warned_of_limit_, true)) {
      PrintNote("berth: following ", kMaxFollowed,
                " tasks, the most at once; others follow as they stop");
    }
  }
  changed_.notify_all();
  return absl::OkStatus();
}

CommandResult LogReader::Finish() {
  MutexLock lock(mutex_);
  changed_.wait(lock, [this]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return waiting_.empty() && busy_labels_.empty();
  });
  return outcome_;
}

void LogReader::RunWorker(const std::stop_token& stop) {
  ApiClient client(arguments_);
  MutexLock lock(mutex_);
  auto next = waiting_.end();
  const auto finds_one = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    next = waiting_.begin();
    while (next != waiting_.end() && busy_labels_.contains(next->label)) ++next;
    return next != waiting_.end();
  };
  while (changed_.wait(lock, stop, finds_one) && !stop.stop_requested()) {
    const LogSource source = std::move(*next);
    waiting_.erase(next);
    busy_labels_.insert(source.label);
    lock.Unlock();
    const absl::Status copied = Copy(client, source, stop);
    lock.Lock();
    busy_labels_.erase(source.label);
    changed_.notify_all();
    if (copied.ok() || stop.stop_requested()) continue;
    if (source.label.empty() && source.heading.empty()) {
      outcome_ = copied;
    } else {
      PrintNote("berth: ", source.label, source.label.empty() ? "" : ": ", copied.message());
      if (outcome_.ok()) outcome_ = kFailure;
    }
  }
}

absl::Status LogReader::Copy(ApiClient& client, const LogSource& source,
                             const std::stop_token& stop) const {
  v1::StreamLogsRequest request = request_;
  request.set_task(source.task_arn);
  if (source.is_new) request.clear_tail();
  OutputOptions options{.task_label = source.label,
                        .label_lines = source.has_several_containers && request.container().empty(),
                        .raw = arguments_.Has("--raw")};
  bool warned = false;
  if (request.follow()) {
    options.should_retry = [&](const absl::Status& why) {
      if (!std::exchange(warned, true)) PrintNote("berth: ", why.message(), "; trying again");
      return true;
    };
  }
  if (!source.heading.empty()) PrintNote(source.heading);
  return CopyTaskOutput(client.connection(), std::move(request), options, stop);
}

}  // namespace berth::cli
