#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_set.h"
#include "model/jobs/job_transaction.h"
#include "scheduler/agenda.h"
#include "scheduler/placement/placers.h"

namespace berth {

// Runs pieces of jobs as tasks, follows those tasks, and decides what their endings mean: success,
// failure, or another attempt.
class Attempts final : public StateObserver {
 public:
  // An attempt is given up `lost_grace` after one of its instances is declared lost.
  Attempts(Transaction& transaction, Placers& placers, absl::Duration lost_grace)
      : transaction_(transaction),
        jobs_(transaction.state().jobs()),
        placers_(placers),
        lost_grace_(lost_grace) {}

  // Gives nothing up before `agents_back_at`.
  void Start(absl::Time agents_back_at) { agents_back_at_ = agents_back_at; }

  // Starts a RUNNABLE piece. It takes a placement for each task, in the order of the job's parts.
  void Begin(const Job& job, int32_t index, const ComputeEnvironment& environment,
             std::vector<Placement> placements);
  // The same for tasks that their hosts already have, in the order of the job's nodes.
  void Adopt(const Job& job, int32_t index, const ComputeEnvironment& environment,
             std::vector<Placement> placements, const std::vector<TaskId>& ids);

  // Brings a placed piece up to date with its tasks, and with any request to terminate it.
  void Follow(const Job& job, int32_t index);

  // Follows each piece whose tasks have changed. A stopped task leaves the state at the next
  // commit, so this has no budget, and must run before that. Its work is bounded by what changed
  // the tasks.
  void FollowChanges();

  absl::Time next() const { return changed_.empty() ? lost_.next() : absl::InfinitePast(); }
  void GiveUpLost(int32_t& budget);

  void OnTaskChanged(const Task& task, std::optional<TaskStage> before) override;

 private:
  using PieceId = std::pair<JobId, int32_t>;

  void FollowTask(PieceId piece, int32_t node, store::v1::JobAttempt& attempt);
  void Conclude(const Job& job, int32_t index, const store::v1::JobAttempt& attempt);

  Transaction& transaction_;
  const JobState& jobs_;
  Placers& placers_;
  const absl::Duration lost_grace_;
  absl::Time agents_back_at_;
  absl::btree_set<PieceId> changed_;
  Agenda<PieceId> lost_;
};

}  // namespace berth
