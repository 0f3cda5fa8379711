#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/transaction.h"
#include "scheduler/placement/diagnosis.h"
#include "scheduler/placement/placer.h"
#include "scheduler/placement/wait_list.h"

namespace berth {

// Waiting tasks that have one verdict and cause.
struct WaitingGroup {
  absl::string_view verdict;
  absl::string_view cause;
  int32_t tasks = 0;
  const Task* oldest = nullptr;
};

// How many tasks of a shape would fit at once, and why the next would not.
struct Rehearsal {
  int32_t fitting = 0;
  std::optional<Diagnosis> rest;
};

// Adds to a diagnosis what scaling will do about work with `ahead` pieces of its shape before it.
using Amendment = std::function<void(const Launch&, const Shape&, int32_t ahead, Diagnosis&)>;

// Placement in one cluster: its index, its waiting tasks, and the reasons why they wait.
class ClusterScheduler {
 public:
  ClusterScheduler(const Cluster& cluster, const Subnets& subnets, const Amendment& amend);

  void OnInstanceChanged(const Instance& instance);
  // `joined_cohort` is as Placer's `change`, and `freed` as WaitList's.
  void OnTasksChanged(const Instance& instance, const Task& task, int32_t joined_cohort, bool freed,
                      absl::Time now);
  void OnOutlookChanged();
  WaitList& waiting() { return waiting_; }

  // Places waiting tasks and bids in their turn, taking one from `budget` for each. Returns whether
  // it got to the end, so that all who still wait are known not to fit.
  bool ServeWaiting(Transaction& transaction, Random& random, int32_t& budget);
  // The time as of which a wait is explained. A clock that steps back gives a bid no more time to
  // backfill in than it was judged to have.
  absl::Time JudgedAt(absl::Time now) const { return std::max(now, served_at_); }

  // The best place for a task with this turn. `ends_by` is as in Holds.
  std::optional<Placement> Place(const std::shared_ptr<const Shape>& shape, Turn turn,
                                 Random& random, absl::Time ends_by = absl::InfiniteFuture());

  // As in Placer.
  void Recall(const std::shared_ptr<const Shape>& shape) { placer_.Recall(shape); }

  // Where a bid's tasks could go now, and where if no instance had tasks. Each scans the fleet.
  Seating SeatNow(const Bid& bid, absl::Time now) const;
  Seating SeatIfEmpty(const Bid& bid) const;

  Site SiteAt(const Instance& instance, Turn turn,
              absl::Time ends_by = absl::InfiniteFuture()) const;

  // Why a task with this turn does not fit on the instances that there are. It scans the fleet.
  Diagnosis Explain(const Shape& shape, Turn turn) const;

  // The same for one more task of a bid's part, beside those that are seated.
  Diagnosis Explain(const Bid& bid, size_t part, const Seating& seated, absl::Time now) const;

  // The same for the first task of a waiting task's queue. An earlier answer is used again if the
  // fleet has not changed since, or if it is younger than `max_age`.
  const Diagnosis& ExplainQueue(const Task& task, absl::Time now, absl::Duration max_age);

  Rehearsal Rehearse(const Launch& launch, const Shape& shape, int32_t count) const;

  // Ordered by verdict and cause. It works out a bounded number of answers afresh, the stalest
  // first.
  std::vector<WaitingGroup> SummarizeWaiting(absl::Time now);

 private:
  bool ServeFirst(WaitList::Queue& queue, Transaction& transaction, Random& random);
  const Diagnosis& Refresh(WaitList::Queue& queue, absl::Time now);
  bool IsCurrent(const WaitList::Queue& queue, absl::Time now) const;

  const Cluster& cluster_;
  const Subnets& subnets_;
  const Amendment& amend_;
  Placer placer_;
  WaitList waiting_;
  uint64_t changes_ = 0;
  absl::Time served_at_;
};

}  // namespace berth
