#include "server/modules/instances/module.h"

namespace berth::instances {

void Register(Registry& registry) {
  registry.AddMethod<ListContainerInstances>(rules::kView);
  registry.AddMethod<DescribeContainerInstances>(rules::kView);
  registry.AddMethod<ListAttributes>(rules::kView);
  registry.AddMethod<DeregisterContainerInstance>(rules::kAdministerCluster);
  registry.AddMethod<ClearGpuFault>(rules::kAdministerCluster);
  registry.AddMethod<UpdateContainerInstancesState>(rules::kAdministerCluster);
  registry.AddMethod<CordonContainerInstances>(rules::kAdministerCluster);
  registry.AddMethod<PutAttributes>(rules::kAdministerCluster);
  registry.AddMethod<DeleteAttributes>(rules::kAdministerCluster);
}

}  // namespace berth::instances
