#include "cli/client/batch_resources.h"

#include "absl/strings/match.h"
#include "base/text.h"

namespace berth::cli {
namespace {

template <typename Detail>
absl::StatusOr<Detail> First(const Repeated<Detail>& found, absl::string_view noun,
                             const std::string& name, absl::string_view listing) {
  if (!found.empty()) return found[0];
  return absl::NotFoundError(
      absl::StrCat("there is no ", noun, " ", Quote(name), "; see `berth ", listing, "`"));
}

}  // namespace

absl::StatusOr<std::string> ResolveJob(ApiClient& client, const std::string& reference) {
  if (reference.starts_with("arn:")) return reference;
  const size_t index = std::min(reference.find_first_of(":#"), reference.size());
  v1::ResolveIdRequest request;
  request.set_kind("job");
  request.set_prefix(reference.substr(0, index));
  ASSIGN_OR_RETURN(const auto response, client.Call<v1::ResolveIdResponse>(request));
  return response.arn() + reference.substr(index);
}

absl::StatusOr<v1::JobDetail> DescribeJob(ApiClient& client, const std::string& id,
                                          const std::stop_token& stop) {
  v1::DescribeJobsRequest request;
  request.add_jobs(id);
  ASSIGN_OR_RETURN(const auto response, client.Call<v1::DescribeJobsResponse>(request, stop));
  return First(response.jobs(), "job", id.substr(id.rfind('/') + 1), "job list");
}

absl::StatusOr<v1::JobQueueDetail> DescribeQueue(ApiClient& client, const std::string& name) {
  v1::DescribeJobQueuesRequest request;
  request.add_job_queues(name);
  ASSIGN_OR_RETURN(const auto response, client.Call<v1::DescribeJobQueuesResponse>(request));
  return First(response.job_queues(), "queue", name, "queue list");
}

absl::StatusOr<v1::ComputeEnvironmentDetail> DescribeEnvironment(ApiClient& client,
                                                                 const std::string& name) {
  v1::DescribeComputeEnvironmentsRequest request;
  request.add_compute_environments(name);
  ASSIGN_OR_RETURN(const auto response,
                   client.Call<v1::DescribeComputeEnvironmentsResponse>(request));
  return First(response.compute_environments(), "environment", name, "environment list");
}

absl::StatusOr<v1::SchedulingPolicyDetail> DescribePolicy(ApiClient& client,
                                                          const std::string& name) {
  v1::DescribeSchedulingPoliciesRequest request;
  request.add_arns(name);
  ASSIGN_OR_RETURN(const auto response,
                   client.Call<v1::DescribeSchedulingPoliciesResponse>(request));
  return First(response.scheduling_policies(), "policy", name, "policy list");
}

absl::StatusOr<v1::JobDefinition> DescribeJobDefinition(ApiClient& client,
                                                        const std::string& name) {
  v1::DescribeJobDefinitionsRequest request;
  if (name.empty() || absl::StrContains(name, ':')) {
    request.add_job_definitions(name);
  } else {
    request.set_job_definition_name(name);
    request.set_status("ACTIVE");
  }
  ASSIGN_OR_RETURN(const auto response,
                   client.AllPages<v1::DescribeJobDefinitionsResponse>(request));
  return First(response.job_definitions(), "job definition", name, "job definition list");
}

absl::StatusOr<v1::DeleteComputeEnvironmentResponse> DeleteEnvironment(ApiClient& client,
                                                                       const std::string& name) {
  v1::UpdateComputeEnvironmentRequest disable;
  disable.set_compute_environment(name);
  disable.set_state("DISABLED");
  RETURN_IF_ERROR(client.Call<v1::UpdateComputeEnvironmentResponse>(disable).status());
  v1::DeleteComputeEnvironmentRequest request;
  request.set_compute_environment(name);
  return client.Call<v1::DeleteComputeEnvironmentResponse>(request);
}

absl::StatusOr<v1::ListJobsResponse> ListJobs(ApiClient& client, v1::ListJobsRequest request,
                                              int32_t limit) {
  v1::ListJobsResponse all;
  do {
    request.set_max_results(std::min(limit - all.job_summary_list_size(), kPageSize));
    ASSIGN_OR_RETURN(const auto page, client.Call<v1::ListJobsResponse>(request));
    all.mutable_job_summary_list()->MergeFrom(page.job_summary_list());
    all.set_next_token(page.next_token());
    request.set_next_token(page.next_token());
  } while (!request.next_token().empty() && all.job_summary_list_size() < limit);
  return all;
}

std::string MainNodeOf(const v1::JobDetail& job) {
  if (!job.has_node_properties() || job.has_node_details()) return "";
  return absl::StrCat(job.job_id(), "#", job.node_properties().main_node());
}

absl::StatusOr<std::vector<std::string>> QueueNames(ApiClient& client) {
  ASSIGN_OR_RETURN(const auto response,
                   client.AllPages<v1::DescribeJobQueuesResponse>(v1::DescribeJobQueuesRequest()));
  std::vector<std::string> names;
  for (const v1::JobQueueDetail& queue : response.job_queues()) {
    names.push_back(queue.job_queue_name());
  }
  return names;
}

}  // namespace berth::cli
