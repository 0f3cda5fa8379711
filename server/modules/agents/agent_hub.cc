#include "server/modules/agents/agent_hub.h"

#include <algorithm>

#include "base/check.h"
#include "base/log.h"
#include "base/text.h"
#include "protocol/agent_features.h"
#include "server/modules/agents/reports.h"
#include "server/modules/joining/registration.h"

namespace berth::agents {
namespace {

using agent::v1::AgentMessage;
using agent::v1::Dismissal;
using agent::v1::ServerMessage;

constexpr size_t kMaxLoggedBytes = 512;
constexpr int kMaxChecksPerTurn = 500;

bool IsTooOld(const agent::v1::Hello& hello) {
  return std::ranges::count(hello.features(), kOverridesFeature) == 0;
}

// Given this reason, an agent leaves its containers alone and tries again.
Dismissal TooOldDismissal(const agent::v1::Hello& hello) {
  Dismissal dismissal;
  dismissal.set_reason(Dismissal::REASON_WRONG_SERVER);
  dismissal.set_message(absl::StrCat(
      "the agent, of version ", Excerpt(hello.agent_version(), kMaxLoggedBytes),
      ", is too old for this server, because it lacks the feature ", Quote(kOverridesFeature),
      "; upgrade the agent, whose containers keep running meanwhile"));
  return dismissal;
}

}  // namespace

AgentHub::AgentHub(Transaction& transaction, const Archive& archive, Outbox& outbox,
                   const Arns& arns, const Settings& settings,
                   joining::HostAuthenticator& host_authenticator, SilenceWatch& silence_watch)
    : transaction_(transaction),
      state_(transaction.state()),
      archive_(archive),
      outbox_(outbox),
      arns_(arns),
      settings_(settings),
      lost_after_(settings.agent_lost_after),
      host_authenticator_(host_authenticator),
      silence_watch_(silence_watch) {
  transaction.changes().instance.Connect(this, &AgentHub::OnInstanceChanged);
}

void AgentHub::OnMessage(AgentMessage::BodyCase kind, MessageHandler handler) {
  BERTH_CHECK(handlers_.emplace(kind, std::move(handler)).second);
}

HeartbeatTimes AgentHub::Heartbeats() const {
  return HeartbeatTimes::ForFleet(settings_, std::ssize(links_));
}

absl::Status AgentHub::Start() {
  for (const auto& [id, instance] : state_.instances()) {
    Link& link = links_[id] = Link{.instance = id, .last_heard = transaction_.now()};
    if (!instance->lost()) CheckAt(link, link.last_heard + lost_after_);
  }
  return absl::OkStatus();
}

void AgentHub::Handle(StreamEvent event) {
  const auto found = by_peer_.find(event.peer.get());
  Link* link = found == by_peer_.end() ? nullptr : found->second;
  if (event.type != StreamEvent::kMessage) {
    if (link != nullptr && event.type == StreamEvent::kClosed) {
      silence_watch_.OnClosed(link->instance);
      Disconnect(*link);
    }
    return;
  }
  auto& message = static_cast<AgentMessage&>(*event.message);
  if (link == nullptr) {
    if (message.has_hello()) Greet(event.peer, event.caller, message.hello());
    if (message.has_probe()) AnswerProbe(event.peer, event.caller, message.probe());
  } else if (message.generation() == link->generation) {
    link->last_heard = transaction_.now();
    silence_watch_.OnHeard(link->instance);
    Receive(*link, message);
  }
}

void AgentHub::Greet(const StreamPeerPtr& peer, const CallerPtr& caller,
                     const agent::v1::Hello& hello) {
  const joining::JoinVerdict verdict = host_authenticator_.Authenticate(*caller, hello);
  if (!verdict.refusal && IsTooOld(hello)) return RefuseAsTooOld(peer, hello);
  if (!verdict.refusal) changes_.greeting.Emit(hello);
  absl::StatusOr<joining::Registration> registration =
      verdict.refusal
          ? joining::Registration{.dismissal = *verdict.refusal}
          : joining::RegisterInstance(transaction_, archive_, hello, IncumbentOf(hello));
  if (!registration.ok()) {
    peer->Close(registration.status());
    return;
  }
  if (verdict.refusal || registration->instance != nullptr) {
    host_authenticator_.RecordVerdict(caller, hello, verdict);
  }
  if (registration->instance == nullptr) {
    Log(LogLevel::kWarning, "agent refused",
        {{"host", Excerpt(hello.host_id(), kMaxLoggedBytes)},
         {"reason", Excerpt(registration->dismissal.message(), kMaxLoggedBytes)}});
    Dismiss(peer, 0, std::move(registration->dismissal));
    return;
  }
  const Instance& instance = *registration->instance;
  ApplyDiskShortage(transaction_, instance, hello.disk_shortage());
  ApplyEngineProblem(transaction_, instance, hello.engine_problem());
  ApplyUnstoredOutput(transaction_, instance, hello.has_unstored_output());
  Link& link = links_[instance.id];
  if (link.peer != nullptr) {
    Dismissal superseded;
    superseded.set_reason(Dismissal::REASON_SUPERSEDED);
    superseded.set_message(
        "another agent connected as this instance; if its state folder was copied from this host, "
        "give it an empty one");
    Dismiss(link.peer, link.generation, std::move(superseded));
    Detach(link);
  }
  link.instance = instance.id;
  link.peer = peer;
  link.renew_credential_at = verdict.renew_at;
  link.generation = ++last_generation_;
  const HeartbeatTimes times = Heartbeats();
  silence_watch_.OnConnected(instance, times);
  link.heartbeat = times.period;
  link.connected_at = link.last_heard = transaction_.now();
  by_peer_[peer.get()] = &link;
  CheckAt(link, link.last_heard + kMissedHeartbeats * link.heartbeat);
  Log(LogLevel::kDebug, "agent connected", {{"host", instance.host_id}});

  ServerMessage welcome;
  welcome.mutable_welcome()->set_heartbeat_millis(
      static_cast<int32_t>(absl::ToInt64Milliseconds(link.heartbeat)));
  welcome.mutable_welcome()->set_instance_arn(arns_.OfInstance(instance.cluster, instance.id));
  welcome.mutable_welcome()->set_takes_logs(handlers_.contains(AgentMessage::kLogBatch));
  Send(instance.id, std::move(welcome));
  RenewCredentialIfDue(link);
  changes_.connected.Emit(instance, hello);
}

// The host is alive and its tasks run, so it is not declared lost for as long as it keeps trying.
void AgentHub::RefuseAsTooOld(const StreamPeerPtr& peer, const agent::v1::Hello& hello) {
  Dismissal dismissal = TooOldDismissal(hello);
  const auto link = links_.find(*InstanceId::Parse(hello.instance_id()));
  const bool is_known = link != links_.end() && link->second.peer == nullptr;
  if (is_known) link->second.last_heard = transaction_.now();
  if (!is_known || !std::exchange(link->second.was_too_old, true)) {
    Log(LogLevel::kWarning, "agent refused",
        {{"host", Excerpt(hello.host_id(), kMaxLoggedBytes)}, {"reason", dismissal.message()}});
  }
  Dismiss(peer, 0, std::move(dismissal));
}

std::optional<joining::Incumbent> AgentHub::IncumbentOf(const agent::v1::Hello& hello) const {
  const auto found = links_.find(*InstanceId::Parse(hello.instance_id()));
  if (found == links_.end() || found->second.peer == nullptr) return std::nullopt;
  const Link& link = found->second;
  return joining::Incumbent{.connected_at = link.connected_at,
                            .last_heard = link.last_heard,
                            .silence_limit = kMissedHeartbeats * link.heartbeat};
}

void AgentHub::AnswerProbe(const StreamPeerPtr& peer, const CallerPtr& caller,
                           const agent::v1::Hello& hello) {
  const joining::JoinVerdict verdict = host_authenticator_.Authenticate(*caller, hello);
  // A refused probe is audited like a refused Hello, so that nobody can try tokens unnoticed.
  if (verdict.refusal) host_authenticator_.RecordVerdict(caller, hello, verdict);
  absl::StatusOr<std::optional<Dismissal>> refusal = verdict.refusal;
  if (!verdict.refusal) refusal = joining::FindConflict(state_, archive_, hello);
  if (!refusal.ok()) {
    peer->Close(refusal.status());
    return;
  }
  ServerMessage message;
  agent::v1::ProbeAnswer& answer = *message.mutable_probe_answer();
  answer.set_now(absl::ToUnixMicros(transaction_.wall_time()));
  answer.set_server_version(BERTH_VERSION);
  if (refusal->has_value()) *answer.mutable_dismissal() = **refusal;
  outbox_.Add([peer, message = std::move(message)] {
    peer->Send(message);
    peer->Close(absl::OkStatus());
  });
}

void AgentHub::RenewCredentialIfDue(Link& link) {
  if (transaction_.now() < link.renew_credential_at) return;
  link.renew_credential_at = transaction_.now() + host_authenticator_.renewal_period();
  ServerMessage message;
  message.set_credential(host_authenticator_.NewCredential(*state_.FindInstance(link.instance)));
  Send(link.instance, std::move(message));
}

void AgentHub::Receive(Link& link, AgentMessage& message) {
  if (message.has_report()) {
    ApplyReport(link, message.report());
  } else if (message.has_heartbeat()) {
    // The echo reveals no state, so it skips the outbox. A slow disk then does not make the server
    // look dead.
    ServerMessage echo;
    echo.mutable_heartbeat();
    Stamp(echo, link.generation);
    SendNow(*link.peer, echo);
    changes_.heartbeat.Emit(link.instance, message.heartbeat(), link.heartbeat);
  } else if (const auto handler = handlers_.find(message.body_case()); handler != handlers_.end()) {
    handler->second(*state_.FindInstance(link.instance), message);
  }
}

void AgentHub::ApplyReport(Link& link, const agent::v1::Report& report) {
  // Faults go first, so that a task that a fault has killed is given that as its reason.
  for (const agent::v1::GpuFault& fault : report.gpu_faults()) {
    ApplyGpuFault(transaction_, *state_.FindInstance(link.instance), fault);
  }
  // This goes before the tasks too, so that the host never looks idle in between.
  if (report.has_has_unstored_output())
    ApplyUnstoredOutput(transaction_, *state_.FindInstance(link.instance),
                        report.has_unstored_output());
  std::vector<const agent::v1::TaskStatus*> unexpected;
  for (const agent::v1::TaskStatus& status : report.tasks()) {
    const std::optional<TaskId> id = TaskId::Parse(status.task_id());
    if (!id) continue;
    const Task* task = state_.FindTask(*id);
    if (task != nullptr && task->holds_resources() && task->placement->instance == link.instance) {
      ApplyTaskStatus(transaction_, *task, status);
    } else {
      unexpected.push_back(&status);
    }
  }
  const Instance& instance = *state_.FindInstance(link.instance);
  if (report.has_disk_shortage()) ApplyDiskShortage(transaction_, instance, report.disk_shortage());
  if (report.has_engine_problem())
    ApplyEngineProblem(transaction_, instance, report.engine_problem());
  changes_.reported.Emit(instance, report, unexpected);
  if (report.has_interruption_seconds()) {
    ApplyInterruption(transaction_, instance, absl::Seconds(report.interruption_seconds()));
  }
  ServerMessage ack;
  ack.mutable_report_ack()->set_id(report.id());
  Send(link.instance, std::move(ack));
}

absl::Time AgentHub::next_due() const {
  return checks_.empty() ? absl::InfiniteFuture() : checks_.begin()->first;
}

void AgentHub::OnPause(absl::Duration pause) {
  if (pause < Heartbeats().period) return;
  listening_since_ = transaction_.now();
  Log(LogLevel::kWarning, "the server was held up; agents get their time again",
      {{"for", ShortDuration(pause)}});
}

void AgentHub::BeforeScheduling() {
  const absl::Time now = transaction_.now();
  const auto has_due = [&] { return !checks_.empty() && checks_.begin()->first <= now; };
  for (int64_t checked = 0; checked < kMaxChecksPerTurn && has_due(); ++checked) {
    Link& link = links_.at(checks_.begin()->second);
    const absl::Time due =
        std::max(link.last_heard, listening_since_) +
        (link.peer != nullptr ? kMissedHeartbeats * link.heartbeat : lost_after_);
    if (due > now) {
      if (link.peer != nullptr) RenewCredentialIfDue(link);
      CheckAt(link, due);
      continue;
    }
    // What follows changes the instance and each of its tasks.
    checked += 1 + std::ssize(state_.FindInstance(link.instance)->tasks);
    if (link.peer != nullptr) {
      link.peer->Close(absl::UnavailableError("the server heard no heartbeat"));
      Disconnect(link);
    } else {
      CheckAt(link, absl::InfiniteFuture());
      DeclareLost(*state_.FindInstance(link.instance));
    }
  }
}

void AgentHub::Disconnect(Link& link) {
  Detach(link);
  CheckAt(link, link.last_heard + lost_after_);
  const Instance& instance = *state_.FindInstance(link.instance);
  Log(LogLevel::kDebug, "agent disconnected", {{"host", instance.host_id}});
  transaction_.UpdateInstance(instance, [](Instance& changed) {
    changed.connected = false;
    changed.disk_shortage.clear();
    changed.engine_problem.clear();
    changed.has_unstored_output = false;
  });
}

void AgentHub::DeclareLost(const Instance& instance) {
  const absl::Time now = transaction_.now();
  Log(LogLevel::kWarning, "instance lost",
      {{"host", instance.host_id},
       {"instance", instance.id.ToString()},
       {"tasks", instance.tasks.size()}});
  silence_watch_.JudgeNow(instance.id);
  transaction_.UpdateInstance(instance, [&](Instance& changed) { changed.lost_at = now; });
  for (const auto& [ordinal, task] : instance.tasks) {
    transaction_.UpdateTask(*task, [&](Task& changed) { changed.unreachable_at = now; });
  }
}

void AgentHub::Detach(Link& link) {
  changes_.disconnected.Emit(link.instance);
  by_peer_.erase(link.peer.get());
  link.peer = nullptr;
  link.generation = 0;
}

void AgentHub::OnInstanceChanged(const Instance& instance) {
  if (instance.active) return;
  Link& link = links_.at(instance.id);
  if (link.peer != nullptr) {
    Dismiss(link.peer, link.generation, joining::DeregisteredDismissal());
    Detach(link);
  }
  CheckAt(link, absl::InfiniteFuture());
  links_.erase(instance.id);
}

uint64_t AgentHub::GenerationOf(InstanceId id) const {
  const auto found = links_.find(id);
  return found == links_.end() ? 0 : found->second.generation;
}

void AgentHub::Send(InstanceId id, ServerMessage message) {
  const Link& link = links_.at(id);
  Stamp(message, link.generation);
  outbox_.Add([this, peer = link.peer, message = std::move(message)]() mutable {
    SendNow(*peer, message);
  });
}

std::function<void(ServerMessage)> AgentHub::SenderTo(InstanceId id) const {
  const Link& link = links_.at(id);
  ServerMessage stamp;
  Stamp(stamp, link.generation);
  return [peer = link.peer, stamp = std::move(stamp)](ServerMessage message) {
    message.MergeFrom(stamp);
    peer->Send(message);
  };
}

void AgentHub::Dismiss(const StreamPeerPtr& peer, uint64_t generation, Dismissal dismissal) {
  ServerMessage message;
  *message.mutable_dismissal() = std::move(dismissal);
  Stamp(message, generation);
  outbox_.Add([peer, message = std::move(message)] {
    peer->Send(message);
    peer->Close(absl::OkStatus());
  });
}

void AgentHub::Stamp(ServerMessage& message, uint64_t generation) const {
  message.set_store_id(state_.meta().store_id());
  message.set_epoch(state_.meta().epoch());
  message.set_generation(generation);
}

// The commit is read as the message leaves, so it is never one that a crash could undo.
void AgentHub::SendNow(StreamPeer& peer, ServerMessage& message) const {
  message.set_commit(outbox_.durable_sequence());
  peer.Send(message);
}

void AgentHub::CheckAt(Link& link, absl::Time time) {
  checks_.erase({link.check_at, link.instance});
  link.check_at = time;
  if (time != absl::InfiniteFuture()) checks_.insert({time, link.instance});
}

}  // namespace berth::agents
