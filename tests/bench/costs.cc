// Costs that must not follow the size of what they do not touch: of a freed slot, of a refusal, of
// watchers, and of a task's own override.

#include <random>

#include "tests/bench/scene.h"
#include "tests/bench/watchers.h"

namespace berth::bench {
namespace {

using absl::StrCat;

constexpr int kFewKinds = 20;

// Returns the server's CPU time for `work`, in microseconds for each of `count` items.
double CpuMicros(Testbed& testbed, int count, absl::FunctionRef<void()> work) {
  const absl::Duration before = testbed.server().cpu_time();
  work();
  return absl::ToDoubleMicroseconds(testbed.server().cpu_time() - before) / count;
}

void AddGrowth(Report& report, const std::string& name, const char* small_is, double small,
               const char* large_is, double large, const char* unit) {
  report.Add(StrCat(name, ", ", small_is), {small}, unit);
  report.Add(StrCat("  ", large_is), {large}, unit);
  report.Add("  growth", {large / small}, "x", AtMost(2));
}

// Every host is full, of memory or of addresses, and tasks of many sizes wait. Each task that stops
// lets exactly one of them start.
double CostOfFreeing(const Plan& plan, int kinds, bool address) {
  const int hosts = std::min(plan.instances, 251);
  Testbed testbed(plan, "subnets: [{id: small, cidr: 10.80.0.0/24}]");
  testbed.AddInstances(address ? plan.instances : hosts);
  Call(testbed.client(), "RegisterTaskDefinition",
       StrCat("family: wide, networkMode: ", address ? "awsvpc" : "bridge",
              ", containerDefinitions: [{name: main, image: busybox, memory: 8}]"));
  const std::string task =
      StrCat("taskDefinition: wide, wait: {}, ",
             address ? "networkConfiguration: {awsvpcConfiguration: {subnets: [small]}}, " : "");
  const int memory = address ? 1000 : kInstanceMemoryMib * 2 / 3;
  const auto holders = testbed.client().Call<v1::RunTaskResponse>(Make<v1::RunTaskRequest>(
      task, "overrides: {memory: '", memory, "'}, count: ", address ? 251 : hosts));
  const int ends = std::min(hosts, 2 * plan.replacements);
  CallEach<v1::RunTaskResponse, v1::RunTaskRequest>(
      testbed, std::max(kinds, ends), [&](int number) {
        return StrCat(task, "overrides: {memory: '", memory + 1 + number % kinds, "'}");
      });
  Await("the tasks to run", [&] { return testbed.Summary().pending_tasks() == 0; });
  const int waiting = testbed.Summary().provisioning_tasks();

  const double micros = CpuMicros(testbed, ends, [&] {
    for (int end = 0; end < ends; ++end) {
      Call(testbed.client(), "StopTask", StrCat("task: '", holders.task_ids(end), "'"));
      absl::SleepFor(absl::Milliseconds(5));
    }
  });
  Await("the waiting tasks",
        [&] { return testbed.Summary().provisioning_tasks() == waiting - ends; });
  return micros;
}

struct RefusalCosts {
  double run_task = 0;
  double describe_job = 0;
};

// The hosts are filled with tasks of this many sizes. No refused size is asked for twice.
RefusalCosts CostOfRefusing(const Plan& plan, int hosts, int sizes) {
  Testbed testbed(plan);
  testbed.AddInstances(hosts);
  AddJobQueue(testbed.client());
  std::mt19937_64 random(1);
  CallEach<v1::RunTaskResponse, v1::RunTaskRequest>(testbed, hosts, [&](int /*number*/) {
    return StrCat("taskDefinition: job, overrides: {memory: '",
                  kInstanceMemoryMib * 2 / 3 + random() % sizes, "'}");
  });
  testbed.AwaitRunning(hosts);

  const int calls = 2 * plan.replacements;
  v1::DescribeJobsRequest describe;
  for (const auto& job : CallEach<v1::SubmitJobResponse, v1::SubmitJobRequest>(
           testbed, plan.replacements, [](int number) {
             return StrCat(
                 "jobName: j, jobQueue: main, jobDefinition: work, containerOverrides: {memory: ",
                 100'000 + number, "}");
           })) {
    describe.add_jobs(job.job_id());
  }
  Samples refusals, descriptions;
  for (int call = 0; call < calls; ++call) {
    const auto refused =
        testbed.client().CallAll<v1::RunTaskResponse>(std::vector{Make<v1::RunTaskRequest>(
            "taskDefinition: job, overrides: {memory: '", 90'000 + call, "'}")});
    Require(refused.responses[0].explanation().instances() == hosts &&
                refused.responses[0].tasks().empty(),
            "a task was not refused");
    refusals.push_back(absl::ToDoubleMilliseconds(refused.took));
    if (call % 10 == 0)
      descriptions.push_back(absl::ToDoubleMilliseconds(
          testbed.client().CallAll<v1::DescribeJobsResponse>(std::vector{describe}).took));
  }
  return {Percentile(refusals, 50), Percentile(descriptions, 50)};
}

void MeasureWatchers(const Plan& plan, Report& report) {
  Testbed testbed(plan);
  testbed.AddInstances(plan.instances);
  Call(testbed.client(), "CreateCluster", "clusterName: other");
  const auto cost = [&] {
    Samples micros;
    for (int round = 0; round < plan.rounds; ++round)
      micros.push_back(testbed.Run(testbed.client(), Testbed::InBulk(plan.tasks)).cpu_micros);
    return Percentile(micros, 50);
  };
  const double alone = cost();
  const Watchers watchers(testbed.grpc_address(), "other", plan.replacements);
  AddGrowth(report, "Server CPU for a task", "unwatched", alone,
            "with 100 watchers of another cluster", cost(), "us");
}

// The first tasks fill the store's buffers and caches, so only the later ones are counted.
void MeasureOverrides(const Plan& plan, Report& report) {
  Testbed testbed(plan);
  testbed.AddInstances(plan.instances);
  // The tasks nearly fill the fleet.
  Call(testbed.client(), "RegisterTaskDefinition",
       StrCat("family: large, containerDefinitions: [{name: main, image: busybox, memory: 8, cpu: ",
              kInstanceCpu * plan.instances / (16 * plan.tasks),
              ", environment: [{name: SETTINGS, value: ", std::string(8192, 'x'), "}]}]"));
  int tasks = 0;
  const auto add = [&](int count) {
    CallEach<v1::RunTaskResponse, v1::RunTaskRequest>(testbed, count, [&](int number) {
      return StrCat(
          "taskDefinition: large, overrides: {containerOverrides: [{name: main, "
          "environment: [{name: INDEX, value: '",
          tasks + number, "'}]}]}");
    });
    testbed.AwaitRunning(tasks += count);
    return testbed.server().memory_mib();
  };
  const double before = add(5 * plan.tasks);
  const double running = add(10 * plan.tasks);
  report.Add("Memory for a task with an override of its own",
             {(running - before) * 1024 / (10 * plan.tasks)}, "KiB", AtMost(2));
  testbed.Restart();
  Await("the hosts to return",
        [&] { return testbed.Summary().connected_instances() == plan.instances; });
  // The hosts are sent their assignments a moment after they connect.
  absl::SleepFor(plan.sustained / 100);
  report.Add("  peak in a restart, against the running size",
             {testbed.server().peak_memory_mib() / running}, "x", AtMost(1.25));
}

}  // namespace

void MeasureCosts(const Plan& plan, Report& report) {
  for (const bool address : {false, true}) {
    AddGrowth(report, address ? "Server CPU for a freed address" : "Server CPU for a freed slot",
              "20 kinds wait", CostOfFreeing(plan, kFewKinds, address), "20,000 kinds wait",
              CostOfFreeing(plan, plan.waiting_kinds, address), "us");
  }
  for (const int sizes : {10, 40'000}) {
    const RefusalCosts small = CostOfRefusing(plan, plan.instances, sizes);
    const RefusalCosts large = CostOfRefusing(plan, 10 * plan.instances, sizes);
    const char* fleet = sizes == 10 ? "hosts in 10 states" : "hosts that all differ";
    AddGrowth(report, StrCat("A refused RunTask, ", fleet), "1,000", small.run_task, "10,000",
              large.run_task, "ms");
    AddGrowth(report, StrCat("Describing 100 waiting jobs, ", fleet), "1,000", small.describe_job,
              "10,000", large.describe_job, "ms");
  }
  MeasureWatchers(plan, report);
  MeasureOverrides(plan, report);
}

}  // namespace berth::bench
