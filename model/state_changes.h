#pragma once

#include <cstdint>
#include <optional>

#include "base/signal.h"
#include "model/instance.h"
#include "model/service.h"
#include "model/task.h"

namespace berth {

struct Definition;
struct Job;
enum class JobStatus : char;

// The parts of a task that subscribers compare before and after a change.
struct TaskLifecycle {
  TaskStatus status;
  bool wanted;
  bool stop_ordered;
};

// The signals that a Transaction emits as it makes each change, before the change is durable. A
// subscriber connects in its constructor. It only takes notes, such as marking a key as due, and
// must not change the State. Nothing is emitted for the records that are loaded at start.
struct StateChanges {
  // An instance was added, changed or deregistered. What its tasks reserve does not count.
  Signal<const Instance&> instance;
  // What an instance's daemons claim has changed, and nothing else about it.
  Signal<const Instance&> claims;
  // A service was created or changed. A new event does not count.
  Signal<const Service&> service;
  // A task definition was marked as deleted, or a deleted one was changed.
  Signal<const Definition&> definition_deleted;
  // A cluster, a capacity provider or what is known of an instance group has changed.
  Signal<> capacity;
  // The cluster of this name was deleted, or a deleted one was created again. What belonged to it
  // must be gone before the next call, so a subscriber may erase records of its own tables at once.
  Signal<const std::string&> cluster_ended;
  // The security group with this id was created, changed or erased.
  Signal<const std::string&> security_group;
  // The subnets, the groups' specs and the HostAccess were replaced by those of a new config.
  // `capacity`, `job_setup` and `instance`, for every instance, are emitted next.
  Signal<> config;
  // A waiting task has a new template, and had the given one before. `task` is emitted next.
  Signal<const Task&, const TaskTemplate&> task_template;
  // A task has changed from the given lifecycle, which is empty for a new task.
  Signal<const Task&, std::optional<TaskLifecycle>> task;

  // A compute environment, a job queue or a scheduling policy was created, changed or erased.
  Signal<> job_setup;
  // A job was submitted, or its record changed.
  Signal<const Job&> job;
  // The status of the job's element with this index has changed from the given one.
  Signal<const Job&, int32_t, JobStatus> job_status;
};

}  // namespace berth
