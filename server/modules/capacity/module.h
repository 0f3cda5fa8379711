#pragma once

#include "berth/v1/capacity_provider.pb.h"
#include "berth/v1/instance_group.pb.h"
#include "server/engine/registry.h"

// Capacity providers and instance groups, and the calls that the scaler makes to their drivers.
namespace berth::capacity {

void Register(Registry& registry);

// capacity_providers.cc
BERTH_HANDLER(CreateCapacityProvider);
BERTH_HANDLER(UpdateCapacityProvider);
BERTH_HANDLER(DeleteCapacityProvider);
BERTH_HANDLER(DescribeCapacityProviders);

// instance_groups.cc
BERTH_HANDLER(ListInstanceGroups);
BERTH_HANDLER(DescribeInstanceGroup);
BERTH_HANDLER(ResetInstanceGroup);

}  // namespace berth::capacity
