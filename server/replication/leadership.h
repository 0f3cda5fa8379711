#pragma once

#include <memory>
#include <mutex>
#include <thread>

#include "server/metrics/metrics.h"
#include "server/premises.h"
#include "server/replication/etcd_client.h"
#include "server/replication/reception.h"
#include "server/term.h"
#include "storage/replication/fenced_store.h"

namespace berth {

// One spell as the leader, from a won campaign until the lease lapses or the fence fails: an engine
// whose store writes by way of etcd, its desk, and the trimming of the log.
class Leadership {
 public:
  struct Mandate {
    Fence fence;
    LogSurvey survey;  // From before the campaign.
    std::shared_ptr<Lease> lease;
    uint64_t max_log_bytes;
    absl::Duration max_stall;  // Of its own disk, before another server had better lead.
    std::stop_token stop;      // Ends the wait of a write for etcd.
  };

  Leadership(Premises& premises, Replica& replica, EtcdClient& etcd, const ClusterView& view,
             const Mandate& mandate);
  ~Leadership() { End().IgnoreError(); }

  // Loads the engine, and returns when its claim is in the log.
  absl::Status Begin();
  // Answers the calls that it has taken, if it still can. Returns the failure that ended it, if one
  // did. That is ABORTED if the server has merely lost its place.
  absl::Status End();

  // RESOURCE_EXHAUSTED while the log is full.
  absl::Status CheckRoom() const;

  // After Begin has succeeded, any thread may use these.
  const std::shared_ptr<Reception>& desk() const { return reception_; }
  void Adopt(KeyPair admin_key) { term_->Adopt(std::move(admin_key)); }
  ReplicaGauges::OfLeader Measure() const;

 private:
  void OnFailure(const absl::Status& status);
  void WatchDisk(const std::stop_token& stop);
  void WatchLease(const std::stop_token& stop);
  void Trim(const std::stop_token& stop);

  Premises& premises_;
  const Replica& replica_;
  const absl::Duration max_stall_;
  EtcdClient& etcd_;
  const ClusterView& view_;
  const std::shared_ptr<Lease> lease_;
  const std::shared_ptr<FencedStore> store_;
  std::mutex mutex_;
  absl::Status failure_;
  std::shared_ptr<Term> term_;
  std::shared_ptr<Reception> reception_;
  std::jthread disk_watcher_;
  std::jthread lease_watcher_;
  std::atomic<bool> trimming_ = false;
  std::jthread trimmer_;
};

}  // namespace berth
