#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/time/time.h"
#include "berth/agent/v1/volumes.pb.h"
#include "berth/v1/common.pb.h"
#include "model/ids.h"
#include "model/resources.h"
#include "model/task.h"

namespace berth {

using Attributes = absl::btree_map<std::string, std::string>;
using UnknownTask = store::v1::UnknownTask;
using Tags = google::protobuf::RepeatedPtrField<v1::Tag>;

inline constexpr absl::string_view kZoneAttribute = "ecs.availability-zone";
inline constexpr absl::string_view kArchitectureAttribute = "ecs.cpu-architecture";

// As in ECS, a name has 1 to 128 letters, digits and characters of "-_./\".
bool IsAttributeName(absl::string_view name);
// A value has up to 128 printable ASCII characters, with no space at either end.
bool IsAttributeValue(absl::string_view value);

// Instances with equal attributes share one of these, so a match is worked out once for all of
// them.
struct AttributeClass {
  std::optional<absl::string_view> Find(absl::string_view name) const;

  uint64_t id = 0;  // An id is never reused while the server runs.
  Attributes values;
  std::string encoded;  // The values, as one string.
};

struct Gpu {
  bool in_service() const { return fault.empty() && !missing && obstacle.empty(); }

  std::string id;
  std::string model;
  int32_t memory_mib = 0;
  std::string fault;     // A fault stays until an operator clears it.
  bool missing = false;  // The agent no longer finds it.
  std::string obstacle;  // Why its agent says that no task could use it.
};

// These return what a task takes on its instance. They count the GPUs that it was granted, which
// for "ALL" can be more than its reservation says.
Resources ResourcesTaken(const Reservation& reservation, const Placement& placement);
Resources ResourcesTaken(const UnknownTask& task);

// Returns the host ports that the container engine chose for the task, as its agent reported them.
std::vector<HostPort> DynamicPortsOf(const Task& task);

// The total of what tasks take on one instance.
struct Usage {
  void Add(const TaskTemplate& task_template, const Placement& placement);
  void Remove(const TaskTemplate& task_template, const Placement& placement);
  void Count(const UnknownTask& task, int32_t sign);

  void CountDynamicPorts(const Task& task, int32_t sign);

  bool HasPort(HostPort port) const { return ports.contains(port) || dynamic_ports.contains(port); }
  int32_t GpuMilli(absl::string_view gpu_id) const;
  int32_t TasksOfGroup(absl::string_view group) const;
  int32_t TasksOfCohort(absl::string_view cohort) const;
  void CountWanted(const TaskTemplate& task_template, int32_t sign);

  Resources resources;
  // What the wanted tasks of services reserve, which no waiting will free. The first has the
  // second.
  Resources of_services;
  Resources of_daemons;
  int32_t running_tasks = 0;
  absl::btree_map<std::string, int32_t> gpu_milli;  // By device id.
  absl::btree_map<std::string, int32_t> groups;     // Tasks by group.
  absl::btree_map<std::string, int32_t> cohorts;    // Wanted tasks by cohort.
  // An unknown task may use a port that a known task has too.
  absl::btree_multiset<HostPort> ports;
  absl::btree_multiset<HostPort> dynamic_ports;  // The container engine chose these.
  AddressPool local_addresses{kHostLocalRange};
};

struct Drain {
  bool completed() const { return HasHappened(completed_at); }

  absl::Time started_at;
  absl::Time deadline;
  bool force = false;  // At the deadline, stop what remains instead of giving up.
  absl::Time completed_at;
  bool interrupted = false;  // Its machine is about to be taken away.
};

// What an instance's daemons need beyond what their tasks already take. The scheduler computes it.
struct DaemonClaims {
  bool operator==(const DaemonClaims&) const = default;

  Reservation room;      // This stays free for daemon tasks that are missing or are about to grow.
  std::string room_for;  // These are the names of the daemons that `room` is for.
  std::string gate_for;  // These are the names of the daemons that other work waits for.
  bool follows_tasks = false;     // A daemon's constraint depends on the instance's tasks.
  std::vector<TaskId> evictions;  // These replicas must move to make room.
};

struct Instance {
  bool lost() const { return HasHappened(lost_at); }
  // Returns whether an operator keeps new work off the instance.
  bool closed() const { return cordoned || drain; }
  bool short_of_disk() const { return !disk_shortage.empty(); }
  // Returns whether Berth keeps new work off the instance because its host is broken.
  bool impaired() const { return set_aside || !engine_problem.empty(); }
  // Returns whether the room that it has left counts as free in its cluster's summary.
  bool available() const {
    return connected && !silent && !unaccounted && !closed() && !impaired() && !short_of_disk();
  }

  // Makes the instance ACTIVE again. Its daemons may have stopped, so it waits for them as a new
  // instance does.
  void EndDrain() {
    gated |= drain.has_value();
    drain.reset();
  }
  const Gpu* FindGpu(absl::string_view gpu_id) const;
  int32_t GpusInService() const;
  // Returns whether it runs a task that is not a daemon's, may run unknown tasks, or has output
  // that would be lost with it.
  bool HasWork() const;
  bool MayHaveUnknownWork() const { return unaccounted || !unknown_tasks.empty(); }
  // Returns whether `usage` counts everything that the host runs.
  bool IsAccountedFor() const;

  InstanceId id;
  uint32_t ordinal = 0;  // Instances are numbered in the order of their registration.
  std::string cluster;
  std::string host_id;
  bool active = true;
  bool connected = false;
  int64_t version = 0;
  absl::Time registered_at;
  absl::Time lost_at;
  // Its agent has not been heard for some seconds, so its tasks get no traffic.
  bool silent = false;
  // It went away together with most of its cluster's hosts, so the fault is probably in the network
  // or the server. Its tasks are not replaced, and they keep their traffic unless it is `silent`.
  bool in_outage = false;
  // What it offers to tasks. State derives the amount of GPU from the `gpus` that are in service.
  Resources capacity;
  std::vector<Gpu> gpus;
  std::vector<HostPort> reserved_ports;  // Sorted.
  Attributes agent_attributes;
  Attributes custom_attributes;
  Tags tags;
  std::string agent_version;
  std::string runtime_version;
  std::vector<std::string> features;            // See protocol/agent_features.h.
  std::vector<agent::v1::VolumeState> volumes;  // What its agent last said of each named volume.
  // It is part of a plan, which counts on each named volume that the agent has said nothing of.
  bool planned = false;
  std::string address;  // Its published ports are reached here. It may be empty.
  // Names the boot of its host and the state folder from which its agent was last welcomed.
  std::string seat;
  bool cordoned = false;
  // It is new or newly active, and takes no other work until its daemons are up.
  bool gated = false;
  std::optional<Drain> drain;
  absl::Time drain_abandoned_at;
  std::string abandoned_drain_blockers;          // What blocked that drain, for a person to read.
  std::optional<store::v1::SetAside> set_aside;  // Tasks fail to start here, and not elsewhere.
  std::string provider;  // This is empty unless it belongs to a capacity provider.
  std::string machine;   // This is the id of its Machine, if it has one.

  bool unaccounted = false;    // Its host may run tasks that the store has not heard of.
  bool owes_outcomes = false;  // The store has yet to learn what it ran before a restore.
  absl::btree_map<TaskId, UnknownTask> unknown_tasks;  // They count in `usage`.

  // The rest is derived, and kept up to date by State.
  // These are the agent's attributes, overlaid with the custom ones.
  std::shared_ptr<const AttributeClass> attributes;
  std::shared_ptr<const HostFacts> facts;
  Usage usage;
  DaemonClaims claims;
  // These are the tasks that take resources here, by ordinal.
  absl::btree_map<uint64_t, const Task*> tasks;
  // This is the agent's description of a shortage, or empty if there is none. It is not stored.
  std::string disk_shortage;
  // Its agent says that a stopped task's output has yet to reach the log store. It is not stored.
  bool has_unstored_output = false;
  // This says why its agent cannot use the container engine, or is empty. Loading clears it.
  std::string engine_problem;
  bool dirty = false;  // It has changed in the open transaction.
};

// Returns the agent's attributes, overlaid with the custom ones.
Attributes MergedAttributes(const Instance& instance);

}  // namespace berth
