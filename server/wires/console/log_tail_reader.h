#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "absl/time/time.h"
#include "berth/v1/streams.pb.h"
#include "server/rpc/stream.h"

namespace berth {

// Reads the end of a task's output through StreamLogs, and returns it as a single answer. Only one
// thread may use it.
class LogTailReader {
 public:
  static constexpr size_t kMaxOpenReads = 64;
  static constexpr int32_t kMaxTailLines = 2000;
  // The most output that one read returns. Earlier output is dropped.
  static constexpr size_t kMaxKeptBytes = size_t{256} * 1024;
  // A read is abandoned after it has received this much, which only very long lines can cause.
  static constexpr size_t kMaxReadBytes = size_t{8} << 20;
  // A read that is older than this fails at the next call to Start.
  static constexpr absl::Duration kTimeout = absl::Seconds(30);

  using Chunks = std::deque<v1::StreamLogsResponse>;
  // The callback runs exactly once, on any thread.
  using Done = std::function<void(absl::StatusOr<Chunks>)>;

  // `method` is StreamLogs.
  LogTailReader(const StreamMethod& method, StreamEndpoint& streams)
      : method_(method), streams_(streams) {}
  // Fails the reads that are open.
  ~LogTailReader();

  void Start(CallerPtr caller, v1::StreamLogsRequest request, absl::Time now, Done done);

 private:
  class Reader;

  const StreamMethod& method_;
  StreamEndpoint& streams_;
  std::vector<std::shared_ptr<Reader>> open_;
};

}  // namespace berth
