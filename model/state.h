#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "berth/store/v1/network.pb.h"
#include "berth/store/v1/records.pb.h"
#include "model/host_access.h"
#include "model/instance.h"
#include "model/instance_group.h"
#include "model/interner.h"
#include "model/resources.h"
#include "model/service.h"
#include "model/task.h"
#include "model/task_labels.h"

namespace berth {

class JobState;
class TableSet;

// A new store has this cluster, and a request that names none means it.
inline constexpr absl::string_view kDefaultCluster = "default";

// Totals that are updated with each change, so that a summary of the cluster needs no scan.
struct ClusterTotals {
  bool operator==(const ClusterTotals&) const = default;

  int32_t connected_instances = 0;
  int32_t silent_instances = 0;  // These count as connected too.
  int32_t disconnected_instances = 0;
  int32_t lost_instances = 0;
  int32_t cordoned_instances = 0;  // Those that have a drain do not count.
  int32_t drained_instances = 0;
  int32_t instances_in_outage = 0;
  int32_t instances_short_of_disk = 0;
  int32_t failed_gpus = 0;
  int32_t provisioning_tasks = 0;
  int32_t pending_tasks = 0;
  int32_t running_tasks = 0;
  int32_t stopping_tasks = 0;
  int32_t unreachable_tasks = 0;
  // The desired counts of its services, and its live tasks that belong to no service.
  int32_t promised_tasks = 0;
  int32_t unknown_tasks = 0;
  int32_t unaccounted_instances = 0;
  ResourceTotals registered;
  ResourceTotals used;
  ResourceTotals unavailable;  // What is left on the instances that are not available().
};

// A cluster's record and indexes. Its address never changes, even if it is deleted and made again.
struct Cluster {
  const std::string& name() const { return record.name(); }
  // Finds a service in any status, and returns null if there is none.
  const Service* FindService(absl::string_view name) const;

  store::v1::Cluster record;
  absl::btree_map<uint32_t, const Instance*> instances;  // By ordinal.
  TasksByOrdinal wanted_tasks;
  TasksByOrdinal stopping_tasks;  // The others, by stop ordinal.
  TaskLabelIndex wanted_by_label;
  // For each cohort, how many of its wanted tasks are on the instance with each ordinal.
  absl::flat_hash_map<std::string, absl::btree_map<uint32_t, int32_t>> cohorts;
  absl::btree_map<std::string, std::unique_ptr<Service>> services;
  absl::btree_map<std::string, const Service*> daemons;  // The active daemon services.
  // The instances whose drain has not completed.
  absl::btree_map<uint32_t, const Instance*> draining;
  absl::btree_map<uint32_t, const Instance*> impaired;  // See Instance::impaired.
  ClusterTotals totals;
};

struct Definition {
  bool freed() const { return !record.outline().empty(); }

  store::v1::Definition record;  // The document is moved out of it, to `document`.
  // Whatever may still launch a task from it holds a copy of this pointer.
  std::shared_ptr<const v1::TaskDefinition> document;
  int64_t live_tasks = 0;
};

using Family = std::vector<Definition>;  // Revision N is at N - 1.

using SecurityGroup = store::v1::SecurityGroup;

// All live records, with their indexes. It belongs to the engine's thread. After loading, only a
// Transaction changes it. A stopped task or a deregistered instance leaves it at the next commit.
class State {
 public:
  using SettingName = std::pair<std::string, std::string>;  // The name, then the principal.

  // The most tasks that may be live, or promised to services. No cluster may take them all.
  static constexpr int32_t kMaxTasks = 5'000'000;
  static constexpr int32_t kMaxTasksOfCluster = 4'000'000;

  explicit State(Subnets subnets, const std::vector<GroupSpec>& groups = {},
                 HostAccess host_access = {});
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State();

  // Adds the live tables that the state is loaded from.
  void AddTables(TableSet& tables);

  const store::v1::Meta& meta() const { return meta_; }
  // Returns whether scheduling is paused because the store was restored from a backup, and may not
  // know what the hosts are running.
  bool scheduling_paused() const { return meta_.restore().holding(); }
  const Subnets& subnets() const { return subnets_; }
  const HostAccess& host_access() const { return host_access_; }
  const auto& clusters() const { return clusters_; }
  const auto& families() const { return families_; }
  const auto& settings() const { return settings_; }
  const auto& instances() const { return instances_; }
  const auto& tasks() const { return tasks_; }
  // The sum of ClusterTotals::promised_tasks.
  int32_t promised_tasks() const { return promised_tasks_; }
  const JobState& jobs() const { return *jobs_; }  // model/job_state.h
  const auto& providers() const { return providers_; }
  const auto& groups() const { return groups_; }
  const auto& machines() const { return machines_; }
  const auto& security_groups() const { return security_groups_; }

  // Each returns null if there is none.
  const Cluster* FindCluster(absl::string_view name) const;
  const Definition* FindDefinition(absl::string_view family, int32_t revision) const;
  const Instance* FindInstance(InstanceId id) const;
  const Task* FindTask(TaskId id) const;
  const Provider* FindProvider(absl::string_view name) const;  // Active or not.
  const Group* FindGroup(absl::string_view name) const;
  const Machine* FindMachine(absl::string_view id) const;
  const SecurityGroup* FindSecurityGroup(absl::string_view id) const;
  // Returns the active cluster that lists the provider. Only Fargate's providers can be listed by
  // more than one.
  const Cluster* ClusterOf(const Provider& provider) const;
  // Returns null before the machine's agent has joined, and after its instance is deregistered.
  const Instance* InstanceOf(const Machine& machine) const;

  // Computes an instance's `attributes` and `facts`. The instance need not be registered.
  void ComputeAttributes(Instance& instance) const;

  // Decodes a task template, and returns the one copy that all equal templates share. It fails if
  // the bytes do not parse or the task definition is missing.
  absl::StatusOr<std::shared_ptr<const TaskTemplate>> InternTaskTemplate(
      absl::string_view encoded) const;

  // Decodes a stored task, live or not.
  absl::StatusOr<Task> DecodeTask(absl::string_view encoded) const;

 private:
  friend class Transaction;

  absl::Status LoadDefinition(store::v1::Definition record);
  absl::Status LoadInstance(Instance decoded);
  absl::Status LoadTask(Task decoded);
  absl::Status LoadService(store::v1::Service record);
  void LoadServiceEvent(store::v1::StoredServiceEvent row);
  absl::Status LoadMachine(Machine record);

  // Sets the subnets and the groups' specs, and takes the addresses that tasks hold.
  void Configure(Subnets subnets, const std::vector<GroupSpec>& groups);

  Cluster& MutableCluster(absl::string_view name);
  Instance& MutableInstance(InstanceId id);
  void StoreCluster(store::v1::Cluster record);
  Definition& AppendDefinition(store::v1::Definition record);
  Group& MutableGroup(const std::string& name);
  Machine& StoreMachine(Machine record);

  // These keep the indexes and totals current. A record is subtracted (`sign` is -1) before it
  // changes, and added (+1) again afterwards.
  void CountInstance(Instance& instance, int32_t sign);
  void CountUnknownTasks(Instance& instance, int32_t sign);
  void CountStatus(const Task& task, int32_t sign);
  void CountInTaskLists(const Task& task, int32_t sign);
  void CountReservation(const Task& task, int32_t sign);
  void CountCohort(const Task& task, int32_t sign);
  // Computes the members that are derived from a service's record, and updates the cluster's index
  // of daemons.
  absl::Status IndexService(Service& service);

  store::v1::Meta meta_;
  Subnets subnets_;
  HostAccess host_access_;
  absl::btree_map<std::string, std::unique_ptr<Cluster>> clusters_;
  absl::btree_map<std::string, Family> families_;
  absl::btree_map<SettingName, std::string> settings_;
  absl::btree_map<InstanceId, std::unique_ptr<Instance>> instances_;
  absl::btree_map<TaskId, std::unique_ptr<Task>> tasks_;
  std::map<std::string, Provider, std::less<>> providers_;
  absl::flat_hash_map<std::string, const Cluster*> provider_clusters_;
  std::map<std::string, Group, std::less<>> groups_;
  std::map<std::string, Machine, std::less<>> machines_;
  std::map<std::string, SecurityGroup, std::less<>> security_groups_;  // By id.
  int32_t promised_tasks_ = 0;
  std::unique_ptr<JobState> jobs_;
  mutable Interner<TaskTemplate> task_templates_;
  mutable Interner<AttributeClass> attribute_classes_;
  mutable uint64_t last_attribute_class_ = 0;
};

}  // namespace berth
