// What job queues cost: to submit to, to keep, and to serve.

#include <iostream>
#include <optional>

#include "berth/v1/compute_environment.pb.h"
#include "berth/v1/job.pb.h"
#include "berth/v1/job_queue.pb.h"
#include "tests/bench/require.h"
#include "tests/bench/scene.h"
#include "tests/bench/slowdown.h"

namespace berth::bench {
namespace {

constexpr int kJobShapes = 100;

// Each has a name and a parameter of its own, so the server can share nothing between them.
std::vector<v1::SubmitJobRequest> Jobs(int first, int count, int memory_mib, int shapes) {
  std::vector<v1::SubmitJobRequest> requests(count);
  for (int number = first; v1::SubmitJobRequest & request : requests) {
    request.set_job_name(absl::StrCat("sample-", number));
    request.set_job_queue("main");
    request.set_job_definition("work");
    (*request.mutable_parameters())["Input"] = absl::StrCat("s3://bucket/samples/", number, ".tar");
    request.mutable_container_overrides()->set_memory(memory_mib - number++ % shapes);
  }
  return requests;
}

v1::JobQueueSummary SummaryOf(Client& client) {
  return client.Call<v1::SummarizeJobQueuesResponse>(v1::SummarizeJobQueuesRequest()).job_queues(0);
}

// The jobs are too large for the instances that there are so far, so all of them stay queued.
std::vector<std::string> MeasureSubmissions(const Plan& plan, Testbed& testbed, Report& report) {
  const auto client = Client::OverGrpc(testbed.grpc_address(), kConnections);
  // One connection, so that their order in the queue is known.
  std::vector<std::string> oldest;
  for (const auto& request :
       Jobs(plan.jobs, plan.replacements + 1, 2 * kInstanceMemoryMib, kJobShapes)) {
    oldest.push_back(testbed.client().Call<v1::SubmitJobResponse>(request).job_id());
  }
  Samples per_second, cpu_micros;
  for (int first = 0; first < plan.jobs; first += plan.tasks) {
    const auto requests = Jobs(first, plan.tasks, 2 * kInstanceMemoryMib, kJobShapes);
    const absl::Duration cpu_before = testbed.server().cpu_time();
    const auto [responses, took] = client->CallAll<v1::SubmitJobResponse>(requests);
    per_second.push_back(plan.tasks / absl::ToDoubleSeconds(took));
    cpu_micros.push_back(absl::ToDoubleMicroseconds(testbed.server().cpu_time() - cpu_before) /
                         plan.tasks);
    if (per_second.size() % 10 == 0)
      std::cerr << "  " << first + plan.tasks << " jobs are queued\n";
  }
  Require(SummaryOf(*client).runnable() == plan.jobs + std::ssize(oldest),
          "not every job is queued");
  report.Add("SubmitJob, single calls", per_second, "jobs/s", AtLeast(5000));
  report.Add("  server CPU for a job", cpu_micros, "us");
  return oldest;
}

v1::JobDetail DescribeJob(Client& client, const std::string& job) {
  v1::DescribeJobsRequest request;
  request.add_jobs(job);
  return client.Call<v1::DescribeJobsResponse>(request).jobs(0);
}

// One more instance has room for one job at a time. The time runs from when the agent saw a job's
// container end to when the next job's began, so it has both trips and a sync in it.
void MeasureHandover(const Plan& plan, Testbed& testbed, const std::vector<std::string>& jobs,
                     Report& report) {
  testbed.AddFleet(
      1, {absl::StrCat("--cpu=", kInstanceCpu), absl::StrCat("--memory=", 2 * kInstanceMemoryMib)});
  Client& client = testbed.client();
  Samples millis;
  std::optional<absl::Time> freed_at;
  for (int turn = 0; turn <= plan.replacements; ++turn) {
    v1::JobDetail job;
    Await("the next job to run",
          [&] { return (job = DescribeJob(client, jobs[turn])).status() == "RUNNING"; });
    v1::TerminateJobRequest terminate;
    terminate.set_job_id(jobs[turn]);
    client.Call<v1::TerminateJobResponse>(terminate);
    // Looking at the next job while it still waits would cost the server a scan of the fleet.
    Await("a job to end", [&] { return DescribeJob(client, jobs[turn]).status() == "FAILED"; });

    v1::DescribeTasksRequest describe;
    describe.add_tasks(job.container().task_arn());
    const v1::Task task = client.Call<v1::DescribeTasksResponse>(describe).tasks(0);
    const auto time_of = [](const google::protobuf::Timestamp& stamp) {
      return absl::FromUnixSeconds(stamp.seconds()) + absl::Nanoseconds(stamp.nanos());
    };
    if (freed_at)
      millis.push_back(absl::ToDoubleMilliseconds(time_of(task.started_at()) - *freed_at));
    Require(task.has_execution_stopped_at(), "a task does not say when its container ended");
    freed_at = time_of(task.execution_stopped_at());
  }
  report.Add("A freed slot runs the next job, p50", {Percentile(millis, 50)}, "ms", AtMost(10));
  report.Add("A freed slot runs the next job, p99", {Percentile(millis, 99)}, "ms");
}

}  // namespace

void MeasureJobs(const Plan& plan, Report& report) {
  Testbed empty(plan);
  Testbed crowded(plan);
  empty.AddInstances(plan.instances);
  crowded.AddInstances(plan.instances);
  AddJobQueue(crowded.client());
  const std::vector<std::string> oldest = MeasureSubmissions(plan, crowded, report);
  AddSlowdown(plan, empty, crowded, "Queued jobs slow bulk placement by", 1,
              Testbed::InBulk(plan.tasks), report);
  MeasureHandover(plan, crowded, oldest, report);
  report.Add("Server memory with them, peak", {crowded.server().peak_memory_mib()}, "MiB",
             AtMost(1024));
}

}  // namespace berth::bench
