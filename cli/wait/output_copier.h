#pragma once

#include <atomic>
#include <string>
#include <thread>

#include "absl/time/time.h"
#include "cli/client/connection.h"
#include "cli/framework/command.h"

namespace berth::cli {

// Copies one task's output on a thread of its own, for a command that waits for the task.
class OutputCopier {
 public:
  OutputCopier(const Arguments& arguments, const std::string& task_arn, bool label_lines);

  // Waits for the last byte of a task that has stopped.
  void Finish(const std::stop_token& stop);

 private:
  Connection connection_;
  std::atomic<absl::Time> give_up_at_ = absl::InfiniteFuture();
  std::jthread thread_;
};

}  // namespace berth::cli
