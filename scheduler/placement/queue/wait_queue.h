#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "scheduler/placement/explain/diagnosis.h"
#include "scheduler/placement/queue/placement_request.h"

namespace berth {

// Waiting work that is interchangeable: the tasks of one shape, or the requests with one key.
struct WaitQueue {
  enum Stage { kReady, kParked, kInfeasible };

  // The last explanation of why the first task waits, with what is needed to tell whether it is
  // stale.
  struct Answer {
    Diagnosis diagnosis;
    absl::Time at;
    uint64_t changes = 0;
    int32_t negated_priority = 0;
  };

  bool empty() const { return tasks.empty() && requests.empty(); }
  // Returns null for a queue of tasks.
  const PlacementRequest* first_request() const {
    return requests.empty() ? nullptr : requests.begin()->second;
  }
  const Task& first(size_t part = 0) const {
    return requests.empty() ? *tasks.begin()->second : first_request()->sample_tasks[part];
  }
  QueuePosition position() const {
    return requests.empty() ? tasks.begin()->first : requests.begin()->first;
  }
  absl::Time EndsBy(absl::Time now) const {
    return requests.empty() ? absl::InfiniteFuture() : first_request()->EndsBy(now);
  }
  // Returns the key that all of the queue's tasks or requests share.
  const std::string& key() const {
    return requests.empty() ? first().task_template->shape_key : first_request()->key;
  }
  bool gang() const { return parts.size() > 1 || parts.front().count > 1; }

  std::shared_ptr<const Shape> shape;  // This is the shape of the first part.
  std::vector<RequestPart> parts;
  absl::btree_map<QueuePosition, const Task*> tasks;
  absl::btree_map<QueuePosition, const PlacementRequest*> requests;
  Stage stage = kReady;
  bool scaled = false;           // Scaling is going to serve it.
  std::optional<Answer> answer;  // ClusterPlacer fills this in.
};

}  // namespace berth
