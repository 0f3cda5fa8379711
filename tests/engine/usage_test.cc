// What the server makes of the samples on heartbeats, and of what finished tasks have used.

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "berth/v1/usage.pb.h"
#include "server/modules/usage/live_usage.h"
#include "server/modules/usage/usage_gauges.h"
#include "tests/engine/world/batch.h"
#include "tests/engine/world/services.h"

namespace berth {
namespace {

class LiveUse : public testing::Test {
 protected:
  struct Sample {
    uint32_t cpu = 0;
    uint64_t memory_mib = 0;
    int64_t bytes_per_second = -1;
  };

  // From now on, the heartbeats of the task's host carry this sample.
  void Use(const std::string& task, Sample sample) {
    const TaskId id = *TaskId::Parse(task);
    const std::string host_id = world.state().FindTask(id)->placement->instance.ToString();
    Host& host = *std::ranges::find(world.hosts(), host_id, &Host::id);
    samples_[host_id][id.high] = sample;
    agent::v1::UsageSamples packed;
    for (const auto& [key, each] : samples_[host_id]) {
      packed.add_tasks(key);
      packed.add_cpu(each.cpu);
      packed.add_memory_kib(each.memory_mib * 1024);
      packed.add_received_bytes_per_second(each.bytes_per_second);
      packed.add_sent_bytes_per_second(each.bytes_per_second);
    }
    *packed.mutable_gpus() = host.heartbeat.usage().gpus();
    *host.heartbeat.mutable_usage() = packed;
  }

  static void UseGpu(Host& host, const std::string& id, uint32_t percent, uint32_t idle_seconds) {
    agent::v1::GpuSample& gpu = *host.heartbeat.mutable_usage()->add_gpus();
    gpu.set_id(id);
    gpu.set_percent(percent);
    gpu.set_memory_mib(1000);
    gpu.set_idle_seconds(idle_seconds);
  }

  void Beat() { world.Advance(absl::Seconds(5)); }

  v1::DescribeUsageResponse Top(const std::string& request = "") {
    return world.Call<v1::DescribeUsageResponse>(request);
  }

  Ids Ranked(const std::string& request = "") {
    Ids ids;
    const v1::DescribeUsageResponse top = Top(request);
    for (const v1::UsageRow& row : top.rows()) ids.push_back(row.id());
    return ids;
  }

  int64_t Measured() { return Top().total().measured_tasks(); }

  usage::UsageGauges Scrape() {
    usage::UsageGauges gauges;
    while (gauges.TakeNext(world.state(), world.engine().Get<usage::LiveUsage>())) {
    }
    return gauges;
  }

  World world;

 private:
  std::map<std::string, std::map<uint64_t, Sample>> samples_;
};

TEST_F(LiveUse, TasksAreRankedWithUseBesideReservation) {
  const Host& host = world.AddHost();
  const Ids tasks = world.Run(world.Define("work", "cpu: 400, memory: 512"), "count: 4");
  Use(tasks[0], {.cpu = 10, .memory_mib = 384});
  Use(tasks[1], {.cpu = 600, .memory_mib = 128});
  Use(tasks[3], {.cpu = 0, .memory_mib = 1, .bytes_per_second = 5000});
  Beat();

  EXPECT_THAT(Ranked(), ElementsAre(tasks[1], tasks[0], tasks[3], tasks[2]));
  EXPECT_THAT(Ranked("sort: MEMORY, limit: 2"), ElementsAre(tasks[0], tasks[1]));
  EXPECT_THAT(Ranked("sort: NETWORK, limit: 1"), ElementsAre(tasks[3]));
  const v1::DescribeUsageResponse top = Top("limit: 1");
  const v1::UsageRow& first = top.rows(0);
  EXPECT_EQ(first.name(), "work:1");
  EXPECT_EQ(first.host(), host.name());
  EXPECT_EQ(first.figures().used().cpu(), 600);
  EXPECT_EQ(first.figures().reserved().cpu(), 400);
  EXPECT_EQ(first.figures().cpu_percent(), 150);
  EXPECT_EQ(first.figures().memory_percent(), 25);
  EXPECT_FALSE(first.figures().has_sent_bytes_per_second());
  EXPECT_EQ(top.row_count(), 4);
  EXPECT_EQ(top.total().used().memory_mib(), 513);
  EXPECT_FALSE(Top().rows(3).figures().has_used());
}

TEST_F(LiveUse, SamplesAreNeverStoredAndComeBackAfterARestart) {
  world.AddHost();
  const std::string task = world.Run(world.Define("work"))[0];
  const uint64_t commits = world.disk.Sync();
  for (uint32_t cpu = 1; cpu <= 5; ++cpu) {
    Use(task, {.cpu = cpu});
    Beat();
    EXPECT_EQ(Top().total().used().cpu(), cpu);
  }
  EXPECT_EQ(world.disk.Sync(), commits);

  world.Restart();
  EXPECT_EQ(Measured(), 0);
  Beat();
  EXPECT_EQ(Measured(), 1);
}

TEST_F(LiveUse, AHostThatIsAwayHasNoCurrentSamples) {
  Host& host = world.AddHost();
  Use(world.Run(world.Define("work"))[0], {.cpu = 100});
  Beat();
  host.GoSilent();
  world.Advance(absl::Seconds(10));
  EXPECT_EQ(Measured(), 1);
  world.Advance(absl::Seconds(3));
  EXPECT_EQ(Measured(), 0);
  EXPECT_TRUE(world.Describe(host).agent_connected());

  host.EndSilence();
  host.Disconnect();
  host.Connect();
  world.Advance(absl::Seconds(6));
  ASSERT_EQ(Measured(), 1);
  host.Disconnect();
  EXPECT_EQ(Measured(), 0);
}

TEST_F(LiveUse, EachHeartbeatReplacesTheLastEvenIfItIsEmptyOrMalformed) {
  Host& host = world.AddHost();
  const std::string task = world.Run(world.Define("work"))[0];
  using Samples = agent::v1::UsageSamples;
  const std::vector<void (*)(Samples&)> faults{
      [](Samples& samples) { samples.Clear(); },
      [](Samples& samples) { samples.clear_memory_kib(); },
      [](Samples& samples) { samples.set_memory_kib(0, UINT64_MAX); },
      [](Samples& samples) { samples.add_gpus()->set_percent(101); }};
  for (const auto spoil : faults) {
    host.heartbeat.Clear();
    Use(task, {.cpu = 100});
    Beat();
    ASSERT_EQ(Measured(), 1);
    spoil(*host.heartbeat.mutable_usage());
    Beat();
    EXPECT_EQ(Measured(), 0);
  }
}

TEST_F(LiveUse, AHostCannotSpeakForAnothersTask) {
  Host& own = world.AddHost();
  Use(world.Run(world.Define("work"))[0], {.cpu = 100});
  world.AddHost().heartbeat.Swap(&own.heartbeat);
  Beat();
  EXPECT_EQ(Measured(), 0);
}

TEST_F(LiveUse, AServicesPercentageLeavesOutTasksThatAreNotMeasured) {
  world.AddHost();
  world.AddHost();
  const Ids web = TestService::Replicas(world, "web", 3, "cpu: 100, memory: 64").Tasks();
  Use(web[0], {.cpu = 50});
  Use(web[1], {.cpu = 100});
  Use(world.Run(world.Define("other"))[0], {.cpu = 900});
  Beat();

  const v1::DescribeUsageResponse top = Top("by: SERVICE");
  ASSERT_EQ(top.rows_size(), 1);
  EXPECT_EQ(top.rows(0).name(), "web");
  EXPECT_EQ(top.rows(0).figures().reserved().cpu(), 300);
  EXPECT_EQ(top.rows(0).figures().cpu_percent(), 75);
  EXPECT_THAT(Ranked("service: web"), ElementsAre(web[1], web[0], web[2]));
  EXPECT_EQ(Scrape().services().at({"default", "web"}).cpu, 150);
}

TEST_F(LiveUse, AHostsPercentageIsOfItsCapacity) {
  const Host& busy = world.AddHost();
  Use(world.Run(world.Define("work", "cpu: 100, memory: 64"))[0], {.cpu = 512});
  const Host& empty = world.AddHost();
  Beat();
  EXPECT_THAT(Ranked("by: HOST"), ElementsAre(busy.id(), empty.id()));
  EXPECT_EQ(Top("by: HOST").rows(0).figures().cpu_percent(), 25);
}

TEST_F(LiveUse, AnArrayIsOneJobAndAQueueSumsItsJobs) {
  world.AddHost(kG1);
  Batches batches(world);
  const std::string array = batches.Submit("", ArrayOf(2));
  const std::string single = batches.Submit();
  Use(batches.TaskOf(array + ":0"), {.cpu = 300});
  Use(batches.TaskOf(array + ":1"), {.cpu = 300});
  Use(batches.TaskOf(single), {.cpu = 500});
  Beat();
  EXPECT_THAT(Ranked("by: JOB"), ElementsAre(array, single));
  EXPECT_EQ(Top("by: JOB").rows(0).group(), "main");
  EXPECT_EQ(Scrape().queues().at("main").cpu, 1100);
}

TEST_F(LiveUse, OnlyGpusThatAreHeldAndHaveLongBeenQuietAreIdle) {
  Host& host = world.AddHost(kG8);
  const std::string task = world.Run(world.Define("train", "memory: 64, " + Gpus("4")))[0];
  const auto held = world.Describe(task).containers(0).gpu_ids();
  Use(task, {});
  UseGpu(host, held[0], 90, 0);
  UseGpu(host, held[1], 0, 9);
  UseGpu(host, held[2], 0, 10);
  UseGpu(host, held[3], 0, 600);
  for (const auto& gpu : host.hello.gpus()) {
    if (std::ranges::count(held, gpu.id()) == 0) UseGpu(host, gpu.id(), 0, 600);
  }
  Beat();

  const v1::DescribeUsageResponse top = Top("by: HOST");
  EXPECT_EQ(top.total().used().gpus(), 0.9);
  EXPECT_EQ(top.total().idle_gpus(), 2);
  EXPECT_EQ(top.rows(0).gpus_size(), 8);
  ASSERT_EQ(top.idle_gpus_size(), 2);
  EXPECT_EQ(top.idle_gpus(0).id(), held[3]);
  EXPECT_EQ(top.idle_gpus(0).task_id(), task);
  EXPECT_EQ(top.idle_gpus(1).id(), held[2]);
}

TEST_F(LiveUse, ASharedGpuCountsOnce) {
  Host& host = world.AddHost(kG1);
  const std::string small = world.Run(world.Define("small", "memory: 64, " + Gpus("0.2")))[0];
  const std::string large = world.Run(world.Define("large", "memory: 64, " + Gpus("0.6")))[0];
  Use(small, {});
  Use(large, {});
  UseGpu(host, "GPU-0", 4, 60);
  Beat();

  const v1::DescribeUsageResponse top = Top("sort: GPU");
  EXPECT_EQ(top.rows(0).id(), large);
  EXPECT_EQ(top.rows(0).figures().gpu_memory_mib(), 750);
  EXPECT_EQ(top.total().used().gpus(), 0.04);
  EXPECT_EQ(top.total().gpu_memory_mib(), 1000);
  EXPECT_EQ(top.idle_gpu_count(), 1);
}

TEST_F(LiveUse, ALargeClusterIsRankedOverSeveralTurnsWhileTasksEnd) {
  for (int host = 0; host < 6; ++host) world.AddHost({.memory_mib = 250 * 8});
  const Ids tasks = world.Run(world.Define("work", "memory: 8"), "count: 1500");
  const std::string first =
      world.List("containerInstance: '" + world.hosts().front().id() + "'")[0];
  const std::string last = world.List("containerInstance: '" + world.hosts().back().id() + "'")[0];
  Use(first, {.cpu = 900});
  Use(last, {.cpu = 500});
  Beat();

  const auto answer = world.Submit("DescribeUsage", "limit: 2");
  world.Turn();
  world.hosts().front().Exit(first, 0);
  world.Settle();
  const auto& top = static_cast<const v1::DescribeUsageResponse&>(*answer->value().value());
  EXPECT_EQ(top.row_count(), std::ssize(tasks));
  ASSERT_EQ(top.rows_size(), 1) << "the task that has ended is left out";
  EXPECT_EQ(top.rows(0).id(), last);
}

TEST_F(LiveUse, OnlyTheFirstServicesByNameHaveMetrics) {
  constexpr int kServices = usage::UsageGauges::kMaxMeteredServices + 2;
  world.AddHost({.memory_mib = 100'000});
  const std::string definition = world.Define("web", "memory: 8");
  for (int number = 1000 + kServices; number > 1000; --number) {
    world.Call<v1::CreateServiceResponse>(absl::StrCat(
        "serviceName: s", number, ", desiredCount: 1, taskDefinition: '", definition, "'"));
  }
  const usage::UsageGauges gauges = Scrape();
  EXPECT_EQ(gauges.services().size(), usage::UsageGauges::kMaxMeteredServices);
  EXPECT_EQ(gauges.services().rbegin()->first.second, "s1500");
  EXPECT_EQ(gauges.tasks_left_out(), 2);
}

TEST_F(LiveUse, ABadRequestNamesItsField) {
  EXPECT_THAT(world.Try("DescribeUsage", "limit: 0").message(), HasSubstr("limit"));
  EXPECT_THAT(world.Try("DescribeUsage", "limit: 1001").message(), HasSubstr("limit"));
  EXPECT_THAT(world.Try("DescribeUsage", "by: COLOUR").message(), HasSubstr("by"));
  EXPECT_TRUE(absl::IsNotFound(world.Try("DescribeUsage", "service: nothing")));
  EXPECT_TRUE(absl::IsNotFound(world.Try("DescribeUsage", "cluster: nowhere")));
}

TEST(FinishedUse, ATaskAndEachAttemptOfAJobKeepTheirOwnThroughARestart) {
  World world;
  Host& host = world.AddHost();
  Batches batches(world);
  const std::string job = batches.Submit("", Tries(2));
  const std::string first_task = batches.TaskOf(job);
  EXPECT_FALSE(world.Describe(first_task).has_usage());
  host.usage.emplace().set_peak_memory_mib(256);
  batches.Exit(job, 137);
  world.Advance(absl::Minutes(1));
  host.usage->set_peak_memory_mib(90);
  batches.Exit(job, 0);
  world.Restart();

  EXPECT_EQ(world.Describe(first_task).usage().peak_memory_mib(), 256);
  const v1::JobDetail described = batches.Describe(job);
  ASSERT_EQ(described.attempts_size(), 2);
  EXPECT_EQ(described.attempts(0).usage().peak_memory_mib(), 256);
  EXPECT_EQ(described.attempts(1).usage().peak_memory_mib(), 90);
}

}  // namespace
}  // namespace berth
