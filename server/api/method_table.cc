#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/check.h"
#include "berth/agent/v1/agent_link.pb.h"
#include "berth/agent/v1/messages.pb.h"
#include "berth/v1/control_plane.pb.h"
#include "berth/v1/endpoints.pb.h"
#include "server/api/batch/batch_handlers.h"
#include "server/api/endpoint.h"
#include "server/api/handlers.h"
#include "server/api/overview.h"
#include "server/api/stream.h"

namespace berth {
namespace {

using google::protobuf::Message;
using google::protobuf::MethodDescriptor;

// The linker keeps a file of descriptors only if something refers to it, and these have no
// messages.
const MethodDescriptor* Describe(const google::protobuf::internal::DescriptorTable& file,
                                 const std::string& method) {
  const MethodDescriptor* descriptor = google::protobuf::DescriptorPool::generated_pool()
                                           ->FindFileByName(file.filename)
                                           ->service(0)
                                           ->FindMethodByName(method);
  BERTH_CHECK(descriptor != nullptr);
  return descriptor;
}

// The method XRequest belongs to is X, in the service of its own file or else in ControlPlane.
template <typename Request>
const MethodDescriptor* MethodOf() {
  const std::string& name = Request::descriptor()->name();
  const bool of_overview = Request::descriptor()->file()->service_count() > 0;
  return Describe(of_overview ? descriptor_table_berth_2fv1_2foverview_2eproto
                              : descriptor_table_berth_2fv1_2fcontrol_5fplane_2eproto,
                  name.substr(0, name.rfind("Request")));
}

template <typename Request, typename Response>
absl::Status Run(absl::Status (*handler)(Call&, const Request&, Response&), Call& call,
                 const Message& request, const Reply& reply) {
  auto response = std::make_unique<Response>();
  absl::Status status = handler(call, static_cast<const Request&>(request), *response);
  if (status.ok()) reply(std::move(response));
  return status;
}

template <typename Request>
absl::Status Run(absl::Status (*handler)(Call&, const Request&, const Reply&), Call& call,
                 const Message& request, const Reply& reply) {
  return handler(call, static_cast<const Request&>(request), reply);
}

template <typename Request, typename Output>
Request RequestOf(absl::Status (*handler)(Call&, const Request&, Output));

template <auto kHandler>
Method Entry(AccessRule rule = {}) {
  using Request = decltype(RequestOf(kHandler));
  const MethodDescriptor* descriptor = MethodOf<Request>();
  return {descriptor, &Request::default_instance(),
          !descriptor->options().GetExtension(v1::grpc_only) &&
              !descriptor->options().GetExtension(v1::batch),
          [](Call& call, const Message& request, Reply reply) {
            if (absl::Status status = Run(kHandler, call, request, reply); !status.ok()) {
              reply(std::move(status));
            }
          },
          rule};
}

std::vector<Method> ClusterMethods() {
  return {
      Entry<CreateCluster>(),
      Entry<UpdateCluster>(),
      Entry<UpdateClusterSettings>(),
      Entry<DeleteCluster>(),
      Entry<DescribeClusters>(),
      Entry<ListClusters>(),
      Entry<SummarizeCluster>(),
      Entry<SurveyCluster>(),
      Entry<MapFleet>(),
      Entry<PutClusterCapacityProviders>(),
      Entry<CreateCapacityProvider>(),
      Entry<UpdateCapacityProvider>(),
      Entry<DeleteCapacityProvider>(),
      Entry<DescribeCapacityProviders>(),
      Entry<ListInstanceGroups>(),
      Entry<DescribeInstanceGroup>(),
      Entry<ResetInstanceGroup>(),
      Entry<RegisterTaskDefinition>(),
      Entry<DescribeTaskDefinition>(),
      Entry<DeregisterTaskDefinition>(),
      Entry<DeleteTaskDefinitions>(),
      Entry<ListTaskDefinitions>(),
      Entry<ListTaskDefinitionFamilies>(),
      Entry<ListContainerInstances>(),
      Entry<DescribeContainerInstances>(),
      Entry<DeregisterContainerInstance>(),
      Entry<UpdateContainerInstancesState>(),
      Entry<CordonContainerInstances>(),
      Entry<ClearGpuFault>(),
      Entry<PutAttributes>(),
      Entry<DeleteAttributes>(),
      Entry<ListAttributes>(),
      Entry<RunTask>(),
      Entry<StartTask>(),
      Entry<StopTask>(),
      Entry<StopTasks>(),
      Entry<DescribeTasks>(),
      Entry<ListTasks>(),
      Entry<CreateService>(),
      Entry<UpdateService>(),
      Entry<DeleteService>(),
      Entry<DescribeServices>(),
      Entry<ListServices>(),
      Entry<ListServiceDeployments>(),
      Entry<DescribeServiceDeployments>(),
      Entry<DescribeServiceRevisions>(),
      Entry<UpdateTaskProtection>(),
      Entry<GetTaskProtection>(),
      Entry<Explain>(),
      Entry<ResolveId>(),
      Entry<TagResource>(),
      Entry<UntagResource>(),
      Entry<ListTagsForResource>(),
      Entry<PutAccountSetting>(),
      Entry<PutAccountSettingDefault>(),
      Entry<DeleteAccountSetting>(),
      Entry<ListAccountSettings>(),
  };
}

std::vector<Method> JobMethods() {
  return {
      Entry<CreateComputeEnvironment>(),
      Entry<UpdateComputeEnvironment>(),
      Entry<DeleteComputeEnvironment>(),
      Entry<DescribeComputeEnvironments>(),
      Entry<CreateSchedulingPolicy>(),
      Entry<UpdateSchedulingPolicy>(),
      Entry<DeleteSchedulingPolicy>(),
      Entry<DescribeSchedulingPolicies>(),
      Entry<ListSchedulingPolicies>(),
      Entry<CreateJobQueue>(),
      Entry<UpdateJobQueue>(),
      Entry<DeleteJobQueue>(),
      Entry<DescribeJobQueues>(),
      Entry<SummarizeJobQueues>(),
      Entry<RegisterJobDefinition>(),
      Entry<DeregisterJobDefinition>(),
      Entry<DescribeJobDefinitions>(),
      Entry<SubmitJob>(),
      Entry<DescribeJobs>(),
      Entry<ListJobs>(),
      Entry<CancelJob>(),
      Entry<TerminateJob>(),
  };
}

}  // namespace

std::span<const Method> Methods() {
  static const auto& methods = *[] {
    auto* all = new std::vector<Method>(ClusterMethods());
    for (const Method& method : JobMethods()) all->push_back(method);
    return all;
  }();
  return methods;
}

const Method* FindMethod(absl::string_view name) {
  static const auto& by_name = *[] {
    auto* map = new absl::flat_hash_map<std::string, const Method*>;
    for (const Method& method : Methods()) map->emplace(method.descriptor->name(), &method);
    return map;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

std::span<const StreamMethod> StreamMethods() {
  static const auto& methods = *new std::vector<StreamMethod>{
      {StreamKind::kAgentLink,
       Describe(descriptor_table_berth_2fagent_2fv1_2fagent_5flink_2eproto, "Connect"),
       &agent::v1::AgentMessage::default_instance()},
      {StreamKind::kWatchEvents, MethodOf<v1::WatchEventsRequest>(),
       &v1::WatchEventsRequest::default_instance()},
      {StreamKind::kWatchEndpoints, MethodOf<v1::WatchEndpointsRequest>(),
       &v1::WatchEndpointsRequest::default_instance()},
      {StreamKind::kStreamLogs, MethodOf<v1::StreamLogsRequest>(),
       &v1::StreamLogsRequest::default_instance()},
      {StreamKind::kExec, MethodOf<v1::ExecRequest>(), &v1::ExecRequest::default_instance()},
  };
  return methods;
}

}  // namespace berth
