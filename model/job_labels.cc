#include "model/job_labels.h"

#include <absl/strings/ascii.h>

#include "base/check.h"
#include "berth/v1/job.pb.h"
#include "model/keys.h"

namespace berth {

std::string ArchiveLabel(absl::string_view queue, JobLabel label, absl::string_view value) {
  return Joined(queue, RowKey(static_cast<char>(label), value));
}

std::vector<std::string> LabelsOf(const Job& job) {
  v1::SubmitJobRequest request;
  BERTH_CHECK(request.ParseFromString(job.request));
  const std::string& queue = job.needs->record.queue();
  const std::string& definition = request.job_definition();
  std::vector<std::string> labels{
      ArchiveLabel(queue, JobLabel::kName, absl::AsciiStrToLower(request.job_name())),
      ArchiveLabel(queue, JobLabel::kDefinition, definition.substr(0, definition.find(':')))};
  if (!request.share_identifier().empty())
    labels.push_back(ArchiveLabel(queue, JobLabel::kShare, request.share_identifier()));
  return labels;
}

}  // namespace berth
