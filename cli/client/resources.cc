#include "cli/client/resources.h"

#include "absl/strings/str_split.h"
#include "base/text.h"
#include "berth/v1/capacity_provider.pb.h"
#include "berth/v1/task_definition.pb.h"
#include "cli/client/batch_resources.h"

namespace berth::cli {
namespace {

constexpr size_t kServicesPerDescribe = 100;

template <typename Detail>
absl::StatusOr<std::string> ArnIn(const absl::StatusOr<Detail>& detail,
                                  const std::string& (Detail::*arn)() const) {
  if (!detail.ok()) return detail.status();
  return ((*detail).*arn)();
}

absl::StatusOr<std::string> ResolveProvider(ApiClient& client, const std::string& name) {
  v1::DescribeCapacityProvidersRequest request;
  request.add_capacity_providers(name);
  // This bypasses ApiClient::Call, which would limit the search to the current cluster.
  v1::DescribeCapacityProvidersResponse response;
  RETURN_IF_ERROR(client.connection().Call(request, response));
  if (response.failures().empty()) return response.capacity_providers(0).capacity_provider_arn();
  return absl::NotFoundError("there is no provider " + Quote(name) + "; see `berth provider list`");
}

}  // namespace

Parameter InstanceOperand() {
  return {
      .name = "INSTANCE", .help = "A host's name, the start of an id, or an ARN", .required = true};
}

absl::StatusOr<std::string> ResolveResource(ApiClient& client, const std::string& resource) {
  client.AdoptClusterOf(resource);
  if (resource.starts_with("arn:")) return resource;
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(resource, absl::MaxSplits('/', 1));
  const auto& [kind, name] = parts;
  if (kind == "task") return client.ResolveTask(name);
  if (kind == "service") return ResolveService(client, name);
  if (kind == "instance") return client.ResolveInstance(name);
  if (kind == "definition") {
    v1::DescribeTaskDefinitionRequest request;
    request.set_task_definition(name);
    ASSIGN_OR_RETURN(const auto response, client.Call<v1::DescribeTaskDefinitionResponse>(request));
    return response.task_definition().task_definition_arn();
  }
  if (kind == "cluster" && !name.empty()) {
    ASSIGN_OR_RETURN(const v1::Cluster cluster, DescribeCluster(client, name));
    return cluster.cluster_arn();
  }
  if (kind == "provider") return ResolveProvider(client, name);
  if (kind == "job") return ResolveJob(client, name);
  if (kind == "queue")
    return ArnIn(DescribeQueue(client, name), &v1::JobQueueDetail::job_queue_arn);
  if (kind == "policy")
    return ArnIn(DescribePolicy(client, name), &v1::SchedulingPolicyDetail::arn);
  if (kind == "environment") {
    return ArnIn(DescribeEnvironment(client, name),
                 &v1::ComputeEnvironmentDetail::compute_environment_arn);
  }
  if (kind == "job-definition") {
    return ArnIn(DescribeJobDefinition(client, name), &v1::JobDefinition::job_definition_arn);
  }
  return absl::InvalidArgumentError(absl::StrCat(Quote(resource), " is not ", kResourceForms));
}

absl::StatusOr<v1::Cluster> DescribeCluster(ApiClient& client, const std::string& name) {
  v1::DescribeClustersRequest request;
  request.add_clusters(name);
  request.add_include("TAGS");
  ASSIGN_OR_RETURN(const auto response, client.Call<v1::DescribeClustersResponse>(request));
  if (!response.clusters().empty()) return response.clusters(0);
  return absl::NotFoundError("there is no cluster " + Quote(name) + "; see `berth cluster list`");
}

absl::StatusOr<v1::DescribeServicesResponse> DescribeServices(ApiClient& client,
                                                              std::span<const std::string> names) {
  for (const std::string& name : names) client.AdoptClusterOf(name);
  v1::DescribeServicesRequest request;
  request.add_include("TAGS");
  return client.CallForAll<v1::DescribeServicesResponse>(
      request, &v1::DescribeServicesRequest::mutable_services, names, {}, kServicesPerDescribe);
}

absl::StatusOr<std::string> ResolveService(ApiClient& client, const std::string& name) {
  ASSIGN_OR_RETURN(const auto response, DescribeServices(client, {&name, 1}));
  if (!response.services().empty()) return response.services(0).service_arn();
  return absl::NotFoundError("there is no service " + Quote(name) + "; see `berth service list`");
}

}  // namespace berth::cli
