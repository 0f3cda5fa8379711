#pragma once

#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "model/transaction.h"
#include "server/engine/component.h"

namespace berth::networking {

// Names a set of addresses that a host's firewall can ask for.
struct SetKey {
  enum Kind { kGroup, kCluster, kHosts };

  bool operator==(const SetKey&) const = default;
  bool operator<(const SetKey& other) const {
    return std::tie(kind, name) < std::tie(other.kind, other.name);
  }

  Kind kind = kHosts;
  std::string name;  // The group's id or the cluster's name.
};

// Follows which addresses are in each security group and each cluster, and which are hosts', on the
// engine's thread. A change to a task or an instance costs only the sets that it is in.
class Memberships final : public Component {
 public:
  // Each address has a count, because a lost host's task can have the address of a live one.
  using Members = absl::btree_map<Ipv4, int>;
  using Changes = std::map<SetKey, absl::btree_set<Ipv4>>;

  struct TaskInterface {
    TaskId task;
    std::shared_ptr<const TaskTemplate> tasks;
    Ipv4 shared_address = 0;  // This is 0 on a host-local network.
  };
  using Interfaces = absl::btree_map<std::string, TaskInterface>;  // By their ids in EC2.

  explicit Memberships(Transaction& transaction);

  absl::Status Start() override;

  const Interfaces& interfaces() const { return interfaces_; }
  const Members& Of(const SetKey& key) const;
  bool has_changes() const { return !changes_.empty(); }
  // Returns the addresses that have joined or left each set since the last call.
  Changes TakeChanges() { return std::exchange(changes_, {}); }

 private:
  struct Host {
    bool operator==(const Host&) const = default;

    std::string cluster;
    Ipv4 address = 0;
    std::vector<Ipv4> unknown_tasks;
  };

  void OnTaskChanged(const Task& task, std::optional<TaskLifecycle> before);
  void OnInstanceChanged(const Instance& instance);
  void Count(const TaskInterface& interface, int step);
  void Count(const Host& host, int step);
  void Count(const SetKey& key, Ipv4 address, int step);

  const State& state_;
  Interfaces interfaces_;
  absl::flat_hash_map<InstanceId, Host> hosts_;
  std::map<SetKey, Members> sets_;
  Changes changes_;
};

}  // namespace berth::networking
