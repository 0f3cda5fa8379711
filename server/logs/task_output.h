#pragma once

#include <absl/container/btree_map.h>
#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <vector>

#include "berth/v1/streams.pb.h"
#include "server/logs/line_search.h"

namespace berth {

// What the engine knows of a task whose output is being read.
struct TaskOutlook {
  bool is_known = false;  // The history still has the task.
  bool is_over = true;    // No more output is to be expected soon.
  bool has_stopped = true;
  std::vector<std::string> started;  // The containers that have run.
  std::string absent_host;           // The task's host, if its agent is away.
};

// Turns the streams of one task into the responses of StreamLogs, a part at a time. The containers'
// lines are merged by their times. It is for one thread at a time, and its calls block.
class TaskOutput {
 public:
  struct Part {
    std::vector<v1::StreamLogsResponse> responses;
    bool is_caught_up = false;  // The store has no more for now.
  };

  // The request's task must be a whole id, and its cluster a name.
  static absl::StatusOr<TaskOutput> For(const v1::StreamLogsRequest& request);

  const std::string& task_id() const { return request_.task(); }
  // Whether to wait for more. A read of one container does not once that has ended.
  bool follows() const;

  absl::StatusOr<Part> Read(const LogStore& store);
  // Returns notices about output that the store lacks, or an error if it knows nothing of the task.
  absl::StatusOr<Part> Finish(const TaskOutlook& outlook) const;

 private:
  struct Container {
    uint64_t next_line = 0;
    int64_t lines_to_go_back = 0;  // For `tail`.
    std::optional<FoundLines> found;
    size_t next_found = 0;
    bool is_caught_up = false;
    bool is_mid_line[2] = {false, false};  // For standard output and error.
    bool has_end = false;
  };

  void FindContainers(const LogStore& store, Part& part);
  // Reads one block towards the container's next line.
  absl::Status Advance(const LogStore& store, const std::string& name, Container& container) const;
  void Emit(const std::string& name, Container& container, Part& part) const;

  v1::StreamLogsRequest request_;
  LineSearch search_;
  absl::btree_map<std::string, Container> containers_;
  bool has_begun_ = false;
};

}  // namespace berth
