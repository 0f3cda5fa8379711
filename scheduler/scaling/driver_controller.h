#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "scheduler/scaling/driver_call.h"
#include "scheduler/scaling/listing_reconciler.h"
#include "scheduler/scaling/machine_lifecycle.h"
#include "scheduler/scaling/status.h"

namespace berth {

// Makes the driver calls that one group's machine records ask for, and applies the results to those
// records. Nothing here is stored. After a restart, the machines' phases say which calls are still
// due, and a listing says which took effect.
class DriverController {
 public:
  // This many calls of each verb may be in flight. A group that picks its own machines has only one
  // call at a time, since a termination changes its size.
  static constexpr int32_t kMaxCalls = 32;

  using Send = std::function<void(DriverCall)>;

  DriverController(Transaction& transaction, MachineLifecycle& lifecycle, const Group& group,
                   Send send)
      : transaction_(transaction),
        state_(transaction.state()),
        lifecycle_(lifecycle),
        group_(group),
        send_(std::move(send)),
        listing_(transaction, lifecycle, group) {}

  // Makes the calls that are due. Returns when the next is due if nothing else changes.
  absl::Time MakeDueCalls();
  void OnResult(const DriverCall& call, absl::Time asked_at, const DriverResult& result);

  // Lists the group soon, because an agent has joined that may be on one of its machines.
  void OnUnknownAgent();
  void OnAgent(const Instance& instance) { listing_.OnAgent(instance); }

  GroupStatus status() const;
  const ListingReconciler& listing() const { return listing_; }

 private:
  // What is retried: a verb, and the machine if the call is a termination.
  using Subject = std::pair<DriverCall::Verb, std::string>;

  struct Retry {
    int32_t failures = 0;
    absl::Time at = absl::InfinitePast();
  };

  void ListWithin(absl::Duration time) { list_within_ = std::min(list_within_, time); }
  absl::Time NextListing() const;
  void Launch(const Machine& machine);
  void MakeMachineCalls(absl::Time& next);
  void MakeSizeCalls(absl::Time& next);
  bool IsDue(const Subject& subject, absl::Time& next) const;
  void StartCall(DriverCall call, const Machine* machine = nullptr);
  void OnLaunched(const Machine& machine, const absl::Status& status);
  void OnTerminated(const Machine& machine, const absl::Status& status);
  void OnResized(const DriverCall& call, const absl::Status& status);
  void BeginLaunches();

  void NoteOutcome(const Subject& subject, const absl::Status& status);

  Transaction& transaction_;
  const State& state_;
  MachineLifecycle& lifecycle_;
  const Group& group_;
  const Send send_;
  ListingReconciler listing_;
  // This counts the calls in flight, by verb.
  std::array<int32_t, DriverCall::kProtect + 1> calls_{};
  absl::flat_hash_set<std::string> in_call_;  // These machines have a call in flight.
  absl::flat_hash_map<Subject, Retry> retries_;
  absl::flat_hash_map<DriverCall::Verb, std::string> failures_;  // The last message of each.
  absl::Time last_asked_to_list_ = absl::InfinitePast();
  // If a listing is urgent, it is due this long after the last one was asked for.
  absl::Duration list_within_ = absl::InfiniteDuration();
};

}  // namespace berth
