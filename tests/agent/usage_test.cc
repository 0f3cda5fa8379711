// What an agent makes of its runtime's readings: samples on heartbeats, and a finished task's
// summary.

#include <gmock/gmock.h>

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "agent/runtime/simulated/simulated_runtime.h"
#include "protocol/usage.h"
#include "tests/agent/world.h"

namespace berth::agent {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr int64_t kMibInBytes = 1 << 20;

// A host with one task, "a", whose counters the test moves.
class MeasuredHost : public testing::Test {
 protected:
  MeasuredHost() { world.Run("a", OneContainer()); }

  void Hold(int64_t memory_mib) {
    counters.working_set_bytes = memory_mib * kMibInBytes;
    counters.high_water_bytes =
        std::max(counters.high_water_bytes, counters.working_set_bytes + counters.cache_bytes);
  }

  void Spike(int64_t memory_mib) {
    const int64_t before = counters.working_set_bytes / kMibInBytes;
    Hold(memory_mib);
    Hold(before);
  }

  void Burn(double vcpus, absl::Duration time) {
    world.clock.Advance(time);
    counters.at += time;
    counters.cpu_micros += absl::ToInt64Microseconds(time * vcpus);
  }

  // Takes this many readings, at the usual interval.
  void RunAt(double vcpus, int readings) {
    for (; readings > 0; --readings) {
      Burn(vcpus, kUsageInterval);
      world.runtime.Measure("a", counters);
    }
  }

  const v1::UsageSamples& NextSamples() {
    world.clock.Advance(absl::Seconds(5));
    return world.server.last_heartbeat.usage();
  }

  const ::berth::v1::UsageSummary& Finish() {
    Hold(0);
    counters.gpus.clear();
    world.runtime.last_readings["a"] = counters;
    world.Exit("a/main", 0);
    return world.StatusOf("a").usage();
  }

  World world;
  UsageReading counters;
};

TEST_F(MeasuredHost, HeartbeatsCarryTheLatestSampleAndNoReportIsSent) {
  const size_t reports = world.server.reports.size();
  counters.traffic = {.received_bytes = 500, .sent_bytes = 500};
  Hold(100);
  RunAt(2, 1);
  EXPECT_THAT(NextSamples().tasks(), IsEmpty()) << "a rate needs two readings";

  counters.traffic = {.received_bytes = 3500, .sent_bytes = 800};
  RunAt(0.5, 1);
  const v1::UsageSamples& samples = NextSamples();
  EXPECT_THAT(samples.tasks(), ElementsAre(0xa));
  EXPECT_THAT(samples.cpu(), ElementsAre(512));
  EXPECT_THAT(samples.memory_kib(), ElementsAre(100 * 1024));
  EXPECT_THAT(samples.received_bytes_per_second(), ElementsAre(1000));
  EXPECT_THAT(samples.sent_bytes_per_second(), ElementsAre(100));
  EXPECT_EQ(world.server.reports.size(), reports);
}

TEST_F(MeasuredHost, TrafficIsUnknownWithoutANetworkOfItsOwn) {
  RunAt(1, 2);
  EXPECT_THAT(NextSamples().sent_bytes_per_second(), ElementsAre(kUnknownRate));
}

TEST_F(MeasuredHost, ASampleIsNotRepeatedOnceReadingsHaveStopped) {
  RunAt(1, 2);
  ASSERT_EQ(NextSamples().tasks_size(), 1);
  world.clock.Advance(kUsageLifetime);
  NextSamples();
  EXPECT_FALSE(world.server.last_heartbeat.has_usage());
}

TEST_F(MeasuredHost, ACounterThatGoesBackShowsNoDipAndCostsOnlyItsInterval) {
  RunAt(1, 2);
  counters.cpu_micros = 0;
  RunAt(1, 1);
  EXPECT_THAT(NextSamples().tasks(), IsEmpty());
  RunAt(1, 1);
  EXPECT_THAT(NextSamples().cpu(), ElementsAre(1024));
  EXPECT_EQ(Finish().cpu_millis(), 9000);
}

TEST_F(MeasuredHost, AGpuIsIdleFromTheLastReadingInWhichItWasBusy) {
  counters.gpus = {{.id = "GPU-0", .percent = 80}, {.id = "GPU-1", .percent = 4}};
  RunAt(1, 3);
  counters.gpus[0].percent = 0;
  RunAt(1, 2);
  const v1::UsageSamples& samples = NextSamples();
  ASSERT_EQ(samples.gpus_size(), 2);
  EXPECT_EQ(samples.gpus(0).idle_seconds(), 6);
  EXPECT_EQ(samples.gpus(1).idle_seconds(), 12);
}

TEST_F(MeasuredHost, AFinishedTaskHasItsPeakAndItsMeans) {
  Hold(100);
  counters.gpus = {{.id = "GPU-0", .percent = 100, .memory_mib = 9000}};
  RunAt(2, 10);
  Hold(300);
  counters.gpus = {{.id = "GPU-0", .percent = 20, .memory_mib = 500}};
  RunAt(0, 10);
  EXPECT_FALSE(world.StatusOf("a").has_usage());

  const auto& used = Finish();
  EXPECT_EQ(used.cpu_millis(), 60'000);
  EXPECT_NEAR(used.mean_cpu(), 1024, 2);
  EXPECT_EQ(used.peak_memory_mib(), 300);
  EXPECT_EQ(used.mean_memory_mib(), 200);
  EXPECT_EQ(used.mean_gpu_percent(), 60);
  EXPECT_EQ(used.peak_gpu_memory_mib(), 9000);
}

TEST_F(MeasuredHost, ThePeakHasASpikeBetweenReadingsButNotTheFileCache) {
  Hold(50);
  counters.cache_bytes = 1000 * kMibInBytes;
  RunAt(1, 1);
  Spike(400);
  RunAt(1, 1);
  counters.cache_bytes = 8000 * kMibInBytes;
  Hold(50);
  RunAt(1, 1);
  counters.cache_bytes = 0;
  RunAt(1, 1);
  EXPECT_EQ(Finish().peak_memory_mib(), 400);
}

TEST_F(MeasuredHost, ATaskThatEndsBeforeItsFirstReadingHasWhatTheKernelCounted) {
  Spike(70);
  Burn(0.5, absl::Milliseconds(1900));
  const auto& used = Finish();
  EXPECT_EQ(used.peak_memory_mib(), 70);
  EXPECT_EQ(used.cpu_millis(), 950);
  EXPECT_NEAR(used.mean_cpu(), 490, 10);
  EXPECT_FALSE(used.has_mean_memory_mib());
  EXPECT_FALSE(used.has_mean_gpu_percent());
}

TEST_F(MeasuredHost, TheTotalsSurviveACrashOfTheAgent) {
  // Without the kernel's mark, only the agent's own record has the peak.
  counters.working_set_bytes = 900 * kMibInBytes;
  RunAt(1, 1);
  counters.working_set_bytes = 100 * kMibInBytes;
  RunAt(1, 19);
  world.Settle();
  world.KillAgent();
  Burn(1, absl::Minutes(1));
  world.StartAgent();
  RunAt(1, 20);

  const auto& used = Finish();
  EXPECT_EQ(used.peak_memory_mib(), 900);
  EXPECT_EQ(used.mean_memory_mib(), 120);
  EXPECT_EQ(used.cpu_millis(), 180'000);
}

TEST_F(MeasuredHost, SteadyReadingsAreSavedOnlyOnceAMinute) {
  const auto saved_readings = [&] { return world.store.tasks["a"].progress().usage().readings(); };
  Hold(100);
  RunAt(1, 19);
  world.Settle();
  EXPECT_EQ(saved_readings(), 1);
  RunAt(1, 1);
  world.Settle();
  EXPECT_EQ(saved_readings(), 20);
}

TEST_F(MeasuredHost, ATaskThatNeverStartedOrWasNeverMeasuredHasNoSummary) {
  world.runtime.last_readings["b"] = counters;
  const v1::TaskStatus& broken = world.Run("b", OneContainer("command: 'broken'"));
  world.Exit("a/main", 0);
  for (const v1::TaskStatus* status : {&broken, &world.StatusOf("a")}) {
    EXPECT_EQ(status->phase(), v1::PHASE_STOPPED);
    EXPECT_FALSE(status->has_usage());
  }
}

class SimulatedUse : public testing::Test {
 protected:
  SimulatedUse() {
    world.KillAgent();
    world.other_runtime = &simulated;
    world.StartAgent();
  }
  ~SimulatedUse() override { world.KillAgent(); }

  // `variables` is like "CPU_UNITS=100 MEMORY_MIB=5".
  static TaskDefinition Using(const std::string& variables, std::string fields = "") {
    for (const absl::string_view variable : absl::StrSplit(variables, ' ')) {
      const std::pair<std::string, std::string> pair = absl::StrSplit(variable, '=');
      absl::StrAppend(&fields, " environment { name: 'BERTH_SIM_", pair.first, "' value: '",
                      pair.second, "' }");
    }
    return OneContainer(fields);
  }

  const v1::UsageSamples& SamplesAfter(int seconds) {
    world.clock.Advance(absl::Seconds(seconds));
    return world.server.last_heartbeat.usage();
  }

  World world;
  SimulatedRuntime simulated{world.clock};
};

TEST_F(SimulatedUse, ARiseIsOnAHeartbeatWithinElevenSeconds) {
  world.Run("a", Using("CPU_UNITS=100,31:800 MEMORY_MIB=64 NETWORK_BYTES=2000"));
  world.Run("b", OneContainer());
  EXPECT_THAT(SamplesAfter(30).cpu(), ElementsAre(100));
  const v1::UsageSamples& risen = SamplesAfter(12);
  EXPECT_THAT(risen.cpu(), ElementsAre(800));
  EXPECT_THAT(risen.memory_kib(), ElementsAre(64 * 1024));
  EXPECT_THAT(risen.sent_bytes_per_second(), ElementsAre(2000));
}

TEST_F(SimulatedUse, AFinishedTaskHasItsSummary) {
  const v1::TaskStatus& task = world.Run(
      "a", Using("CPU_UNITS=512 MEMORY_MIB=10,4:90,5:10 GPU_PERCENT=70", "command: 'sleep 20'"),
      "gpus { container: 'main' gpu_ids: 'GPU-0' }");
  EXPECT_THAT(SamplesAfter(30).tasks(), IsEmpty());
  EXPECT_EQ(task.usage().mean_cpu(), 512);
  EXPECT_EQ(task.usage().peak_memory_mib(), 90);
  EXPECT_EQ(task.usage().mean_memory_mib(), 10);
  EXPECT_EQ(task.usage().mean_gpu_percent(), 70);
}

TEST_F(SimulatedUse, StepsThatMakeNoSenseAreIgnored) {
  world.Run("a", Using("CPU_UNITS=much,-5,2:300,1:900,x:7,4:"));
  EXPECT_THAT(SamplesAfter(20).cpu(), ElementsAre(300));
}

}  // namespace
}  // namespace berth::agent
