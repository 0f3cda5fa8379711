// Reading a task's counters, from files that are laid out as the kernel's are.

#include "agent/usage/task_counters.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"

namespace berth::agent {
namespace {

class TaskCounters : public testing::Test {
 protected:
  TaskCounters() {
    std::string name = testing::TempDir() + "counters-XXXXXX";
    root = mkdtemp(name.data());
    v1_setup = {.memory = root / "memory", .cpuacct = root / "cpu,cpuacct"};
    v2_setup = {.is_v2 = true, .memory = root / "unified"};
  }
  ~TaskCounters() override { std::filesystem::remove_all(root); }

  void Write(const std::filesystem::path& file, const std::string& text) const {
    std::filesystem::create_directories((root / file).parent_path());
    std::ofstream(root / file) << text;
  }

  // Each of these two has used 2.5 s, and has 700 bytes of which 200 are cache, and once had 900.
  void AddV1Cgroup(const std::string& path) const {
    Write("cpu,cpuacct/" + path + "/cpuacct.usage", "2500000999\n");
    Write("memory/" + path + "/memory.usage_in_bytes", "700\n");
    Write("memory/" + path + "/memory.max_usage_in_bytes", "900\n");
    Write("memory/" + path + "/memory.stat",
          "cache 0\ninactive_file 0\nactive_file 0\ntotal_cache 250\ntotal_inactive_file 200\n");
  }

  void AddV2Cgroup(const std::string& path) const {
    Write("unified/" + path + "/cpu.stat",
          "usage_usec 2500000\nuser_usec 2000000\ncore_sched.force_idle_usec 0\n");
    Write("unified/" + path + "/memory.current", "700\n");
    Write("unified/" + path + "/memory.peak", "900\n");
    Write("unified/" + path + "/memory.stat",
          "anon 450\nfile 250\ninactive_anon 450\ninactive_file 200\nactive_file 50\n");
  }

  // Its eth0 has received 1,000 bytes and sent 30.
  void AddProcess(int pid, const std::string& cgroups) const {
    Write(absl::StrCat("proc/", pid, "/cgroup"), cgroups);
    Write(absl::StrCat("proc/", pid, "/net/dev"),
          "Inter-|   Receive                                                |  Transmit\n"
          " face |bytes    packets errs drop fifo frame compressed multicast|bytes    packets errs "
          "drop fifo colls carrier compressed\n"
          "    lo:   77777 9 0 0 0 0 0 0    77777 9 0 0 0 0 0 0\n"
          "  eth0:1000 4 0 0 0 0 0 0 30 1 0 0 0 0 0 0\n");
  }

  std::optional<UsageReading> Read(const CgroupSetup& setup) const {
    return ReadTaskCounters(setup, task, root / "proc");
  }

  static auto HasCounters(int64_t cpu_micros, int64_t working_set, int64_t high_water) {
    return testing::Optional(
        testing::AllOf(testing::Field(&UsageReading::cpu_micros, cpu_micros),
                       testing::Field(&UsageReading::working_set_bytes, working_set),
                       testing::Field(&UsageReading::high_water_bytes, high_water)));
  }

  std::filesystem::path root;
  CgroupSetup v1_setup;
  CgroupSetup v2_setup;
  MeasuredTask task{.id = "t", .running = {{"c0ffee", 10}, {"decade", 11}}};
};

TEST_F(TaskCounters, MemoryIsTheWorkingSetOnBothVersionsAndUnderSystemd) {
  AddV1Cgroup("berth_tasks/t");
  EXPECT_THAT(Read(v1_setup), HasCounters(2'500'000, 500, 900));
  AddV2Cgroup("berth_tasks.slice/berth_tasks-t.slice");
  EXPECT_FALSE(Read(v2_setup));
  v2_setup.uses_systemd = true;
  EXPECT_THAT(Read(v2_setup), HasCounters(2'500'000, 500, 900));
}

TEST_F(TaskCounters, AnOlderKernelHasNoHighWaterMark) {
  AddV2Cgroup("berth_tasks/t");
  std::filesystem::remove(root / "unified/berth_tasks/t/memory.peak");
  EXPECT_THAT(Read(v2_setup), HasCounters(2'500'000, 500, 0));
}

TEST_F(TaskCounters, AFileThatMakesNoSenseGivesNoReading) {
  AddV2Cgroup("berth_tasks/t");
  Write("unified/berth_tasks/t/memory.current", "max\n");
  EXPECT_FALSE(Read(v2_setup));
}

TEST_F(TaskCounters, ATaskWithoutACgroupIsTheSumOfItsContainers) {
  AddV1Cgroup("docker/c0ffee");
  AddProcess(10, "4:memory:/docker/c0ffee\n2:cpu,cpuacct:/docker/c0ffee\n0::/docker/c0ffee\n");
  EXPECT_THAT(Read(v1_setup), HasCounters(2'500'000, 500, 900));

  AddV2Cgroup("user.slice/docker-c0ffee.scope");
  AddV2Cgroup("user.slice/docker-decade.scope");
  AddProcess(10, "0::/user.slice/docker-c0ffee.scope\n");
  AddProcess(11, "0::/user.slice/docker-decade.scope/init.scope\n");
  EXPECT_THAT(Read(v2_setup), HasCounters(5'000'000, 1000, 0));
}

TEST_F(TaskCounters, AProcessThatIsNotTheContainersCountsForNothing) {
  AddV2Cgroup("system.slice/sshd.service");
  AddProcess(10, "0::/system.slice/sshd.service\n");
  EXPECT_FALSE(Read(v2_setup));
  AddV2Cgroup("berth_tasks/t");
  EXPECT_FALSE(Read(v2_setup).value().traffic);
}

TEST_F(TaskCounters, EachNetworkCountsOnceAndTheHostsNotAtAll) {
  AddV2Cgroup("berth_tasks/t");
  AddProcess(10, "0::/berth_tasks/t/c0ffee\n");
  AddProcess(11, "0::/berth_tasks/t/decade\n");
  EXPECT_EQ(Read(v2_setup).value().traffic.value().received_bytes, 2000);
  task.network = MeasuredTask::Network::kShared;
  EXPECT_EQ(Read(v2_setup).value().traffic.value().received_bytes, 1000);
  EXPECT_EQ(Read(v2_setup).value().traffic.value().sent_bytes, 30);
  task.network = MeasuredTask::Network::kOfHost;
  EXPECT_FALSE(Read(v2_setup).value().traffic);
}

}  // namespace
}  // namespace berth::agent
