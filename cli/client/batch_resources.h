#pragma once

#include <string>

#include "berth/v1/compute_environment.pb.h"
#include "berth/v1/job.pb.h"
#include "berth/v1/job_queue.pb.h"
#include "cli/client/api_client.h"

// These functions look up Batch's resources by the names that users type. Batch's Describe calls
// silently omit a resource that does not exist; these return NOT_FOUND instead.
namespace berth::cli {

// Returns the ARN of a job. `reference` is an ARN or a prefix of the job's id, followed by ":INDEX"
// for a child of an array or "#INDEX" for a node.
absl::StatusOr<std::string> ResolveJob(ApiClient& client, const std::string& reference);

// Each of these takes a name, a complete id or an ARN.
absl::StatusOr<v1::JobDetail> DescribeJob(ApiClient& client, const std::string& id,
                                          const std::stop_token& stop = {});
absl::StatusOr<v1::JobQueueDetail> DescribeQueue(ApiClient& client, const std::string& name);
absl::StatusOr<v1::ComputeEnvironmentDetail> DescribeEnvironment(ApiClient& client,
                                                                 const std::string& name);
absl::StatusOr<v1::SchedulingPolicyDetail> DescribePolicy(ApiClient& client,
                                                          const std::string& name);
// A name without a revision selects the latest active revision.
absl::StatusOr<v1::JobDefinition> DescribeJobDefinition(ApiClient& client, const std::string& name);

// Disables the environment, as Batch requires, and then deletes it.
absl::StatusOr<v1::DeleteComputeEnvironmentResponse> DeleteEnvironment(ApiClient& client,
                                                                       const std::string& name);

// Returns the first `limit` jobs that match `request`, reading as many pages as that takes.
absl::StatusOr<v1::ListJobsResponse> ListJobs(ApiClient& client, v1::ListJobsRequest request,
                                              int32_t limit);

// Returns the id of the node that decides a multi-node job's outcome, or "" for any other job.
std::string MainNodeOf(const v1::JobDetail& job);

absl::StatusOr<std::vector<std::string>> QueueNames(ApiClient& client);

}  // namespace berth::cli
