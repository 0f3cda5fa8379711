#include "server/modules/batch/module.h"

#include "base/status.h"
#include "berth/v1/streams.pb.h"
#include "model/event_kinds.h"
#include "model/table.h"
#include "server/modules/batch/batch_lookup.h"
#include "server/modules/batch/job_outcome_counts.h"
#include "server/modules/batch/job_rules.h"
#include "server/modules/definitions/privileges.h"
#include "server/rpc/refusals.h"

namespace berth::batch {
namespace {

absl::Status CheckUnprivilegedRange(const Call& call, const std::string& field,
                                    const v1::NodeRangeProperty& range) {
  if (!CheckJobContainer("", range).ok()) return absl::OkStatus();
  // The nodes of a multi-node job use their hosts' network, which is Berth's choice and not the
  // caller's.
  const auto task = TaskDefinitionOf("", "job", /*multi_node=*/false, range.container());
  const std::optional<std::string> privilege =
      task.ok() ? definitions::FirstPrivilegeIn(call, *task) : std::nullopt;
  if (!privilege) return absl::OkStatus();
  return LacksPrivilege(*call.caller,
                        WithJobFieldPath(field, absl::InvalidArgumentError(*privilege)).message());
}

absl::Status RegistersUnprivileged(Call& call, const v1::RegisterJobDefinitionRequest& job) {
  if (!CheckBatchBytes("", job).ok()) return absl::OkStatus();
  v1::NodeRangeProperty single;
  *single.mutable_container() = job.container_properties();
  RETURN_IF_ERROR(CheckUnprivilegedRange(call, "containerProperties", single));
  return CheckEach("nodeProperties.nodeRangeProperties",
                   job.node_properties().node_range_properties(),
                   [&](const std::string& path, const v1::NodeRangeProperty& range) {
                     return CheckUnprivilegedRange(call, path + ".container", range);
                   });
}

absl::Status SubmitsUnprivileged(Call& call, const v1::SubmitJobRequest& job) {
  const auto queue = RequireQueue(call, "", job.job_queue());
  if (!queue.ok()) return absl::OkStatus();
  const auto found =
      RequireJobDefinition(call, "", job.job_definition(), Revision::kLatestByDefault, *queue);
  if (!found.ok()) return absl::OkStatus();
  for (const int32_t revision : (*found)->task_revisions()) {
    const v1::TaskDefinition& task =
        *call.state.FindDefinition((*found)->family(), revision)->document;
    RETURN_IF_ERROR(definitions::CheckUnprivilegedJob(call, task, ClustersOf(call, **queue)));
  }
  return absl::OkStatus();
}

absl::Status DeregistersOwn(Call& call, const v1::DeregisterJobDefinitionRequest& request) {
  return CheckMayChangeJobDefinition(call, request.job_definition());
}

absl::Status ShowJobEvent(const Call& call, const std::string& /*cluster*/,
                          absl::string_view record, v1::Event& out) {
  v1::JobStateChange& job = *out.mutable_job();
  RETURN_IF_ERROR(ParseRecord(record, job));
  job.set_job_arn(call.arns.OfBatch(kJobKind, job.job_id()));
  job.set_job_queue(call.arns.OfBatch(kQueueKind, job.job_queue()));
  job.set_job_definition(call.arns.OfBatch(kJobDefinitionKind, job.job_definition()));
  return absl::OkStatus();
}

}  // namespace

void Register(Registry& registry) {
  registry.AddMethod<CreateComputeEnvironment>(rules::kAdministerServer);
  registry.AddMethod<UpdateComputeEnvironment>(rules::kAdministerServer);
  registry.AddMethod<DeleteComputeEnvironment>(rules::kAdministerServer);
  registry.AddMethod<DescribeComputeEnvironments>(rules::kView);
  registry.AddMethod<CreateSchedulingPolicy>(rules::kAdministerServer);
  registry.AddMethod<UpdateSchedulingPolicy>(rules::kAdministerServer);
  registry.AddMethod<ChangeSchedulingPolicy>(rules::kAdministerServer);
  registry.AddMethod<DeleteSchedulingPolicy>(rules::kAdministerServer);
  registry.AddMethod<DescribeSchedulingPolicies>(rules::kView);
  registry.AddMethod<ListSchedulingPolicies>(rules::kView);
  registry.AddMethod<CreateJobQueue>(rules::kAdministerServer);
  registry.AddMethod<UpdateJobQueue>(rules::kAdministerServer);
  registry.AddMethod<DeleteJobQueue>(rules::kAdministerServer);
  registry.AddMethod<DescribeJobQueues>(rules::kView);
  registry.AddMethod<SummarizeJobQueues>(rules::kView);
  registry.AddMethod<RegisterJobDefinition>(
      rules::kDeploy.WithUnprivileged(Checking<RegistersUnprivileged>));
  registry.AddMethod<DeregisterJobDefinition>(rules::kDeploy.WithScope(Checking<DeregistersOwn>));
  registry.AddMethod<SubmitJob>(rules::kDeploy.WithUnprivileged(Checking<SubmitsUnprivileged>));
  registry.AddMethod<CancelJob>(rules::kDeploy);
  registry.AddMethod<TerminateJob>(rules::kDeploy);
  registry.AddMethod<DescribeJobDefinitions>(rules::kView);
  registry.AddMethod<DescribeJobs>(rules::kView);
  registry.AddMethod<ListJobs>(rules::kView);
  registry.AddEventKind({.name = kJobEvent,
                         .detail_type = "Batch Job State Change",
                         .show = ShowJobEvent,
                         .source = "aws.batch"});
  registry.AddComponent<JobOutcomeCounts, Transaction&>();
}

}  // namespace berth::batch
