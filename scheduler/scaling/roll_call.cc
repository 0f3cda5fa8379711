#include "scheduler/scaling/roll_call.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/text.h"

namespace berth {
namespace {

constexpr int32_t kAbsencesOfTheVanished = 2;
// Forgetting a machine that still exists leaks it, and looking again costs little.
constexpr int32_t kAbsencesOfTheUnterminated = 6;
constexpr absl::Duration kMassLossPatience = absl::Minutes(10);
constexpr absl::Duration kAfterimage = absl::Minutes(10);

// By then a group has tried to grow, so its latest failure is not one from before it was asked to.
constexpr absl::Duration kTimeToAttempt = absl::Seconds(30);

constexpr size_t kMaxFailureBytes = 500;

bool HasOnlyServiceTasks(const Instance& instance, absl::Time now) {
  return !instance.MayHaveUnknownWork() &&
         std::ranges::all_of(instance.tasks, [&](const auto& entry) {
           const Task& task = *entry.second;
           return !task.wanted() || (task.launch->in_service() && task.protected_until <= now);
         });
}

std::vector<const Machine*> MachinesOf(const Group& group) {
  std::vector<const Machine*> machines;
  for (const auto& [id, machine] : group.machines) machines.push_back(machine);
  std::ranges::stable_sort(machines, {}, &Machine::created_at);
  return machines;
}

}  // namespace

void RollCall::Take(const DriverResult& listing, absl::Time asked_at,
                    const absl::flat_hash_set<std::string>& in_call) {
  const bool first = !HasHappened(std::exchange(asked_at_, asked_at));
  size_ = listing.size;
  has_suspects_ = false;
  const absl::btree_map<std::string, Member> earlier = std::exchange(members_, {});
  for (const Member& member : listing.members) members_[member.id] = member;
  absl::erase_if(terminated_,
                 [&](const auto& entry) { return entry.second + kAfterimage < asked_at; });
  Exhume();
  if (size_) {
    KeepBounds();
    for (const auto& [id, member] : members_) {
      if (IsStray(member) && !earlier.contains(id))
        newcomers_[id] = first ? absl::InfinitePast() : asked_at;
    }
    NameLaunches();
    absl::erase_if(newcomers_, [&](const auto& entry) {
      return entry.second + group_.spec->join_timeout / 2 < asked_at;
    });
    if (!listing.launch_failure.empty()) FailLaunches(listing.launch_failure);
  }
  MeetAgents();
  Weigh();
  for (const Machine* machine : MachinesOf(group_)) {
    if (in_call.contains(machine->id())) continue;
    const Member* member = Find(machine->id());
    member != nullptr ? OnPresent(*machine, *member) : OnAbsent(*machine);
  }
  const auto erased = [&](const auto& entry) { return state_.FindMachine(entry.first) == nullptr; };
  absl::erase_if(absences_, erased);
  absl::erase_if(unkillable_, erased);
}

// Only listings said that these had gone, and listings can be short.
void RollCall::Exhume() {
  absl::erase_if(written_off_, [&](const auto& entry) {
    const auto& [id, machine] = entry;
    const Member* member = Find(id);
    if (member == nullptr || !IsStray(*member))
      return absl::FromUnixMicros(machine.phase_at()) + kAfterimage < asked_at_;
    transaction_.AddMachine(machine);
    return true;
  });
}

void RollCall::KeepBounds() {
  store::v1::Group record = group_.record;
  if (record.has_own_max() && record.own_max() == size_->max && record.own_min() == size_->min)
    return;
  record.set_own_min(size_->min);
  record.set_own_max(size_->max);
  transaction_.PutGroup(std::move(record));
}

void RollCall::NameLaunches() {
  if (newcomers_.empty()) return;
  for (const Machine* launch : MachinesOf(group_)) {
    while (launch->phase() == Machine::PHASE_LAUNCHING && !newcomers_.empty()) {
      const auto newcomer = newcomers_.extract(newcomers_.begin());
      const Member* member = Find(newcomer.key());
      if (member == nullptr || !IsStray(*member)) continue;
      // One that may have been there before the launch is used, but is not Berth's to give up on.
      const bool adopted = newcomer.mapped() < absl::FromUnixMicros(launch->launched_at());
      lifecycle_.Identify(*launch, *member, adopted);
      break;
    }
  }
}

void RollCall::FailLaunches(const std::string& reason) {
  for (const Machine* launch : MachinesOf(group_)) {
    if (launch->phase() != Machine::PHASE_LAUNCHING ||
        absl::FromUnixMicros(launch->launched_at()) + kTimeToAttempt > asked_at_) {
      continue;
    }
    lifecycle_.FailLaunch(*launch, Scope::kGroup,
                          "the group could not grow: " + Excerpt(reason, kMaxFailureBytes));
  }
}

// An agent says which machine it is on, and only the listing confirms that this is the group's.
void RollCall::MeetAgents() {
  const auto awaits_agent = [&](const auto& entry) {
    const Machine* machine = state_.FindMachine(entry.first);
    return machine != nullptr ? machine->instance().empty() : IsStray(entry.second);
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
      const Member& member = *Find(instance->host_id);
      const Machine* machine = state_.FindMachine(member.id);
      if (IsStray(member)) {
        lifecycle_.Adopt(*provider, *instance, member.type);
      } else if (machine && machine->instance().empty() && machine->cluster() == cluster.name()) {
        lifecycle_.Join(*machine, *instance);
      }
    }
  }
}

// A broken driver lists nothing. That is also the truth when all of a group's machines have gone,
// but too weak a sign to give up work that cannot simply be started elsewhere.
void RollCall::Weigh() {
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

void RollCall::OnPresent(const Machine& machine, const Member& member) {
  absences_.erase(machine.id());
  has_suspects_ |= terminated_.contains(machine.id());
  if (machine.phase() == Machine::PHASE_LAUNCHING) {
    return lifecycle_.SetPhase(machine, Machine::PHASE_BOOTING);
  }
  if (!member.leaving || machine.phase() == Machine::PHASE_TERMINATING) return;
  const Instance* instance = state_.InstanceOf(machine);
  const Provider* provider = state_.FindProvider(machine.provider());
  if (instance == nullptr) {
    lifecycle_.FailLaunch(
        machine, Scope::kGroup,
        absl::StrCat("the group ended ", machine.id(), " before its agent joined"));
  } else if (provider != nullptr && provider->managed_draining() &&
             !(instance->drain && instance->drain->interrupted)) {
    lifecycle_.Interrupt(machine);
  }
}

void RollCall::OnAbsent(const Machine& machine) {
  const Instance* instance = state_.InstanceOf(machine);
  if (instance != nullptr && instance->connected) {
    absences_.erase(machine.id());
    return;
  }
  if (machine.phase() == Machine::PHASE_TERMINATING) {
    const auto failed = unkillable_.find(machine.id());
    const bool tried = size_ || (failed != unkillable_.end() && failed->second <= asked_at_);
    if (terminated_.contains(machine.id())) return lifecycle_.Bury(machine);
    if (!tried || is_short_) return;
    const bool existed = size_ || !machine.instance().empty();
    if (existed && ++absences_[machine.id()] < kAbsencesOfTheUnterminated) {
      has_suspects_ = true;
      return;
    }
    written_off_[machine.id()] = machine;
    return lifecycle_.Bury(machine);
  }
  // One that is still booting has its join timeout.
  if (machine.phase() < Machine::PHASE_READY || instance == nullptr) return;
  if (members_.empty() && !all_lost_) return;
  if (++absences_[machine.id()] < kAbsencesOfTheVanished) {
    has_suspects_ = true;
  } else if (instance->lost()) {
    lifecycle_.Vanish(machine);
  }
}

void RollCall::OnTerminated(const Machine& machine) {
  members_.erase(machine.id());
  terminated_[machine.id()] = transaction_.now();
  if (size_) {
    --size_->desired;
    return lifecycle_.Bury(machine);
  }
  lifecycle_.EndInstance(machine);
  awaits_listing_ = true;
}

void RollCall::OnNoListing() {
  for (const Machine* machine : MachinesOf(group_)) {
    if (terminated_.contains(machine->id())) lifecycle_.Bury(*machine);
  }
}

std::string RollCall::Doubt(absl::Duration time_to_disappear) const {
  for (const auto& [id, machine] : group_.machines) {
    const Instance* instance = state_.InstanceOf(*machine);
    const bool listed = Find(id) != nullptr;
    if (!listed && instance != nullptr && instance->lost() && HasHappened(asked_at_)) {
      return absl::StrCat("it no longer lists ", id,
                          ", whose agent is lost; if that has gone, use ",
                          "`berth instance deregister --force ", id, "`");
    }
    if (listed && terminated_.contains(id) &&
        absl::FromUnixMicros(machine->phase_at()) + time_to_disappear / 2 < asked_at_) {
      return absl::StrCat("it still lists ", id, ", which it has terminated");
    }
  }
  return "";
}

void RollCall::OnProtected(const std::vector<std::string>& ids) {
  for (const std::string& id : ids) {
    if (members_.contains(id)) members_[id].shielded = true;
  }
}

const Member* RollCall::Find(const std::string& id) const {
  const auto found = members_.find(id);
  return found == members_.end() ? nullptr : &found->second;
}

bool RollCall::IsStray(const Member& member) const {
  return !member.leaving && state_.FindMachine(member.id) == nullptr &&
         !terminated_.contains(member.id);
}

std::vector<std::string> RollCall::Strays() const {
  std::vector<std::string> strays;
  for (const auto& [id, member] : members_) {
    if (IsStray(member)) strays.push_back(id);
  }
  return strays;
}

int32_t RollCall::SizeToAskFor() const {
  int32_t size = 0;
  for (const auto& [id, member] : members_)
    size += member.leaving || terminated_.contains(id) ? 0 : 1;
  // Launches that have no name yet, and machines that a short listing has left out.
  for (const auto& [id, machine] : group_.machines) {
    size += Find(id) == nullptr && machine->phase() != Machine::PHASE_TERMINATING ? 1 : 0;
  }
  return std::max(size, size_->min);
}

}  // namespace berth
