#pragma once

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "berth/agent/v1/messages.pb.h"
#include "model/transaction.h"
#include "server/engine/component.h"
#include "server/modules/agents/agent_hub.h"
#include "server/modules/usage/usage_sum.h"

namespace berth::usage {

// The one source of what tasks use now, on the engine's thread.
//
// Samples ride on the agents' heartbeats, so they cost no message, no turn and no write of their
// own. Each host's latest are kept as they came, and nothing is looked up or summed until somebody
// asks. They are only in memory, so after a start or a failover a task is unmeasured until its
// host's first heartbeat. A reader never gets samples that are no longer current.
class LiveUsage final : public Component {
 public:
  LiveUsage(Transaction& transaction, agents::AgentHub& hub);

  // Returns what a task reserves and, if it is measured, what it uses. A task that holds no
  // resources counts for nothing.
  UsageSum Of(const Task& task) const;
  // Returns null if the device has no current sample.
  const agent::v1::GpuSample* FindGpu(InstanceId host, absl::string_view gpu_id) const;

 private:
  struct HostSamples {
    agent::v1::UsageSamples samples;
    absl::Time current_until;
  };

  void OnHeartbeat(InstanceId host, const agent::v1::Heartbeat& heartbeat, absl::Duration period);
  void OnDisconnected(InstanceId host) { hosts_.erase(host); }
  const agent::v1::UsageSamples* CurrentSamplesOf(InstanceId host) const;
  void AddGpusOf(const Task& task, UsageSum& sum) const;

  const Transaction& transaction_;
  absl::flat_hash_map<InstanceId, HostSamples> hosts_;
};

bool IsIdle(const agent::v1::GpuSample& gpu);

}  // namespace berth::usage
