#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "berth/v1/cluster.pb.h"
#include "berth/v1/instance_group.pb.h"
#include "berth/v1/job_queue.pb.h"
#include "model/transaction.h"
#include "server/metrics/health_gauges.h"
#include "server/modules/usage/usage_gauges.h"
#include "server/rpc/call.h"
#include "server/rpc/endpoint.h"

namespace berth {

class LogService;

// The figures that come from the state. They are taken on the engine's thread at each scrape.
struct Gauges {
  // To bound the number of series, only this many clusters have them: the first ones by name.
  static constexpr size_t kMaxClusters = 100;
  // The same kind of bound applies to job queues, and to the shares of each queue.
  static constexpr int kMaxQueues = 100;
  static constexpr int kMaxShares = 100;

  struct OfCluster {
    v1::SummarizeClusterResponse summary;
    int32_t failed_gpus = 0;
  };

  // A scrape is taken in parts, so that other work can run between them. Call this until it returns
  // false.
  bool TakeNext(Call& call, size_t backlog);
  void TakeLogs(const LogService& service);

  std::vector<OfCluster> clusters;
  std::vector<v1::InstanceGroup> groups;
  v1::SummarizeJobQueuesResponse queues;
  HealthGauges health;
  usage::UsageGauges usage;  // It is taken by its own TakeNext.
  size_t clusters_left_out = 0;
  size_t backlog_bytes = 0;
  int64_t history_bytes = 0;
  int64_t damaged_history_records = 0;
  absl::Time last_backup_at;
  absl::Duration clock_offset;
  bool holding = false;
  struct {
    int64_t stored_bytes = 0;
    int64_t received_bytes = 0;
    int64_t evicted_bytes = 0;
    int64_t gaps = 0;
    bool is_failing = false;
  } logs;

  // How far TakeNext has got: the last cluster and the last group that it has taken.
  std::string last_cluster;
  std::string last_group;
};

// The figures of a server that is one of several.
struct ReplicaGauges {
  // The figures that only the leader has.
  struct OfLeader {
    std::vector<v1::ServerStanding> servers;
    uint64_t log_bytes = 0;
    uint64_t log_limit_bytes = 0;
  };

  // Returns the figures in Prometheus's text format.
  std::string Render() const;

  bool ready = false;
  bool etcd_reachable = false;
  uint64_t commit = 0;
  uint64_t commits_behind = 0;
  uint64_t leaderships = 0;
  uint64_t checkpoints = 0;
  std::optional<OfLeader> leading;
};

// Collects the series that /metrics serves. Any thread may use it.
class Metrics : public RequestMetrics {
 public:
  static std::unique_ptr<Metrics> Create(const MethodTable& methods);

  // Counts the changes to one engine's tasks from now on.
  virtual void Follow(Transaction& transaction) = 0;
  virtual void ObserveCommit(absl::Duration took) = 0;
  virtual void ObserveTurn(absl::Duration took) = 0;

  static constexpr const char* kContentType = "text/plain; version=0.0.4; charset=utf-8";
  // Returns all series in Prometheus's text format. A server without an engine has no gauges.
  virtual std::string Render(const std::optional<Gauges>& gauges) const = 0;
};

}  // namespace berth
