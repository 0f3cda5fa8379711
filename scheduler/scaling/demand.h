#pragma once

#include <memory>
#include <vector>

#include "model/state.h"
#include "scheduler/placement/fit/shape.h"
#include "scheduler/placement/queue/wait_list.h"

namespace berth {

// Work of one shape that is ready to run, and has found no room.
struct Demand {
  // This belongs to any one of the tasks, and its scales() is true.
  std::shared_ptr<const TaskTemplate> task_template;
  std::shared_ptr<const Shape> shape;
  int32_t count = 0;
  QueuePosition position;  // This is the position of the task that goes first.
};

struct Unserved;

// A source of work for scaling to serve. Waiting tasks are one source. Any other adds itself to the
// Scaler, and calls Scaler::MarkDemand when its work changes.
class DemandSource {
 public:
  virtual ~DemandSource() = default;

  // Appends the cluster's demand. The cost should grow with the number of shapes, not of tasks.
  virtual void AddDemand(const Cluster& cluster, std::vector<Demand>& demand) = 0;

  // Starts up to `count` tasks of this shape, in queue order, on a machine that was launched for
  // them and has just come up. Returns how many it started.
  virtual int32_t PlaceOn(const Instance& instance, const Demand& demand, int32_t count) = 0;

  // Called after a plan has been made. `demand` is that of all sources, merged by shape.
  virtual void OnPlanned(const Cluster& /*cluster*/, const std::vector<Demand>& /*demand*/,
                         const std::vector<Unserved>& /*unserved*/) {}
};

}  // namespace berth
