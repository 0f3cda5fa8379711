#include "model/job_share.h"

#include <algorithm>
#include <cmath>

namespace berth {

void JobLoad::Count(const JobNeeds& needs, JobStatus status, int64_t change) {
  if (HasEnded(status)) return;
  unfinished += change;
  elements[status] += change;
  if (!IsPlaced(status)) return;
  resources.Add(needs.resources, change);
}

store::v1::Share Share::RecordAt(absl::Time now, const v1::FairsharePolicy& policy) const {
  const absl::Duration elapsed =
      std::max(now - absl::FromUnixMicros(record.at()), absl::ZeroDuration());
  const double forgotten = 1 - std::exp(-absl::FDivDuration(elapsed, DecayOf(policy)));
  store::v1::Share later = record;
  later.set_cpu(std::lerp(record.cpu(), static_cast<double>(load.resources.cpu()), forgotten));
  later.set_gpu_milli(
      std::lerp(record.gpu_milli(), static_cast<double>(load.resources.gpu_milli()), forgotten));
  later.set_at(absl::ToUnixMicros(now));
  return later;
}

absl::Duration DecayOf(const v1::FairsharePolicy& policy) {
  constexpr int32_t kDefaultSeconds = 600;
  return absl::Seconds(policy.share_decay_seconds() > 0 ? policy.share_decay_seconds()
                                                        : kDefaultSeconds);
}

double WeightOf(const v1::FairsharePolicy& policy, absl::string_view identifier) {
  for (const v1::ShareAttributes& share : policy.share_distribution()) {
    if (!MatchesPattern(share.share_identifier(), identifier)) continue;
    return share.has_weight_factor() ? share.weight_factor() : 1;
  }
  return 1;
}

}  // namespace berth
