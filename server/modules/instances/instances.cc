#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "scheduler/placement/query/instance_subject.h"
#include "scheduler/scheduler.h"
#include "scheduler/status/status_reporter.h"
#include "server/lookup/lookup.h"
#include "server/modules/instances/instance_view.h"
#include "server/modules/instances/module.h"
#include "server/rpc/errors.h"
#include "server/rpc/field_rules.h"
#include "server/rpc/page.h"

namespace berth::instances {

absl::Status ListContainerInstances(Call& call, const v1::ListContainerInstancesRequest& request,
                                    v1::ListContainerInstancesResponse& response) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, request.cluster()));
  ASSIGN_OR_RETURN(Page page, Page::For("instances", request));
  std::optional<Query> filter;
  if (!request.filter().empty()) {
    absl::StatusOr<Query> query = Query::Parse(request.filter());
    if (!query.ok()) {
      return InvalidParameter("filter", "in ", Quote(request.filter()), ", ",
                              query.status().message());
    }
    filter = *std::move(query);
  }
  const auto& instances = cluster->instances;
  for (auto it = instances.upper_bound(ReadBigEndian(page.after())); it != instances.end(); ++it) {
    const Instance& instance = *it->second;
    const bool matches = PassesFilter(request.status(), StatusOf(instance)) &&
                         (!filter || filter->Matches(InstanceSubject(instance, instance.usage)));
    if (!page.Admit(BigEndian(it->first), matches)) break;
    if (matches) {
      response.add_container_instance_arns(call.arns.OfInstance(cluster->name(), instance.id));
    }
  }
  response.set_next_token(page.NextToken());
  return absl::OkStatus();
}

absl::Status DescribeContainerInstances(Call& call,
                                        const v1::DescribeContainerInstancesRequest& request,
                                        v1::DescribeContainerInstancesResponse& response) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, request.cluster()));
  RETURN_IF_ERROR(
      CheckCount("containerInstances", request.container_instances_size(), 1, kMaxNamesPerCall));
  for (const std::string& reference : request.container_instances()) {
    const Instance* instance = FindInstance(call, *cluster, reference);
    std::optional<Instance> former;
    if (instance == nullptr) {
      ASSIGN_OR_RETURN(former, FindFormerInstance(call, *cluster, reference));
      if (!former) {
        SetMissing(call, *cluster, "container-instance", reference, *response.add_failures());
        continue;
      }
      instance = &*former;
    }
    v1::ContainerInstance& out = *response.add_container_instances();
    ShowInstance(call.arns, *instance, out);
    if (instance->active && instance->drain && !instance->drain->completed()) {
      const std::string blockers = StatusReporter(call.state, call.scheduler.service_tracker(),
                                                  call.scheduler.placers(), call.now())
                                       .DrainBlockers(*instance);
      if (!blockers.empty()) absl::StrAppend(out.mutable_status_reason(), " ", blockers);
    }
    if (Includes(request, "TAGS")) *out.mutable_tags() = instance->tags;
    if (Includes(request, "CONTAINER_INSTANCE_HEALTH")) {
      ShowInstanceHealth(*instance, *out.mutable_health_status());
    }
  }
  return absl::OkStatus();
}

absl::Status DeregisterContainerInstance(Call& call,
                                         const v1::DeregisterContainerInstanceRequest& request,
                                         v1::DeregisterContainerInstanceResponse& response) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, request.cluster()));
  ASSIGN_OR_RETURN(const Instance* instance, RequireInstance(call, *cluster, "containerInstance",
                                                             request.container_instance()));
  const auto work =
      std::ssize(instance->unknown_tasks) +
      std::count_if(instance->tasks.begin(), instance->tasks.end(), [&](const auto& entry) {
        // Daemons that outlast a drain run until the instance is removed.
        return !entry.second->task_template->daemon() || !instance->drain ||
               !instance->drain->completed();
      });
  if (instance->unaccounted && !request.force()) {
    return EcsError(
        absl::StatusCode::kFailedPrecondition, "InvalidParameterException",
        absl::StrCat(
            "containerInstance: ", instance->host_id, " has not reported its running tasks ",
            "since the restore; wait for its agent, or use force to deregister it anyway"));
  }
  if (instance->has_unstored_output && !request.force()) {
    return EcsError(
        absl::StatusCode::kFailedPrecondition, "InvalidParameterException",
        absl::StrCat("containerInstance: ", instance->host_id, " has output that the log store ",
                     "has yet to take; wait for that, or use force to lose it"));
  }
  if (work > 0 && !request.force()) {
    return EcsError(
        absl::StatusCode::kFailedPrecondition, "InvalidParameterException",
        absl::StrCat("containerInstance: ", instance->host_id, " still has ", Counted(work, "task"),
                     "; drain it first, or use force to stop them"));
  }
  call.transaction.AbandonInstance(*instance,
                                   {StopCause::kInstanceDeregistered, instance->host_id});
  ShowInstance(call.arns, *instance, *response.mutable_container_instance());
  return absl::OkStatus();
}

absl::Status ClearGpuFault(Call& call, const v1::ClearGpuFaultRequest& request,
                           v1::ClearGpuFaultResponse& response) {
  ASSIGN_OR_RETURN(const Cluster* cluster, RequireCluster(call, request.cluster()));
  ASSIGN_OR_RETURN(const Instance* instance, RequireInstance(call, *cluster, "containerInstance",
                                                             request.container_instance()));
  if (instance->FindGpu(request.gpu_id()) == nullptr) {
    const std::string ids = absl::StrJoin(
        instance->gpus, ", ", [](std::string* out, const Gpu& gpu) { out->append(gpu.id); });
    return absl::NotFoundError(absl::StrCat("gpuId: ", instance->host_id, " has no GPU ",
                                            Quote(request.gpu_id()), "; it has ",
                                            ids.empty() ? "none" : ids));
  }
  call.transaction.UpdateInstance(*instance, [&](Instance& changed) {
    const auto gpu = std::ranges::find(changed.gpus, request.gpu_id(), &Gpu::id);
    gpu->fault.clear();
    // A GPU that has been removed from the host is forgotten.
    if (gpu->missing && changed.usage.GpuMilli(gpu->id) == 0) changed.gpus.erase(gpu);
  });
  ShowInstance(call.arns, *instance, *response.mutable_container_instance());
  return absl::OkStatus();
}

}  // namespace berth::instances
