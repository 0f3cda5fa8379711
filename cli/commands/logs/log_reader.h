#pragma once

#include <condition_variable>
#include <list>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "base/mutex.h"
#include "berth/v1/streams.pb.h"
#include "cli/client/api_client.h"

namespace berth::cli {

// One task whose output is to be shown.
struct LogSource {
  std::string task_arn;
  std::string label;    // An optional prefix for each line.
  std::string heading;  // An optional line that is printed before the output.
  bool has_several_containers = false;
  bool is_new = false;  // The task started after the command did, so --tail does not apply.
};

// Shows the output of any number of tasks, as the flags of `berth logs` ask: one after another or,
// with --follow, concurrently. Sources with the same label are never shown at the same time. Only
// one thread may call its methods.
class LogReader {
 public:
  // Each takes a thread and a connection.
  static constexpr size_t kMaxFollowed = 64;
  // This is enough for every attempt of the largest array job.
  static constexpr size_t kMaxWaiting = 100'000;

  // `request` says what to read of each task.
  LogReader(const Arguments& arguments, v1::StreamLogsRequest request)
      : arguments_(arguments), request_(std::move(request)) {}

  const v1::StreamLogsRequest& request() const { return request_; }
  // Whether the flags ask about the past, and so about every task that there has ever been.
  bool wants_all() const {
    return arguments_.Has("--all") || request_.has_since() || request_.has_until() ||
           !request_.grep().empty();
  }

  absl::Status Add(LogSource source);
  // Waits until every source has been shown. If a labelled source fails, its error is printed and
  // the others continue.
  CommandResult Finish();

 private:
  void RunWorker(const std::stop_token& stop);
  absl::Status Copy(ApiClient& client, const LogSource& source, const std::stop_token& stop) const;

  const Arguments& arguments_;
  const v1::StreamLogsRequest request_;
  Mutex mutex_;
  std::condition_variable_any changed_;
  std::list<LogSource> waiting_ ABSL_GUARDED_BY(mutex_);
  std::set<std::string> busy_labels_ ABSL_GUARDED_BY(mutex_);
  CommandResult outcome_ ABSL_GUARDED_BY(mutex_) = kSuccess;
  bool warned_of_limit_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::jthread> threads_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace berth::cli
