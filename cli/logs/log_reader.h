#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "cli/session.h"

namespace berth::cli {

// One task whose output is to be shown.
struct LogSource {
  std::string task_arn;
  std::string label;    // What its lines start with, if anything.
  std::string heading;  // A remark that comes before them, if any.
  bool has_several_containers = false;
  bool is_new = false;  // It began after the command did, so --tail does not apply.
};

// Shows the output of any number of tasks, as the flags of `berth logs` ask: one after another, or
// with --follow side by side. Those with the same label always take turns. For one thread.
class LogReader {
 public:
  // As many as one host serves.
  static constexpr size_t kMaxFollowed = 64;
  // Every attempt of the largest array.
  static constexpr size_t kMaxWaiting = 100'000;

  explicit LogReader(const Arguments& arguments) : arguments_(arguments) {}

  absl::Status Add(LogSource source);
  // Waits for them all. A labelled source that fails is remarked on, and does not end the others.
  Outcome Finish();

 private:
  void Serve(const std::stop_token& stop);
  absl::Status Copy(Session& session, const LogSource& source, const std::stop_token& stop) const;

  const Arguments& arguments_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::list<LogSource> waiting_;
  std::set<std::string> busy_labels_;
  Outcome outcome_ = kSuccess;
  bool has_told_of_limit_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace berth::cli
