#include "cli/client/task_output.h"

#include <algorithm>
#include <map>

#include "base/waiting.h"
#include "cli/client/outage_retrier.h"
#include "cli/output/output_formatter.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

std::string LabelOf(const std::string& container, const OutputOptions& options) {
  if (!options.label_lines) return options.task_label;
  return options.task_label.empty() ? container : absl::StrCat(options.task_label, "/", container);
}

// One container's standard output or standard error.
class OutputStream {
 public:
  OutputStream(const v1::StreamLogsResponse& first, const OutputOptions& options)
      : to_stderr_(first.is_stderr() || options.all_to_stderr),
        text_(!options.raw && IsTerminal(to_stderr_), LabelOf(first.container(), options)) {}
  ~OutputStream() { Write(text_.Finish()); }

  void Show(absl::string_view data) { Write(text_.Add(data)); }

 private:
  void Write(absl::string_view text) const { (to_stderr_ ? PrintError : Print)(text); }

  const bool to_stderr_;
  OutputFormatter text_;
};

}  // namespace

absl::Status CopyTaskOutput(Connection& connection, v1::StreamLogsRequest request,
                            const OutputOptions& options, const std::stop_token& stop) {
  std::map<std::pair<std::string, bool>, OutputStream> sources;
  v1::StreamLogsResponse piece;
  const std::string subject = options.task_label.empty() ? "" : options.task_label + ": ";
  const auto show = [&] {
    if (!piece.next_line().empty())
      (*request.mutable_resume())[piece.container()] = piece.next_line();
    if (!piece.notice().empty()) PrintNote("berth: ", subject, piece.notice());
    if (!piece.data().empty())
      sources.try_emplace({piece.container(), piece.is_stderr()}, piece, options)
          .first->second.Show(piece.data());
    return OutputStatus();
  };
  absl::Status status;
  do {
    status = connection.Stream(v1::StreamLogsRequest(request), piece, show, stop);
  } while (absl::IsUnavailable(status) && options.should_retry && options.should_retry(status) &&
           Sleep(kRetryInterval, stop));
  return status;
}

}  // namespace berth::cli
