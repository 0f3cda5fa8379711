#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "model/transaction.h"
#include "scheduler/placement/explain/group_finding.h"
#include "scheduler/placement/placers.h"
#include "scheduler/scaling/provider_pool.h"

// This file models machines that do not exist yet as instances, so that Fit can be asked about
// them.
namespace berth {

// One type of a group in one zone.
struct Offering {
  const MachineType* type = nullptr;
  std::string zone;
  Instance instance;       // This is how it will register, with its daemons running.
  double price = 0;        // Prices can be compared only within a group.
  bool corrected = false;  // Its amounts are those that a real machine registered.

  // If this is set, the machine would never take work.
  std::optional<outlook::DaemonMisfit> daemon_misfit;
};

class Offerings {
 public:
  Offerings(const Transaction& transaction, Placers& placers)
      : transaction_(transaction), state_(transaction.state()), placers_(placers) {}

  // Returns the pool's offerings by type and then by zone. They are valid until Forget.
  const std::vector<Offering>& Of(const ProviderPool& pool);
  // Drops the cached offerings. Call it when a provider, a group or a daemon has changed.
  void Forget() {
    by_provider_.clear();
    distinct_instances_.clear();
  }

  // Returns a real instance as it will be once its agent is connected and its daemons are up.
  Instance WhenReady(const Instance& instance);
  // Returns a real instance as it would be with nothing but its daemons.
  Instance WhenEmpty(const Instance& instance);
  // Returns one emptied instance for each size and set of attributes in the pool. They are valid
  // until Forget.
  const std::vector<Instance>& DistinctInstancesIn(const ProviderPool& pool);

  // Returns the offering as it would be with another type, to see whether that type would help.
  Instance WithType(const ProviderPool& pool, const Offering& offering, const MachineType& type);

 private:
  Offering MakeOffering(const ProviderPool& pool, const MachineType& type, const std::string& zone);
  // Returns why a daemon that other work waits for cannot start there, if one cannot.
  std::optional<outlook::DaemonMisfit> AddDaemons(Instance& instance);

  const Transaction& transaction_;
  const State& state_;
  Placers& placers_;
  absl::node_hash_map<std::string, std::vector<Offering>> by_provider_;
  absl::node_hash_map<std::string, std::vector<Instance>> distinct_instances_;
};

// Returns whether a task of this shape would fit on a machine of the offering.
bool CanHost(const Offering& offering, const Shape& shape, const Subnets& subnets);

// Returns whether a launch in the pool would give the shape a place. If the group picks its own
// machines, the shape must fit on every one that the group might pick.
bool CanHost(const ProviderPool& pool, const std::vector<Offering>& offerings, const Shape& shape,
             const Subnets& subnets);

// Returns the attributes that the config promises for a machine, beyond what an agent reports.
Attributes PromisedAttributes(const GroupSpec& spec, absl::string_view type,
                              absl::string_view zone);

// Returns what the last machine of this type registered. It is null if none has, or the config has
// changed the type since.
const store::v1::Correction* CorrectionOf(const Group& group, const MachineType& type);
Resources CapacityOf(const store::v1::Correction& correction);

// Stores what a machine has registered, to be used for its type in place of what the config says.
void LearnFrom(Transaction& transaction, const Machine& machine, const Instance& instance);

}  // namespace berth
