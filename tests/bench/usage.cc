// What it costs the server when every task of a large fleet reports its use, and to rank them all.

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "base/text.h"
#include "berth/v1/usage.pb.h"
#include "tests/bench/require.h"
#include "tests/bench/testbed.h"

namespace berth::bench {
namespace {

constexpr int kReportingTasksPerHost = 10;
constexpr int kSimulatedCpuUnits = 700;

// Gives each instance ten tasks, which fill it.
void FillWithTasks(const Plan& plan, bool report_use, Testbed& testbed) {
  v1::RunTaskRequest call = Testbed::Task();
  call.mutable_overrides()->set_memory(
      absl::StrCat(kInstanceMemoryMib / kReportingTasksPerHost - 256));
  if (report_use) {
    v1::ContainerOverride& container = *call.mutable_overrides()->add_container_overrides();
    container.set_name("main");
    for (const auto& [name, amount] :
         {std::pair("BERTH_SIM_CPU_UNITS", kSimulatedCpuUnits),
          std::pair("BERTH_SIM_MEMORY_MIB", 1500), std::pair("BERTH_SIM_NETWORK_BYTES", 250'000)}) {
      v1::KeyValuePair& variable = *container.add_environment();
      variable.set_name(name);
      variable.set_value(absl::StrCat(amount));
    }
  }
  testbed.AddInstances(plan.large_instances);
  const int tasks = plan.large_instances * kReportingTasksPerHost;
  for (int placed = 0; placed < tasks;) {
    call.set_count(std::min(plan.tasks, tasks - placed));
    const auto reply = testbed.client().Call<v1::RunTaskResponse>(call);
    Require(reply.task_ids_size() == call.count(), "not every task was placed");
    testbed.AwaitRunning(placed += call.count());
  }
}

// Returns the percentage of one core that the server takes in each round, while nobody calls it.
Samples PercentOfACoreAtRest(const Plan& plan, const Testbed& testbed) {
  absl::SleepFor(plan.at_rest);  // The store may still be writing out the launches.
  Samples percent;
  for (int round = 0; round < plan.rounds; ++round) {
    const absl::Duration before = testbed.server().cpu_time();
    const absl::Time start = absl::Now();
    absl::SleepFor(plan.at_rest);
    percent.push_back(
        100 * absl::FDivDuration(testbed.server().cpu_time() - before, absl::Now() - start));
  }
  return percent;
}

Samples PercentOfACoreWithoutSamples(const Plan& plan) {
  Testbed testbed(plan);
  FillWithTasks(plan, /*report_use=*/false, testbed);
  return PercentOfACoreAtRest(plan, testbed);
}

}  // namespace

void MeasureUsage(const Plan& plan, Report& report) {
  const Samples without_samples = PercentOfACoreWithoutSamples(plan);

  Testbed testbed(plan);
  FillWithTasks(plan, /*report_use=*/true, testbed);
  const int64_t tasks = int64_t{plan.large_instances} * kReportingTasksPerHost;
  const auto all_are_measured = [&] {
    const auto top = testbed.client().Call<v1::DescribeUsageResponse>(v1::DescribeUsageRequest());
    return top.total().used().cpu() == tasks * kSimulatedCpuUnits;
  };
  Await("every task to be measured", all_are_measured);
  const Samples with_samples = PercentOfACoreAtRest(plan, testbed);

  Samples ranking_millis;
  for (int round = 0; round < plan.rounds; ++round) {
    const absl::Time start = absl::Now();
    Require(all_are_measured(), "tasks are no longer measured");
    ranking_millis.push_back(absl::ToDoubleMilliseconds(absl::Now() - start));
  }
  report.Add(absl::StrCat("Server CPU while ", WithCommas(plan.large_instances),
                          " hosts report the use of ", WithCommas(tasks), " tasks"),
             with_samples, "% of a core", AtMost(10));
  report.Add("  with the same heartbeats, but no samples", without_samples, "% of a core");
  report.Add("  ranking all of those tasks", ranking_millis, "ms");
}

}  // namespace berth::bench
