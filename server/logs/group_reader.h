#pragma once

#include <absl/status/status.h>
#include <absl/time/time.h>

#include <cstdint>
#include <string>

#include "berth/logs/v1/logs.pb.h"
#include "server/logs/line_filter.h"
#include "server/logs/log_store.h"
#include "server/rpc/caller.h"

namespace berth {

// Answers CloudWatch's reads of one log group, with the streams that one caller may see. Its calls
// block, and their requests must have been checked.
struct GroupReader {
  // A page ends at the first of these that it reaches, as it does in CloudWatch.
  static constexpr int32_t kMaxEventsPerPage = 10'000;
  static constexpr size_t kMaxBytesPerPage = size_t{1} << 20;
  static constexpr int32_t kMaxStreamsPerPage = 50;

  absl::Status DescribeLogStreams(const LogStore& store,
                                  const logs::v1::DescribeLogStreamsRequest& request,
                                  logs::v1::DescribeLogStreamsResponse& response) const;
  absl::Status GetLogEvents(const LogStore& store, const logs::v1::GetLogEventsRequest& request,
                            logs::v1::GetLogEventsResponse& response) const;
  absl::Status FilterLogEvents(const LogStore& store,
                               const logs::v1::FilterLogEventsRequest& request,
                               logs::v1::FilterLogEventsResponse& response) const;

  bool Sees(const LogStream& stream) const {
    return stream.origin.group_cleared_at() >= cleared_at &&
           caller->CanAccess(stream.origin.cluster());
  }
  // Visits the streams that the caller sees and whose names begin with `prefix`, from the name
  // `from`.
  void Scan(const LogCatalog& catalog, absl::string_view prefix, absl::string_view from,
            LogCatalog::Visitor visit) const;
  // Returns null unless the caller sees such a stream.
  const LogStream* Find(const LogCatalog& catalog, absl::string_view name) const;

  std::string group;
  std::string arn;
  int64_t cleared_at = 0;  // As in the group's record.
  CallerPtr caller;
  absl::Time now;
};

// Returns CloudWatch's message for a line.
std::string MessageOf(const LogLine& line);
// Returns what the line counts for in the size of a page.
inline size_t PageBytesOf(const LogLine& line) {
  constexpr size_t kBytesBesideMessage = 26;
  return line.text.size() + kBytesBesideMessage;
}

// CloudWatch's times are milliseconds. A time beyond the range of microseconds gives its end.
int64_t MicrosOfMillis(int64_t millis);

template <typename Event>
void ShowLogEvent(const LogLine& line, const LogBlock& block, Event& event) {
  event.set_timestamp(line.time / 1000);
  event.set_message(MessageOf(line));
  event.set_ingestion_time(block.received_at / 1000);
}

absl::Status InvalidLogToken(absl::string_view token);

}  // namespace berth
