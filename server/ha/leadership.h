#pragma once

#include <memory>
#include <thread>

#include "base/mutex.h"
#include "server/ha/etcd_client.h"
#include "server/ha/lease.h"
#include "server/ha/local_leader.h"
#include "server/metrics/metrics.h"
#include "server/term/server_context.h"
#include "server/term/term.h"
#include "storage/replication/fenced_store.h"

namespace berth {

// One period as the leader, from a won campaign until the lease lapses or the fence fails. It owns
// an engine whose writes go through etcd, the LocalLeader that feeds it, and the threads that trim
// the log and watch the lease and the disk.
class Leadership {
 public:
  struct Options {
    Fence fence;
    LogState log_state;  // As read just before the campaign.
    std::shared_ptr<Lease> lease;
    uint64_t max_log_bytes;
    absl::Duration max_stall;  // The leader steps down if its own disk stalls for this long.
    std::stop_token stop;      // Stops a write from retrying while etcd is unavailable.
  };

  Leadership(ServerContext& context, Replica& replica, EtcdClient& etcd, const MembershipView& view,
             const Options& options);
  ~Leadership() { End().IgnoreError(); }

  // Loads the engine, and returns once its first write, which starts a new epoch, is in the log.
  absl::Status Begin();
  // Stops the engine, after answering the accepted calls if that is still possible. It returns the
  // failure that ended the leadership, if any, which is ABORTED if the server only lost the lead.
  absl::Status End();

  // Returns RESOURCE_EXHAUSTED while the log is full.
  absl::Status CheckRoom() const;

  // After Begin has succeeded, any thread may use these.
  const std::shared_ptr<LocalLeader>& target() const { return local_leader_; }
  void Adopt(KeyPair admin_key) { term_->Adopt(std::move(admin_key)); }
  ReplicaGauges::OfLeader Measure() const;
  // This is for the thread that called Begin, or that waited for it.
  void Reload(config::v1::ServerConfig config) { term_->Reload(std::move(config)); }

 private:
  void OnFailure(const absl::Status& status);
  void WatchDisk(const std::stop_token& stop);
  void WatchLease(const std::stop_token& stop);
  void Trim(const std::stop_token& stop);

  ServerContext& context_;
  const Replica& replica_;
  const absl::Duration max_stall_;
  EtcdClient& etcd_;
  const MembershipView& view_;
  const std::shared_ptr<Lease> lease_;
  const std::shared_ptr<FencedStore> store_;
  Mutex mutex_;
  absl::Status failure_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<Term> term_;
  std::shared_ptr<LocalLeader> local_leader_;
  std::jthread disk_watcher_;
  std::jthread lease_watcher_;
  std::atomic<bool> trimming_ = false;
  std::jthread trimmer_;
};

}  // namespace berth
