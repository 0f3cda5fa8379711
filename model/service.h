#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "berth/store/v1/records.pb.h"
#include "model/instance.h"

namespace berth {

// When a daemon stops on a draining instance. The values are in the order in which daemons stop.
enum class DrainMode { kWithTasks, kLast, kKeep };

// "with-tasks", "last" or "keep".
absl::string_view NameOf(DrainMode mode);

// The tag of a task, a service or a cluster whose value is "ordered" or "weighted".
inline constexpr absl::string_view kStrategyTag = "berth:strategy";

// The tag of a service whose value is the path that agents probe with HTTP.
inline constexpr absl::string_view kHealthPathTag = "berth:health-path";

// Whether the tags ask for capacity providers to be used in order.
absl::StatusOr<bool> IsOrderedStrategy(const Tags& tags);

// What a service's `berth:` tags say.
struct ServicePolicy {
  // Returns INVALID_ARGUMENT for a tag that is unknown, has a bad value, or does not apply to this
  // kind of service.
  static absl::StatusOr<ServicePolicy> FromTags(const Tags& tags, bool daemon);

  DrainMode drain = DrainMode::kLast;
  std::vector<std::string> after;  // Daemons that start before this one, and stop after it.
  bool gate = true;                // Other work waits for it on a new instance.
  bool overlap = false;            // A new copy may start while the old one stops.

  // The time between a task's removal from its load balancer and DNS, and its stop signal.
  absl::Duration deregistration_delay = absl::Seconds(15);
  // How long a task without a health check must have run to count as healthy.
  absl::Duration settle_time = absl::Seconds(40);
  std::string health_path;  // If this is empty, a probe only connects.
};

using Deployment = store::v1::Deployment;

// Returns a name such as "ecs-svc/123".
std::string DeploymentName(uint64_t id);

// Returns the task group of a service, such as "service:web".
std::string ServiceGroup(absl::string_view name);

struct Service {
  static constexpr int kMaxEvents = 100;
  static constexpr int kMaxDeployments = 20;

  const std::string& name() const { return record.document().service_name(); }
  const std::string& cluster() const { return record.document().cluster(); }
  bool daemon() const { return record.document().scheduling_strategy() == "DAEMON"; }
  bool active() const { return record.status() == store::v1::Service::STATUS_ACTIVE; }
  // How long after a task's start its failing health checks and probes are ignored.
  absl::Duration grace_period() const {
    return absl::Seconds(record.document().health_check_grace_period_seconds());
  }
  // Whether the tasks of its completed deployment keep failing.
  bool flapping() const { return primary().flapping().until() != 0; }
  const v1::DeploymentConfiguration& limits() const {
    return record.document().deployment_configuration();
  }

  // Returns null if the service has no such deployment, or no longer remembers it.
  const Deployment* FindDeployment(uint64_t id) const;
  const Deployment& primary() const { return *FindDeployment(record.primary()); }

  // The task counts that minimumHealthyPercent (rounded up) and maximumPercent (rounded down) stand
  // for when the service wants `desired` tasks.
  int32_t MinHealthy(int32_t desired) const;
  int32_t MaxTasks(int32_t desired) const;

  store::v1::Service record;

  // The rest is derived, and kept up to date by State.
  ServicePolicy policy;
  std::shared_ptr<const TaskTemplate> task_template;  // Of the primary deployment.
  // Its deployments may launch from these again, so they are not freed even if they are deleted.
  std::vector<std::shared_ptr<const v1::TaskDefinition>> definitions;
  int32_t counted_replicas = 0;       // Its part of ClusterTotals::promised_tasks.
  std::vector<uint64_t> event_rows;   // The numbers of its events that have rows, in order.
  bool has_events_in_record = false;  // Berth 0.1.0 wrote its record, with the events in it.
  bool dirty = false;                 // Changed in the open transaction.
};

Deployment* FindDeployment(store::v1::Service& record, uint64_t id);

// Returns the deployment that a rollback would return to, which is the latest that succeeded, or
// null if none has.
const Deployment* RollbackTarget(const store::v1::Service& record);

// Makes a new deployment the primary one, and ends any rollout that is still under way.
void BeginDeployment(store::v1::Service& record, Deployment deployment, absl::Time now);

// Ends every rollout and rollback that is under way.
void AbandonRollouts(store::v1::Service& record, absl::string_view reason, absl::Time now);

// How many failed tasks trigger the circuit breaker.
int32_t BreakerThreshold(int32_t desired);

}  // namespace berth
