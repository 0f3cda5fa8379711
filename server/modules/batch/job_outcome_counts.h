#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

#include "model/transaction.h"
#include "server/engine/component.h"

namespace berth::batch {

// Counts the jobs that have ended in each queue since the engine started. An array counts as its
// children.
class JobOutcomeCounts final : public Component {
 public:
  struct Counts {
    int64_t succeeded = 0;
    int64_t failed = 0;
    // Batch calls these FAILED too, but a user stopped them, or a job that they depend on failed.
    int64_t cancelled = 0;
  };

  explicit JobOutcomeCounts(Transaction& transaction);

  // Returns the counts of the first `most` queues by name, even those in which no job has ended.
  std::map<std::string, Counts> OfFirstQueues(size_t most) const;

 private:
  void OnStatus(const Job& job, int32_t index, JobStatus before);

  const State& state_;
  std::map<std::string, Counts> by_queue_;
};

}  // namespace berth::batch
