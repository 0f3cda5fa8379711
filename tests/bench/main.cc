// The benchmark that scripts/bench runs. docs/internals/performance.md gives its method.

#include <algorithm>
#include <array>
#include <iostream>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "tests/bench/plan.h"

namespace berth::bench {
namespace {

constexpr int kMissedTarget = 3;
constexpr int kBadUsage = 2;

struct Case {
  std::string name;
  void (*measure)(const Plan&, Report&);
};

// What runs when no case is named.
constexpr std::array kHeadlineCases{"peers", "mixed", "lives", "scale", "gpu-trace"};

int Usage(const std::vector<Case>& cases, const std::string& complaint) {
  std::cerr << "bench: " << complaint << "\nusage: berth_bench [--smoke] BERTH FOLDER [CASE]...\n"
            << "cases: all";
  for (const Case& one : cases) std::cerr << ' ' << one.name;
  std::cerr << "\nwith none: " << absl::StrJoin(kHeadlineCases, " ") << '\n';
  return kBadUsage;
}

Report Measure(const Plan& plan, const std::vector<Case>& cases) {
  Report report;
  for (int number = 0; const Case& one : cases) {
    std::cerr << "Measuring " << one.name << ", case " << ++number << " of " << cases.size()
              << '\n';
    const absl::Time start = absl::Now();
    one.measure(plan, report);
    std::cerr << "  took " << absl::Ceil(absl::Now() - start, absl::Seconds(1)) << '\n';
  }
  return report;
}

int Run(std::vector<std::string> words) {
  const std::vector<Case> cases{{"peers", MeasurePeers},
                                {"mixed", MeasureMixed},
                                {"lives", MeasureLives},
                                {"scale", MeasureScale},
                                {"scaling", MeasureScaling},
                                {"throughput", MeasureThroughput},
                                {"secured", MeasureSecured},
                                {"constraints", MeasureConstraints},
                                {"waiting", MeasureWaiting},
                                {"explain", MeasureExplain},
                                {"daemon", MeasureDaemon},
                                {"service", MeasureServiceSize},
                                {"jobs", MeasureJobs},
                                {"failover", MeasureFailover},
                                {"operations", MeasureOperations},
                                {"costs", MeasureCosts},
                                {"usage", MeasureUsage},
                                {"logs", MeasureLogs},
                                {"gpu-trace", MeasureTracePacking},
                                {"gpu-generated", MeasureGeneratedPacking}};
  const bool smoke = std::erase(words, "--smoke") > 0;
  if (words.size() < 2) return Usage(cases, "name the berth program and a folder");
  Plan plan;
  if (smoke) {
    plan = {.rounds = 2,
            .instances = 4,
            .large_instances = 100,
            .tasks = 100,
            .idle_calls = 5,
            .replacements = 10,
            .waiting_shapes = 4,
            .waiting_per_shape = 5,
            .waiting_kinds = 40,
            .jobs = 200,
            .huge_instances = 20,
            .log_lines = 20'000,
            .sustained = absl::Seconds(1),
            .at_rest = absl::Milliseconds(100),
            .packing_seeds = 1,
            .generated_instances = 6,
            .trace_stride = 100};
  }
  plan.berth = words[0];
  plan.folder = words[1];
  if (const char* peers = std::getenv("BERTH_PEERS"); peers != nullptr && !smoke)
    plan.peers = peers;

  std::vector<std::string> names(words.begin() + 2, words.end());
  if (names.empty()) names.assign(kHeadlineCases.begin(), kHeadlineCases.end());
  std::vector<Case> chosen;
  for (const std::string& name : names) {
    const size_t before = chosen.size();
    std::ranges::copy_if(cases, std::back_inserter(chosen),
                         [&](const Case& one) { return name == "all" || name == one.name; });
    if (chosen.size() == before) return Usage(cases, "there is no case " + name);
  }
  const Report report = Measure(plan, chosen);
  if (smoke) return 0;
  std::cout << report.Table();
  return report.all_met() ? 0 : kMissedTarget;
}

}  // namespace
}  // namespace berth::bench

int main(int argc, char** argv) {
  // As in berth itself: the client shares the machine with what it measures.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  return berth::bench::Run({argv + 1, argv + argc});
}
