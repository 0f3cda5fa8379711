#include "cli/client/task_output.h"

#include <algorithm>
#include <map>

#include "base/waiting.h"
#include "cli/client/outage_retrier.h"
#include "cli/output/output_formatter.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

constexpr size_t kHeadBytes = 4096;
// After a gap, this many lines are read again. Repeating a few is better than losing a job's final
// output.
constexpr int32_t kLinesAfterGap = 100;

std::string LabelOf(const std::string& container, const OutputOptions& options) {
  if (!options.label_lines) return options.task_label;
  return options.task_label.empty() ? container : absl::StrCat(options.task_label, "/", container);
}

// One container's standard output or standard error. After a reconnection the host resends the log
// from the first byte that it still has. This class remembers how many bytes to skip, and keeps the
// first few to check that it is still the same log.
class OutputStream {
 public:
  OutputStream(const v1::StreamLogsResponse& first, const OutputOptions& options)
      : to_stderr_(first.is_stderr() || options.all_to_stderr),
        text_(!options.raw && IsTerminal(to_stderr_), LabelOf(first.container(), options)) {}
  ~OutputStream() { Write(text_.Finish()); }

  void Rewind() { position_ = 0; }

  // Removes from `data` what was already shown. Returns false if the log now starts differently,
  // which means that the host has rotated it.
  bool SkipShown(absl::string_view& data) {
    if (position_ < head_.size()) {
      const size_t overlap = std::min(data.size(), head_.size() - position_);
      if (data.substr(0, overlap) != absl::string_view(head_).substr(position_, overlap)) {
        return false;
      }
    }
    const size_t skipped = std::min(data.size(), shown_ - position_);
    position_ += data.size();
    data.remove_prefix(skipped);
    shown_ += data.size();
    absl::StrAppend(&head_, data.substr(0, kHeadBytes - head_.size()));
    return true;
  }

  void Show(absl::string_view data) { Write(text_.Add(data)); }

 private:
  void Write(absl::string_view text) const { (to_stderr_ ? PrintError : Print)(text); }

  const bool to_stderr_;
  OutputFormatter text_;
  std::string head_;
  size_t shown_ = 0;
  size_t position_ = 0;
};

}  // namespace

absl::Status CopyTaskOutput(Connection& connection, v1::StreamLogsRequest request,
                            const OutputOptions& options, const std::stop_token& stop) {
  std::map<std::pair<std::string, bool>, OutputStream> sources;
  v1::StreamLogsResponse piece;
  bool rotated = false;
  const std::string subject = options.task_label.empty() ? "" : options.task_label + ": ";
  const auto show = [&] {
    if (!piece.notice().empty()) {
      PrintNote("berth: ", subject, piece.notice());
      return absl::OkStatus();
    }
    OutputStream& source =
        sources.try_emplace({piece.container(), piece.is_stderr()}, piece, options).first->second;
    absl::string_view data = piece.data();
    rotated = !source.SkipShown(data);
    if (rotated) return absl::AbortedError("the log was rotated");
    source.Show(data);
    return OutputStatus();
  };

  while (true) {
    absl::Status status = connection.Stream(request, piece, show, stop);
    if (!rotated && !(absl::IsUnavailable(status) && options.should_retry &&
                      options.should_retry(status) && Sleep(kRetryInterval, stop))) {
      return status;
    }
    if (rotated || (request.has_tail() && !sources.empty())) {
      PrintNote("berth: ", subject,
                "the output was interrupted here, so lines may be missing or repeated");
      request.set_tail(kLinesAfterGap);
      sources.clear();
      rotated = false;
    }
    for (auto& [name, source] : sources) source.Rewind();
  }
}

}  // namespace berth::cli
