// The benchmark that scripts/bench runs. docs/performance.md gives its method.

#include <algorithm>
#include <iostream>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "tests/bench/plan.h"

namespace berth::bench {
namespace {

constexpr int kMissedTarget = 3;
constexpr int kBadUsage = 2;

struct Case {
  std::string name;
  void (*measure)(const Plan&, Report&);
};

int Usage(const std::vector<Case>& cases) {
  std::cerr << "usage: berth_bench [--smoke] BERTH FOLDER [CASE]...\ncases:";
  for (const Case& one : cases) std::cerr << ' ' << one.name;
  std::cerr << '\n';
  return kBadUsage;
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
                                {"gpu-trace", MeasureTracePacking},
                                {"gpu-generated", MeasureGeneratedPacking}};
  const bool smoke = std::erase(words, "--smoke") > 0;
  if (words.size() < 2) return Usage(cases);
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
            .jobs = 200,
            .huge_instances = 20,
            .sustained = absl::Seconds(1),
            .packing_seeds = 1,
            .generated_instances = 6,
            .trace_stride = 100};
  }
  plan.berth = words[0];
  plan.folder = words[1];
  if (const char* peers = std::getenv("BERTH_PEERS"); peers != nullptr && !smoke)
    plan.peers = peers;

  std::vector<Case> chosen;
  for (size_t i = 2; i < words.size(); ++i) {
    const auto found = std::ranges::find(cases, words[i], &Case::name);
    if (found == cases.end()) return Usage(cases);
    chosen.push_back(*found);
  }
  Report report;
  for (const Case& one : chosen.empty() ? cases : chosen) {
    std::cerr << "Measuring " << one.name << '\n';
    one.measure(plan, report);
  }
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
