#include "tests/engine/world/batch.h"

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "model/job_state.h"

namespace berth {
namespace {

using absl::StrCat;

std::string Submission(const std::string& container, const std::string& more) {
  Ids fields{"jobName: job"};
  if (!absl::StrContains(more, "jobQueue:")) fields.push_back("jobQueue: main");
  if (!absl::StrContains(more, "jobDefinition:")) fields.push_back("jobDefinition: work");
  if (!container.empty()) fields.push_back("containerOverrides: {" + container + "}");
  if (!more.empty()) fields.push_back(more);
  return absl::StrJoin(fields, ", ");
}

}  // namespace

Batches::Batches(World& world) : world_(world) {
  world.Call<v1::CreateComputeEnvironmentResponse>(
      "computeEnvironmentName: site, type: UNMANAGED, tags: {'berth:cluster': default}");
  AddQueue("main", "priority: 1");
  world.Call<v1::RegisterJobDefinitionResponse>(
      "jobDefinitionName: work, type: container, containerProperties: {image: busybox, vcpus: 1, "
      "memory: 256}");
}

size_t Batches::LiveJobs() const { return world_.state().jobs().jobs().size(); }

int64_t Batches::Unfinished(const std::string& queue) const {
  return world_.state().jobs().FindQueue(queue)->load.unfinished;
}

void Batches::Manage(const std::string& group, int max_vcpus) {
  world_.Call<v1::CreateComputeEnvironmentResponse>(
      StrCat("computeEnvironmentName: ", group, ", type: MANAGED, tags: {'berth:group': ", group,
             "}, computeResources: {type: EC2, maxvCpus: ", max_vcpus, "}"));
  AddQueue(group, "priority: 1", {group});
}

void Batches::AddQueue(const std::string& name, const std::string& more, const Ids& environments) {
  Ids order;
  for (const std::string& each : environments) {
    order.push_back(StrCat("{order: ", order.size(), ", computeEnvironment: ", each, "}"));
  }
  world_.Call<v1::CreateJobQueueResponse>(StrCat("jobQueueName: ", name,
                                                 ", computeEnvironmentOrder: [",
                                                 absl::StrJoin(order, ", "), "], ", more));
}

void Batches::AddFairQueue(const std::string& policy) {
  world_.Call<v1::CreateSchedulingPolicyResponse>("name: fair, fairsharePolicy: {" + policy + "}");
  AddQueue("fair", "priority: 1, schedulingPolicyArn: fair");
}

void Batches::DefineNodes(int nodes, const std::string& container) {
  world_.Call<v1::RegisterJobDefinitionResponse>(
      StrCat("jobDefinitionName: nodes, type: multinode, nodeProperties: {numNodes: ", nodes,
             ", mainNode: 0, nodeRangeProperties: [{targetNodes: '0:', container: {image: busybox, "
             "vcpus: 1, memory: 256, ",
             container, "}}]}"));
}

std::string Batches::Submit(const std::string& container, const std::string& more) {
  return world_.Call<v1::SubmitJobResponse>(Submission(container, more)).job_id();
}

absl::Status Batches::Try(const std::string& container, const std::string& more) {
  return world_.Try("SubmitJob", Submission(container, more));
}

void Batches::Cancel(const std::string& job) {
  world_.Call<v1::CancelJobResponse>("reason: not needed, jobId: '" + job + "'");
}

void Batches::Terminate(const std::string& job) {
  world_.Call<v1::TerminateJobResponse>("reason: enough, jobId: '" + job + "'");
}

v1::JobDetail Batches::Describe(const std::string& job) {
  const auto reply = world_.Call<v1::DescribeJobsResponse>("jobs: ['" + job + "']");
  return reply.jobs().empty() ? v1::JobDetail() : reply.jobs(0);
}

Ids Batches::StatusesOf(const Ids& jobs) {
  Ids statuses;
  for (const std::string& job : jobs) statuses.push_back(StatusOf(job));
  return statuses;
}

Ids Batches::StatusesIn(const std::string& job, int count, const std::string& separator) {
  Ids statuses;
  for (int index = 0; index < count; ++index)
    statuses.push_back(StatusOf(StrCat(job, separator, index)));
  return statuses;
}

int Batches::Count(const std::string& array, const std::string& status) {
  return Describe(array).array_properties().status_summary().at(status);
}

v1::JobQueueSummary Batches::Summary(const std::string& queue) {
  return world_.Call<v1::SummarizeJobQueuesResponse>("jobQueue: " + queue).job_queues(0);
}

Ids Batches::List(const std::string& request) {
  Ids ids;
  std::string token;
  do {
    const auto page = world_.Call<v1::ListJobsResponse>("nextToken: '" + token + "', " + request);
    for (const v1::JobSummary& job : page.job_summary_list()) ids.push_back(job.job_id());
    token = page.next_token();
  } while (!token.empty());
  return ids;
}

Host& Batches::HostOf(const std::string& job) {
  return world_.hosts().at(
      std::stoul(IdIn(Describe(job).container().container_instance_arn()), nullptr, 16) - 1);
}

void Batches::Exit(const std::string& job, int code, const std::string& reason) {
  HostOf(job).Exit(TaskOf(job), code, reason);
  world_.Settle();
}

v1::ContainerDefinition Batches::ContainerOf(const std::string& job) {
  return HostOf(job).DefinitionOf(TaskOf(job)).container_definitions(0);
}

std::map<std::string, std::string> Batches::VariablesOf(const std::string& job) {
  const v1::ContainerDefinition container = ContainerOf(job);
  std::map<std::string, std::string> variables;
  for (const v1::KeyValuePair& each : container.environment())
    variables[each.name()] = each.value();
  return variables;
}

}  // namespace berth
