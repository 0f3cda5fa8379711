#include "cli/wait/output_copier.h"

#include "absl/time/clock.h"
#include "cli/client/task_output.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

// How long to wait for a stopped task's output while the server or its log store is unavailable.
constexpr absl::Duration kOutputTimeout = absl::Seconds(15);

}  // namespace

OutputCopier::OutputCopier(const Arguments& arguments, const std::string& task_arn,
                           bool label_lines)
    : connection_(arguments.Text("--server")) {
  v1::StreamLogsRequest request;
  request.set_task(task_arn);
  request.set_follow(true);
  const OutputOptions options{
      .label_lines = label_lines,
      .all_to_stderr = arguments.Text("--output") == "json",
      .should_retry = [this](const absl::Status&) { return absl::Now() < give_up_at_.load(); }};
  thread_ = std::jthread([this, request, options](const std::stop_token& stop) {
    const absl::Status status = CopyTaskOutput(connection_, request, options, stop);
    if (status.ok() || stop.stop_requested()) return;
    PrintNote("berth: cannot show all of the output: ", status.message());
  });
}

void OutputCopier::Finish(const std::stop_token& stop) {
  give_up_at_ = absl::Now() + kOutputTimeout;
  const std::stop_callback forward(stop,
                                   [source = thread_.get_stop_source()] { source.request_stop(); });
  thread_.join();
}

}  // namespace berth::cli
