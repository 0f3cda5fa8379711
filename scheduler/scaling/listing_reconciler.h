#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"

#include "absl/container/flat_hash_set.h"
#include "scheduler/scaling/driver_call.h"
#include "scheduler/scaling/machine_lifecycle.h"

namespace berth {

using MachineTombstone = store::v1::MachineTombstone;

// Returns the group's machines, the oldest first.
std::vector<const Machine*> MachinesOf(const Group& group,
                                       std::optional<Machine::Phase> phase = std::nullopt);

// Cuts a driver's message to a length that suits a record or a log line.
std::string DriverMessage(absl::string_view words);

// Compares what a group's driver last listed with the machine records, and corrects the records.
//
// A listing may be stale, incomplete or wrong, so it is never enough to end a machine whose agent
// is connected. Nor does Berth terminate a machine only because it is listed. A machine that Berth
// did not launch is a stray until its agent joins, and is then adopted. A machine that Berth has
// given up leaves a tombstone in the group's record, so that it does not become a stray if it is
// listed again.
class ListingReconciler {
 public:
  // Only this many tombstones are kept, since all are written whenever the group's record is.
  static constexpr size_t kMaxTombstones = 256;

  ListingReconciler(Transaction& transaction, MachineLifecycle& lifecycle, const Group& group);

  // `in_call` are the machines that the driver is launching or terminating.
  void Apply(const DriverResult& listing, absl::Time asked_at,
             const absl::flat_hash_set<std::string>& in_call);

  // Called when an agent joins. If its machine has a tombstone, the machine still runs, but a
  // termination may yet take effect. So its record is put back before it can be given work.
  void OnAgent(const Instance& instance);

  // The next functions record what other driver calls have changed since the listing. Where Berth
  // picks the machines, a terminated one stays on record until a listing lacks it or fails.
  void OnTerminated(const Machine& machine);

  void OnNoListing();
  void OnResized(int32_t size) { size_->desired = size; }
  void OnProtected(const std::vector<std::string>& ids);
  // Notes that the driver could not terminate the machine. If later listings lack it, it is gone.
  void OnTerminateFailed(const std::string& id) {
    notes_[id].terminate_failed_at = transaction_.now();
  }

  absl::Time asked_at() const { return asked_at_; }
  // Returns whether a machine is missing, and another listing would help to decide its fate.
  bool has_missing() const { return has_missing_; }

  // Describes for an operator a machine on which the listing and the records disagree, if there is
  // one.
  std::string DescribeDiscrepancy(absl::Duration time_to_disappear) const;
  const ListedMachine* Find(const std::string& id) const;
  std::vector<std::string> Strays() const;

  // The size is known only for a group that picks its own machines, after its first listing.
  const std::optional<GroupSize>& size() const { return size_; }
  int32_t SizeToAskFor() const;
  // Matches such a group's launches with the machines that have lately appeared, even those that
  // the group added by itself.
  void NameLaunches();
  // Fails the launches that have no machine yet and were asked for by `launched_by`.
  void FailLaunches(const std::string& reason, absl::Time launched_by);

 private:
  // What is remembered of one machine from listing to listing. Only its tombstone is stored.
  struct Notes {
    std::optional<absl::Time> appeared_at;  // This is set for a stray that a launch may yet claim.
    std::optional<absl::Time> terminate_failed_at;  // This is when a termination last failed.
    std::optional<absl::Time> terminated_at;  // This is set while stale listings may still show it.
    int32_t absences = 0;                     // This many listings in a row have lacked it.
    std::optional<MachineTombstone> tombstone;
  };

  bool IsStray(const ListedMachine& member) const;
  bool WasTerminated(const std::string& id) const;

  void ExpireNotes();
  void AddTombstone(const Machine& machine);
  void SaveTombstones();
  void MatchAgents();
  void AssessListing();
  void OnPresent(const Machine& machine, const ListedMachine& member);
  void OnAbsent(const Machine& machine);
  void RestoreRelisted();
  void SaveBounds();

  Transaction& transaction_;
  const State& state_;
  MachineLifecycle& lifecycle_;
  const Group& group_;
  absl::Time asked_at_;
  absl::btree_map<std::string, ListedMachine> members_;
  std::optional<GroupSize> size_;
  absl::btree_map<std::string, Notes> notes_;  // By machine.
  bool tombstones_changed_ = false;
  bool has_missing_ = false;

  bool is_short_ = false;  // The listing lacks a machine whose agent is connected.
  bool all_lost_ = false;  // An empty listing can be believed.
};

}  // namespace berth
