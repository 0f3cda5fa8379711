#pragma once

#include "absl/status/status.h"
#include "berth/v1/account.pb.h"
#include "berth/v1/capacity_provider.pb.h"
#include "berth/v1/cluster.pb.h"
#include "berth/v1/container_instance.pb.h"
#include "berth/v1/explanation.pb.h"
#include "berth/v1/instance_group.pb.h"
#include "berth/v1/service.pb.h"
#include "berth/v1/service_deployment.pb.h"
#include "berth/v1/task.pb.h"
#include "berth/v1/task_definition.pb.h"
#include "server/rpc/call.h"

// A handler for each unary method of berth.v1.ControlPlane, which documents them. Most fill in
// their response at once. Those that take a Reply answer when the scheduling loop has given its
// verdict.
namespace berth {

#define BERTH_HANDLER(Name) \
  absl::Status Name(Call& call, const v1::Name##Request& request, v1::Name##Response& response)

// clusters.cc
BERTH_HANDLER(CreateCluster);
BERTH_HANDLER(UpdateCluster);
BERTH_HANDLER(UpdateClusterSettings);
BERTH_HANDLER(DeleteCluster);
BERTH_HANDLER(DescribeClusters);
BERTH_HANDLER(ListClusters);
BERTH_HANDLER(SummarizeCluster);
BERTH_HANDLER(PutClusterCapacityProviders);

// capacity_providers.cc
BERTH_HANDLER(CreateCapacityProvider);
BERTH_HANDLER(UpdateCapacityProvider);
BERTH_HANDLER(DeleteCapacityProvider);
BERTH_HANDLER(DescribeCapacityProviders);

// instance_groups.cc
BERTH_HANDLER(ListInstanceGroups);
BERTH_HANDLER(DescribeInstanceGroup);
BERTH_HANDLER(ResetInstanceGroup);

// definitions.cc
BERTH_HANDLER(RegisterTaskDefinition);
BERTH_HANDLER(DescribeTaskDefinition);
BERTH_HANDLER(DeregisterTaskDefinition);
BERTH_HANDLER(DeleteTaskDefinitions);
BERTH_HANDLER(ListTaskDefinitions);
BERTH_HANDLER(ListTaskDefinitionFamilies);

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

// run_task.cc. After an error, `reply` has not been used.
absl::Status RunTask(Call& call, const v1::RunTaskRequest& request, const Reply& reply);
absl::Status StartTask(Call& call, const v1::StartTaskRequest& request, const Reply& reply);

// tasks.cc
BERTH_HANDLER(StopTask);
BERTH_HANDLER(StopTasks);
BERTH_HANDLER(DescribeTasks);
BERTH_HANDLER(ListTasks);

// services.cc
BERTH_HANDLER(CreateService);
BERTH_HANDLER(UpdateService);
BERTH_HANDLER(DeleteService);
BERTH_HANDLER(DescribeServices);
BERTH_HANDLER(ListServices);

// service_deployments.cc
BERTH_HANDLER(ListServiceDeployments);
BERTH_HANDLER(DescribeServiceDeployments);
BERTH_HANDLER(DescribeServiceRevisions);

// task_protection.cc
BERTH_HANDLER(UpdateTaskProtection);
BERTH_HANDLER(GetTaskProtection);

// explain.cc
BERTH_HANDLER(Explain);

// resolve_id.cc
BERTH_HANDLER(ResolveId);

// tags.cc
BERTH_HANDLER(TagResource);
BERTH_HANDLER(UntagResource);
BERTH_HANDLER(ListTagsForResource);

// account.cc
BERTH_HANDLER(PutAccountSetting);
BERTH_HANDLER(PutAccountSettingDefault);
BERTH_HANDLER(DeleteAccountSetting);
BERTH_HANDLER(ListAccountSettings);

#undef BERTH_HANDLER

}  // namespace berth
