#pragma once

#include "berth/v1/container_instance.pb.h"
#include "server/engine/registry.h"

// Container instances: listing and describing them, their attributes, drains and cordons.
namespace berth::instances {

void Register(Registry& registry);

// instances.cc
BERTH_HANDLER(ListContainerInstances);
BERTH_HANDLER(DescribeContainerInstances);
BERTH_HANDLER(DeregisterContainerInstance);
BERTH_HANDLER(ClearGpuFault);

// instance_state.cc
BERTH_HANDLER(UpdateContainerInstancesState);
BERTH_HANDLER(CordonContainerInstances);

// attributes.cc
BERTH_HANDLER(PutAttributes);
BERTH_HANDLER(DeleteAttributes);
BERTH_HANDLER(ListAttributes);

}  // namespace berth::instances
