#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "base/mutex.h"
#include "berth/v1/endpoints.pb.h"
#include "model/ids.h"

namespace berth::discovery {

using EndpointPtr = std::shared_ptr<const v1::Endpoint>;

// The endpoints that have an address, as of the last durable commit. Any thread may use it, so
// neither a flood of DNS queries nor a large document takes the engine's time.
class EndpointSnapshot {
 public:
  struct ClusterChange {
    std::string cluster;
    bool withheld = false;
  };

  struct TaskChange {
    std::string cluster;
    TaskId task;
    EndpointPtr endpoint;  // This is null if the task is no longer an endpoint.
  };

  struct ServiceChange {
    std::string cluster;
    std::string service;
    std::vector<std::string> target_groups;  // The groups that the service now names.
  };

  // What one commit changed.
  struct Changes {
    bool empty() const { return clusters.empty() && services.empty() && tasks.empty(); }

    std::vector<ClusterChange> clusters;
    std::vector<ServiceChange> services;
    std::vector<TaskChange> tasks;
  };

  struct ClusterEndpoints {
    std::vector<EndpointPtr> endpoints;          // Sorted by task id.
    absl::btree_set<std::string> target_groups;  // All that services name, even empty ones.
    // The list is from a backup and may be wrong, so a reader does better to keep the one it has.
    bool withheld = false;
    uint64_t version = 0;
  };

  // Applies the changes atomically, so that readers see all of them or none.
  void Apply(Changes changes);

  // Returns nothing if there has never been such a cluster.
  std::optional<ClusterEndpoints> List(absl::string_view cluster) const;
  // Returns a number that rises whenever what List returns for the cluster changes.
  uint64_t VersionOf(absl::string_view cluster) const;

  // Returns at most `limit` of the endpoints with this DNS name, starting at the task `first` and
  // wrapping round to the lowest id.
  std::vector<EndpointPtr> Named(absl::string_view dns_name, TaskId first, size_t limit) const;

  // Returns whether the DNS name belongs to a cluster whose endpoints are withheld.
  bool Withholds(absl::string_view dns_name) const;

 private:
  using Endpoints = absl::btree_map<TaskId, EndpointPtr>;

  struct ClusterEntry {
    uint64_t version = 0;
    Endpoints endpoints;
    absl::btree_map<std::string, std::vector<std::string>> target_groups;  // Keyed by service.
  };

  void Remove(Endpoints& endpoints, TaskId task) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable Mutex mutex_;
  absl::flat_hash_map<std::string, ClusterEntry> clusters_ ABSL_GUARDED_BY(mutex_);
  absl::btree_set<std::string> withheld_clusters_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<std::string, Endpoints> by_dns_name_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace berth::discovery
