#include "cli/commands/demo/workload.h"

#include "absl/strings/substitute.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "base/waiting.h"
#include "berth/v1/container_instance.pb.h"
#include "berth/v1/service.pb.h"
#include "codec/document.h"
#include "server/main/modules.h"
#include "server/rpc/endpoint.h"

namespace berth::cli {
namespace {

using absl::Substitute;

constexpr absl::Duration kJoinTimeout = absl::Minutes(1);

struct Program {
  const char* family;
  int cpu;
  int memory_mib;
  const char* container = "";  // Extra YAML fields for the container.
  const char* task = "";       // Extra YAML fields for the task definition.
};

// "web" is registered twice, so that deployments can alternate between two revisions.
constexpr Program kPrograms[] = {
    {"log-shipper", 128, 256},
    {"node-exporter", 64, 128},
    {"web", 1024, 2048, "portMappings: [{containerPort: 8080}]", "networkMode: awsvpc"},
    {"web", 1024, 2048, "portMappings: [{containerPort: 8080}]", "networkMode: awsvpc"},
    {"api", 2048, 6144, "portMappings: [{containerPort: 9000}]", "networkMode: awsvpc"},
    {"worker", 1024, 5120},
    {"cache", 1024, 36864},
    {"inference", 8192, 32768, "resourceRequirements: [{type: GPU, value: '1'}]"},
    {"report", 512, 1024, "command: [sleep, '25']"},
    {"pretrain", 16384, 65536, "resourceRequirements: [{type: GPU, value: '8'}]"}};

constexpr char kDefinition[] = R"(
family: $0
containerDefinitions:
  - name: $0
    image: registry.example.com/$0
    cpu: $1
    memory: $2
    healthCheck: {command: [CMD, "true"]}
    environment:
      - {name: BERTH_SIM_STOP_SECONDS, value: "15"}
      - {name: BERTH_SIM_OUTPUT, value: "$0 is starting\nconfig loaded from /etc/$0\n$0 is ready\n"}
    $3
$4)";

// The constraint keeps replicas off the GPU machines, which could otherwise never be scaled in.
constexpr char kFrontEnd[] = R"(
    networkConfiguration: {awsvpcConfiguration: {subnets: [subnet-a, subnet-b, subnet-c]}},
    placementConstraints: [{type: memberOf, expression: 'attribute:ecs.instance-type !~ g.*'}])";

struct Service {
  const char* name;  // The name of both the service and its family.
  const char* fields;
  const char* more_fields = "";
};

constexpr Service kServices[] = {
    {"log-shipper", "schedulingStrategy: DAEMON"},
    {"node-exporter",
     "schedulingStrategy: DAEMON, tags: [{key: 'berth:after', value: log-shipper}]"},
    {"inference", "desiredCount: 6"},
    {"cache", R"(desiredCount: 6, placementConstraints: [
        {type: memberOf, expression: 'attribute:ecs.instance-type =~ r6i.*'}])"},
    {"api", "desiredCount: 24", kFrontEnd},
    {"web", "desiredCount: 48, deploymentConfiguration: {maximumPercent: 125}", kFrontEnd},
    {"worker", "desiredCount: 48, placementStrategy: [{type: binpack, field: memory}]"},
    {"web", "cluster: staging, desiredCount: 6", kFrontEnd}};

constexpr std::pair<const char*, const char*> kJobSetup[] = {
    {"CreateCapacityProvider", R"({name: gpu-burst, autoScalingGroupProvider: {
        autoScalingGroupArn: gpu-burst, managedScaling: {status: ENABLED}}})"},
    {"PutClusterCapacityProviders", "{cluster: default, capacityProviders: [gpu-burst]}"},
    {"CreateComputeEnvironment",
     "{computeEnvironmentName: site, type: UNMANAGED, tags: {'berth:cluster': default}}"},
    {"CreateSchedulingPolicy", "{name: teams, fairsharePolicy: {shareDecaySeconds: 300}}"},
    {"CreateJobQueue", R"({jobQueueName: training, priority: 1, schedulingPolicyArn: teams,
        computeEnvironmentOrder: [{order: 1, computeEnvironment: site}]})"},
    {"RegisterJobDefinition",
     R"({jobDefinitionName: finetune, type: container, schedulingPriority: 1,
        containerProperties: {
          image: registry.example.com/finetune, command: [sleep, '45'],
          environment: [{name: BERTH_SIM_OUTPUT, value: "epoch 1 loss 0.91\nepoch 2 loss 0.54\n"}],
          resourceRequirements: [
            {type: VCPU, value: '6'}, {type: MEMORY, value: '24576'}, {type: GPU, value: '1'}]}})"}};

}  // namespace

absl::Status DemoWorkload::Send(absl::string_view method, absl::string_view request,
                                google::protobuf::Message* response) {
  const Method& entry = *AllModules().methods().FindMethod(method);
  const MessagePtr input(entry.request_prototype->New());
  const MessagePtr ignored(google::protobuf::MessageFactory::generated_factory()
                               ->GetPrototype(entry.descriptor->output_type())
                               ->New());
  RETURN_IF_ERROR(ParseDocument(request, *input));
  return connection_.Call(*input, response != nullptr ? *response : *ignored, stop_);
}

absl::StatusOr<std::vector<std::string>> DemoWorkload::Instances(absl::string_view cluster,
                                                                 absl::string_view filter) {
  v1::ListContainerInstancesResponse listed;
  RETURN_IF_ERROR(Send(
      "ListContainerInstances",
      Substitute("{cluster: $0, filter: 'attribute:demo exists $1'}", cluster, filter), &listed));
  const auto& arns = listed.container_instance_arns();
  return std::vector<std::string>(arns.begin(), arns.end());
}

absl::Status DemoWorkload::PrepareClusters() {
  for (const char* cluster : {"default", "staging"}) {
    RETURN_IF_ERROR(Send("CreateCluster", Substitute("clusterName: $0", cluster)));
    ASSIGN_OR_RETURN(const auto former, Instances(cluster, ""));
    for (const std::string& arn : former) {
      RETURN_IF_ERROR(
          Send("DeregisterContainerInstance",
               Substitute("{cluster: $0, containerInstance: '$1', force: true}", cluster, arn)));
    }
  }
  return absl::OkStatus();
}

absl::Status DemoWorkload::AwaitHosts(const std::map<std::string, int>& count_by_cluster) {
  const absl::Time deadline = absl::Now() + kJoinTimeout;
  for (const auto& [cluster, count] : count_by_cluster) {
    while (true) {
      ASSIGN_OR_RETURN(const auto joined, Instances(cluster, ""));
      if (std::ssize(joined) >= count) break;
      if (absl::Now() > deadline || !Sleep(absl::Milliseconds(50), stop_)) {
        return absl::DeadlineExceededError("the simulated hosts did not join");
      }
    }
  }
  return absl::OkStatus();
}

absl::Status DemoWorkload::CreateAll() {
  for (const auto& [family, cpu, memory_mib, container, task] : kPrograms) {
    RETURN_IF_ERROR(Send("RegisterTaskDefinition",
                         Substitute(kDefinition, family, cpu, memory_mib, container, task)));
  }
  for (const auto& [name, fields, more_fields] : kServices) {
    RETURN_IF_ERROR(
        Send("CreateService", Substitute("{serviceName: $0, taskDefinition: '$0:1', $1, $2}", name,
                                         fields, more_fields)));
  }
  for (const auto& [method, request] : kJobSetup) RETURN_IF_ERROR(Send(method, request));
  return absl::OkStatus();
}

absl::StatusOr<std::string> DemoWorkload::Deploy() {
  v1::ListServicesResponse services;
  RETURN_IF_ERROR(Send("ListServices", "{}", &services));
  if (services.service_arns().empty()) RETURN_IF_ERROR(CreateAll());

  v1::ListTasksResponse stuck;
  RETURN_IF_ERROR(Send("ListTasks", "family: pretrain", &stuck));
  if (!stuck.task_arns().empty())
    return stuck.task_arns(0).substr(stuck.task_arns(0).rfind('/') + 1);
  v1::RunTaskResponse started;
  RETURN_IF_ERROR(Send("RunTask", "{taskDefinition: pretrain, wait: {}}", &started));
  if (started.task_ids().empty()) return absl::InternalError("the task pretrain was refused");
  return started.task_ids(0);
}

absl::Status DemoWorkload::SetDrainState(absl::string_view status) {
  return Send("UpdateContainerInstancesState",
              Substitute("{containerInstances: ['$0'], status: $1}", drained_, status));
}

absl::Status DemoWorkload::Step(int64_t second) {
  if (second % 210 == 0) {
    for (const auto& [team, size] : {std::pair("vision", 44), std::pair("speech", 28)}) {
      RETURN_IF_ERROR(Send("SubmitJob", Substitute(R"({jobName: $0-sweep, jobQueue: training,
          jobDefinition: finetune, shareIdentifier: $0, arrayProperties: {size: $1}})",
                                                   team, size)));
    }
  }
  if (second % 100 == 4) {
    RETURN_IF_ERROR(Send("UpdateService", Substitute("{service: web, taskDefinition: 'web:$0'}",
                                                     2 - second / 100 % 2)));
  }
  if (second % 60 == 8) {
    ASSIGN_OR_RETURN(const auto hosts,
                     Instances("default", "and attribute:ecs.instance-type =~ m6i.*"));
    if (hosts.empty()) return absl::OkStatus();
    drained_ = hosts[second / 60 % std::ssize(hosts)];
    RETURN_IF_ERROR(SetDrainState("DRAINING"));
  }
  if (second % 60 == 59 && !drained_.empty()) RETURN_IF_ERROR(SetDrainState("ACTIVE"));
  if (second % 10 != 0) return absl::OkStatus();
  return Send("RunTask", Substitute("{taskDefinition: report, count: $0}", 1 + second / 10 % 4));
}

}  // namespace berth::cli
