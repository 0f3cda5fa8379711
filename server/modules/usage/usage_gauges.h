#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/container/btree_map.h"
#include "model/state.h"
#include "server/modules/usage/instance_scan.h"
#include "server/modules/usage/usage_sum.h"

namespace berth::usage {

class LiveUsage;

// What each service and each job queue uses, for one scrape of the metrics.
class UsageGauges {
 public:
  // To bound the number of series, only this many have them: the first ones by name.
  static constexpr size_t kMaxMeteredServices = 500;
  static constexpr size_t kMaxMeteredQueues = 100;

  // Takes the next part, on the engine's thread. It returns false, and then does nothing more, once
  // it has seen every cluster.
  bool TakeNext(const State& state, const LiveUsage& live);

  // These have only what has a placed task. The key of a service is its cluster and its name.
  const auto& services() const { return services_; }
  const auto& queues() const { return queues_; }
  // How many tasks belong to the services and queues that are beyond the bounds.
  int64_t tasks_left_out() const { return tasks_left_out_; }

 private:
  void Count(const State& state, const LiveUsage& live, const Task& task);

  absl::btree_map<std::pair<std::string, std::string>, UsageSum> services_;
  absl::btree_map<std::string, UsageSum> queues_;
  int64_t tasks_left_out_ = 0;

  const Cluster* cluster_ = nullptr;  // The one that is being scanned, if any.
  std::string last_cluster_;
  InstanceScan scan_;
  bool is_done_ = false;
};

}  // namespace berth::usage
