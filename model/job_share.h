#pragma once

#include "absl/time/time.h"
#include "model/job.h"

namespace berth {

// Counts the unfinished elements of a queue or a share, and the resources of those that are placed.
struct JobLoad {
  void Count(const JobNeeds& needs, JobStatus status, int64_t change);

  int64_t unfinished = 0;
  ByStatus<int64_t> elements;
  ResourceTotals resources;
};

// The jobs of a queue that have one share identifier.
struct Share {
  // Returns the record with its moving averages brought up to `now`. The load must not have changed
  // since the time in the record.
  store::v1::Share RecordAt(absl::Time now, const v1::FairsharePolicy& policy) const;

  store::v1::Share record;
  JobLoad load;
};

// How long past use is remembered: a moving average forgets all but 1/e of it in this time.
absl::Duration DecayOf(const v1::FairsharePolicy& policy);

// Returns the share's weightFactor. A share with half the weight gets twice the resources.
double WeightOf(const v1::FairsharePolicy& policy, absl::string_view identifier);

}  // namespace berth
