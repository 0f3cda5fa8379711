#include "server/replication/candidacy.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <utility>

#include "base/log.h"
#include "base/status.h"
#include "base/waiting.h"
#include "server/replication/enlistment.h"
#include "server/replication/leadership.h"
#include "server/replication/peer_service.h"
#include "server/replication/random_id.h"
#include "server/replication/uplink.h"

namespace berth {
namespace {

using peer::v1::Greeting;

// The elector polls etcd instead of watching it. A poll cannot miss an event, and is not misled by
// an etcd member that is cut off from the others.
constexpr absl::Duration kSurveyPeriod = absl::Milliseconds(100);
constexpr absl::Duration kWaitForErrandsUnderWay = absl::Milliseconds(50);
constexpr int kLeasesOfStall = 3;
// After a checkpoint copy fails, the server waits this many times as long as the copy took. A copy
// that fails late, as on a disk that is too small, has been expensive for the peer.
constexpr int kRestAfterFailedCopy = 4;
constexpr absl::Duration kKeyReadPeriod = absl::Seconds(1);
// A problem is logged only once it has lasted this long, because every failover causes a brief one.
constexpr absl::Duration kTroubleNotice = absl::Seconds(1);
constexpr absl::Duration kTroubleReminder = absl::Seconds(30);

// Runs `work` on another thread, and calls `poll` on this one periodically until it has finished.
absl::Status Meanwhile(const std::function<absl::Status()>& work,
                       const std::function<void()>& attend) {
  std::future<absl::Status> done = std::async(std::launch::async, work);
  do {
    attend();
  } while (done.wait_for(absl::ToChronoMilliseconds(kSurveyPeriod)) != std::future_status::ready);
  return done.get();
}

class Candidate final : public Candidacy {
 public:
  Candidate(Premises& premises, const EtcdSettings& settings, std::string address,
            Switchboard& switchboard)
      : premises_(premises),
        settings_(settings),
        address_(std::move(address)),
        switchboard_(switchboard) {}

  absl::Status Load() {
    if (const absl::Status loaded = replica_.Load(); !loaded.ok())
      return premises_.store->Explained(loaded);
    former_address_ = replica_.former_server();
    // Publishing the keys now lets /metrics be read while etcd is down. An error is ignored,
    // because the master key may not have been fetched yet.
    access_.PostKeysOf(*premises_.store).IgnoreError();
    return absl::OkStatus();
  }

  absl::Status Run(const std::stop_token& stop) override {
    absl::Status status;
    while (!stop.stop_requested() && (status.ok() || absl::IsUnavailable(status))) {
      const absl::StatusOr<Pace> pace = Step(stop);
      status = pace.status();
      if (absl::IsUnavailable(status)) NoteTrouble(status.message());
      if (pace.value_or(kRest) == kRest) Sleep(kSurveyPeriod, stop);
    }
    uplink_.Finish();
    enlistment_.Resign();
    return absl::IsUnavailable(status) ? absl::OkStatus() : status;
  }

  StreamEndpoint& peers() override { return peers_; }

  std::shared_ptr<Desk> own_desk() const override {
    const std::lock_guard lock(mutex_);
    return leads() ? leadership_->desk() : nullptr;
  }

  ReplicaGauges Measure() const override {
    const uint64_t commit = replica_.position().index();
    ReplicaGauges gauges{.etcd_reachable = etcd_reachable_,
                         .commit = commit,
                         .commits_behind = std::max(view_.Read()->head.index(), commit) - commit,
                         .leaderships = leaderships_,
                         .checkpoints = checkpoints_copied_};
    const std::lock_guard lock(mutex_);
    if (leads()) gauges.leading = leadership_->Measure();
    return gauges;
  }

  void Adopt(KeyPair admin_key) override {
    const std::lock_guard lock(mutex_);
    admin_key_ = std::move(admin_key);
    if (leadership_ != nullptr) leadership_->Adopt(*admin_key_);
  }

 private:
  enum Pace { kRest, kGoOn };

  absl::StatusOr<Pace> Step(const std::stop_token& stop) {
    ASSIGN_OR_RETURN(const LogSurvey survey, Survey());
    uplink_.CloseUnlessTo(survey.leader);
    if (!survey.identity) return Then(Found(), kGoOn);
    RETURN_IF_ERROR(replica_.CheckBelongs(survey));
    // After announcing itself, the server sleeps so that its peers can see the announcement. If
    // etcd names this server as the leader although it never learnt that it won, taking a new lease
    // ends the old one and frees the leader's key.
    if (!enlistment_.current() || survey.leader == address_)
      return Then(enlistment_.Renew(), kRest);
    ASSIGN_OR_RETURN(const bool has_key, key_.Verify(survey.identity->master_key_check()));
    if (!has_key) {
      ASSIGN_OR_RETURN(const PeerCall source, NextSource(survey, Greeting::PURPOSE_MASTER_KEY));
      return Then(key_.Fetch(source, stop), kGoOn);
    }
    RETURN_IF_ERROR(Report());
    const absl::Status routed = Route(survey);
    ASSIGN_OR_RETURN(const Replica::Progress progress, replica_.Follow(survey));
    if (progress == Replica::kNeedsCheckpoint) return Then(CopyCheckpoint(survey, stop), kGoOn);
    if (progress == Replica::kBehind) return kGoOn;
    if (survey.leader.empty()) return Then(Campaign(survey, stop), kRest);
    if (routed.ok()) troubled_since_ = absl::InfiniteDuration();
    return Then(routed, kRest);
  }

  static absl::StatusOr<Pace> Then(const absl::Status& status, Pace pace) {
    RETURN_IF_ERROR(status);
    return pace;
  }

  absl::StatusOr<LogSurvey> Survey() {
    absl::StatusOr<LogSurvey> survey = log_.Survey();
    etcd_reachable_ = survey.ok();
    if (survey.ok()) view_.Post(*survey);
    return survey;
  }

  // Creates the log in etcd. It first checks that an engine can load this store and that the master
  // key opens it, because every other server will copy both.
  absl::Status Found() {
    RETURN_IF_ERROR(replica_.CheckMayFound());
    if (replica_.position().index() > 0) RETURN_IF_ERROR(Term::Rehearse(premises_));
    ASSIGN_OR_RETURN(const std::string check, key_.Propose());
    return replica_.Found(RandomId(), check);
  }

  absl::Status Report() {
    RETURN_IF_ERROR(enlistment_.Report(replica_.position()));
    if (former_address_.empty()) return absl::OkStatus();
    // This store used to have another address. Unless etcd forgets that one, the store counts as
    // two servers, one of which never catches up.
    ASSIGN_OR_RETURN(const bool forgotten, log_.Forget(former_address_));
    if (forgotten || ++forget_attempts_ * kSurveyPeriod > 2 * settings_.lease)
      former_address_.clear();
    return absl::OkStatus();
  }

  // Chooses the peer to copy from. Successive calls go through the running peers in turn.
  absl::StatusOr<PeerCall> NextSource(const LogSurvey& survey, Greeting::Purpose purpose) {
    std::vector<std::string> others;
    for (const auto& [server, presence] : survey.present) {
      if (server != address_) others.push_back(server);
    }
    if (!others.empty())
      return enlistment_.CallTo(others[sources_tried_++ % others.size()], survey, purpose);
    return absl::UnavailableError(absl::StrCat(
        "it needs ", purpose == Greeting::PURPOSE_MASTER_KEY ? "the master key" : "a checkpoint",
        " from another server, and none runs"));
  }

  absl::Status CopyCheckpoint(const LogSurvey& survey, const std::stop_token& stop) {
    const absl::Duration began = SinceBoot();
    if (began < next_copy_) return last_copy_;
    ASSIGN_OR_RETURN(const PeerCall source, NextSource(survey, Greeting::PURPOSE_CHECKPOINT));
    last_copy_ = Meanwhile([&] { return checkpoints_.Fetch(source, replica_, stop); },
                           [this] { AttendAsFollower(); });
    if (!last_copy_.ok()) {
      next_copy_ = SinceBoot() + kRestAfterFailedCopy * (SinceBoot() - began);
      return last_copy_;
    }
    ++checkpoints_copied_;
    Log(LogLevel::kInfo, "copied a checkpoint",
        {{"from", source.address}, {"commit", replica_.position().index()}});
    return absl::OkStatus();
  }

  // Publishes the store's access keys and connects to the leader. Every error is retried, because
  // the leader may still add the key that is missing.
  absl::Status Route(const LogSurvey& survey) {
    if (!exposure_.ok() || SinceBoot() >= next_key_read_) {
      next_key_read_ = SinceBoot() + kKeyReadPeriod;
      exposure_ = access_.PostKeysOf(*premises_.store);
    }
    return KeepUplink(survey);
  }

  absl::Status KeepUplink(const LogSurvey& survey) {
    if (!exposure_.ok()) return absl::UnavailableError(exposure_.message());
    if (survey.leader.empty()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const PeerCall leader,
                     enlistment_.CallTo(survey.leader, survey, Greeting::PURPOSE_RELAY));
    return uplink_.Keep(leader);
  }

  // Keeps forwarding requests while a checkpoint is copied. It must not touch the store, which is
  // being replaced.
  void AttendAsFollower() {
    const absl::StatusOr<LogSurvey> survey = Survey();
    if (!survey.ok()) return;
    uplink_.CloseUnlessTo(survey->leader);
    KeepUplink(*survey).IgnoreError();
  }

  absl::Status Campaign(const LogSurvey& survey, const std::stop_token& stop) {
    ASSIGN_OR_RETURN(const std::optional<Fence> fence,
                     log_.Campaign(address_, enlistment_.lease()->id(), replica_.position()));
    if (!fence) return absl::OkStatus();
    Leadership leadership(premises_, replica_, *etcd_, view_,
                          {*fence, survey, enlistment_.lease(), settings_.max_log_bytes,
                           kLeasesOfStall * settings_.lease, stop});
    absl::Status outcome = Lead(leadership, stop);
    peers_.WindDown();
    if (outcome.ok() && enlistment_.lease()->held()) Sleep(kWaitForErrandsUnderWay, {});
    Publish(nullptr);
    outcome.Update(leadership.End());
    peers_.Lead(nullptr);
    Log(outcome.ok() ? LogLevel::kInfo : LogLevel::kWarning, "no longer leading",
        {{"reason", outcome.ok() ? "it has resigned" : outcome.message()}});
    enlistment_.Resign();
    return absl::IsAborted(outcome) ? absl::UnavailableError(outcome.message()) : outcome;
  }

  absl::Status Lead(Leadership& leadership, const std::stop_token& stop) {
    {
      const std::lock_guard lock(mutex_);
      if (admin_key_) access_.security()->admin_key = std::exchange(admin_key_, std::nullopt);
    }
    // This thread keeps polling while the engine starts. Loading takes seconds, and if the log is
    // full, the engine's first write waits for peers that need this server's help to catch up.
    RETURN_IF_ERROR(
        Meanwhile([&] { return leadership.Begin(); }, [&] { AttendAsLeader(leadership); }));
    ++leaderships_;
    Log(LogLevel::kInfo, "leading", {{"commit", replica_.position().index()}});
    Publish(&leadership);
    peers_.Lead(leadership.desk());
    switchboard_.Connect(leadership.desk());
    while (Sleep(kSurveyPeriod, stop) && enlistment_.current()) AttendAsLeader(leadership);
    return absl::OkStatus();
  }

  void AttendAsLeader(const Leadership& leadership) {
    const absl::StatusOr<LogSurvey> survey = Survey();
    if (survey.ok() && survey->leader != address_) enlistment_.lease()->LetGo();
    const absl::Status reported = survey.ok() ? Report() : survey.status();
    if (!reported.ok()) return NoteTrouble(reported.message());
    if (const absl::Status room = leadership.CheckRoom(); !room.ok())
      return NoteTrouble(room.message());
    troubled_since_ = absl::InfiniteDuration();
  }

  void Publish(Leadership* leadership) {
    const std::lock_guard lock(mutex_);
    leadership_ = leadership;
    if (leadership != nullptr && admin_key_) leadership->Adopt(*admin_key_);
  }

  // Requires `mutex_`.
  bool leads() const { return leadership_ != nullptr && leadership_->desk()->open(); }

  void NoteTrouble(absl::string_view trouble) {
    switchboard_.Explain(std::string(trouble));
    const absl::Duration now = SinceBoot();
    if (now < troubled_since_) {
      troubled_since_ = now;
      next_warning_ = now + kTroubleNotice;
    }
    if (now < next_warning_) return;
    next_warning_ = now + kTroubleReminder;
    Log(LogLevel::kWarning, etcd_reachable_ ? "waiting" : "waiting for etcd", {{"error", trouble}});
  }

  Premises& premises_;
  Access& access_ = *premises_.access;
  const EtcdSettings& settings_;
  const std::string address_;
  Switchboard& switchboard_;

  const std::unique_ptr<EtcdClient> etcd_ = EtcdClient::Create(settings_);
  const EtcdLog log_{*etcd_, settings_.prefix};
  Replica replica_{*premises_.store, log_, address_};
  Enlistment enlistment_{log_, address_, settings_.lease, access_.certificates()};
  ClusterView view_;
  SharedKey key_{access_.master_key_file()};
  Checkpoints checkpoints_{*premises_.store,
                           std::filesystem::path(premises_.options.data_dir) / "checkpoints"};
  PeerService peers_{{view_, *access_.security(), replica_, key_, checkpoints_}};

  Uplink uplink_{switchboard_, settings_.lease};
  std::string former_address_;
  int forget_attempts_ = 0;
  size_t sources_tried_ = 0;
  // The reason why this server must not serve clients, if there is one.
  absl::Status exposure_;
  absl::Status last_copy_;
  // These four are times on the SinceBoot clock.
  absl::Duration next_copy_;
  absl::Duration next_key_read_;
  absl::Duration troubled_since_ = absl::InfiniteDuration();
  absl::Duration next_warning_;

  std::atomic<bool> etcd_reachable_ = false;
  std::atomic<uint64_t> leaderships_ = 0;
  std::atomic<uint64_t> checkpoints_copied_ = 0;
  mutable std::mutex mutex_;
  Leadership* leadership_ = nullptr;
  // This is set if the key's file has changed since the last term began.
  std::optional<KeyPair> admin_key_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Candidacy>> Candidacy::Create(Premises& premises,
                                                             const EtcdSettings& settings,
                                                             const std::string& address,
                                                             Switchboard& switchboard) {
  auto candidate = std::make_unique<Candidate>(premises, settings, address, switchboard);
  RETURN_IF_ERROR(candidate->Load());
  return candidate;
}

}  // namespace berth
