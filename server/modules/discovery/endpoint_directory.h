#pragma once

#include <absl/container/btree_set.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "model/transaction.h"
#include "server/engine/component.h"
#include "server/engine/outbox.h"
#include "server/modules/discovery/endpoint_snapshot.h"

namespace berth::discovery {

// A cluster's endpoints in the order of their last change, with the latest removals among them. A
// task has one entry at most, so reading from the start gives a snapshot, and from a later version
// what has changed since.
class EndpointJournal {
 public:
  static constexpr size_t kMaxRemovals = 10'000;

  struct Entry {
    TaskId task;
    EndpointPtr endpoint;
    bool removed = false;
  };

  // Records a task's endpoint, or null if it has none. Returns whether that is a change.
  bool Put(TaskId task, EndpointPtr endpoint);

  const absl::btree_map<uint64_t, Entry>& entries() const { return entries_; }
  uint64_t last_version() const { return last_version_; }
  // A reader that has not reached this version may have missed a removal.
  uint64_t last_dropped() const { return last_dropped_; }
  // After a restore, readers are told nothing until the hosts have reported what they run.
  bool withheld() const { return withheld_; }
  void set_withheld(bool withheld) { withheld_ = withheld; }

 private:
  void DropOldestRemoval();

  absl::btree_map<uint64_t, Entry> entries_;  // Keyed by version.
  absl::flat_hash_map<TaskId, uint64_t> versions_;
  // The versions of removals, including those of tasks that have since come back.
  std::deque<uint64_t> removals_;
  uint64_t last_version_ = 0;
  uint64_t last_dropped_ = 0;
  bool withheld_ = false;
};

// Keeps the endpoints of every service, on the engine's thread. A service's task is an endpoint
// while it is ready and its host is not silent. None of this is stored, and a turn costs only what
// it changed.
class EndpointDirectory final : public Component {
 public:
  EndpointDirectory(Transaction& transaction, Outbox& outbox)
      : state_(transaction.state()), outbox_(outbox) {
    transaction.changes().capacity.Connect([this] { clusters_changed_ = true; });
    transaction.changes().instance.Connect(this, &EndpointDirectory::OnInstanceChanged);
    transaction.changes().service.Connect(this, &EndpointDirectory::OnServiceChanged);
    transaction.changes().task.Connect(this, &EndpointDirectory::OnTaskChanged);
  }

  // Reads the endpoints from the state that was loaded.
  absl::Status Start() override;

  // Publishes the turn's changes: to the journals at once, and to the snapshot once durable.
  void AfterCommit() override;
  absl::Time next_due() const override;

  // The reference stays valid for as long as the directory exists.
  const EndpointJournal& JournalOf(const Cluster& cluster) { return journals_[&cluster]; }
  std::shared_ptr<const EndpointSnapshot> snapshot() const { return snapshot_; }

  void OnInstanceChanged(const Instance& instance);
  void OnServiceChanged(const Service& service);
  void OnTaskChanged(const Task& task, std::optional<TaskLifecycle> before);

 private:
  void Mark(const Task& task);
  void MarkTasksOfChangedInstances();
  void NoteClusters();

  const State& state_;
  Outbox& outbox_;
  const std::shared_ptr<EndpointSnapshot> snapshot_ = std::make_shared<EndpointSnapshot>();
  absl::node_hash_map<const Cluster*, EndpointJournal> journals_;
  absl::btree_set<InstanceId> changed_instances_;
  absl::btree_map<TaskId, const Cluster*> marked_;
  EndpointSnapshot::Changes changes_;
  bool clusters_changed_ = true;
};

}  // namespace berth::discovery
