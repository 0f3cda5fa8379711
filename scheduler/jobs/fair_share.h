#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/functional/function_ref.h"
#include "model/job_state.h"

namespace berth {

// Ranks those shares of one queue that have RUNNABLE jobs.
//
// A share's use is what it holds now plus its moving average. A job that starts therefore counts
// against its share at once, and a share that has waited moves up. CPU and GPUs are each measured
// as a fraction of what the queue's clusters have, and the larger fraction counts. The share with
// the least use, multiplied by its weight, goes first.
class FairShare {
 public:
  // Scores `share` again, or every share if the scores are old. Returns the shares whose rank has
  // changed.
  std::vector<std::string> Update(const State& state, const JobQueue& queue,
                                  const std::string& share, absl::Time now,
                                  absl::FunctionRef<bool(const std::string&)> can_run);
  // Makes the next Update score every share.
  void Expire() { scored_at_ = absl::InfinitePast(); }

  // The first share that can run has rank 0, and so has any share before it. The jobs of other
  // queues also have rank 0, so this queue does not fall behind queues of the same priority.
  int64_t RankOf(const std::string& share) const;

 private:
  struct ShareScore {
    int64_t score = 0;
    int64_t rank = 0;
  };

  void Score(const JobQueue& queue, const Share& share, absl::Time now);

  absl::btree_map<std::string, ShareScore> scores_;
  absl::Time scored_at_ = absl::InfinitePast();
  double cpu_per_gpu_milli_ = 0;
};

// Returns the CPU units that the queue's active shares may still take under the policy's
// computeReservation. Returns nothing if there is no reservation, or if an environment states no
// size.
std::optional<int64_t> UnreservedCpu(const JobState& jobs, const JobQueue& queue);

}  // namespace berth
