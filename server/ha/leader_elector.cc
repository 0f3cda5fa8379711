#include "server/ha/leader_elector.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <utility>

#include "base/log.h"
#include "base/mutex.h"
#include "base/status.h"
#include "base/waiting.h"
#include "server/ha/leader_connection.h"
#include "server/ha/leadership.h"
#include "server/ha/membership.h"
#include "server/ha/peer_service.h"
#include "server/ha/random_id.h"
#include "server/ha/read_only_service.h"
#include "server/term/config_reload.h"

namespace berth {
namespace {

using peer::v1::Greeting;

// The elector polls etcd instead of watching it. A poll cannot miss an event, and is not misled by
// an etcd member that is cut off from the others.
constexpr absl::Duration kPollPeriod = absl::Milliseconds(100);
constexpr absl::Duration kWaitForRequestsInFlight = absl::Milliseconds(50);
constexpr int kLeasesOfStall = 3;
// After a checkpoint copy fails, the server waits this many times as long as the copy took. A copy
// that fails late, as on a disk that is too small, has been expensive for the peer.
constexpr int kFailedCopyBackoffFactor = 4;
constexpr absl::Duration kKeyReadPeriod = absl::Seconds(1);
constexpr absl::Duration kRoomCheckPeriod = absl::Milliseconds(500);
// A problem is logged only once it has lasted this long, because every failover causes a brief one.
constexpr absl::Duration kTroubleNotice = absl::Seconds(1);
constexpr absl::Duration kTroubleReminder = absl::Seconds(30);

// Runs `work` on another thread, and calls `poll` on this one periodically until it has finished.
absl::Status RunWhilePolling(const std::function<absl::Status()>& work,
                             const std::function<void()>& poll) {
  std::future<absl::Status> done = std::async(std::launch::async, work);
  do {
    poll();
  } while (done.wait_for(absl::ToChronoMilliseconds(kPollPeriod)) != std::future_status::ready);
  return done.get();
}

class EtcdLeaderElector final : public LeaderElector {
 public:
  EtcdLeaderElector(ServerContext& context, const EtcdSettings& settings, std::string address,
                    RequestRouter& router)
      : context_(context), settings_(settings), address_(std::move(address)), router_(router) {}

  absl::Status Load() {
    if (const absl::Status loaded = replica_.Load(); !loaded.ok())
      return context_.store->AsStoreError(loaded);
    former_address_ = replica_.former_server();
    // Publishing the keys now lets /metrics be read while etcd is down. An error is ignored,
    // because the master key may not have been fetched yet.
    access_.PublishKeysOf(*context_.store).IgnoreError();
    return absl::OkStatus();
  }

  absl::Status Run(const std::stop_token& stop) override {
    absl::Status status;
    while (!stop.stop_requested() && (status.ok() || absl::IsUnavailable(status))) {
      if (const auto config = TakeNewConfig()) {
        ReloadConfig(context_, *config, std::bind_front(CheckAgainstStore, std::cref(context_)));
      }
      const absl::StatusOr<NextStep> next = Step(stop);
      status = next.status();
      if (absl::IsUnavailable(status)) ReportProblem(status.message());
      if (next.value_or(kSleep) == kSleep) Sleep(kPollPeriod, stop);
    }
    leader_connection_.Finish();
    membership_.Resign();
    return absl::IsUnavailable(status) ? absl::OkStatus() : status;
  }

  StreamEndpoint& peers() override { return peers_; }

  std::shared_ptr<LeaderTarget> local_leader() const override {
    const MutexLock lock(mutex_);
    return leads() ? leadership_->target() : nullptr;
  }

  ReplicaGauges Measure() const override {
    const uint64_t commit = replica_.position().index();
    ReplicaGauges gauges{.etcd_reachable = etcd_reachable_,
                         .commit = commit,
                         .commits_behind = std::max(view_.Read()->head.index(), commit) - commit,
                         .leaderships = leaderships_,
                         .checkpoints = checkpoints_copied_};
    const MutexLock lock(mutex_);
    if (leads()) gauges.leading = leadership_->Measure();
    return gauges;
  }

  void Adopt(KeyPair admin_key) override {
    const MutexLock lock(mutex_);
    admin_key_ = std::move(admin_key);
    if (leadership_ != nullptr) leadership_->Adopt(*admin_key_);
  }

  void Reload(config::v1::ServerConfig config) override {
    const MutexLock lock(mutex_);
    new_config_ = std::move(config);
  }

 private:
  enum NextStep { kSleep, kContinue };

  std::optional<config::v1::ServerConfig> TakeNewConfig() {
    const MutexLock lock(mutex_);
    return std::exchange(new_config_, std::nullopt);
  }

  absl::StatusOr<NextStep> Step(const std::stop_token& stop) {
    ASSIGN_OR_RETURN(const LogState log_state, ReadState());
    leader_connection_.CloseUnlessTo(log_state.leader);
    if (!log_state.identity) return Then(Bootstrap(), kContinue);
    RETURN_IF_ERROR(replica_.CheckBelongs(log_state));
    if (etcd_->is_full() && log_state.leader.empty()) return WhileEtcdIsFull(log_state, stop);
    // After announcing itself, the server sleeps so that its peers can see the announcement. If
    // etcd names this server as the leader although it never learnt that it won, taking a new lease
    // ends the old one and frees the leader's key.
    if (!membership_.current() || log_state.leader == address_)
      return Then(membership_.Renew(), kSleep);
    ASSIGN_OR_RETURN(const bool has_key, key_.Verify(log_state.identity->master_key_check()));
    if (!has_key) {
      ASSIGN_OR_RETURN(const PeerDialInfo source,
                       NextSource(log_state, Greeting::PURPOSE_MASTER_KEY));
      return Then(key_.Fetch(source, stop), kContinue);
    }
    RETURN_IF_ERROR(Report());
    const absl::Status routed = Route(log_state);
    ASSIGN_OR_RETURN(const Replica::Progress progress, replica_.Follow(log_state));
    if (progress == Replica::kNeedsCheckpoint)
      return Then(CopyCheckpoint(log_state, stop), kContinue);
    if (progress == Replica::kBehind) return kContinue;
    if (log_state.leader.empty()) return Then(Campaign(log_state, stop), kSleep);
    if (routed.ok()) troubled_since_ = absl::InfiniteDuration();
    return Then(routed, kSleep);
  }

  // Nobody can lead, so each server answers reads from its own replica until etcd has room.
  absl::StatusOr<NextStep> WhileEtcdIsFull(const LogState& log_state, const std::stop_token& stop) {
    membership_.Resign();
    if (EtcdHasRoom()) return kContinue;
    ASSIGN_OR_RETURN(const bool has_key, key_.Verify(log_state.identity->master_key_check()));
    ASSIGN_OR_RETURN(const Replica::Progress progress, replica_.Follow(log_state));
    if (progress == Replica::kBehind) return kContinue;
    if (!has_key || progress == Replica::kNeedsCheckpoint)
      return absl::UnavailableError(kEtcdIsFull);

    const auto reader = ReadOnlyService::Start(context_, replica_, view_);
    if (!reader.ok()) return absl::UnavailableError(reader.status().message());
    router_.Connect(*reader);
    while ((*reader)->open() && Sleep(kRoomCheckPeriod, stop) && ReadState().ok() && !EtcdHasRoom())
      ReportProblem(kEtcdIsFull);
    (*reader)->Close();
    return kContinue;
  }

  // A full etcd grants no lease.
  bool EtcdHasRoom() {
    const absl::StatusOr<int64_t> lease = etcd_->Grant(settings_.lease);
    if (lease.ok()) etcd_->Revoke(*lease).IgnoreError();
    return lease.ok();
  }

  static absl::StatusOr<NextStep> Then(const absl::Status& status, NextStep next) {
    RETURN_IF_ERROR(status);
    return next;
  }

  absl::StatusOr<LogState> ReadState() {
    absl::StatusOr<LogState> log_state = log_.ReadState();
    etcd_reachable_ = log_state.ok();
    if (log_state.ok()) view_.Update(*log_state);
    return log_state;
  }

  // Creates the log in etcd. It first checks that an engine can load this store and that the master
  // key opens it, because every other server will copy both.
  absl::Status Bootstrap() {
    RETURN_IF_ERROR(replica_.CheckMayBootstrap());
    if (replica_.position().index() > 0) RETURN_IF_ERROR(Term::DryRun(context_));
    ASSIGN_OR_RETURN(const std::string check, key_.Propose());
    return replica_.Bootstrap(RandomId(), check);
  }

  absl::Status Report() {
    const absl::Status reported = membership_.Report(replica_.position());
    // A leader that has not written since etcd filled up still serves reads through its followers.
    if (!etcd_->is_full()) RETURN_IF_ERROR(reported);
    if (former_address_.empty()) return absl::OkStatus();
    // This store used to have another address. Unless etcd forgets that one, the store counts as
    // two servers, one of which never catches up.
    ASSIGN_OR_RETURN(const bool forgotten, log_.Forget(former_address_));
    if (forgotten || ++forget_attempts_ * kPollPeriod > 2 * settings_.lease)
      former_address_.clear();
    return absl::OkStatus();
  }

  // Chooses the peer to copy from. Successive calls go through the running peers in turn.
  absl::StatusOr<PeerDialInfo> NextSource(const LogState& log_state, Greeting::Purpose purpose) {
    std::vector<std::string> others;
    for (const auto& [server, presence] : log_state.present) {
      if (server != address_) others.push_back(server);
    }
    if (!others.empty())
      return membership_.DialInfoFor(others[sources_tried_++ % others.size()], log_state, purpose);
    return absl::UnavailableError(absl::StrCat(
        "it needs ", purpose == Greeting::PURPOSE_MASTER_KEY ? "the master key" : "a checkpoint",
        " from another server, and none runs"));
  }

  absl::Status CopyCheckpoint(const LogState& log_state, const std::stop_token& stop) {
    const absl::Duration began = SinceBoot();
    if (began < next_copy_) return last_copy_;
    ASSIGN_OR_RETURN(const PeerDialInfo source,
                     NextSource(log_state, Greeting::PURPOSE_CHECKPOINT));
    last_copy_ = RunWhilePolling([&] { return checkpoints_.Fetch(source, replica_, stop); },
                                 [this] { PollAsFollower(); });
    if (!last_copy_.ok()) {
      next_copy_ = SinceBoot() + kFailedCopyBackoffFactor * (SinceBoot() - began);
      return last_copy_;
    }
    ++checkpoints_copied_;
    Log(LogLevel::kInfo, "copied a checkpoint",
        {{"from", source.address}, {"commit", replica_.position().index()}});
    return absl::OkStatus();
  }

  // Publishes the store's access keys and connects to the leader. Every error is retried, because
  // the leader may still add the key that is missing.
  absl::Status Route(const LogState& log_state) {
    if (!access_status_.ok() || SinceBoot() >= next_key_read_) {
      next_key_read_ = SinceBoot() + kKeyReadPeriod;
      access_status_ = access_.PublishKeysOf(*context_.store);
    }
    return ConnectToLeader(log_state);
  }

  absl::Status ConnectToLeader(const LogState& log_state) {
    if (!access_status_.ok()) return absl::UnavailableError(access_status_.message());
    if (log_state.leader.empty()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const PeerDialInfo leader,
                     membership_.DialInfoFor(log_state.leader, log_state, Greeting::PURPOSE_RELAY));
    return leader_connection_.EnsureConnected(leader);
  }

  // Keeps forwarding requests while a checkpoint is copied. It must not touch the store, which is
  // being replaced.
  void PollAsFollower() {
    const absl::StatusOr<LogState> log_state = ReadState();
    if (!log_state.ok()) return;
    leader_connection_.CloseUnlessTo(log_state->leader);
    ConnectToLeader(*log_state).IgnoreError();
  }

  absl::Status Campaign(const LogState& log_state, const std::stop_token& stop) {
    ASSIGN_OR_RETURN(const std::optional<Fence> fence,
                     log_.Campaign(address_, membership_.lease()->id(), replica_.position()));
    if (!fence) return absl::OkStatus();
    Leadership leadership(context_, replica_, *etcd_, view_,
                          {*fence, log_state, membership_.lease(), settings_.max_log_bytes,
                           kLeasesOfStall * settings_.lease, stop});
    absl::Status outcome = Lead(leadership, stop);
    peers_.StopForwarding();
    if (outcome.ok() && membership_.lease()->held()) Sleep(kWaitForRequestsInFlight, {});
    Publish(nullptr);
    outcome.Update(leadership.End());
    peers_.Lead(nullptr);
    Log(outcome.ok() ? LogLevel::kInfo : LogLevel::kWarning, "no longer leading",
        {{"reason", outcome.ok() ? "it has resigned" : outcome.message()}});
    membership_.Resign();
    return absl::IsAborted(outcome) ? absl::UnavailableError(outcome.message()) : outcome;
  }

  absl::Status Lead(Leadership& leadership, const std::stop_token& stop) {
    {
      const MutexLock lock(mutex_);
      if (admin_key_) access_.security()->admin_key = std::exchange(admin_key_, std::nullopt);
    }
    // This thread keeps polling while the engine starts. Loading takes seconds, and if the log is
    // full, the engine's first write waits for peers that need this server's help to catch up.
    RETURN_IF_ERROR(
        RunWhilePolling([&] { return leadership.Begin(); }, [&] { PollAsLeader(leadership); }));
    ++leaderships_;
    Log(LogLevel::kInfo, "leading", {{"commit", replica_.position().index()}});
    Publish(&leadership);
    peers_.Lead(leadership.target());
    router_.Connect(leadership.target());
    while (Sleep(kPollPeriod, stop) && membership_.current()) {
      PollAsLeader(leadership);
      if (auto config = TakeNewConfig()) leadership.Reload(*std::move(config));
    }
    return absl::OkStatus();
  }

  void PollAsLeader(const Leadership& leadership) {
    const absl::StatusOr<LogState> log_state = ReadState();
    if (etcd_->is_full() || (log_state.ok() && log_state->leader != address_))
      membership_.lease()->Release();
    const absl::Status reported = log_state.ok() ? Report() : log_state.status();
    if (!reported.ok()) return ReportProblem(reported.message());
    if (const absl::Status room = leadership.CheckRoom(); !room.ok())
      return ReportProblem(room.message());
    troubled_since_ = absl::InfiniteDuration();
  }

  void Publish(Leadership* leadership) {
    const MutexLock lock(mutex_);
    leadership_ = leadership;
    if (leadership != nullptr && admin_key_) leadership->Adopt(*admin_key_);
  }

  bool leads() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return leadership_ != nullptr && leadership_->target()->open();
  }

  void ReportProblem(absl::string_view trouble) {
    router_.SetUnavailableReason(std::string(trouble));
    const absl::Duration now = SinceBoot();
    if (now < troubled_since_) {
      troubled_since_ = now;
      next_warning_ = now + kTroubleNotice;
    }
    if (now < next_warning_) return;
    next_warning_ = now + kTroubleReminder;
    Log(LogLevel::kWarning, etcd_reachable_ ? "waiting" : "waiting for etcd", {{"error", trouble}});
  }

  ServerContext& context_;
  AccessManager& access_ = *context_.access;
  const EtcdSettings& settings_;
  const std::string address_;
  RequestRouter& router_;

  const std::unique_ptr<EtcdClient> etcd_ = EtcdClient::Create(settings_);
  const EtcdLog log_{*etcd_, settings_.prefix};
  Replica replica_{*context_.store, log_, address_};
  Membership membership_{log_, address_, settings_.lease, access_.certificates()};
  MembershipView view_;
  SharedMasterKey key_{access_.master_key_file()};
  Checkpoints checkpoints_{*context_.store,
                           std::filesystem::path(context_.options.data_dir) / "checkpoints"};
  PeerService peers_{
      {context_.modules.methods(), view_, *access_.security(), replica_, key_, checkpoints_}};

  LeaderConnection leader_connection_{router_, settings_.lease};
  std::string former_address_;
  int forget_attempts_ = 0;
  size_t sources_tried_ = 0;
  // The reason why this server must not serve clients, if there is one.
  absl::Status access_status_;
  absl::Status last_copy_;
  // These four are times on the SinceBoot clock.
  absl::Duration next_copy_;
  absl::Duration next_key_read_;
  absl::Duration troubled_since_ = absl::InfiniteDuration();
  absl::Duration next_warning_;

  std::atomic<bool> etcd_reachable_ = false;
  std::atomic<uint64_t> leaderships_ = 0;
  std::atomic<uint64_t> checkpoints_copied_ = 0;
  mutable Mutex mutex_;
  Leadership* leadership_ ABSL_GUARDED_BY(mutex_) = nullptr;
  // This is set if the key's file has changed since the last term began.
  std::optional<KeyPair> admin_key_ ABSL_GUARDED_BY(mutex_);
  std::optional<config::v1::ServerConfig> new_config_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::StatusOr<std::unique_ptr<LeaderElector>> LeaderElector::Create(ServerContext& context,
                                                                     const EtcdSettings& settings,
                                                                     const std::string& address,
                                                                     RequestRouter& router) {
  auto elector = std::make_unique<EtcdLeaderElector>(context, settings, address, router);
  RETURN_IF_ERROR(elector->Load());
  return elector;
}

}  // namespace berth
