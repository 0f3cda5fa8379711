// How soon a daemon is on every instance, and whether a service's size adds to the cost of a
// change.

#include <limits>
#include <utility>

#include "berth/v1/service.pb.h"
#include "tests/bench/require.h"
#include "tests/bench/testbed.h"

namespace berth::bench {
namespace {

constexpr int kSmallService = 10;
constexpr int kReplicasPerInstance = 25;
constexpr size_t kTasksPerPage = 1000;

v1::CreateServiceRequest Service(const std::string& name) {
  v1::CreateServiceRequest request;
  request.set_service_name(name);
  request.set_task_definition(Testbed::Task().task_definition());
  v1::Tag& settle = *request.add_tags();
  settle.set_key("berth:settle-seconds");
  settle.set_value("0");
  return request;
}

v1::Service DescribeService(Testbed& testbed, const std::string& service) {
  v1::DescribeServicesRequest request;
  request.add_services(service);
  return testbed.client().Call<v1::DescribeServicesResponse>(request).services(0);
}

// The oldest of the tasks that are meant to run.
std::vector<std::string> ListTasks(Testbed& testbed,
                                   size_t most = std::numeric_limits<size_t>::max()) {
  std::vector<std::string> tasks;
  v1::ListTasksRequest request;
  do {
    request.set_max_results(static_cast<int>(std::min(most - tasks.size(), kTasksPerPage)));
    const auto page = testbed.client().Call<v1::ListTasksResponse>(request);
    tasks.insert(tasks.end(), page.task_arns().begin(), page.task_arns().end());
    request.set_next_token(page.next_token());
  } while (!request.next_token().empty() && tasks.size() < most);
  return tasks;
}

// Unlike describing a service, this costs the same however many events it has.
v1::Cluster Counts(Testbed& testbed) {
  return testbed.client()
      .Call<v1::DescribeClustersResponse>(v1::DescribeClustersRequest())
      .clusters(0);
}

// A server of its own for one service, on a fleet that would hold the largest.
class Replicas {
 public:
  Replicas(const Plan& plan, int count) : testbed_(plan), count_(count) {
    testbed_.AddInstances(plan.tasks / kReplicasPerInstance);
    v1::CreateServiceRequest request = Service("web");
    request.set_desired_count(count);
    testbed_.client().Call<v1::CreateServiceResponse>(request);
    Await("a deployment", [&] {
      return DescribeService(testbed_, "web").deployments(0).rollout_state() == "COMPLETED";
    });
  }

  // The server's CPU for stopping one task and running its replacement, one at a time.
  double MicrosPerReplacement(int replacements) {
    absl::Duration cpu;
    for (int done = 0; done < replacements; done += kSmallService) {
      const std::vector<std::string> tasks = ListTasks(testbed_, kSmallService);
      const absl::Duration before = testbed_.server().cpu_time();
      for (const std::string& task : tasks) Replace(task);
      cpu += testbed_.server().cpu_time() - before;
    }
    return absl::ToDoubleMicroseconds(cpu) / replacements;
  }

  void Check() {
    const std::vector<std::string> tasks = ListTasks(testbed_);
    Require(std::cmp_equal(tasks.size(), count_), "a service of ", count_, " has ", tasks.size());
    testbed_.Check(tasks);
  }

 private:
  void Replace(const std::string& task) {
    v1::StopTaskRequest request;
    request.set_task(task);
    testbed_.client().Call<v1::StopTaskResponse>(request);
    Await("a replacement",
          [&] { return DescribeService(testbed_, "web").running_count() == count_; });
  }

  Testbed testbed_;
  const int count_;
};

}  // namespace

void MeasureDaemon(const Plan& plan, Report& report) {
  Testbed testbed(plan);
  testbed.AddInstances(plan.large_instances);
  Samples placed_millis, cpu_millis, running_millis;
  for (int round = 0; round < plan.rounds; ++round) {
    v1::CreateServiceRequest request = Service(absl::StrCat("logs-", round));
    request.set_scheduling_strategy("DAEMON");
    const absl::Duration cpu_before = testbed.server().cpu_time();
    const absl::Time start = absl::Now();
    testbed.client().Call<v1::CreateServiceResponse>(request);
    Await("a daemon to be placed", [&] {
      const v1::SummarizeClusterResponse summary = testbed.Summary();
      return summary.pending_tasks() + summary.running_tasks() == plan.large_instances;
    });
    placed_millis.push_back(absl::ToDoubleMilliseconds(absl::Now() - start));
    cpu_millis.push_back(absl::ToDoubleMilliseconds(testbed.server().cpu_time() - cpu_before));
    Await("a daemon to run",
          [&] { return Counts(testbed).running_tasks_count() == plan.large_instances; });
    running_millis.push_back(absl::ToDoubleMilliseconds(absl::Now() - start));

    const size_t instances = testbed.Check(ListTasks(testbed)).tasks_by_instance.size();
    Require(std::cmp_equal(instances, plan.large_instances), "a daemon is on ", instances,
            " instances");
    v1::DeleteServiceRequest deletion;
    deletion.set_service(request.service_name());
    testbed.client().Call<v1::DeleteServiceResponse>(deletion);
    testbed.AwaitEmpty();
  }
  report.Add("Large fleet: a daemon is placed", placed_millis, "ms", AtMost(1000));
  report.Add("  server CPU until then", cpu_millis, "ms");
  report.Add("  and RUNNING everywhere", running_millis, "ms");
}

void MeasureServiceSize(const Plan& plan, Report& report) {
  Replicas small(plan, kSmallService);
  Replicas large(plan, plan.tasks);
  Samples small_micros, large_micros, added_percent;
  for (int round = 0; round < plan.rounds; ++round) {
    small_micros.push_back(small.MicrosPerReplacement(plan.replacements));
    large_micros.push_back(large.MicrosPerReplacement(plan.replacements));
    added_percent.push_back(100 * (large_micros.back() / small_micros.back() - 1));
  }
  small.Check();
  large.Check();
  report.Add("Server CPU to replace a task, small service", small_micros, "us");
  report.Add("  in a large service", large_micros, "us");
  report.Add("  which adds", added_percent, "%", AtMost(10));
}

}  // namespace berth::bench
