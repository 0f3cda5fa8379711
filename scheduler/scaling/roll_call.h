#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"

#include "absl/container/flat_hash_set.h"
#include "scheduler/scaling/driver_call.h"
#include "scheduler/scaling/lifecycle.h"

namespace berth {

// The oldest first.
std::vector<const Machine*> MachinesOf(const Group& group,
                                       std::optional<Machine::Phase> phase = std::nullopt);

// A driver's own words, cut to what a record or a log line should hold.
std::string DriverWords(absl::string_view words);

// What a group's driver last listed, set against the records.
//
// A listing may be stale, short or wrong, so it never suffices to end a machine that has an agent.
// Nor does Berth terminate a machine only because it is listed: one that it did not launch becomes
// its own when that machine's agent joins, and is a stray until then. One that Berth has given up
// leaves a grave in the group's record, so it does not become a stray if it is listed again.
class RollCall {
 public:
  // The newest are kept. They are all written whenever the group's record is.
  static constexpr size_t kMaxGraves = 256;

  RollCall(Transaction& transaction, Lifecycle& lifecycle, const Group& group);

  // `in_call` are the machines that the driver is launching or terminating.
  void Take(const DriverResult& listing, absl::Time asked_at,
            const absl::flat_hash_set<std::string>& in_call);

  // An agent on a machine that was given up shows that it still runs. A termination may yet take
  // effect, so its record is put back before it can be given work.
  void OnAgent(const Instance& instance);

  // What other calls have changed since the listing.
  // Where Berth picks the machines, one stays on record until a listing lacks it, or fails.
  void OnTerminated(const Machine& machine);

  void OnNoListing();
  void OnResized(int32_t size) { size_->desired = size; }
  void OnProtected(const std::vector<std::string>& ids);
  // The driver could not terminate it. If the next listing lacks it, it is gone.
  void Suspect(const std::string& id) { notes_[id].unkillable_at = transaction_.now(); }

  absl::Time asked_at() const { return asked_at_; }
  // Whether a machine is missing, and one more listing would settle that.
  bool has_suspects() const { return has_suspects_; }

  // What an operator should know of a machine that listings and records disagree on, if there is
  // one.
  std::string Doubt(absl::Duration time_to_disappear) const;
  const Member* Find(const std::string& id) const;
  std::vector<std::string> Strays() const;

  // For a group that picks its own machines; empty before its first listing.
  const std::optional<GroupSize>& size() const { return size_; }
  int32_t SizeToAskFor() const;
  // Matches its launches with the members that have lately appeared, also by the group's own doing.
  void NameLaunches();
  // Gives up the launches that have no name yet, and were asked for by then.
  void FailLaunches(const std::string& reason, absl::Time launched_by);

 private:
  // What is remembered of one machine from listing to listing. Only its grave is stored.
  struct Notes {
    std::optional<absl::Time> appeared_at;    // If it is a stray that a launch may yet claim.
    std::optional<absl::Time> unkillable_at;  // When a termination last failed.
    std::optional<absl::Time> terminated_at;  // While listings may go on showing it.
    int32_t absences = 0;                     // In a row.
    std::optional<store::v1::Grave> grave;
  };

  bool IsStray(const Member& member) const;
  bool WasTerminated(const std::string& id) const;

  void Forget();
  void Bury(const Machine& machine);
  void SaveGraves();
  void MeetAgents();
  void Weigh();
  void OnPresent(const Machine& machine, const Member& member);
  void OnAbsent(const Machine& machine);
  void Exhume();
  void KeepBounds();

  Transaction& transaction_;
  const State& state_;
  Lifecycle& lifecycle_;
  const Group& group_;
  absl::Time asked_at_;
  absl::btree_map<std::string, Member> members_;
  std::optional<GroupSize> size_;
  absl::btree_map<std::string, Notes> notes_;  // By machine.
  bool graves_changed_ = false;
  bool has_suspects_ = false;

  bool is_short_ = false;  // The listing lacks a machine whose agent is there.
  bool all_lost_ = false;  // An empty listing can be believed.
};

}  // namespace berth
