#include "cli/output/job_format.h"

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "cli/output/format.h"

namespace berth::cli {

std::string ShortJobId(absl::string_view id) {
  const std::string whole = NameFromArn(id);
  return ShortId(whole) + whole.substr(std::min(whole.find_first_of(":#"), whole.size()));
}

std::string Title(const v1::JobDetail& job) {
  return absl::StrCat("Job ", job.job_name(), " (", ShortJobId(job.job_id()), ")");
}

std::string FormatChildCounts(const v1::ArrayPropertiesDetail& array) {
  const auto with = [&](const char* status) {
    const auto found = array.status_summary().find(absl::AsciiStrToUpper(status));
    return std::pair(found == array.status_summary().end() ? 0 : found->second, status);
  };
  return FormatCounts({with("pending"), with("runnable"), with("starting"), with("running"),
                       with("succeeded"), with("failed")});
}

google::protobuf::Timestamp FromMillis(int64_t millis) {
  google::protobuf::Timestamp time;
  time.set_seconds(millis / 1000);
  time.set_nanos(static_cast<int32_t>(millis % 1000) * 1'000'000);
  return time;
}

std::string FormatPairs(const TagMap& pairs) {
  return absl::StrJoin(std::map<std::string, std::string>(pairs.begin(), pairs.end()), ", ",
                       absl::PairFormatter("="));
}

}  // namespace berth::cli
