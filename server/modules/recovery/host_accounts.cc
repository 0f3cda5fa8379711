#include "server/modules/recovery/host_accounts.h"

#include <algorithm>

#include "base/log.h"

namespace berth::recovery {
namespace {

using store::v1::Recovery;

constexpr int kMaxSettledPerTurn = 500;
// Ledgers are asked for from this long before the backup, which allows for a wrong time zone. A
// host whose clock is further behind is asked again.
constexpr absl::Duration kClockAllowance = absl::Hours(26);
// Two clocks may differ in speed by one part in this many.
constexpr int kDriftDivisor = 1000;

// The termination of a machine cannot be called off, so its host can have run nothing more.
bool IsTerminating(const State& state, const Instance& instance) {
  const Machine* machine = state.FindMachine(instance.machine);
  return machine != nullptr && machine->phase() == Machine::PHASE_TERMINATING;
}

}  // namespace

HostAccounts::HostAccounts(Transaction& transaction, agents::AgentHub& hub)
    : transaction_(transaction), state_(transaction.state()), census_(transaction, hub) {
  hub.changes().connected.Connect(this, &HostAccounts::OnConnected);
  transaction.changes().instance.Connect(this, &HostAccounts::OnInstanceChanged);
}

absl::Status HostAccounts::Start() {
  census_.Start();
  for (const auto& [id, instance] : state_.instances()) {
    if (instance->owes_outcomes) debtors_[instance->cluster].insert(id);
  }
  return absl::OkStatus();
}

void HostAccounts::BeginRestore() {
  reported_.clear();
  for (const auto& [id, instance] : state_.instances()) {
    if (instance->active && !IsTerminating(state_, *instance)) AddDebtor(*instance);
  }
}

void HostAccounts::AddDebtor(const Instance& instance) {
  transaction_.UpdateInstance(
      instance, [](Instance& changed) { changed.unaccounted = changed.owes_outcomes = true; });
  debtors_[instance.cluster].insert(instance.id);
  changed_ = true;
}

void HostAccounts::RemoveDebtor(const std::string& cluster, InstanceId id) {
  absl::btree_set<InstanceId>& debtors = debtors_[cluster];
  debtors.erase(id);
  if (debtors.empty()) debtors_.erase(cluster);
  changed_ = true;
}

// A host that has lost its state folder cannot say that it has been here before, so while
// scheduling is paused every host that registers must account for the time.
void HostAccounts::OnConnected(const Instance& instance, const agent::v1::Hello& hello) {
  const HostCensus::Arrival arrival = census_.Count(instance, hello);
  if (arrival == HostCensus::Arrival::kRejoined ||
      (arrival == HostCensus::Arrival::kNew && state_.scheduling_paused())) {
    AddDebtor(instance);
  }
  changed_ |= instance.owes_outcomes;
}

void HostAccounts::OnInstanceChanged(const Instance& instance) {
  if (instance.active || !instance.owes_outcomes || reported_.contains(instance.id)) return;
  departures_.push_back({instance.id, instance.cluster, instance.host_id});
}

void HostAccounts::AfterScheduling() {
  for (const Departure& departure : std::exchange(departures_, {})) {
    NoteGap(departure.cluster, Recovery::GAP_HOST_GONE, departure.host);
    RemoveDebtor(departure.cluster, departure.instance);
  }
  census_.TellWitnesses();
}

int64_t HostAccounts::OutcomesSince() const {
  return std::max<int64_t>(
      state_.meta().restore().backup_at() - absl::ToInt64Microseconds(kClockAllowance), 1);
}

// The two clocks need not agree, because the backup's age is compared with the ledger's.
Recovery::Gap HostAccounts::GapIn(const agent::v1::Inventory& last_part) const {
  if (!last_part.has_complete_since()) return Recovery::GAP_NO_LEDGER;
  if (last_part.complete_since() == 0) return Recovery::GAP_UNSPECIFIED;
  const store::v1::Restore& restore = state_.meta().restore();
  // A clock that puts the restore before the backup has been set back, and gives no age.
  if (std::min(restore.at(), absl::ToUnixMicros(transaction_.wall_time())) < restore.backup_at()) {
    return Recovery::GAP_SHORT_LEDGER;
  }
  absl::Duration backup_age = transaction_.now() - absl::FromUnixMicros(restore.backup_at());
  // That is too little if the engine's time was ahead of the wall clock at the backup.
  if (const int64_t taken_at = state_.meta().last_backup_at();
      taken_at != 0 && !restore.detected()) {
    backup_age = std::max(backup_age, transaction_.wall_time() - absl::FromUnixMicros(taken_at));
  }
  const absl::Duration ledger_age =
      absl::FromUnixMicros(last_part.now()) - absl::FromUnixMicros(last_part.complete_since());
  return ledger_age >= backup_age + backup_age / kDriftDivisor ? Recovery::GAP_UNSPECIFIED
                                                               : Recovery::GAP_SHORT_LEDGER;
}

void HostAccounts::NoteReport(const Instance& instance, Recovery::Gap gap) {
  if (gap != Recovery::GAP_UNSPECIFIED) NoteGap(instance.cluster, gap, instance.host_id);
  reported_[instance.id] = instance.cluster;
  changed_ = true;
}

void HostAccounts::NoteGap(const std::string& cluster, Recovery::Gap gap, const std::string& host) {
  Log(LogLevel::kWarning, "a host cannot account for the time since the backup",
      {{"host", host}, {"cluster", cluster}});
  const Cluster& doubted = *state_.FindCluster(cluster);
  if (doubted.record.recovery().gap() != Recovery::GAP_UNSPECIFIED) return;
  transaction_.UpdateCluster(doubted, [&](store::v1::Cluster& record) {
    record.mutable_recovery()->set_gap(gap);
    record.mutable_recovery()->set_gap_host(host);
  });
}

void HostAccounts::Settle() {
  for (int settled = 0; settled < kMaxSettledPerTurn && has_reports(); ++settled) {
    const auto report = reported_.extract(reported_.begin());
    RemoveDebtor(report.mapped(), report.key());
    const Instance* instance = state_.FindInstance(report.key());
    if (instance == nullptr || !instance->active) continue;
    transaction_.UpdateInstance(*instance,
                                [](Instance& changed) { changed.owes_outcomes = false; });
  }
}

}  // namespace berth::recovery
