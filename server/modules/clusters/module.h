#pragma once

#include "berth/v1/cluster.pb.h"
#include "server/engine/registry.h"

// Clusters, their settings and their summaries.
namespace berth::clusters {

void Register(Registry& registry);

// The metrics call this one too.
BERTH_HANDLER(SummarizeCluster);

}  // namespace berth::clusters
