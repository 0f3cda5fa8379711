#include "scheduler/scaling/machine_lifecycle.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "scheduler/scaling/scaling_event.h"

namespace berth {
namespace {

using absl::StrCat;

// Ids have EC2's form, since people's scripts expect that.
std::string NewMachineId(Random& random) {
  return "i-" + Id<Machine>::Generate(random).ToString().substr(0, 17);
}

void LogMachine(LogLevel level, const char* what, const Machine& machine,
                const std::string& reason) {
  Log(level, what, {{"group", machine.group()}, {"machine", machine.id()}, {"reason", reason}});
}

void AnnounceFailedLaunch(Transaction& transaction, const Machine& machine,
                          const std::string& reason) {
  LogMachine(LogLevel::kWarning, "launch failed", machine, reason);
  AddScalingEvent(transaction, machine, kMachineLaunchFailedEvent, reason);
}

// Returns the other instances that have the machine's host id. An agent that loses its state leaves
// a connection that looks alive for a while, and both instances can register before either is
// matched to the machine.
std::vector<const Instance*> DuplicatesOn(const State& state, const Machine& machine) {
  std::vector<const Instance*> duplicates;
  const Cluster* cluster = state.FindCluster(machine.cluster());
  if (cluster == nullptr || machine.instance().empty()) return duplicates;
  for (const auto& [ordinal, instance] : cluster->instances) {
    if (instance->host_id == machine.id() && instance->active && instance->machine.empty())
      duplicates.push_back(instance);
  }
  return duplicates;
}

// Returns a duplicate instance whose work would end with the machine, or null.
const Instance* BusyDuplicateOn(const State& state, const Machine& machine) {
  const Instance* own = state.InstanceOf(machine);
  for (const Instance* duplicate : DuplicatesOn(state, machine)) {
    if (duplicate->HasWork() && !(duplicate->lost() && own != nullptr && own->connected))
      return duplicate;
  }
  return nullptr;
}

}  // namespace

bool IsUnnamed(const Group& group, const Machine& machine) {
  return group.spec && group.spec->picks_machines && machine.phase() <= Machine::PHASE_LAUNCHING;
}

Machine MachineLifecycle::Record(const std::string& id, const Provider& provider,
                                 Machine::Phase phase) const {
  Machine record;
  record.set_id(id);
  record.set_group(provider.group());
  record.set_provider(provider.name());
  record.set_cluster(state_.ClusterOf(provider)->name());
  record.set_phase(phase);
  record.set_created_at(absl::ToUnixMicros(transaction_.now()));
  record.set_phase_at(record.created_at());
  return record;
}

void MachineLifecycle::Plan(const ProviderPool& pool, const Offering& offering, Manifest manifest) {
  const bool picks = pool.spec().picks_machines;
  const std::string id = NewMachineId(random_);
  Machine record =
      Record(picks ? "launch" + id.substr(1) : id, *pool.provider, Machine::PHASE_PLANNED);
  record.set_type(offering.type->name);
  record.set_zone(offering.zone);
  *record.mutable_manifest() = std::move(manifest);
  machine_changed.Emit(transaction_.AddMachine(std::move(record)));
}

void MachineLifecycle::SetPhase(const Machine& machine, Machine::Phase phase) {
  transaction_.UpdateMachine(machine, [&](Machine& record) {
    record.set_phase(phase);
    record.set_phase_at(absl::ToUnixMicros(transaction_.now()));
    if (phase == Machine::PHASE_LAUNCHING) record.set_launched_at(record.phase_at());
    if (phase >= Machine::PHASE_READY) record.clear_manifest();
    if (phase <= Machine::PHASE_READY) record.clear_reason();
  });
  machine_changed.Emit(machine);
}

void MachineLifecycle::Identify(const Machine& launch, const ListedMachine& member, bool adopted) {
  Machine record = launch;
  record.set_id(member.id);
  record.set_adopted(adopted);
  if (state_.FindGroup(launch.group())->spec->FindType(member.type)) record.set_type(member.type);
  if (!member.zone.empty()) record.set_zone(member.zone);
  Erase(launch);
  SetPhase(transaction_.AddMachine(std::move(record)), Machine::PHASE_BOOTING);
}

void MachineLifecycle::Adopt(const Provider& provider, const Instance& instance,
                             const std::string& type) {
  const GroupSpec& spec = *state_.FindGroup(provider.group())->spec;
  Machine record = Record(instance.host_id, provider, Machine::PHASE_READY);
  record.set_adopted(true);
  record.set_type(std::string(instance.attributes->Find(kInstanceTypeAttribute).value_or(type)));
  if (record.type().empty() && spec.types.size() == 1) record.set_type(spec.types[0].name);
  record.set_zone(instance.facts->zone);
  const Machine& machine = transaction_.AddMachine(std::move(record));
  LogMachine(LogLevel::kInfo, "machine adopted", machine,
             "the driver lists it, and its agent has joined");
  Join(machine, instance);
}

void MachineLifecycle::Join(const Machine& machine, const Instance& instance) {
  const Group& group = *state_.FindGroup(machine.group());
  const bool is_first_join = machine.instance().empty();
  // The machine's agent has lost its state, and come back as a new instance.
  if (const Instance* former = state_.InstanceOf(machine)) {
    transaction_.AbandonInstance(*former, StopCause::kMachineRejoined);
  }
  transaction_.UpdateMachine(machine,
                             [&](Machine& record) { record.set_instance(instance.id.ToBytes()); });
  transaction_.UpdateInstance(instance, [&](Instance& joined) {
    joined.machine = machine.id();
    joined.provider = machine.provider();
    joined.cordoned |= machine.phase() >= Machine::PHASE_RETIRING;
    // Its daemons were chosen without the attributes that are added below, so it waits for them
    // again.
    joined.gated |= machine.phase() <= Machine::PHASE_BOOTING && !joined.HasWork() &&
                    !state_.FindCluster(joined.cluster)->daemons.empty();
    if (!group.spec) return;
    for (const auto& promised : PromisedAttributes(*group.spec, machine.type(), machine.zone())) {
      if (!joined.agent_attributes.contains(promised.first))
        joined.custom_attributes.insert(promised);
    }
  });
  LearnFrom(transaction_, machine, instance);
  machine_changed.Emit(machine);
  if (machine.phase() > Machine::PHASE_BOOTING) return;
  unproven_.insert(machine.id());
  // A wrong zone fails the launch. Otherwise work that needs the zone would cause one useless
  // launch after another.
  if (!machine.zone().empty() && instance.facts->zone != machine.zone() && !instance.HasWork()) {
    return FailLaunch(machine, BackoffScope::kGroup,
                      StrCat("machine ", machine.id(), " was launched in zone ", machine.zone(),
                             ", but its agent says ", instance.facts->zone));
  }
  if (machine.phase() != Machine::PHASE_BOOTING) SetPhase(machine, Machine::PHASE_BOOTING);
  if (is_first_join) AddScalingEvent(transaction_, machine, kMachineLaunchedEvent);
}

void MachineLifecycle::BecomeReady(const Machine& machine) {
  ClearBackoff(transaction_, machine, BackoffScope::kOffering);
  if (!AwaitsTaskStart(*state_.FindGroup(machine.group()))) {
    ClearBackoff(transaction_, machine, BackoffScope::kGroup);
  }
  SetPhase(machine, Machine::PHASE_READY);
}

void MachineLifecycle::SetProvider(const Machine& machine, const std::string& provider) {
  transaction_.UpdateMachine(machine, [&](Machine& record) {
    record.set_provider(provider);
    record.clear_manifest();
  });
  if (const Instance* instance = state_.InstanceOf(machine)) {
    transaction_.UpdateInstance(*instance, [&](Instance& changed) { changed.provider = provider; });
  }
  machine_changed.Emit(machine);
}

void MachineLifecycle::Retire(const Machine& machine, std::string reason, absl::Time deadline) {
  LogMachine(LogLevel::kInfo, "draining machine", machine, reason);
  const Instance& instance = *state_.InstanceOf(machine);
  if (!instance.drain) {
    transaction_.UpdateInstance(instance, [&](Instance& closed) {
      closed.drain = Drain{.started_at = transaction_.now(), .deadline = deadline};
    });
  }
  transaction_.UpdateMachine(machine, [&](Machine& record) { record.set_reason(reason); });
  SetPhase(machine, Machine::PHASE_RETIRING);
}

void MachineLifecycle::Interrupt(const Machine& machine) {
  Retire(machine, "it is being taken away");
  transaction_.UpdateInstance(*state_.InstanceOf(machine), [](Instance& leaving) {
    leaving.drain->interrupted = true;
    if (!leaving.drain->force) leaving.drain->deadline = absl::Time();
  });
}

void MachineLifecycle::CancelRetirement(const Machine& machine) {
  LogMachine(LogLevel::kInfo, "machine kept", machine, "it is needed after all");
  transaction_.UpdateInstance(*state_.InstanceOf(machine), [&](Instance& kept) {
    if (kept.HasWork()) kept.drain_abandoned_at = transaction_.now();
    kept.abandoned_drain_blockers.clear();
    kept.EndDrain();
  });
  // Its daemons have as long to come back as a new machine's have to start.
  transaction_.UpdateMachine(machine, [&](Machine& record) {
    record.set_launched_at(absl::ToUnixMicros(transaction_.now()));
  });
  SetPhase(machine, Machine::PHASE_BOOTING);
}

void MachineLifecycle::FailLaunch(const Machine& machine, BackoffScope scope,
                                  const std::string& reason) {
  AnnounceFailedLaunch(transaction_, machine, reason);
  RecordLaunchFailure(transaction_, machine, scope, reason);
  Terminate(machine, "its launch failed");
}

// A launch that failed may have left something behind, so the driver is asked even then.
void MachineLifecycle::Terminate(const Machine& machine, std::string reason) {
  if (machine.phase() == Machine::PHASE_PLANNED ||
      IsUnnamed(*state_.FindGroup(machine.group()), machine)) {
    return Erase(machine);
  }
  if (machine.adopted() && machine.instance().empty()) return Release(machine);
  if (const Instance* duplicate = BusyDuplicateOn(state_, machine)) {
    SetPhase(machine, Machine::PHASE_READY);
    return Join(machine, *duplicate);
  }
  LogMachine(LogLevel::kInfo, "terminating machine", machine, reason);
  for (const Instance* duplicate : DuplicatesOn(state_, machine)) {
    transaction_.AbandonInstance(*duplicate, StopCause::kMachineHasOtherInstance);
  }
  if (const Instance* instance = state_.InstanceOf(machine)) {
    transaction_.UpdateInstance(*instance, [](Instance& closed) { closed.cordoned = true; });
  }
  transaction_.UpdateMachine(machine, [&](Machine& record) { record.set_reason(reason); });
  SetPhase(machine, Machine::PHASE_TERMINATING);
}

void MachineLifecycle::OnVanished(const Machine& machine) {
  const std::string reason = "its agent is away, and the driver no longer lists it";
  LogMachine(LogLevel::kWarning, "machine vanished", machine, reason);
  if (const Instance* instance = state_.InstanceOf(machine)) {
    transaction_.AbandonInstance(*instance, {StopCause::kMachineVanished, machine.id(), reason});
  }
  Terminate(machine, "it vanished");
}

void MachineLifecycle::EndInstance(const Machine& machine) {
  if (const Instance* instance = state_.InstanceOf(machine)) {
    transaction_.AbandonInstance(*instance,
                                 {StopCause::kMachineTerminated, machine.id(), machine.reason()});
  }
}

void MachineLifecycle::Remove(const Machine& machine) {
  // A machine that never joined may never have existed, and its launch's failure has had an event.
  if (!machine.instance().empty())
    AddScalingEvent(transaction_, machine, kMachineTerminatedEvent, machine.reason());
  EndInstance(machine);
  Erase(machine);
}

void MachineLifecycle::Release(const Machine& machine) {
  if (const Instance* instance = state_.InstanceOf(machine)) {
    transaction_.UpdateInstance(*instance, [](Instance& released) {
      released.machine.clear();
      released.provider.clear();
    });
  }
  Erase(machine);
}

void MachineLifecycle::ReleaseAsFailed(const Machine& machine, const std::string& reason) {
  AnnounceFailedLaunch(transaction_, machine, reason);
  RecordLaunchFailure(transaction_, machine, BackoffScope::kGroup, reason);
  Release(machine);
}

void MachineLifecycle::Erase(const Machine& machine) {
  machine_changed.Emit(machine);
  last_work_.erase(machine.id());
  impaired_since_.erase(machine.id());
  unproven_.erase(machine.id());
  proven_.erase(machine.id());
  transaction_.EraseMachine(machine);
}

void MachineLifecycle::NoteStart(const Machine& machine) {
  unproven_.erase(machine.id());
  if (AwaitsTaskStart(*state_.FindGroup(machine.group())) && proven_.insert(machine.id()).second) {
    machine_changed.Emit(machine);
  }
}

void MachineLifecycle::JudgeLaunch(const Machine& machine,
                                   const std::optional<std::string>& fault) {
  if (proven_.erase(machine.id()) > 0) ClearBackoff(transaction_, machine, BackoffScope::kGroup);
  if (!fault || unproven_.erase(machine.id()) == 0) return;
  const std::string reason = StrCat("machine ", machine.id(), " came up, but ", *fault);
  AnnounceFailedLaunch(transaction_, machine, reason);
  RecordBrokenMachine(transaction_, machine, reason);
}

absl::Time MachineLifecycle::ImpairedSince(const Machine& machine, const Instance& instance) {
  if (instance.impaired()) {
    return impaired_since_.try_emplace(machine.id(), transaction_.now()).first->second;
  }
  impaired_since_.erase(machine.id());
  return absl::InfiniteFuture();
}

absl::Time MachineLifecycle::IdleSince(const Machine& machine) const {
  const auto worked = last_work_.find(machine.id());
  return std::max({started_at_, absl::FromUnixMicros(machine.phase_at()),
                   worked == last_work_.end() ? absl::InfinitePast() : worked->second});
}

}  // namespace berth
