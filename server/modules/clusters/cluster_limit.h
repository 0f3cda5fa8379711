#pragma once

#include "base/text.h"
#include "model/state.h"
#include "server/rpc/errors.h"

namespace berth::clusters {

// Checks the limit on clusters. A cluster's record is never erased, so deleted names count too.
inline absl::Status CheckRoomForCluster(const State& state, absl::string_view field,
                                        absl::string_view name) {
  constexpr size_t kMaxClusters = 100'000;
  if (state.clusters().size() < kMaxClusters || state.FindCluster(name) != nullptr)
    return absl::OkStatus();
  return InvalidParameter(field, WithCommas(kMaxClusters),
                          " names have been used, which is the limit; reuse a deleted one");
}

}  // namespace berth::clusters
