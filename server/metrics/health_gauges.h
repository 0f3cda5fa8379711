#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "berth/v1/webhook.pb.h"
#include "server/modules/batch/job_outcome_counts.h"
#include "server/rpc/call.h"

namespace berth {

class GaugeSet;

namespace webhooks {
class Dispatcher;
}

// The figures that say which services, job queues and webhooks are in trouble. They are taken on
// the engine's thread, and may be added to a set on any.
class HealthGauges {
 public:
  // A service has series only while it is in trouble, and only this many do in each cluster.
  static constexpr size_t kMaxTroubledServices = 100;

  void TakeServices(const Call& call, const Cluster& cluster);
  void TakeCounts(const batch::JobOutcomeCounts& jobs, const webhooks::Dispatcher& webhooks);

  void AddTo(GaugeSet& set) const;

 private:
  struct TroubledService {
    std::string cluster;
    std::string name;
    int32_t missing_tasks = 0;
    bool crash_looping = false;
    bool deployment_failed = false;
  };

  std::vector<TroubledService> services_;
  std::map<std::string, batch::JobOutcomeCounts::Counts> jobs_;  // By queue.
  v1::ListWebhooksResponse webhooks_;
};

}  // namespace berth
