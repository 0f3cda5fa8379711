#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "agent/core/runtime.h"
#include "agent/core/task_spec.h"
#include "berth/agent/v1/state.pb.h"

// Pure functions that rebuild a task's record from its containers, for an agent that has lost it.
namespace berth::agent {

struct FoundContainer {
  std::string name;
  std::string runtime_id;
  ContainerSnapshot::State state = ContainerSnapshot::State::kCreated;
};

// A task whose containers an agent finds on the host when it starts, as their labels describe it.
struct FoundTask {
  const FoundContainer* Find(absl::string_view name) const;
  bool IsRunning() const;

  std::string id;
  std::string instance_id;
  v1::Owner owner;         // Empty if an agent of release 0.1.0 created the containers.
  v1::HeldTask outline;    // As OutlineOf gave it.
  int64_t created_at = 0;  // When its first container was created, in microseconds.
  std::vector<FoundContainer> containers;  // Without the pause container.
  bool has_pause = false;
};

// Returns a definition for a task whose own the server has not sent. It is enough to watch the
// containers that run, to stop them and to read their output, but not to create one.
TaskDefinition StandInDefinition(const FoundTask& found);

// Returns what a task with a stand-in definition knows of its containers, so that they can be
// adopted again with the task's own.
FoundTask ContainersOf(const TaskSpec& spec, const v1::TaskStatus& status);

// Returns the progress with which a Task takes the containers over. With `may_start`, containers
// that have not run yet are started as usual. Otherwise they are given up.
v1::TaskProgress AdoptedProgress(const TaskSpec& spec, const FoundTask& found, bool may_start,
                                 const std::string& boot_id);

// Returns the task's entry in an inventory. Its outcome is not known until it has been adopted.
v1::HeldTask InventoryEntryOf(const FoundTask& found);

}  // namespace berth::agent
