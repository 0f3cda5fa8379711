#include "server/ha/leadership.h"

#include <pthread.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status.h"
#include "base/waiting.h"
#include "server/ha/random_id.h"

namespace berth {
namespace {

constexpr absl::Duration kAppendRetry = absl::Milliseconds(50);
constexpr absl::Duration kLeaseCheckPeriod = absl::Milliseconds(50);
constexpr absl::Duration kTrimPeriod = absl::Milliseconds(500);

absl::Status LeaseLapsed() { return absl::AbortedError("its lease in etcd has lapsed"); }

absl::Status CheckLogRoom(FencedStore& store) {
  if (!store.full()) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the log in etcd has reached its limit of ", store.trimmer().max_bytes() >> 20,
                   " MiB, and is trimmed only past what most servers have; try again. If `berth "
                   "status` shows servers that are away, start them, or run `berth store forget`"));
}

}  // namespace

Leadership::Leadership(ServerContext& context, Replica& replica, EtcdClient& etcd,
                       const MembershipView& view, const Options& options)
    : context_(context),
      replica_(replica),
      max_stall_(options.max_stall),
      etcd_(etcd),
      view_(view),
      lease_(options.lease),
      store_(std::make_shared<FencedStore>(
          replica, options.fence, options.log_state,
          FencedStore::Options{.term = RandomId(),
                               .max_log_bytes = options.max_log_bytes,
                               .keep_trying = [lease = lease_, ending = options.stop, &etcd] {
                                 return !etcd.is_full() && Sleep(kAppendRetry, ending) &&
                                        lease->held();
                               }})) {}

// The engine's first write waits while the log is full or the disk is stalled, so the threads that
// deal with those start before it.
absl::Status Leadership::Begin() {
  trimming_ = true;
  trimmer_ = std::jthread(std::bind_front(&Leadership::Trim, this));
  disk_watcher_ = std::jthread(std::bind_front(&Leadership::WatchDisk, this));
  ASSIGN_OR_RETURN(
      term_,
      Term::Start(context_, {.store = *store_,
                             .on_failure = std::bind_front(&Leadership::OnFailure, this),
                             .check_room = [store = store_] { return CheckLogRoom(*store); }}));
  RETURN_IF_ERROR(context_.access->CheckCredentialsRequired());
  local_leader_ = std::make_shared<LocalLeader>(
      term_, [lease = lease_] { return lease->held(); }, context_.access->authenticator(), view_);
  term_->drivers().Open([this]() -> absl::StatusOr<std::string> {
    if (!lease_->held()) return LeaseLapsed();
    return view_.Addresses();
  });
  lease_watcher_ = std::jthread(std::bind_front(&Leadership::WatchLease, this));
  return absl::OkStatus();
}

absl::Status Leadership::End() {
  lease_watcher_ = {};
  if (local_leader_ != nullptr) local_leader_->Close();
  if (term_ != nullptr) {
    if (!lease_->held()) term_->Abort(LeaseLapsed());
    term_->Stop();
  }
  disk_watcher_ = {};
  trimmer_.request_stop();
  // A compaction has a timeout of minutes, so it is interrupted instead of awaited.
  while (trimming_ && Sleep(kLeaseCheckPeriod, {}) && trimming_) etcd_.Interrupt();
  const MutexLock lock(mutex_);
  return failure_;
}

absl::Status Leadership::CheckRoom() const { return CheckLogRoom(*store_); }

ReplicaGauges::OfLeader Leadership::Measure() const {
  return {view_.ServerStatuses(), store_->log_bytes(), store_->trimmer().max_bytes()};
}

void Leadership::OnFailure(const absl::Status& status) {
  const MutexLock lock(mutex_);
  failure_.Update(status);
  lease_->Release();
}

void Leadership::WatchDisk(const std::stop_token& stop) {
  uint64_t applied = 0;
  for (absl::Duration stalled; stalled < max_stall_;) {
    if (!Sleep(kLeaseCheckPeriod, stop)) return;
    // A commit that etcd has and the replica lacks is waiting for this server's disk.
    const uint64_t before = std::exchange(applied, replica_.position().index());
    const bool waits = applied == before && applied < view_.Read()->head.index();
    stalled = waits ? stalled + kLeaseCheckPeriod : absl::ZeroDuration();
  }
  OnFailure(absl::AbortedError("its disk has stalled"));
}

// This has a thread of its own because the elector's thread may be blocked on etcd when the lease
// lapses.
void Leadership::WatchLease(const std::stop_token& stop) {
  while (lease_->held()) {
    if (!Sleep(kLeaseCheckPeriod, stop)) return;
  }
  term_->Abort(LeaseLapsed());
  term_->drivers().Halt();
  local_leader_->Close();
}

void Leadership::Trim(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "berth-trimmer");
  absl::Status last;
  bool has_advised = false;
  do {
    const absl::Status status = store_->trimmer().Step();
    if (absl::IsPermissionDenied(status)) {
      if (std::exchange(has_advised, true)) continue;
      Log(LogLevel::kWarning,
          "etcd does not let this user compact; start etcd with --auto-compaction-retention=5m, or "
          "it will fill its quota");
      continue;
    }
    if (!status.ok() && last.ok() && !stop.stop_requested()) {
      Log(LogLevel::kWarning, "cannot trim the log", {{"error", status.message()}});
    }
    last = status;
  } while (Sleep(kTrimPeriod, stop));
  trimming_ = false;
}

}  // namespace berth
