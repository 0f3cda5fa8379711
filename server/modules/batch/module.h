#pragma once

#include "berth/v1/compute_environment.pb.h"
#include "berth/v1/job.pb.h"
#include "berth/v1/job_queue.pb.h"
#include "server/engine/registry.h"

// Batch's model: compute environments, scheduling policies, job queues, job definitions and jobs.
namespace berth::batch {

void Register(Registry& registry);

// environments.cc
BERTH_HANDLER(CreateComputeEnvironment);
BERTH_HANDLER(UpdateComputeEnvironment);
BERTH_HANDLER(DeleteComputeEnvironment);
BERTH_HANDLER(DescribeComputeEnvironments);

// policies.cc
BERTH_HANDLER(CreateSchedulingPolicy);
BERTH_HANDLER(UpdateSchedulingPolicy);
BERTH_HANDLER(ChangeSchedulingPolicy);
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
absl::Status DescribeJobs(Call& call, const v1::DescribeJobsRequest& request, const Reply& reply);
BERTH_HANDLER(CancelJob);
BERTH_HANDLER(TerminateJob);

// list_jobs.cc
BERTH_HANDLER(ListJobs);

}  // namespace berth::batch
