#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "berth/agent/v1/status.pb.h"
#include "berth/store/v1/records.pb.h"
#include "berth/v1/usage.pb.h"
#include "model/ids.h"
#include "model/moment.h"
#include "model/reservation.h"
#include "model/stop_cause.h"
#include "model/subnets.h"

namespace berth {

// Everything that the tasks of one RunTask call, deployment or job attempt have in common. It is
// immutable, and tasks with equal templates share one copy. On disk it is a store::v1::Launch.
struct TaskTemplate {
  bool in_service() const { return record.deployment() != 0; }
  bool daemon() const { return record.shape().daemon(); }
  // Whether waiting tasks of this template make the scaler launch machines.
  bool scales() const {
    return !record.shape().provider().empty() || record.shape().any_provider();
  }
  bool takes_traffic() const {
    return !record.load_balancers().empty() || !record.registries().empty();
  }
  // Names the set of tasks that a spread strategy counts together: the deployment for a service's
  // tasks, and otherwise the task group.
  const std::string& cohort() const { return in_service() ? record.started_by() : record.group(); }

  // Returns the whole record, with the overrides that `record` lacks.
  store::v1::Launch Decode() const;

  // Tasks that differ only in their overrides each have a template, so those are kept just once, in
  // `encoded`. Neither `record` nor `definition` has them.
  store::v1::Launch record;
  std::string encoded;    // The whole record, as tasks store it.
  std::string shape_key;  // `record.shape()`, encoded.
  std::shared_ptr<const v1::TaskDefinition> definition;
  bool has_overrides = false;
  // The definition was deleted and freed, and only describes a task that has stopped.
  bool is_outline = false;
  Reservation reservation;
  uint64_t shape_id =
      0;  // A hash of `shape_key`. It is stored, so it is the same in every version.
};

// The numbers are stored. The gaps are left for ECS's other states.
enum class TaskStatus : int32_t {
  kProvisioning = 10,  // Waiting for an instance.
  kPending = 20,
  kRunning = 40,
  kStopping = 60,
  kStopped = 80,
};

// Returns ECS's spelling, such as "RUNNING".
absl::string_view NameOf(TaskStatus status);

struct GpuGrant {
  int32_t container = 0;
  std::string gpu_id;
  int32_t milli = 0;
};

// The network interface of a task in awsvpc mode.
struct Interface {
  // Returns a locally administered MAC address that is derived from the IP address.
  std::string MacAddress() const;

  std::string subnet_id;
  Ipv4 address = 0;
  int32_t prefix_length = 0;
  bool host_local = false;
};

// Facts about a host that its tasks keep, so that they can be described after it has gone.
struct HostFacts {
  bool operator==(const HostFacts&) const = default;

  std::string host_id;
  std::string zone;
  std::string architecture;
};

struct Placement {
  InstanceId instance;
  std::shared_ptr<const HostFacts> host;
  std::vector<GpuGrant> gpus;
  std::optional<Interface> interface;
};

struct Task {
  // Whether the task is meant to run, which ECS calls a desiredStatus of RUNNING.
  bool wanted() const { return stop_ordinal == 0; }
  bool waiting() const { return status == TaskStatus::kProvisioning; }
  bool holds_resources() const { return placement && status != TaskStatus::kStopped; }
  const std::string& cluster() const { return task_template->record.cluster(); }
  // Whether the agent has been told to stop the task.
  bool stop_ordered() const { return !wanted() && !deactivating; }
  bool unreachable() const { return HasHappened(unreachable_at); }

  // Whether an essential container has a health check.
  bool has_health_check() const;
  // Combines the health of those containers: UNHEALTHY if any is, HEALTHY if all are, and otherwise
  // unknown.
  agent::v1::Health health() const;
  // Combines the probes of its containers: FAILING if any is, WAITING if any is, ANSWERING if any
  // is, and unspecified if none is probed.
  agent::v1::ProbeState probe() const;
  // Whether the task could serve when its agent last reported: it is wanted and RUNNING, it is
  // healthy if it has a check, and it answers if it is probed.
  bool reported_ready() const;
  // Whether the task can serve: it was reported ready, and it is reachable.
  bool ready() const { return !unreachable() && reported_ready(); }

  TaskId id;
  uint64_t ordinal = 0;       // Its place in the order of creation.
  uint64_t stop_ordinal = 0;  // Its place in the order of stops.
  uint64_t released_in = 0;   // It is not held after the restore that has this epoch.
  std::shared_ptr<const TaskTemplate> task_template;
  TaskStatus status = TaskStatus::kProvisioning;
  int64_t version = 0;
  std::optional<Placement> placement;
  // The containers, in the definition's order. It is empty until the agent has reported.
  std::vector<agent::v1::ContainerStatus> containers;
  StopCause stop_cause;
  // What it used over its run. It is null until it has stopped, and if it was not measured.
  std::shared_ptr<const v1::UsageSummary> usage;
  absl::Time created_at;
  absl::Time placed_at;
  absl::Time pull_started_at;
  absl::Time pull_stopped_at;
  absl::Time started_at;
  absl::Time stopping_at;
  absl::Time execution_stopped_at;
  absl::Time stopped_at;
  absl::Time unreachable_at;
  absl::Time protected_until;
  absl::Time probe_changed_at;  // When probe() last went into or out of WAITING.
  absl::Time unhealthy_at;  // When its service judged it unhealthy, unless it has been ready since.
  absl::Time deactivating_until;  // The end of its deregistration delay, if its stop had one.
  bool deactivating = false;      // That delay is still running.
  bool dirty = false;             // Changed in the open transaction.
};

// Returns when the task reaches its run time limit, or absl::InfiniteFuture() if it has no limit or
// has not begun.
absl::Time RunLimitOf(const Task& task);

inline bool IsOfJob(const store::v1::Launch& launch) { return launch.shape().any_provider(); }

}  // namespace berth
