#include "scheduler/scaling/listing_reconciler.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace berth {
namespace {

constexpr int32_t kAbsencesOfTheVanished = 2;
// Forgetting a machine that still exists leaks it, and looking again costs little.
constexpr int32_t kAbsencesOfTheUnterminated = 6;
constexpr absl::Duration kMassLossPatience = absl::Minutes(10);
constexpr absl::Duration kStaleListingTime = absl::Minutes(10);
constexpr absl::Duration kTombstoneLife = absl::Hours(24);

// By then a group has tried to grow, so its latest failure is not one from before it was asked to.
constexpr absl::Duration kTimeToAttempt = absl::Seconds(30);

constexpr size_t kMaxFailureBytes = 500;

bool HasOnlyServiceTasks(const Instance& instance, absl::Time now) {
  return !instance.MayHaveUnknownWork() &&
         std::ranges::all_of(instance.tasks, [&](const auto& entry) {
           const Task& task = *entry.second;
           return !task.wanted() ||
                  (task.task_template->in_service() && task.protected_until <= now);
         });
}

// An id that an operator chose may come back as another machine.
bool IsReusable(const Group& group, const Machine& machine) {
  return machine.adopted() && !group.spec->picks_machines;
}

// Returns null unless the machine's agent has joined again since the machine was given up.
const Instance* NewInstanceOn(const State& state, const Machine& machine) {
  for (const auto& [id, instance] : state.instances()) {
    if (instance->active && instance->host_id == machine.id()) return instance.get();
  }
  return nullptr;
}

}  // namespace

std::vector<const Machine*> MachinesOf(const Group& group, std::optional<Machine::Phase> phase) {
  std::vector<const Machine*> machines;
  for (const auto& [id, machine] : group.machines) {
    if (!phase || machine->phase() == *phase) machines.push_back(machine);
  }
  std::ranges::stable_sort(machines, {}, &Machine::created_at);
  return machines;
}

std::string DriverMessage(absl::string_view words) { return Excerpt(words, kMaxFailureBytes); }

ListingReconciler::ListingReconciler(Transaction& transaction, MachineLifecycle& lifecycle,
                                     const Group& group)
    : transaction_(transaction), state_(transaction.state()), lifecycle_(lifecycle), group_(group) {
  for (const MachineTombstone& tombstone : group.record.tombstones()) {
    Notes& notes = notes_[tombstone.machine().id()];
    notes.tombstone = tombstone;
    if (tombstone.terminated()) notes.terminated_at = absl::FromUnixMicros(tombstone.at());
  }
}

void ListingReconciler::Apply(const DriverResult& listing, absl::Time asked_at,
                              const absl::flat_hash_set<std::string>& in_call) {
  const bool first = !HasHappened(std::exchange(asked_at_, asked_at));
  size_ = listing.size;
  has_missing_ = false;
  const absl::btree_map<std::string, ListedMachine> earlier = std::exchange(members_, {});
  for (const ListedMachine& member : listing.members) members_[member.id] = member;
  ExpireNotes();
  RestoreRelisted();
  if (size_) {
    SaveBounds();
    for (const auto& [id, member] : members_) {
      if (IsStray(member) && !earlier.contains(id))
        notes_[id].appeared_at = first ? absl::InfinitePast() : asked_at;
    }
    NameLaunches();
    for (auto& [id, notes] : notes_) {
      if (notes.appeared_at < asked_at - group_.spec->join_timeout / 2) notes.appeared_at.reset();
    }
    if (!listing.launch_failure.empty()) {
      FailLaunches("the group could not grow: " + DriverMessage(listing.launch_failure),
                   asked_at - kTimeToAttempt);
    }
  }
  MatchAgents();
  AssessListing();
  for (const Machine* machine : MachinesOf(group_)) {
    if (in_call.contains(machine->id())) continue;
    const ListedMachine* member = Find(machine->id());
    member != nullptr ? OnPresent(*machine, *member) : OnAbsent(*machine);
  }
  SaveTombstones();
}

void ListingReconciler::ExpireNotes() {
  for (auto entry = notes_.begin(); entry != notes_.end();) {
    Notes& notes = entry->second;
    if (notes.terminated_at < asked_at_ - kStaleListingTime) notes.terminated_at.reset();
    if (notes.tombstone) {
      const bool reusable = IsReusable(group_, notes.tombstone->machine());
      if (absl::FromUnixMicros(notes.tombstone->at()) +
              (reusable ? kStaleListingTime : kTombstoneLife) <
          asked_at_) {
        notes.tombstone.reset();
        tombstones_changed_ = true;
      }
    }
    const bool needed = notes.appeared_at || notes.terminated_at || notes.tombstone ||
                        group_.machines.contains(entry->first);
    entry = needed ? std::next(entry) : notes_.erase(entry);
  }
}

// Restores the records of machines that have tombstones and are listed again. Only the driver had
// said that they were gone, and it can be wrong.
void ListingReconciler::RestoreRelisted() {
  for (auto& [id, notes] : notes_) {
    const ListedMachine* member = notes.tombstone ? Find(id) : nullptr;
    if (member == nullptr || !IsStray(*member)) continue;
    Machine machine = std::exchange(notes, {}).tombstone->machine();
    tombstones_changed_ = true;
    // Its agent may have come back, and been given work.
    const Instance* instance = NewInstanceOn(state_, machine);
    if (instance == nullptr) {
      transaction_.AddMachine(std::move(machine));
    } else if (instance->cluster == machine.cluster()) {
      const Machine& alive = transaction_.AddMachine(std::move(machine));
      lifecycle_.SetPhase(alive, Machine::PHASE_READY);
      lifecycle_.Join(alive, *instance);
    }
  }
}

void ListingReconciler::OnAgent(const Instance& instance) {
  const auto notes = notes_.find(instance.host_id);
  if (notes == notes_.end() || !notes->second.tombstone) return;
  const Machine& removed = notes->second.tombstone->machine();
  if (IsReusable(group_, removed) || removed.cluster() != instance.cluster || instance.HasWork() ||
      state_.FindMachine(removed.id()) != nullptr) {
    return;
  }
  transaction_.AddMachine(removed);
  notes->second.tombstone.reset();
  tombstones_changed_ = true;
  SaveTombstones();
}

void ListingReconciler::AddTombstone(const Machine& machine) {
  Notes& notes = notes_[machine.id()];
  notes = {.terminated_at = notes.terminated_at, .tombstone = MachineTombstone()};
  *notes.tombstone->mutable_machine() = machine;
  notes.tombstone->set_at(absl::ToUnixMicros(notes.terminated_at.value_or(transaction_.now())));
  notes.tombstone->set_terminated(notes.terminated_at.has_value());
  tombstones_changed_ = true;
  lifecycle_.Remove(machine);
}

void ListingReconciler::SaveTombstones() {
  if (!std::exchange(tombstones_changed_, false)) return;
  std::vector<Notes*> removed;
  for (auto& [id, notes] : notes_) {
    if (notes.tombstone) removed.push_back(&notes);
  }
  // A machine that the driver has terminated is the least likely to come back.
  std::ranges::stable_sort(removed, {}, [](const Notes* notes) {
    return std::pair(!notes->tombstone->terminated(), notes->tombstone->at());
  });
  store::v1::Group record = group_.record;
  record.clear_tombstones();
  for (size_t index = 0; index < removed.size(); ++index) {
    if (removed.size() - index > kMaxTombstones) {
      removed[index]->tombstone.reset();
    } else {
      *record.add_tombstones() = *removed[index]->tombstone;
    }
  }
  transaction_.PutGroup(std::move(record));
}

void ListingReconciler::SaveBounds() {
  store::v1::Group record = group_.record;
  if (record.has_own_max() && record.own_max() == size_->max && record.own_min() == size_->min)
    return;
  record.set_own_min(size_->min);
  record.set_own_max(size_->max);
  transaction_.PutGroup(std::move(record));
}

void ListingReconciler::NameLaunches() {
  auto newcomer = notes_.begin();
  for (const Machine* launch : MachinesOf(group_, Machine::PHASE_LAUNCHING)) {
    newcomer = std::find_if(newcomer, notes_.end(), [&](const auto& entry) {
      const ListedMachine* member = entry.second.appeared_at ? Find(entry.first) : nullptr;
      return member != nullptr && IsStray(*member);
    });
    if (newcomer == notes_.end()) return;
    // A machine that may have been there before the launch is used, but counts as adopted, so Berth
    // does not terminate it if it never joins.
    const bool adopted = std::exchange(newcomer->second.appeared_at, std::nullopt) <
                         absl::FromUnixMicros(launch->launched_at());
    lifecycle_.Identify(*launch, *Find(newcomer->first), adopted);
  }
}

void ListingReconciler::FailLaunches(const std::string& reason, absl::Time launched_by) {
  for (const Machine* launch : MachinesOf(group_, Machine::PHASE_LAUNCHING)) {
    if (absl::FromUnixMicros(launch->launched_at()) <= launched_by)
      lifecycle_.FailLaunch(*launch, BackoffScope::kGroup, reason);
  }
}

// An agent says which machine it is on, and only the listing confirms that this is the group's.
void ListingReconciler::MatchAgents() {
  const auto lacks_agent = [&](const Machine& machine) {
    const Instance* instance = state_.InstanceOf(machine);
    return instance != nullptr ? !instance->connected : machine.instance().empty();
  };
  const auto awaits_agent = [&](const auto& entry) {
    const Machine* machine = state_.FindMachine(entry.first);
    return machine != nullptr ? lacks_agent(*machine) : IsStray(entry.second);
  };
  if (std::ranges::none_of(members_, awaits_agent)) return;
  for (const Provider* provider : ProvidersOf(state_, group_)) {
    const Cluster& cluster = *state_.ClusterOf(*provider);
    std::vector<const Instance*> listed;
    for (const auto& [ordinal, instance] : cluster.instances) {
      if (instance->machine.empty() && instance->connected && Find(instance->host_id) != nullptr) {
        listed.push_back(instance);
      }
    }
    for (const Instance* instance : listed) {
      const ListedMachine& member = *Find(instance->host_id);
      const Machine* machine = state_.FindMachine(member.id);
      if (IsStray(member)) {
        lifecycle_.Adopt(*provider, *instance, member.type);
      } else if (machine && lacks_agent(*machine) && machine->cluster() == cluster.name()) {
        lifecycle_.Join(*machine, *instance);
      }
    }
  }
}

// Decides how far the listing can be believed. A broken driver lists nothing, and so does a sound
// one when all of a group's machines have gone. That is too weak a sign to give up work that cannot
// simply be started elsewhere.
void ListingReconciler::AssessListing() {
  const absl::Time now = transaction_.now();
  const absl::Duration patience =
      group_.machines.size() > 1 ? kMassLossPatience : absl::ZeroDuration();
  is_short_ = false;
  all_lost_ = true;
  for (const auto& [id, machine] : group_.machines) {
    const Instance* instance = state_.InstanceOf(*machine);
    if (instance == nullptr) continue;
    is_short_ |= instance->connected && Find(id) == nullptr &&
                 absl::FromUnixMicros(machine->phase_at()) < asked_at_;
    all_lost_ &= instance->lost() && instance->lost_at + patience <= now &&
                 HasOnlyServiceTasks(*instance, now);
  }
}

void ListingReconciler::OnPresent(const Machine& machine, const ListedMachine& member) {
  Notes& notes = notes_[machine.id()];
  notes.absences = 0;
  has_missing_ |= notes.terminated_at.has_value();
  if (machine.phase() == Machine::PHASE_LAUNCHING) {
    return lifecycle_.SetPhase(machine, Machine::PHASE_BOOTING);
  }
  if (!member.leaving || machine.phase() == Machine::PHASE_TERMINATING) return;
  const Instance* instance = state_.InstanceOf(machine);
  const Provider* provider = state_.FindProvider(machine.provider());
  if (instance == nullptr) {
    lifecycle_.FailLaunch(
        machine, BackoffScope::kGroup,
        absl::StrCat("the group ended ", machine.id(), " before its agent joined"));
  } else if (provider != nullptr && provider->managed_draining() &&
             !(instance->drain && instance->drain->interrupted)) {
    lifecycle_.Interrupt(machine);
  }
}

void ListingReconciler::OnAbsent(const Machine& machine) {
  const Instance* instance = state_.InstanceOf(machine);
  Notes& notes = notes_[machine.id()];
  if (instance != nullptr && instance->connected) {
    notes.absences = 0;
    return;
  }
  if (machine.phase() == Machine::PHASE_TERMINATING) {
    if (notes.terminated_at) return AddTombstone(machine);
    const bool tried =
        size_ || (notes.terminate_failed_at && *notes.terminate_failed_at <= asked_at_);
    if (!tried || is_short_) return;
    const bool existed = size_ || !machine.instance().empty();
    if (existed && ++notes.absences < kAbsencesOfTheUnterminated) {
      has_missing_ = true;
      return;
    }
    return AddTombstone(machine);
  }
  // A machine that is still booting is left to its join timeout.
  if (machine.phase() < Machine::PHASE_READY || instance == nullptr) return;
  if (members_.empty() && !all_lost_) return;
  if (++notes.absences < kAbsencesOfTheVanished) {
    has_missing_ = true;
  } else if (instance->lost()) {
    lifecycle_.OnVanished(machine);
  }
}

void ListingReconciler::OnTerminated(const Machine& machine) {
  members_.erase(machine.id());
  notes_[machine.id()].terminated_at = transaction_.now();
  if (!size_) return lifecycle_.EndInstance(machine);
  --size_->desired;
  AddTombstone(machine);
  SaveTombstones();
}

void ListingReconciler::OnNoListing() {
  for (const Machine* machine : MachinesOf(group_, Machine::PHASE_TERMINATING)) {
    // A connected agent shows that the machine still runs. Without a record, it would be given
    // work.
    const Instance* instance = state_.InstanceOf(*machine);
    if (WasTerminated(machine->id()) && !(instance && instance->connected)) AddTombstone(*machine);
  }
  SaveTombstones();
}

std::string ListingReconciler::DescribeDiscrepancy(absl::Duration time_to_disappear) const {
  for (const auto& [id, machine] : group_.machines) {
    const Instance* instance = state_.InstanceOf(*machine);
    const bool listed = Find(id) != nullptr;
    if (!listed && instance != nullptr && instance->lost() && HasHappened(asked_at_)) {
      return absl::StrCat("it no longer lists ", id,
                          ", whose agent is lost; if the machine is gone, use ",
                          "`berth instance deregister --force ", id, "`");
    }
    if (listed && WasTerminated(id) &&
        absl::FromUnixMicros(machine->phase_at()) + time_to_disappear / 2 < asked_at_) {
      return absl::StrCat("it still lists ", id, ", which it has terminated");
    }
  }
  return "";
}

void ListingReconciler::OnProtected(const std::vector<std::string>& ids) {
  for (const std::string& id : ids) {
    if (members_.contains(id)) members_[id].scale_in_protected = true;
  }
}

const ListedMachine* ListingReconciler::Find(const std::string& id) const {
  const auto found = members_.find(id);
  return found == members_.end() ? nullptr : &found->second;
}

bool ListingReconciler::IsStray(const ListedMachine& member) const {
  return !member.leaving && state_.FindMachine(member.id) == nullptr && !WasTerminated(member.id);
}

bool ListingReconciler::WasTerminated(const std::string& id) const {
  const auto notes = notes_.find(id);
  return notes != notes_.end() && notes->second.terminated_at;
}

std::vector<std::string> ListingReconciler::Strays() const {
  std::vector<std::string> strays;
  for (const auto& [id, member] : members_) {
    if (IsStray(member)) strays.push_back(id);
  }
  return strays;
}

int32_t ListingReconciler::SizeToAskFor() const {
  int32_t size = 0;
  for (const auto& [id, member] : members_) size += member.leaving || WasTerminated(id) ? 0 : 1;
  // The size also counts unnamed launches, and machines that an incomplete listing has left out.
  for (const auto& [id, machine] : group_.machines) {
    size += Find(id) == nullptr && machine->phase() != Machine::PHASE_TERMINATING ? 1 : 0;
  }
  return std::max(size, size_->min);
}

}  // namespace berth
