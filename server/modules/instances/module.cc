#include "server/modules/instances/module.h"

#include "base/status.h"
#include "berth/v1/streams.pb.h"
#include "model/encoding.h"
#include "model/event_kinds.h"
#include "server/modules/instances/instance_view.h"

namespace berth::instances {
namespace {

absl::Status ShowInstanceEvent(const Call& call, const std::string& /*cluster*/,
                               absl::string_view record, v1::Event& out) {
  ASSIGN_OR_RETURN(const Instance instance, DecodeInstance(record));
  ShowInstanceRecord(call.arns, instance, *out.mutable_container_instance());
  return absl::OkStatus();
}

}  // namespace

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
  registry.AddEventKind({kInstanceEvent, "ECS Container Instance State Change", ShowInstanceEvent,
                         /*by_default=*/true});
}

}  // namespace berth::instances
