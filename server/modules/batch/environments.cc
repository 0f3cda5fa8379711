#include "base/text.h"
#include "scheduler/jobs/job_controller.h"
#include "scheduler/scheduler.h"
#include "server/modules/batch/managed_groups.h"
#include "server/modules/batch/module.h"
#include "server/modules/clusters/cluster_limit.h"
#include "server/modules/networking/group_lookup.h"
#include "server/rpc/errors.h"

namespace berth::batch {
namespace {

template <typename Resources>
absl::Status CheckEnforceable(const Call& call, const Resources& resources) {
  for (const std::string& id : resources.security_group_ids()) {
    const std::string field = "computeResources.securityGroupIds";
    ASSIGN_OR_RETURN(const SecurityGroup* group, networking::RequireGroup(call, field, id));
    if (group->id() != id)
      return InvalidParameter(field, Quote(id), " is a name; give its id, ", group->id());
  }
  if (resources.bid_percentage() == 0 || resources.bid_percentage() == 100) return absl::OkStatus();
  return InvalidParameter("computeResources.bidPercentage", resources.bid_percentage(),
                          " would not limit any price; leave it out, and set the price where the "
                          "machines are launched");
}

using absl::StrCat;

constexpr absl::string_view kClusterTag = "berth:cluster";
constexpr int32_t kMaxVcpus = 100'000'000;

// Checks an environment, and returns the capacity providers that it should have.
absl::StatusOr<std::vector<Provider>> CheckEnvironment(
    const Call& call, const v1::ComputeEnvironmentDetail& document) {
  RETURN_IF_ERROR(CheckBatchBytes("computeEnvironment", document));
  RETURN_IF_ERROR(CheckRange("unmanagedvCpus", document.unmanagedv_cpus(), 0, kMaxVcpus));
  if (document.type() == "UNMANAGED") {
    RETURN_IF_ERROR(CheckBatchTags("tags", document.tags(), {kClusterTag}));
    if (!document.has_compute_resources()) return std::vector<Provider>();
    return InvalidParameter("computeResources", "is only for a MANAGED environment; leave it out, ",
                            "and add agents or a capacity provider to the environment's cluster");
  }
  if (document.type().empty())
    return InvalidParameter("type", "is required; use MANAGED or UNMANAGED");
  RETURN_IF_ERROR(CheckBatchTags("tags", document.tags(), {kGroupTag}));
  const v1::ComputeResource& resources = document.compute_resources();
  if (!resources.has_maxv_cpus()) {
    return InvalidParameter("computeResources.maxvCpus", "is required for a MANAGED environment");
  }
  RETURN_IF_ERROR(CheckRange("computeResources.maxvCpus", resources.maxv_cpus(), 1, kMaxVcpus));
  RETURN_IF_ERROR(
      CheckRange("computeResources.minvCpus", resources.minv_cpus(), 0, resources.maxv_cpus()));
  RETURN_IF_ERROR(CheckBatchTags("computeResources.tags", resources.tags(), {kGroupTag}));
  return ChooseGroups(call.state, document);
}

absl::Status ProvideCluster(Call& call, ComputeEnvironment& record) {
  const v1::ComputeEnvironmentDetail& document = record.document();
  if (const absl::string_view named = TagValue(document.tags(), kClusterTag); !named.empty()) {
    ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, named));
    const ComputeEnvironment* other = call.state.jobs().EnvironmentOf(cluster->name());
    if (other != nullptr && other->document().has_compute_resources()) {
      return InvalidParameter(
          "tags[berth:cluster]", "cluster ", cluster->name(),
          " belongs to a MANAGED environment; put that environment in the queue instead");
    }
    record.set_cluster(cluster->name());
    return absl::OkStatus();
  }
  store::v1::Cluster cluster;
  cluster.set_name(
      UnusedName("batch-" + document.compute_environment_name(), [&](const std::string& name) {
        return call.state.FindCluster(name) != nullptr &&
               call.state.FindCluster(name)->record.active();
      }));
  RETURN_IF_ERROR(
      clusters::CheckRoomForCluster(call.state, "computeEnvironmentName", cluster.name()));
  cluster.set_active(true);
  record.set_cluster(cluster.name());
  record.set_owns_cluster(true);
  call.transaction.PutCluster(std::move(cluster));
  return absl::OkStatus();
}

template <typename Response>
absl::Status StoreEnvironment(Call& call, ComputeEnvironment record,
                              std::vector<Provider> providers, Response& response) {
  const std::string& name = record.document().compute_environment_name();
  response.set_compute_environment_name(name);
  response.set_compute_environment_arn(call.arns.OfBatch(kEnvironmentKind, name));
  if (record.document().has_compute_resources())
    UseGroups(call.transaction, record, std::move(providers));
  call.transaction.jobs().PutEnvironment(std::move(record));
  return absl::OkStatus();
}

// Copies the fields that `changes` sets. Unlike a protobuf merge, this replaces lists.
void ReplaceFields(const v1::ComputeResource& changes, v1::ComputeResource& resources) {
  std::vector<const google::protobuf::FieldDescriptor*> given;
  v1::ComputeResource::GetReflection()->ListFields(changes, &given);
  for (const auto* field : given)
    v1::ComputeResource::GetReflection()->ClearField(&resources, field);
  resources.MergeFrom(changes);
  resources.clear_update_to_latest_image_version();
}

void ShowEnvironment(const Call& call, const ComputeEnvironment& environment,
                     v1::ComputeEnvironmentDetail& out) {
  out = environment.document();
  out.set_compute_environment_arn(
      call.arns.OfBatch(kEnvironmentKind, out.compute_environment_name()));
  out.set_ecs_cluster_arn(call.arns.OfCluster(environment.cluster()));
  out.set_container_orchestration_type("ECS");
  out.set_status("VALID");
  out.set_status_reason("ComputeEnvironment Healthy");
  if (environment.deleting()) {
    out.set_status("DELETING");
    out.set_status_reason("Its machines are terminated once they are idle");
  }
  if (!out.has_compute_resources()) return;
  v1::ComputeResource& resources = *out.mutable_compute_resources();
  resources.set_minv_cpus(resources.minv_cpus());
  if (!resources.has_desiredv_cpus()) {
    const int64_t cpu = call.state.FindCluster(environment.cluster())->totals.registered.cpu();
    resources.set_desiredv_cpus(static_cast<int32_t>(cpu / kCpuUnitsPerVcpu));
  }
  for (std::string& group : GroupsOf(call.state, environment))
    out.add_instance_groups(std::move(group));
  if (!out.instance_groups().empty() || environment.deleting()) return;
  out.set_status("INVALID");
  out.set_status_reason(
      "The server's config no longer has its instance groups; restore them, or update it to choose "
      "again");
}

}  // namespace

absl::Status CreateComputeEnvironment(Call& call,
                                      const v1::CreateComputeEnvironmentRequest& request,
                                      v1::CreateComputeEnvironmentResponse& response) {
  const JobState& jobs = call.state.jobs();
  const std::string& name = request.compute_environment_name();
  RETURN_IF_ERROR(CheckNewName("computeEnvironmentName", name,
                               jobs.FindEnvironment(name) != nullptr, jobs.environments().size()));
  ComputeEnvironment record;
  v1::ComputeEnvironmentDetail& document = *record.mutable_document();
  document.set_compute_environment_name(name);
  document.set_type(request.type());
  document.set_state(request.state().empty() ? "ENABLED" : request.state());
  if (request.has_unmanagedv_cpus()) document.set_unmanagedv_cpus(request.unmanagedv_cpus());
  RETURN_IF_ERROR(CheckEnforceable(call, request.compute_resources()));
  if (request.has_compute_resources())
    *document.mutable_compute_resources() = request.compute_resources();
  document.set_service_role(request.service_role());
  document.set_context(request.context());
  *document.mutable_tags() = request.tags();
  ASSIGN_OR_RETURN(std::vector<Provider> providers, CheckEnvironment(call, document));
  RETURN_IF_ERROR(ProvideCluster(call, record));
  document.set_uuid(JobRef{call.scheduler.jobs().NewId()}.ToString());
  return StoreEnvironment(call, std::move(record), std::move(providers), response);
}

absl::Status UpdateComputeEnvironment(Call& call,
                                      const v1::UpdateComputeEnvironmentRequest& request,
                                      v1::UpdateComputeEnvironmentResponse& response) {
  ASSIGN_OR_RETURN(const ComputeEnvironment* environment,
                   RequireEnvironment(call, "computeEnvironment", request.compute_environment()));
  if (environment->deleting()) {
    return InvalidParameter("computeEnvironment", Quote(request.compute_environment()),
                            " is being deleted");
  }
  ComputeEnvironment record = *environment;
  v1::ComputeEnvironmentDetail& document = *record.mutable_document();
  if (!request.state().empty()) document.set_state(request.state());
  if (request.has_unmanagedv_cpus()) document.set_unmanagedv_cpus(request.unmanagedv_cpus());
  if (!request.service_role().empty()) document.set_service_role(request.service_role());
  if (!request.context().empty()) document.set_context(request.context());
  if (request.has_update_policy()) *document.mutable_update_policy() = request.update_policy();
  RETURN_IF_ERROR(CheckEnforceable(call, request.compute_resources()));
  if (request.compute_resources().ByteSizeLong() > 0) {
    ReplaceFields(request.compute_resources(), *document.mutable_compute_resources());
  }
  absl::StatusOr<std::vector<Provider>> providers = CheckEnvironment(call, document);
  // An environment whose groups have left the config can still be disabled, and then deleted.
  if (!providers.ok() && request.state() == "DISABLED" && !request.has_compute_resources() &&
      !CheckEnvironment(call, environment->document()).ok()) {
    record = *environment;
    record.mutable_document()->set_state("DISABLED");
    providers.emplace();
  }
  RETURN_IF_ERROR(providers.status());
  return StoreEnvironment(call, std::move(record), *std::move(providers), response);
}

absl::Status DeleteComputeEnvironment(Call& call,
                                      const v1::DeleteComputeEnvironmentRequest& request,
                                      v1::DeleteComputeEnvironmentResponse& /*response*/) {
  ASSIGN_OR_RETURN(const ComputeEnvironment* environment,
                   RequireEnvironment(call, "computeEnvironment", request.compute_environment()));
  const std::string& name = environment->document().compute_environment_name();
  if (environment->document().state() != "DISABLED") {
    return absl::FailedPreconditionError(
        StrCat("computeEnvironment: ", name, " is ENABLED; disable it first"));
  }
  for (const auto& [queue_name, queue] : call.state.jobs().queues()) {
    if (std::ranges::count(queue.document().compute_environment_order(), name,
                           &v1::ComputeEnvironmentOrder::compute_environment) > 0) {
      return absl::FailedPreconditionError(StrCat("computeEnvironment: ", name, " is in job queue ",
                                                  queue_name,
                                                  "; remove it from there, or delete that queue"));
    }
  }
  ComputeEnvironment record = *environment;
  record.set_deleting(true);
  if (record.document().has_compute_resources()) UseGroups(call.transaction, record, {});
  call.transaction.jobs().PutEnvironment(std::move(record));
  return absl::OkStatus();
}

absl::Status DescribeComputeEnvironments(Call& call,
                                         const v1::DescribeComputeEnvironmentsRequest& request,
                                         v1::DescribeComputeEnvironmentsResponse& response) {
  const auto show = [&](const ComputeEnvironment& environment) {
    ShowEnvironment(call, environment, *response.add_compute_environments());
  };
  ASSIGN_OR_RETURN(*response.mutable_next_token(),
                   ShowPageOfRecords(call, kEnvironmentKind, call.state.jobs().environments(),
                                     request.compute_environments(), request, show));
  return absl::OkStatus();
}

}  // namespace berth::batch
