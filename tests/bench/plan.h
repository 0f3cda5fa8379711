#pragma once

#include <string>

#include "absl/time/time.h"
#include "tests/bench/report.h"

namespace berth::bench {

// Where a run happens, and how large it is.
struct Plan {
  std::string berth;   // The binary.
  std::string folder;  // Each server's folder is made in this one.
  std::string peers;   // Where Nomad and Kubernetes are installed; empty if they are not.
  int rounds = 7;
  int instances = 1000;
  int large_instances = 10'000;  // A multiple of four, and no fewer than `tasks`.
  int tasks = 10'000;            // Placed in each round.
  int idle_calls = 500;
  int replacements = 100;  // In each round.
  int waiting_shapes = 200;
  int waiting_per_shape = 500;
  int waiting_kinds = 20'000;
  int jobs = 1'000'000;  // A multiple of `tasks`.
  int huge_instances = 100'000;
  int log_lines = 10'000'000;  // Of 100 bytes, in each stream.
  absl::Duration sustained = absl::Minutes(5);
  absl::Duration at_rest = absl::Seconds(10);  // Each round of watching a server without calls.
  int packing_seeds = 10;
  int generated_instances = 400;
  int trace_stride = 1;  // Every so many of the trace's hosts and pods are used.
};

// The cases. Each starts servers of its own.
void MeasurePeers(const Plan& plan, Report& report);
void MeasureMixed(const Plan& plan, Report& report);
void MeasureLives(const Plan& plan, Report& report);
void MeasureScale(const Plan& plan, Report& report);
void MeasureScaling(const Plan& plan, Report& report);
void MeasureThroughput(const Plan& plan, Report& report);
void MeasureSecured(const Plan& plan, Report& report);
void MeasureConstraints(const Plan& plan, Report& report);
void MeasureWaiting(const Plan& plan, Report& report);
void MeasureExplain(const Plan& plan, Report& report);
void MeasureJobs(const Plan& plan, Report& report);
void MeasureFailover(const Plan& plan, Report& report);
void MeasureOperations(const Plan& plan, Report& report);
void MeasureCosts(const Plan& plan, Report& report);
void MeasureUsage(const Plan& plan, Report& report);
void MeasureLogs(const Plan& plan, Report& report);
void MeasureDaemon(const Plan& plan, Report& report);
void MeasureServiceSize(const Plan& plan, Report& report);
void MeasureTracePacking(const Plan& plan, Report& report);
void MeasureGeneratedPacking(const Plan& plan, Report& report);

}  // namespace berth::bench
