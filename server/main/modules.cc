#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/check.h"
#include "berth/agent/v1/agent_link.pb.h"
#include "berth/agent/v1/messages.pb.h"
#include "berth/v1/control_plane.pb.h"
#include "berth/v1/endpoints.pb.h"
#include "server/main/handlers.h"
#include "server/modules/batch/module.h"
#include "server/modules/joining/token_handlers.h"
#include "server/modules/keys/key_handlers.h"
#include "server/modules/overview/overview.h"
#include "server/modules/recovery/recovery_handlers.h"
#include "server/modules/secrets/secret_handlers.h"
#include "server/rpc/access_rules.h"
#include "server/rpc/endpoint.h"
#include "server/rpc/stream.h"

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
absl::Status RunHandler(absl::Status (*handler)(Call&, const Request&, Response&), Call& call,
                        const Message& request, const Reply& reply) {
  auto response = std::make_unique<Response>();
  absl::Status status = handler(call, static_cast<const Request&>(request), *response);
  if (status.ok()) reply(std::move(response));
  return status;
}

template <typename Request>
absl::Status RunHandler(absl::Status (*handler)(Call&, const Request&, const Reply&), Call& call,
                        const Message& request, const Reply& reply) {
  return handler(call, static_cast<const Request&>(request), reply);
}

template <typename Request, typename Output>
Request RequestOf(absl::Status (*handler)(Call&, const Request&, Output));

// Without a rule, a method is refused to every key.
template <auto kHandler>
Method Entry(AccessRule rule = {}) {
  using Request = decltype(RequestOf(kHandler));
  const MethodDescriptor* descriptor = MethodOf<Request>();
  return {descriptor, &Request::default_instance(),
          !descriptor->options().GetExtension(v1::grpc_only) &&
              !descriptor->options().GetExtension(v1::batch),
          [](Call& call, const Message& request, Reply reply) {
            if (absl::Status status = RunHandler(kHandler, call, request, reply); !status.ok()) {
              reply(std::move(status));
            }
          },
          rule};
}

std::vector<Method> ClusterMethods() {
  return {
      Entry<CreateCluster>(rules::kAdministerServer),
      Entry<UpdateCluster>(rules::kAdministerCluster),
      Entry<UpdateClusterSettings>(rules::kAdministerCluster),
      Entry<DeleteCluster>(rules::kAdministerCluster),
      Entry<DescribeClusters>(rules::kView),
      Entry<ListClusters>(rules::kView),
      Entry<SummarizeCluster>(rules::kView),
      Entry<SurveyCluster>(rules::kView),
      Entry<MapFleet>(rules::kView),
      Entry<PutClusterCapacityProviders>(rules::kAdministerServer),
      Entry<CreateCapacityProvider>(rules::kAdministerServer),
      Entry<UpdateCapacityProvider>(rules::kAdministerServer),
      Entry<DeleteCapacityProvider>(rules::kAdministerServer),
      Entry<DescribeCapacityProviders>(rules::kViewProviders),
      Entry<ListInstanceGroups>(rules::kViewServer),
      Entry<DescribeInstanceGroup>(rules::kViewServer),
      Entry<ResetInstanceGroup>(rules::kAdministerServer),
      Entry<RegisterTaskDefinition>(rules::kDefine),
      Entry<DescribeTaskDefinition>(rules::kView),
      Entry<DeregisterTaskDefinition>(rules::kUndefine),
      Entry<DeleteTaskDefinitions>(rules::kUndefine),
      Entry<ListTaskDefinitions>(rules::kView),
      Entry<ListTaskDefinitionFamilies>(rules::kView),
      Entry<ListContainerInstances>(rules::kView),
      Entry<DescribeContainerInstances>(rules::kView),
      Entry<DeregisterContainerInstance>(rules::kAdministerCluster),
      Entry<UpdateContainerInstancesState>(rules::kAdministerCluster),
      Entry<CordonContainerInstances>(rules::kAdministerCluster),
      Entry<ClearGpuFault>(rules::kAdministerCluster),
      Entry<StopUnknownTasks>(rules::kAdministerCluster),
      Entry<ConfirmBackup>(rules::kAdministerServer),
      Entry<DescribeStore>(rules::kViewServer),
      Entry<ResumeScheduling>(rules::kAdministerServer),
      Entry<PutAttributes>(rules::kAdministerCluster),
      Entry<DeleteAttributes>(rules::kAdministerCluster),
      Entry<ListAttributes>(rules::kView),
      Entry<RunTask>(rules::kLaunch),
      Entry<StartTask>(rules::kLaunch),
      Entry<StopTask>(rules::kDeploy),
      Entry<StopTasks>(rules::kDeploy),
      Entry<DescribeTasks>(rules::kView),
      Entry<ListTasks>(rules::kView),
      Entry<CreateService>(rules::kLaunch),
      Entry<UpdateService>(rules::kLaunch),
      Entry<DeleteService>(rules::kDeploy),
      Entry<DescribeServices>(rules::kView),
      Entry<ListServices>(rules::kView),
      Entry<ListServiceDeployments>(rules::kView),
      Entry<DescribeServiceDeployments>(rules::kView),
      Entry<DescribeServiceRevisions>(rules::kView),
      Entry<UpdateTaskProtection>(rules::kDeploy),
      Entry<GetTaskProtection>(rules::kView),
      Entry<Explain>(rules::kView),
      Entry<ResolveId>(rules::kView),
      Entry<TagResource>(rules::kTag),
      Entry<UntagResource>(rules::kTag),
      Entry<ListTagsForResource>(rules::kViewTags),
      Entry<PutAccountSetting>(rules::kAdministerServer),
      Entry<PutAccountSettingDefault>(rules::kAdministerServer),
      Entry<DeleteAccountSetting>(rules::kAdministerServer),
      Entry<ListAccountSettings>(rules::kView),
      Entry<CreateAccessKey>(rules::kMakeKey),
      Entry<ListAccessKeys>(rules::kInspectServer),
      Entry<RevokeAccessKey>(rules::kAdministerServer),
      Entry<PutSecret>(rules::kKeepSecret),
      Entry<ListSecrets>(rules::kView),
      Entry<DeleteSecret>(rules::kKeepSecret),
      Entry<CreateJoinToken>(rules::kAdministerCluster),
      Entry<ListJoinTokens>(rules::kInspectCluster),
      Entry<RevokeJoinToken>(rules::kAdministerCluster),
  };
}

std::vector<Method> JobMethods() {
  return {
      Entry<CreateComputeEnvironment>(rules::kAdministerServer),
      Entry<UpdateComputeEnvironment>(rules::kAdministerServer),
      Entry<DeleteComputeEnvironment>(rules::kAdministerServer),
      Entry<DescribeComputeEnvironments>(rules::kView),
      Entry<CreateSchedulingPolicy>(rules::kAdministerServer),
      Entry<UpdateSchedulingPolicy>(rules::kAdministerServer),
      Entry<DeleteSchedulingPolicy>(rules::kAdministerServer),
      Entry<DescribeSchedulingPolicies>(rules::kView),
      Entry<ListSchedulingPolicies>(rules::kView),
      Entry<CreateJobQueue>(rules::kAdministerServer),
      Entry<UpdateJobQueue>(rules::kAdministerServer),
      Entry<DeleteJobQueue>(rules::kAdministerServer),
      Entry<DescribeJobQueues>(rules::kView),
      Entry<SummarizeJobQueues>(rules::kView),
      Entry<RegisterJobDefinition>(rules::kDefine),
      Entry<DeregisterJobDefinition>(rules::kUndefine),
      Entry<DescribeJobDefinitions>(rules::kView),
      Entry<SubmitJob>(rules::kLaunch),
      Entry<DescribeJobs>(rules::kView),
      Entry<ListJobs>(rules::kView),
      Entry<CancelJob>(rules::kDeploy),
      Entry<TerminateJob>(rules::kDeploy),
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
       &agent::v1::AgentMessage::default_instance(), rules::kBeHost},
      {StreamKind::kWatchEvents, MethodOf<v1::WatchEventsRequest>(),
       &v1::WatchEventsRequest::default_instance(), rules::kWatch},
      {StreamKind::kWatchEndpoints, MethodOf<v1::WatchEndpointsRequest>(),
       &v1::WatchEndpointsRequest::default_instance(), rules::kWatch},
      {StreamKind::kStreamBackup, MethodOf<v1::StreamBackupRequest>(),
       &v1::StreamBackupRequest::default_instance(), rules::kAdministerServer},
      {StreamKind::kStreamLogs, MethodOf<v1::StreamLogsRequest>(),
       &v1::StreamLogsRequest::default_instance(), rules::kWatch},
      {StreamKind::kExec, MethodOf<v1::ExecRequest>(), &v1::ExecRequest::default_instance(),
       rules::kExec},
  };
  return methods;
}

}  // namespace berth
