#include "scheduler/core/cluster_rotation.h"

#include <algorithm>
#include <utility>

namespace berth {

void ClusterRotation::RunSlice(absl::Time now, int32_t budget, bool hold_busy, Serve serve) {
  for (int32_t added = 0; added < budget; ++added) {
    std::optional<std::string> cluster = due_.Take(now);
    if (!cluster) break;
    in_line_.insert(*cluster);
    fresh_.push_back(*std::move(cluster));
  }

  // A cluster that becomes busy in this slice has had its share.
  auto busy = static_cast<int32_t>(busy_.size());
  while (budget > 0 && !fresh_.empty()) {
    const int32_t even = budget / (static_cast<int32_t>(fresh_.size()) + busy);
    budget -= ServeFirst(fresh_, now, hold_busy ? kLeastShare : std::max(even, kLeastShare), serve);
  }
  if (hold_busy) return;
  for (budget = std::max(budget, kLeastShare); budget > 0 && busy > 0; --busy) {
    budget -= ServeFirst(busy_, now, std::max(budget / busy, kLeastShare), serve);
  }
}

int32_t ClusterRotation::ServeFirst(std::deque<std::string>& line, absl::Time now, int32_t share,
                                    Serve serve) {
  std::string cluster = std::move(line.front());
  line.pop_front();
  int32_t left = share;
  is_serving_ = true;
  const absl::Time next = serve(cluster, left);
  is_serving_ = false;
  if (next <= now && left <= 0) {
    busy_.push_back(std::move(cluster));
  } else {
    in_line_.erase(cluster);
    due_.Mark(cluster, next);
  }
  return std::max(share - left, 1);
}

}  // namespace berth
