#include "server/modules/batch/batch_lookup.h"
#include "server/modules/batch/module.h"
#include "server/rpc/errors.h"

namespace berth::batch {
namespace {

using absl::StrCat;

constexpr int kMaxEnvironments = 3;
constexpr int kMaxLimits = 10;
constexpr int32_t kMaxPriority = 1'000'000;
constexpr int32_t kMaxLimitSeconds = 86'400;

absl::Status NormalizeEnvironments(const Call& call, v1::JobQueueDetail& document) {
  auto& entries = *document.mutable_compute_environment_order();
  RETURN_IF_ERROR(CheckCount("computeEnvironmentOrder", entries.size(), 1, kMaxEnvironments));
  absl::btree_set<std::string> clusters;
  for (v1::ComputeEnvironmentOrder& entry : entries) {
    const std::string field =
        StrCat("computeEnvironmentOrder[", clusters.size(), "].computeEnvironment");
    ASSIGN_OR_RETURN(const ComputeEnvironment* environment,
                     RequireEnvironment(call, field, entry.compute_environment()));
    const std::string& name = environment->document().compute_environment_name();
    if (environment->deleting())
      return InvalidParameter(field, name, " is being deleted; use another");
    if (!clusters.insert(environment->cluster()).second) {
      return InvalidParameter(field, name, " has cluster ", environment->cluster(),
                              ", as an earlier entry does; keep one");
    }
    entry.set_compute_environment(name);
  }
  return absl::OkStatus();
}

absl::Status CheckLimits(const v1::JobQueueDetail& document) {
  const auto& limits = document.job_state_time_limit_actions();
  RETURN_IF_ERROR(CheckCount("jobStateTimeLimitActions", limits.size(), 0, kMaxLimits));
  for (int index = 0; index < limits.size(); ++index) {
    const std::string field = StrCat("jobStateTimeLimitActions[", index, "]");
    const v1::JobStateTimeLimitAction& limit = limits[index];
    if (limit.reason().empty() || limit.state().empty() || limit.action().empty()) {
      return InvalidParameter(field, "needs a reason, the state RUNNABLE and the action CANCEL");
    }
    RETURN_IF_ERROR(CheckLength(field + ".reason", limit.reason(), 256));
    RETURN_IF_ERROR(
        CheckRange(field + ".maxTimeSeconds", limit.max_time_seconds(), 1, kMaxLimitSeconds));
  }
  return absl::OkStatus();
}

template <typename Response>
absl::Status CheckAndStore(Call& call, store::v1::JobQueue record, Response& response) {
  v1::JobQueueDetail& document = *record.mutable_document();
  RETURN_IF_ERROR(CheckRange("priority", document.priority(), 0, kMaxPriority));
  RETURN_IF_ERROR(NormalizeEnvironments(call, document));
  RETURN_IF_ERROR(CheckLimits(document));
  if (!document.scheduling_policy_arn().empty()) {
    ASSIGN_OR_RETURN(const SchedulingPolicy* policy,
                     RequirePolicy(call, "schedulingPolicyArn", document.scheduling_policy_arn()));
    document.set_scheduling_policy_arn(policy->document().name());
  }
  response.set_job_queue_name(document.job_queue_name());
  response.set_job_queue_arn(call.arns.OfBatch(kQueueKind, document.job_queue_name()));
  call.transaction.jobs().PutQueue(std::move(record));
  return absl::OkStatus();
}

void ShowQueue(const Call& call, const JobQueue& queue, v1::JobQueueDetail& out) {
  out = queue.document();
  out.set_job_queue_arn(call.arns.OfBatch(kQueueKind, queue.name()));
  if (queue.policy != nullptr) {
    out.set_scheduling_policy_arn(call.arns.OfBatch(kPolicyKind, out.scheduling_policy_arn()));
  }
  for (v1::ComputeEnvironmentOrder& entry : *out.mutable_compute_environment_order()) {
    entry.set_compute_environment(call.arns.OfBatch(kEnvironmentKind, entry.compute_environment()));
  }
  out.set_status(queue.record.deleting() ? "DELETING" : "VALID");
  out.set_status_reason(queue.record.deleting() ? "Its jobs are being terminated"
                                                : "JobQueue Healthy");
}

void ShowShare(const JobQueue& queue, const Share& share, absl::Time now, v1::ShareUsage& out) {
  const JobLoad& load = share.load;
  out.set_share_identifier(share.record.identifier());
  out.set_weight_factor(queue.policy ? WeightOf(*queue.policy, out.share_identifier()) : 1);
  out.set_runnable(load.elements[JobStatus::kRunnable]);
  out.set_running(load.elements[JobStatus::kStarting] + load.elements[JobStatus::kRunning]);
  out.set_vcpus(static_cast<double>(load.resources.cpu()) / kCpuUnitsPerVcpu);
  out.set_gpus(static_cast<double>(load.resources.gpu_milli()) / kWholeGpu);
  if (queue.policy == nullptr) return;
  const store::v1::Share recent = share.RecordAt(now, *queue.policy);
  out.set_recent_vcpus(recent.cpu() / kCpuUnitsPerVcpu);
  out.set_recent_gpus(recent.gpu_milli() / kWholeGpu);
}

void Summarize(const JobQueue& queue, absl::Time now, v1::JobQueueSummary& out) {
  out.set_job_queue_name(queue.name());
  out.set_state(queue.document().state());
  out.set_priority(queue.document().priority());
  for (const v1::ComputeEnvironmentOrder* entry : queue.EnvironmentsInOrder()) {
    out.add_compute_environments(entry->compute_environment());
  }
  out.set_pending(queue.load.elements[JobStatus::kPending]);
  out.set_runnable(queue.load.elements[JobStatus::kRunnable]);
  out.set_starting(queue.load.elements[JobStatus::kStarting]);
  out.set_running(queue.load.elements[JobStatus::kRunning]);
  if (!queue.runnable.empty()) {
    out.set_oldest_runnable_seconds(absl::ToDoubleSeconds(now - queue.runnable.begin()->first));
  }
  for (const auto& [identifier, share] : queue.shares) {
    if (share.load.unfinished > 0) ShowShare(queue, share, now, *out.add_shares());
  }
}

}  // namespace

absl::Status CreateJobQueue(Call& call, const v1::CreateJobQueueRequest& request,
                            v1::CreateJobQueueResponse& response) {
  const JobState& jobs = call.state.jobs();
  const std::string& name = request.job_queue_name();
  RETURN_IF_ERROR(
      CheckNewName("jobQueueName", name, jobs.FindQueue(name) != nullptr, jobs.queues().size()));
  RETURN_IF_ERROR(CheckBatchTags("tags", request.tags()));
  store::v1::JobQueue record;
  record.set_created_at(absl::ToUnixMicros(call.now()));
  v1::JobQueueDetail& document = *record.mutable_document();
  document.set_job_queue_name(name);
  document.set_state(request.state().empty() ? "ENABLED" : request.state());
  document.set_scheduling_policy_arn(request.scheduling_policy_arn());
  document.set_priority(request.priority());
  document.set_job_queue_type(request.job_queue_type().empty() ? "ECS" : request.job_queue_type());
  *document.mutable_compute_environment_order() = request.compute_environment_order();
  *document.mutable_job_state_time_limit_actions() = request.job_state_time_limit_actions();
  *document.mutable_tags() = request.tags();
  return CheckAndStore(call, std::move(record), response);
}

absl::Status UpdateJobQueue(Call& call, const v1::UpdateJobQueueRequest& request,
                            v1::UpdateJobQueueResponse& response) {
  ASSIGN_OR_RETURN(const JobQueue* queue, RequireQueue(call, "jobQueue", request.job_queue()));
  if (queue->record.deleting())
    return InvalidParameter("jobQueue", queue->name(), " is being deleted");
  store::v1::JobQueue record = queue->record;
  v1::JobQueueDetail& document = *record.mutable_document();
  if (!request.scheduling_policy_arn().empty()) {
    if (queue->policy == nullptr) {
      return InvalidParameter("schedulingPolicyArn", "queue ", queue->name(),
                              " was created without ",
                              "a policy, so its jobs have no shares; create a new queue");
    }
    document.set_scheduling_policy_arn(request.scheduling_policy_arn());
  }
  if (!request.state().empty()) document.set_state(request.state());
  if (request.has_priority()) document.set_priority(request.priority());
  if (!request.compute_environment_order().empty()) {
    *document.mutable_compute_environment_order() = request.compute_environment_order();
  }
  if (!request.job_state_time_limit_actions().empty() ||
      std::ranges::count(request.emptied_lists(), "jobStateTimeLimitActions") > 0) {
    *document.mutable_job_state_time_limit_actions() = request.job_state_time_limit_actions();
  }
  return CheckAndStore(call, std::move(record), response);
}

absl::Status DeleteJobQueue(Call& call, const v1::DeleteJobQueueRequest& request,
                            v1::DeleteJobQueueResponse& /*response*/) {
  ASSIGN_OR_RETURN(const JobQueue* queue, RequireQueue(call, "jobQueue", request.job_queue()));
  if (queue->document().state() != "DISABLED") {
    return absl::FailedPreconditionError(
        StrCat("jobQueue: ", queue->name(), " is ENABLED; disable it first"));
  }
  store::v1::JobQueue record = queue->record;
  record.set_deleting(true);
  call.transaction.jobs().PutQueue(std::move(record));
  return absl::OkStatus();
}

absl::Status DescribeJobQueues(Call& call, const v1::DescribeJobQueuesRequest& request,
                               v1::DescribeJobQueuesResponse& response) {
  const auto show = [&](const JobQueue& queue) {
    ShowQueue(call, queue, *response.add_job_queues());
  };
  ASSIGN_OR_RETURN(*response.mutable_next_token(),
                   ShowPageOfRecords(call, kQueueKind, call.state.jobs().queues(),
                                     request.job_queues(), request, show));
  return absl::OkStatus();
}

absl::Status SummarizeJobQueues(Call& call, const v1::SummarizeJobQueuesRequest& request,
                                v1::SummarizeJobQueuesResponse& response) {
  if (!request.job_queue().empty()) {
    ASSIGN_OR_RETURN(const JobQueue* queue, RequireQueue(call, "jobQueue", request.job_queue()));
    Summarize(*queue, call.now(), *response.add_job_queues());
    return absl::OkStatus();
  }
  for (const auto& [name, queue] : call.state.jobs().queues()) {
    if (CallerCanSee(call, queue)) Summarize(queue, call.now(), *response.add_job_queues());
  }
  return absl::OkStatus();
}

}  // namespace berth::batch
