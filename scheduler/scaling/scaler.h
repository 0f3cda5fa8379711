#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "scheduler/agenda.h"
#include "scheduler/scaling/driver_call.h"
#include "scheduler/scaling/lifecycle.h"
#include "scheduler/scaling/status.h"
#include "scheduler/scaling/waiting_demand.h"

namespace berth {

class DriverLink;

// Runs managed scaling. A change marks its cluster for a plan, which decides what to launch, and
// its group for a pass, which decides what to end and which driver calls to make. Both start from
// the records alone.
class Scaler final : public StateObserver {
 public:
  // A plan waits this long for the rest of a burst of calls, and longer if plans are large.
  static constexpr absl::Duration kPlanDelay = absl::Milliseconds(200);

  Scaler(Transaction& transaction, Placers& placers, Random& random);
  ~Scaler() override;

  void AddSource(DemandSource& source) { sources_.push_back(&source); }
  void Start();

  absl::Time next() const;
  // Matches new agents to their machines, and gives each machine that has come up the work that it
  // was launched for. Call it before other work is placed. Returns whether it finished.
  bool Receive(int32_t& budget);
  // Makes one plan or pass, if one is due. Call it when all that fits has been placed.
  void Reconcile(int32_t& budget);

  void MarkDemand(const std::string& cluster);

  // Returns the calls to make once the present transaction is durable.
  std::vector<DriverCall> TakeCalls() { return std::exchange(calls_, {}); }
  void OnResult(const DriverResult& result);

  // Adds to a diagnosis what scaling will do for a task with `ahead` tasks of its shape before it.
  void Amend(const Launch& launch, const Shape& shape, int32_t ahead, Diagnosis& diagnosis) {
    prospects_.Amend(launch, shape, ahead, diagnosis);
  }
  // Returns the most machines that fit the work which its providers may have.
  int32_t MostMachinesFor(const Launch& launch, const Shape& shape) {
    return prospects_.MostMachinesFor(launch, shape);
  }

  PoolStatus StatusOf(const Provider& provider) const;
  GroupStatus StatusOf(const Group& group) const;
  // Returns whether the group's latest listing has the machine, and it is not leaving. If the
  // listing lacks it, the group is listed again soon.
  bool Vouches(const std::string& group, const std::string& machine);
  // Returns absl::Time() unless the machine is idle.
  absl::Time IdleSince(const Machine& machine) const;

  void OnInstanceChanged(const Instance& instance) override;
  void OnServiceChanged(const Service& service) override;
  void OnSupplyChanged() override;
  void OnTaskChanged(const Task& task, std::optional<TaskStage> before) override;

 private:
  struct Asked {
    DriverCall call;
    absl::Time at;
  };

  void MarkGroup(const std::string& name);
  std::vector<Demand> DemandOf(const Cluster& cluster);
  void Meet(const Instance& instance);
  int32_t Unload(const Machine& machine, const Instance& instance,
                 const std::vector<Demand>& demand);
  int64_t Plan(const Cluster& cluster);
  void Pass(const Group& group);

  Transaction& transaction_;
  const State& state_;
  Placers& placers_;
  Offerings offerings_{transaction_, placers_};
  Prospects prospects_{transaction_, placers_, offerings_};
  Lifecycle lifecycle_;
  WaitingDemand waiting_{transaction_, placers_, prospects_};
  std::vector<DemandSource*> sources_{&waiting_};
  // There is one for each group in the config.
  std::map<std::string, std::unique_ptr<DriverLink>> links_;
  Backlogs backlogs_;
  Agenda<InstanceId> arrivals_;
  Agenda<std::string> plans_;                                    // By cluster.
  Agenda<std::string> passes_;                                   // By group.
  absl::flat_hash_map<std::string, absl::Time> rested_at_;       // By cluster.
  absl::flat_hash_map<std::string, absl::Time> consolidate_at_;  // By provider.
  std::vector<DriverCall> calls_;
  absl::flat_hash_map<uint64_t, Asked> asked_;
  uint64_t last_call_ = 0;
};

}  // namespace berth
