#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/functional/function_ref.h>

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "model/service.h"
#include "model/task.h"

namespace berth {

// Whether the service's first placement strategy is binpack.
bool IsPacked(const Service& service);

// A replica service's starting and healthy tasks, in the order in which a scale-in stops them: from
// the fullest host of the fullest zone, or under binpack from the emptiest host. On that host a
// starting task goes before a healthy one, and the youngest first. The order is kept up to date as
// tasks change, so choosing one task costs the same in a service of any size.
class ScaleInOrder {
 public:
  // What a scale-in may ask of a task before it takes it.
  struct Kind {
    auto operator<=>(const Kind&) const = default;

    std::string provider;
    bool is_starting = false;
  };
  struct Membership {
    bool operator==(const Membership&) const = default;

    bool is_starting = false;
    bool is_protected = false;  // It counts towards its host and zone, but is never chosen.
    bool is_packed = false;
  };

  // Adds a placed task if `sign` is +1, and removes it if -1.
  void Count(const Task& task, Membership membership, int32_t sign);

  // Returns the first task of an allowed kind, or null if there is none.
  const Task* First(absl::FunctionRef<bool(const Kind&)> allowed) const;

 private:
  struct Host {
    int32_t tasks = 0;
    std::map<Kind, absl::btree_map<uint64_t, const Task*>> candidates;  // Each is by ordinal.
  };
  struct Zone {
    int32_t tasks = 0;
    absl::btree_map<InstanceId, Host> hosts;
    // For each kind, the hosts that have such a task, by their rank. The lowest goes first.
    std::map<Kind, absl::btree_set<std::pair<int32_t, InstanceId>>> lines;
  };

  // Packed tasks are all in one zone, whose key is true and has no name.
  std::map<std::pair<bool, std::string>, Zone> zones_;
};

}  // namespace berth
