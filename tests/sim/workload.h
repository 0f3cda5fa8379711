#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "model/service.h"
#include "tests/sim/client.h"

namespace berth::sim {

class Fleet;

// What a service's owner asks for. It stays the same throughout a run, and the checks rely on it
// instead of on what the server has stored.
struct ServiceSpec {
  bool daemon = false;
  int min_percent = 0;
  int settle_seconds = 0;
  bool takes_traffic = false;
  // The remaining fields are only for daemons.
  DrainMode drain = DrainMode::kLast;
  std::string after;
  bool gate = true;
  std::string rack;
};

using ServiceSpecs = std::map<std::string, ServiceSpec>;  // Keyed by the service's name.

// Acts as the cluster's users and operators. Each seed has only some kinds of work.
class Workload {
 public:
  Workload(Context& context, Server& server, Client& client, Fleet& fleet);

  // Returns a random config for the server.
  static std::string Config(SeededRandom& rng);

  // Brings up the first hosts, and makes the providers, queues and definitions.
  void SetUp();
  void Act();
  // Does what only an operator can: replaces broken revisions, deregisters hosts that are gone,
  // and decides what a restore has left open.
  void RepairAsOperator();

  const ServiceSpecs& service_specs() const { return service_specs_; }
  // Returns whether an operator has asked to deregister the instance by force.
  bool GaveUp(InstanceId instance) const { return given_up_.contains(instance); }
  // Returns each job that was accepted, with its number of children.
  const std::map<std::string, int>& jobs() const { return jobs_; }
  // Returns the ids of those jobs, with the children of an array in its place.
  std::vector<std::string> JobsAndChildren() const;
  // Returns whether a user has asked to cancel or terminate the job, or the array that it is in.
  bool WasEnded(const std::string& id) const;
  // Returns whether an operator has released the task, job or child after a restore.
  bool WasReleased(const std::string& id) const { return released_.contains(id); }
  // Forgets the jobs that a backup lacks. `jobs` is what jobs() returned when it was taken.
  void GoBackTo(std::map<std::string, int> jobs) { jobs_ = std::move(jobs); }

 private:
  struct Definition {
    std::string family;
    std::string network;  // The networkConfiguration that RunTask must give, if any.
  };

  void SendUnchecked(const std::string& method, const std::string& request);
  void SetUpScaling();
  void AddHost();
  std::string Behaviour(bool finite, const std::string& more = "");
  std::string Size();
  std::string Where();
  void Define(const std::string& family, const std::string& container, const std::string& task,
              std::function<void(const std::string& name)> then = nullptr);

  void DefineTask();
  void RunTask();
  void RepeatRun();
  void StopTask();
  void ChangeRule();
  void ChangeInstance();

  // These are defined in workload_operator.cc.
  void RepairServices();
  void DeregisterGoneHosts();
  void Deregister(const Instance& instance);
  void FollowUpRestore();
  void StopUnknownTasks();
  void SettleHeldWork();

  // These are defined in workload_services.cc.
  void PlanServices(bool replicas, bool daemons);
  void ChangeService();
  void DefineRevision(const std::string& name, bool broken,
                      std::function<void(const std::string&)> then);
  void CreateService(const std::string& name);
  void Deploy(const std::string& name, bool broken);
  void StopDeployment(const Service& service);
  void Scale(const std::string& name);
  void Protect();

  // These are defined in workload_jobs.cc.
  void SetUpJobs();
  void SubmitJob();
  void RepeatSubmission();
  void EndJob();

  Context& context_;
  SeededRandom& rng_;
  Server& server_;
  Client& client_;
  Fleet& fleet_;
  std::vector<void (Workload::*)()> actions_;
  int serial_ = 0;
  std::vector<Definition> definitions_;
  std::vector<Client::Operation> runs_;
  std::vector<Client::Operation> submissions_;
  std::set<InstanceId> given_up_;
  ServiceSpecs service_specs_;
  std::map<std::string, int> jobs_;
  std::set<std::string> ended_jobs_;
  std::set<std::string> released_;
};

// Returns whether the task is live or in the archive.
bool HasTask(const Call& call, TaskId id);

}  // namespace berth::sim
