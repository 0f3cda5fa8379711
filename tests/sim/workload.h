#pragma once

#include <map>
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
  // Does what only an operator can: replaces broken revisions, and deregisters hosts that are gone.
  void RepairAsOperator();

  const ServiceSpecs& service_specs() const { return service_specs_; }
  // Returns whether an operator has asked to deregister the instance by force.
  bool GaveUp(InstanceId instance) const { return given_up_.contains(instance); }
  // Returns each job that was accepted, with its number of children.
  const std::map<std::string, int>& jobs() const { return jobs_; }

 private:
  struct Definition {
    std::string family;
    std::string network;  // The networkConfiguration that RunTask must give, if any.
  };

  void SendUnchecked(const std::string& method, const std::string& request);
  void SetUpScaling();
  void AddHost();
  std::string Behaviour(bool finite);
  std::string Size();
  std::string Where();
  void Define(const std::string& family, const std::string& container, const std::string& task,
              std::function<void(const std::string& name)> then = nullptr);

  void DefineTask();
  void RunTask();
  void RepeatRun();
  void StopTask();
  void ChangeInstance();
  void Deregister(const Instance& instance);

  // These are defined in workload_services.cc.
  void PlanServices(bool replicas, bool daemons);
  void ChangeService();
  void DefineRevision(const std::string& name, bool broken,
                      std::function<void(const std::string&)> then);
  void CreateService(const std::string& name);
  void Deploy(const std::string& name, bool broken);
  void Scale(const std::string& name);
  void Protect();

  // These are defined in workload_jobs.cc.
  void SetUpJobs();
  void SubmitJob();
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
  std::set<InstanceId> given_up_;
  ServiceSpecs service_specs_;
  std::map<std::string, int> jobs_;
};

// Returns whether the task is live or in the archive.
bool HasTask(const Call& call, TaskId id);

}  // namespace berth::sim
