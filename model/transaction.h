#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "model/state.h"
#include "model/state_changes.h"
#include "model/table.h"

namespace berth {

class JobTransaction;

// A task or an instance that has changed, encoded as it was at the end of the transaction.
struct ChangedRecord {
  std::string cluster;
  std::string encoded;
};

// A record that has left the live state for an archived table.
struct ArchivedRecord {
  const AnyTable* table;
  std::string name;
  std::string encoded;
  uint64_t number = 0;  // If this is 0, the record gets the table's next number.
  std::vector<std::string> labels;
};

// An event of any kind but those of tasks and instances, which follow from their ChangedRecords.
struct NewEvent {
  absl::string_view kind;
  std::vector<std::string> clusters;
  std::string encoded;
};

struct Commit {
  Batch batch;  // The writes to the live tables.
  std::vector<ArchivedRecord> archived;
  std::vector<ChangedRecord> instances;
  std::vector<ChangedRecord> tasks;
  std::vector<NewEvent> events;
};

// The only way to change the state. Each call updates a record and every index at once, and Finish
// turns all changes since the previous Finish into writes. There is no rollback: callers validate
// first, and nothing that they see leaves the process until its commit is on disk.
class Transaction {
 public:
  explicit Transaction(State& state);
  ~Transaction();

  const State& state() const { return state_; }
  // The part that changes jobs and their queues: model/job_transaction.h.
  JobTransaction& jobs() { return *jobs_; }
  StateChanges& changes() { return changes_; }

  // Sets the time of every change until the next commit.
  void Begin(absl::Time now, absl::Duration clock_offset = absl::ZeroDuration()) {
    now_ = now;
    clock_offset_ = clock_offset;
  }
  // Returns the engine's time, which never goes back. Records and timers use it.
  absl::Time now() const { return now_; }
  // Returns how far that is ahead of the wall clock, which it is only after a step of the latter.
  absl::Duration clock_offset() const { return clock_offset_; }
  // Returns the time to compare with one that was read from a wall clock, here or elsewhere.
  absl::Time wall_time() const { return now_ - clock_offset_; }
  // Every commit stores its time. This makes a commit even if nothing else has changed.
  void StoreTime() { meta_changed_ = true; }
  Commit Finish();

  // Claims the store for this server by raising its epoch. A new store gets `store_id`.
  void StartEpoch(const std::string& store_id);
  void NoteBackup(absl::Time taken_at);
  // Ends the pause in scheduling that follows a restore.
  void ResumeScheduling();
  // `change` may set `restore` and `opening`, and may raise the epoch and the last deployment id.
  void UpdateMeta(absl::FunctionRef<void(store::v1::Meta&)> change);

  // Replaces what the state has from the server's config, none of which is stored. No address of
  // `subnets` may be taken yet.
  void Reconfigure(Subnets subnets, const std::vector<GroupSpec>& groups, HostAccess host_access);

  // These write a record of a live table with the next commit, or erase one. The table's owner
  // updates its own copy in memory, as the members below do for the tables of State. A key is given
  // only where the record does not contain it, or is not at hand.
  template <typename Record>
  void Put(const Table<Record>& table, const Record& record) {
    Put(table, table.KeyOf(record), record);
  }
  template <typename Record>
  void Put(const Table<Record>& table, absl::string_view key, const Record& record) {
    commit_.batch.push_back({table.RowKey(key), Codec<Record>::Encode(record)});
  }
  template <typename Record>
  void Erase(const Table<Record>& table, const Record& record) {
    Erase(table, table.KeyOf(record));
  }
  void Erase(const AnyTable& table, absl::string_view key) {
    commit_.batch.push_back({table.RowKey(key), std::nullopt});
  }

  // Adds an event to the stream of each of `clusters`, with the next commit. A watcher gets it only
  // if it may use them all. `kind` is the name of a registered EventKind, and must be a constant.
  void AddEvent(absl::string_view kind, std::vector<std::string> clusters,
                const google::protobuf::MessageLite& record) {
    commit_.events.push_back({kind, std::move(clusters), record.SerializeAsString()});
  }

  void PutCluster(store::v1::Cluster record);
  // Stores a record that differs only in its `reserved_room`, so no signal is emitted.
  void PutReservedRoom(store::v1::Cluster record);
  // `change` may set `hosts_joined` and `recovery`. No signal is emitted.
  void UpdateCluster(const Cluster& cluster, absl::FunctionRef<void(store::v1::Cluster&)> change);
  void PutSetting(const State::SettingName& name, const std::string& value);
  void EraseSetting(const State::SettingName& name);

  // Stores the next revision of the document's family.
  const Definition& AddDefinition(v1::TaskDefinition document, const Tags& tags,
                                  store::v1::Ownership ownership);
  void UpdateDefinition(const Definition& definition,
                        absl::FunctionRef<void(store::v1::Definition&)> change);
  // Keeps only an outline of a deleted revision. Nothing may be able to launch a task from it.
  void FreeDefinition(const Definition& definition);

  const Instance& AddInstance(Instance instance);
  // `change` may set any stored member but the id, the ordinal, the cluster and `active`.
  void UpdateInstance(const Instance& instance, absl::FunctionRef<void(Instance&)> change);
  // Requires that it has no tasks.
  void DeregisterInstance(const Instance& instance);
  // Marks the instance's tasks STOPPED without waiting for its agent, and deregisters it.
  void AbandonInstance(const Instance& instance, const StopCause& cause);

  void PutSecurityGroup(SecurityGroup record);
  void EraseSecurityGroup(const SecurityGroup& group);

  void PutProvider(Provider record);
  void PutGroup(store::v1::Group record);
  // Only the scaler changes machines, so no signal is emitted. `change` may not set the id or the
  // group.
  const Machine& AddMachine(Machine record);
  void UpdateMachine(const Machine& machine, absl::FunctionRef<void(Machine&)> change);
  void EraseMachine(const Machine& machine);

  // Claims are derived from other records, so this writes nothing to the store.
  void SetClaims(const Instance& instance, DaemonClaims claims);

  // After PutService and UpdateService, the service's tags must be valid and its primary
  // deployment's task template must decode. PutService replaces an INACTIVE service of the same
  // name in place, so pointers to it stay valid.
  const Service& PutService(store::v1::Service record);
  void UpdateService(const Service& service, absl::FunctionRef<void(store::v1::Service&)> change);
  // Adds a message to the service's list of events. Only AddServiceEvent, in model/service_event.h,
  // calls it.
  void AddServiceMessage(const Service& service, const std::string& message, absl::Time at);
  // Requires an INACTIVE service that has not changed in this transaction.
  void EraseService(const Service& service);
  // Deployment ids have 19 digits, as in ECS, so that no id is a substring of another.
  uint64_t NextDeploymentId() const;

  // Without a placement, the task waits for one.
  const Task& AddTask(TaskId id, std::shared_ptr<const TaskTemplate> task_template,
                      absl::Time accepted_at, std::optional<Placement> placement);
  void PlaceTask(const Task& task, Placement placement);
  // Gives a waiting task a launch that differs only in its capacity provider.
  void MoveTask(const Task& task, std::shared_ptr<const TaskTemplate> task_template);
  // `change` may not move the task, change its reservation, or take its status backwards. Use
  // StopTask and EndTask to stop it.
  void UpdateTask(const Task& task, absl::FunctionRef<void(Task&)> change);
  // Asks for the task to stop. If it is already stopping, the first reason is kept. A task that was
  // never placed is STOPPED at once. One that may be taking traffic first deactivates for its
  // service's deregistration delay.
  void StopTask(const Task& task, const StopCause& cause);
  // Marks a task that is no longer wanted STOPPED, and frees what it holds.
  void EndTask(const Task& task);

 private:
  friend class JobTransaction;

  template <typename Record>
  void Archive(const Table<Record>& table, std::string name, const Record& record) {
    commit_.archived.push_back({&table, std::move(name), Codec<Record>::Encode(record)});
  }

  void PutEvents(Service& service);
  // Erases the rows of the service's events that are numbered below `end`.
  void EraseEventRows(Service& service, uint64_t end = UINT64_MAX);
  void FinishTask(Task& task);
  void FinishInstance(Instance& instance);
  void PutDefinition(const Definition& definition);
  void Reserve(Task& task, Placement placement);
  uint64_t NextTaskOrdinal();
  absl::Duration DeregistrationDelay(const Task& task) const;
  void Changed(Service& service);
  void MarkDirty(Service& service);
  void Changed(Instance& instance);
  void Changed(Task& task, std::optional<TaskLifecycle> before);

  State& state_;
  std::unique_ptr<JobTransaction> jobs_;
  StateChanges changes_;
  absl::Time now_;
  absl::Duration clock_offset_;
  Commit commit_;
  bool meta_changed_ = false;
  std::vector<Service*> changed_services_;
  std::vector<Service*> services_with_events_;  // One may be here several times.
  std::vector<Instance*> changed_instances_;
  std::vector<Task*> changed_tasks_;
};

}  // namespace berth
