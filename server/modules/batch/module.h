#pragma once

#include "absl/status/status.h"
#include "berth/v1/compute_environment.pb.h"
#include "berth/v1/explanation.pb.h"
#include "berth/v1/job.pb.h"
#include "berth/v1/job_queue.pb.h"
#include "server/modules/tags/tagged_resource.h"
#include "server/rpc/call.h"

// The handlers of Batch's methods, as in server/main/handlers.h.
namespace berth {

#define BERTH_HANDLER(Name) \
  absl::Status Name(Call& call, const v1::Name##Request& request, v1::Name##Response& response)

// environments.cc
BERTH_HANDLER(CreateComputeEnvironment);
BERTH_HANDLER(UpdateComputeEnvironment);
BERTH_HANDLER(DeleteComputeEnvironment);
BERTH_HANDLER(DescribeComputeEnvironments);

// policies.cc
BERTH_HANDLER(CreateSchedulingPolicy);
BERTH_HANDLER(UpdateSchedulingPolicy);
BERTH_HANDLER(DeleteSchedulingPolicy);
BERTH_HANDLER(DescribeSchedulingPolicies);
BERTH_HANDLER(ListSchedulingPolicies);

// job_queues.cc
BERTH_HANDLER(CreateJobQueue);
BERTH_HANDLER(UpdateJobQueue);
BERTH_HANDLER(DeleteJobQueue);
BERTH_HANDLER(DescribeJobQueues);
BERTH_HANDLER(SummarizeJobQueues);

// job_definitions.cc
BERTH_HANDLER(RegisterJobDefinition);
BERTH_HANDLER(DeregisterJobDefinition);
BERTH_HANDLER(DescribeJobDefinitions);

// submit_job.cc
BERTH_HANDLER(SubmitJob);

// jobs.cc
BERTH_HANDLER(DescribeJobs);
BERTH_HANDLER(CancelJob);
BERTH_HANDLER(TerminateJob);

// list_jobs.cc
BERTH_HANDLER(ListJobs);

#undef BERTH_HANDLER

// The functions below are the parts of other handlers that concern Batch's resources.

// Returns whether the text has the form of a job's id or ARN. No other id has that form.
bool NamesJob(absl::string_view id_or_arn);
absl::Status ExplainJob(Call& call, const v1::ExplainRequest& request,
                        v1::ExplainResponse& response);
absl::Status ResolveJobId(Call& call, const v1::ResolveIdRequest& request,
                          v1::ResolveIdResponse& response);

// batch_tags.cc
bool IsBatchArn(absl::string_view text);
absl::StatusOr<TaggedResource> FindBatchTagged(Call& call, absl::string_view arn);

}  // namespace berth
