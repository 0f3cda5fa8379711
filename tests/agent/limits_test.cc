#include <gmock/gmock.h>

#include <filesystem>

#include "agent/limits/allowance.h"
#include "agent/limits/task_cgroup.h"
#include "agent/volumes/volume_problem.h"
#include "base/files.h"
#include "tests/agent/world.h"

namespace berth::agent {
namespace {

class Limits : public testing::Test {
 protected:
  Limits() {
    std::string name = testing::TempDir() + "limits-XXXXXX";
    folder = mkdtemp(name.data());
  }
  ~Limits() override { std::filesystem::remove_all(folder); }

  std::string Read(const std::string& file) const {
    return ReadFile(folder / file).value_or("missing");
  }

  std::filesystem::path folder;
  const TaskSpec spec{.assignment = Parse<v1::Assignment>("task_id: 't'"),
                      .definition = std::make_shared<TaskDefinition>(Parse<TaskDefinition>(
                          "cpu: '128' memory: '64' container_definitions { memory: 32 } "
                          "container_definitions {} container_definitions {}"))};
};

TEST_F(Limits, ACgroupV2HasTheTasksSizes) {
  const CgroupSetup setup{.is_v2 = true, .cpu = folder, .memory = folder, .pids = folder};
  ASSERT_EQ(MakeTaskCgroup(setup, "t", AllowanceOfTask(spec, 500), {}), absl::OkStatus());
  EXPECT_EQ(CgroupParentOf(setup, spec), "/berth_tasks/t");
  EXPECT_EQ(Read("berth_tasks/cgroup.subtree_control"), "+cpu +memory +pids");
  EXPECT_EQ(Read("berth_tasks/t/cpu.max"), "12500 100000");
  EXPECT_EQ(Read("berth_tasks/t/memory.max"), "67108864");
  EXPECT_EQ(Read("berth_tasks/t/pids.max"), "500");
}

TEST_F(Limits, UnderSystemdATaskIsASlice) {
  const std::filesystem::path program = folder / "systemctl";
  ASSERT_EQ(WriteFile(program, "#!/bin/sh\necho \"$@\" >\"$0.calls\"\n"), absl::OkStatus());
  std::filesystem::permissions(program, std::filesystem::perms::owner_all);
  const CgroupSetup setup{.uses_systemd = true, .is_v2 = true, .systemctl = program};
  ASSERT_EQ(MakeTaskCgroup(setup, "t", AllowanceOfTask(spec, 500), {}), absl::OkStatus());
  EXPECT_EQ(CgroupParentOf(setup, spec), "berth_tasks-t.slice");
  EXPECT_EQ(Read("systemctl.calls"),
            "set-property --runtime berth_tasks-t.slice CPUWeight=5 CPUQuota=13% TasksMax=500 "
            "MemoryMax=67108864 MemorySwapMax=0\n");
}

TEST_F(Limits, WithoutACgroupTheContainersPartsAddUpToNoMoreThanTheTask) {
  Allowance sum;
  for (int index = 0; index < spec.container_count(); ++index) {
    const Allowance part = DividedAllowance(spec, index, 500);
    sum.cpu_quota_micros += part.cpu_quota_micros;
    sum.memory_mib += part.memory_mib;
    sum.processes += part.processes;
  }
  EXPECT_THAT(sum.cpu_quota_micros, testing::AllOf(testing::Gt(12'000), testing::Le(12'500)));
  EXPECT_EQ(sum.memory_mib, 64);
  EXPECT_EQ(sum.processes, 498);
}

TEST_F(Limits, AShareThatIsNotMountedIsNoVolume) {
  const std::string share = folder / "share";
  const MountTables tables{.mounted = folder / "mounts", .intended = folder / "fstab"};
  v1::HostVolume volume;
  volume.set_host_path(share);
  EXPECT_EQ(ProblemWithVolume(volume, tables), share + " does not exist");
  std::filesystem::create_directory(share);
  EXPECT_EQ(ProblemWithVolume(volume, tables), "");

  const std::string line = "files:/data " + share + " nfs defaults 0 0\n";
  ASSERT_EQ(WriteFile(tables.intended, line), absl::OkStatus());
  EXPECT_EQ(ProblemWithVolume(volume, tables), share + " is in /etc/fstab, but is not mounted");
  ASSERT_EQ(WriteFile(tables.mounted, line), absl::OkStatus());
  EXPECT_EQ(ProblemWithVolume(volume, tables), "");

  volume.set_read_only(true);
  const std::string inner = line + "files:/more " + share + "/more nfs ";
  ASSERT_EQ(WriteFile(tables.mounted, inner + "rw 0 0\n"), absl::OkStatus());
  EXPECT_THAT(ProblemWithVolume(volume, tables), testing::HasSubstr("tasks could write there"));
  ASSERT_EQ(WriteFile(tables.mounted, inner + "ro 0 0\n"), absl::OkStatus());
  EXPECT_EQ(ProblemWithVolume(volume, tables), "");
}

}  // namespace
}  // namespace berth::agent
