#include "server/modules/agents/silence_watch.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "base/log.h"
#include "model/moment.h"

namespace berth::agents {
namespace {

constexpr int kMaxHostsPerTurn = 500;

bool MostAreAway(int64_t away, int64_t present) { return away >= 2 && away > present; }

// Counts the instances that are away because their host has lost its state and registered anew.
// `away_since` returns when an instance was last heard, or InfiniteFuture unless it is known to be
// away. Agents that merely share a host id are still heard after each other's registration.
int32_t CountSuperseded(const Cluster& cluster,
                        absl::FunctionRef<absl::Time(const Instance&)> away_since) {
  absl::flat_hash_map<absl::string_view, const Instance*> newest;
  for (const auto& [ordinal, instance] : cluster.instances) newest[instance->host_id] = instance;
  return static_cast<int32_t>(std::ranges::count_if(cluster.instances, [&](const auto& entry) {
    const Instance& instance = *entry.second;
    const Instance& successor = *newest.at(instance.host_id);
    return &successor != &instance && !instance.lost() &&
           away_since(instance) <= successor.registered_at;
  }));
}

}  // namespace

SilenceWatch::SilenceWatch(Transaction& transaction, const Settings& settings)
    : transaction_(transaction), state_(transaction.state()), settings_(settings) {
  transaction.changes().instance.Connect(this, &SilenceWatch::OnInstanceChanged);
}

absl::Status SilenceWatch::Start() {
  times_ = HeartbeatTimes::ForFleet(settings_, std::ssize(state_.instances()));
  awaited_until_ = transaction_.now() + times_.reconnect_within;
  for (const auto& [id, instance] : state_.instances()) {
    Host& host = Add(*instance);
    if (instance->in_outage) {
      host.census->in_outage.insert(id);
    } else if (!instance->lost() && instance->silent) {
      host.census->silent.insert(id);
    } else if (!instance->lost()) {
      Move(host, Presence::kAwaited);
    }
  }
  for (const auto& [name, cluster] : state_.clusters()) EndOutageIfOver(censuses_[cluster.get()]);
  return absl::OkStatus();
}

SilenceWatch::Host& SilenceWatch::Add(const Instance& instance) {
  const auto [entry, is_new] = hosts_.try_emplace(instance.id);
  Host& host = entry->second;
  if (is_new) {
    host.id = instance.id;
    host.census = &censuses_[state_.FindCluster(instance.cluster)];
    host.position = away_.insert(away_.end(), &host);
  }
  return host;
}

std::list<SilenceWatch::Host*>& SilenceWatch::ListOf(Presence presence) {
  return presence == Presence::kHeard     ? heard_
         : presence == Presence::kAwaited ? awaited_
         : presence == Presence::kOverdue ? overdue_
                                          : away_;
}

void SilenceWatch::Move(Host& host, Presence presence) {
  const auto count = [&](int32_t sign) {
    if (host.presence == Presence::kAway) return;
    (host.presence == Presence::kOverdue ? host.census->overdue : host.census->present) += sign;
  };
  std::list<Host*>& list = ListOf(presence);
  list.splice(list.end(), ListOf(host.presence), host.position);
  count(-1);
  host.presence = presence;
  count(+1);
}

void SilenceWatch::OnConnected(const Instance& instance, const HeartbeatTimes& times) {
  if (times.period > times_.period) times_ = times;
  Host& host = Add(instance);
  OnHeard(instance.id);
  Record(host);
}

void SilenceWatch::OnHeard(InstanceId id) {
  Host& host = hosts_.at(id);
  Census& census = *host.census;
  const absl::Time now = transaction_.now();
  const bool was_away = host.presence == Presence::kAway;
  host.last_heard = now;
  Move(host, Presence::kHeard);
  if (was_away) {
    census.silent.erase(id);
    census.in_outage.erase(id);
    to_record_.Mark(id, now);
    // A host that went away while it was the only one has kept its traffic.
    if (census.silent.size() == 1) to_record_.Mark(*census.silent.begin(), now);
  }
  EndOutageIfOver(census);
}

// A link that closes when its heartbeat is already late says nothing new about the host.
void SilenceWatch::OnClosed(InstanceId id) {
  const Host& host = hosts_.at(id);
  if (host.presence == Presence::kHeard &&
      transaction_.now() < host.last_heard + times_.overdue_after) {
    OnHeard(id);
  }
}

void SilenceWatch::OnInstanceChanged(const Instance& instance) {
  if (instance.active && !instance.lost()) return;
  const auto found = hosts_.find(instance.id);
  if (found == hosts_.end()) return;
  Host& host = found->second;
  Census& census = *host.census;
  census.silent.erase(instance.id);
  if (instance.active) return;
  census.in_outage.erase(instance.id);
  to_record_.Forget(instance.id);
  Move(host, Presence::kAway);
  away_.erase(host.position);
  hosts_.erase(found);
  EndOutageIfOver(census);
}

void SilenceWatch::OnPause(absl::Duration pause) {
  if (pause < times_.period) return;
  awaited_until_ = transaction_.now() + times_.reconnect_within;
  while (!overdue_.empty()) Move(*overdue_.front(), Presence::kAwaited);
  while (!heard_.empty()) Move(*heard_.front(), Presence::kAwaited);
}

absl::Time SilenceWatch::next_due() const {
  absl::Time next = to_record_.next();
  if (!awaited_.empty()) next = std::min(next, awaited_until_);
  const std::list<Host*>& oldest = overdue_.empty() ? heard_ : overdue_;
  if (!oldest.empty()) next = std::min(next, oldest.front()->last_heard + times_.silent_after);
  return next;
}

void SilenceWatch::BeforeScheduling() {
  const absl::Time now = transaction_.now();
  FindOverdue();
  for (int handled = 0; handled < kMaxHostsPerTurn; ++handled) {
    if (!overdue_.empty() && overdue_.front()->last_heard + times_.silent_after <= now) {
      Judge(*overdue_.front());
    } else if (const std::optional<InstanceId> id = to_record_.Take(now)) {
      Record(hosts_.at(*id));
    } else {
      break;
    }
  }
}

void SilenceWatch::FindOverdue() {
  const absl::Time now = transaction_.now();
  while (!heard_.empty() && heard_.front()->last_heard + times_.overdue_after <= now) {
    Move(*heard_.front(), Presence::kOverdue);
  }
  // An awaited host was last heard before any other, so it goes to the front.
  while (!awaited_.empty() && awaited_until_ <= now) {
    Host& host = *awaited_.back();
    Move(host, Presence::kOverdue);
    overdue_.splice(overdue_.begin(), overdue_, host.position);
  }
}

void SilenceWatch::JudgeNow(InstanceId id) {
  Host& host = hosts_.at(id);
  host.presence == Presence::kAway ? Record(host) : Judge(host);
}

void SilenceWatch::Judge(Host& host) {
  Census& census = *host.census;
  Move(host, Presence::kAway);
  census.silent.insert(host.id);
  const Cluster& cluster = *state_.FindCluster(state_.FindInstance(host.id)->cluster);
  const int32_t not_lost =
      cluster.totals.connected_instances + cluster.totals.disconnected_instances;
  int32_t away = not_lost - census.present;
  // This reads the whole cluster, so it is done only when an outage is about to begin.
  if (census.in_outage.empty() && MostAreAway(away, census.present)) {
    away -= CountSuperseded(cluster, [&](const Instance& instance) {
      const auto other = hosts_.find(instance.id);
      const bool is_away = other != hosts_.end() && other->second.presence >= Presence::kOverdue &&
                           (instance.silent || HasHappened(other->second.last_heard));
      return is_away ? other->second.last_heard : absl::InfiniteFuture();
    });
  }
  if (MostAreAway(away, census.present)) {
    if (census.in_outage.empty()) {
      Log(LogLevel::kWarning,
          "most hosts are away; their tasks keep their traffic and are not replaced",
          {{"cluster", cluster.name()}, {"away", away}, {"hosts", not_lost}});
    }
    census.outage_ended_at = absl::InfiniteFuture();
    for (const InstanceId id : std::exchange(census.silent, {})) {
      census.in_outage.insert(id);
      to_record_.Mark(id, transaction_.now());
    }
  }
  Record(host);
}

void SilenceWatch::EndOutageIfOver(Census& census) {
  if (census.in_outage.empty() || census.outage_ended_at != absl::InfiniteFuture()) return;
  if (MostAreAway(std::ssize(census.in_outage) + census.overdue, census.present)) return;
  census.outage_ended_at = transaction_.now();
  for (const InstanceId id : census.in_outage) to_record_.Mark(id, transaction_.now());
}

// Makes the instance's record say what has been decided about its host.
void SilenceWatch::Record(Host& host) {
  const Instance& instance = *state_.FindInstance(host.id);
  Census& census = *host.census;
  const absl::Time now = transaction_.now();
  bool silent = false;
  if (census.in_outage.contains(host.id)) {
    const absl::Time silent_at = census.outage_ended_at + times_.silent_after;
    const absl::Time leaves_at = census.outage_ended_at + kOutageGrace;
    silent = now >= silent_at || (instance.in_outage && instance.silent);
    if (now < leaves_at) {
      to_record_.Mark(host.id, now < silent_at ? silent_at : leaves_at);
    } else {
      census.in_outage.erase(host.id);
      if (!instance.lost()) census.silent.insert(host.id);
    }
  } else if (host.presence == Presence::kAway) {
    // With no other host to hear, the server cannot tell whether it is the one that is cut off.
    silent = instance.silent || census.present > 0;
  }
  const bool in_outage = census.in_outage.contains(host.id);
  if (silent == instance.silent && in_outage == instance.in_outage) return;
  if (silent && !instance.silent && !instance.tasks.empty()) {
    Log(LogLevel::kWarning, "instance is silent; its tasks get no traffic",
        {{"host", instance.host_id}});
  }
  transaction_.UpdateInstance(instance, [&](Instance& changed) {
    changed.silent = silent;
    changed.in_outage = in_outage;
  });
}

}  // namespace berth::agents
