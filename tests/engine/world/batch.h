#pragma once

#include <map>
#include <string>

#include "tests/engine/world/world.h"

namespace berth {

// The job queues of a World. It starts with the environment "site" on the default cluster, the
// queue "main" with priority 1, and the definition "work" of 1 vCPU and 256 MiB.
class Batches {
 public:
  explicit Batches(World& world);

  // A MANAGED environment on an instance group, and a queue of the same name.
  void Manage(const std::string& group, int max_vcpus = 1000);
  // `more` must give the priority.
  void AddQueue(const std::string& name, const std::string& more,
                const Ids& environments = {"site"});
  // A queue "fair" with this fairsharePolicy.
  void AddFairQueue(const std::string& policy = "");
  // A definition "nodes" whose every node has this container.
  void DefineNodes(int nodes, const std::string& container);

  // Submits "work" to "main", unless `more` names others. `container` is its containerOverrides.
  std::string Submit(const std::string& container = "", const std::string& more = "");
  absl::Status Try(const std::string& container, const std::string& more);
  void Cancel(const std::string& job);
  void Terminate(const std::string& job);

  v1::JobDetail Describe(const std::string& job);
  std::string StatusOf(const std::string& job) { return Describe(job).status(); }
  std::string ReasonOf(const std::string& job) { return Describe(job).status_reason(); }
  Ids StatusesOf(const Ids& jobs);
  // Those of an array's children, or with "#" of a job's nodes.
  Ids StatusesIn(const std::string& job, int count, const std::string& separator = ":");
  // How many of an array's children have this status.
  int Count(const std::string& array, const std::string& status);
  v1::JobQueueSummary Summary(const std::string& queue = "main");
  // Follows ListJobs to its last page.
  Ids List(const std::string& request);

  // Of a job that is placed.
  std::string TaskOf(const std::string& job) { return IdIn(Describe(job).container().task_arn()); }
  Host& HostOf(const std::string& job);
  void Exit(const std::string& job, int code, const std::string& reason = "");
  // What its agent was told to run.
  v1::ContainerDefinition ContainerOf(const std::string& job);
  std::map<std::string, std::string> VariablesOf(const std::string& job);

  // From the state itself, without a turn: the jobs in memory, and a queue's unfinished pieces.
  size_t LiveJobs() const;
  int64_t Unfinished(const std::string& queue) const;

 private:
  World& world_;
};

}  // namespace berth
