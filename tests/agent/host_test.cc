#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <set>

#include "absl/strings/match.h"
#include "agent/gpu/gpu_watch.h"
#include "agent/host/state_folder.h"
#include "agent/host/subprocess.h"
#include "agent/network/host_routing.h"
#include "agent/registration/hello.h"
#include "tests/agent/world.h"

namespace berth::agent {
namespace {

namespace fs = std::filesystem;

class InAFolder : public testing::Test {
 protected:
  InAFolder() {
    std::string pattern = testing::TempDir() + "berth-agent-XXXXXX";
    path_ = mkdtemp(pattern.data());
  }
  ~InAFolder() override { fs::remove_all(path_); }

  absl::StatusOr<std::unique_ptr<StateFolder>> Open() {
    return StateFolder::Open(path_, [](const std::function<void()>&) {});
  }

  void SaveTwoTasksAndEraseOne() {
    const auto folder = Open().value();
    ASSERT_TRUE(folder->Load("first").ok());
    for (const std::string id : {"a", "b"}) {
      const TaskSpec spec{Parse<v1::Assignment>("task_id: '" + id + "'"),
                          std::make_shared<TaskDefinition>(OneContainer())};
      folder->SaveTask(spec, Task::NewProgress(spec, "boot"), nullptr);
    }
    folder->EraseTask("b");
  }

  fs::path path_;
};

using StateFolderTest = InAFolder;

TEST_F(StateFolderTest, DeletingItLeavesWhatIsNotTheAgents) {
  const auto folder = Open().value();
  ASSERT_TRUE(folder->Load("first").ok());
  ASSERT_TRUE(WriteFile(path_ / "tasks" / std::string(32, 'a'), "").ok());
  ASSERT_TRUE(WriteFile(path_ / "tasks/notes", "").ok());
  fs::create_directory(path_ / "images");
  EXPECT_TRUE(StateFolder::IsAt(path_));
  ASSERT_TRUE(folder->Delete().ok());
  std::set<std::string> left;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path_))
    left.insert(entry.path().lexically_relative(path_));
  EXPECT_EQ(left, (std::set<std::string>{"images", "tasks", "tasks/notes"}));
  EXPECT_FALSE(StateFolder::IsAt(path_));
}

bool Says(const absl::Status& status, absl::string_view words) {
  return absl::StrContains(status.message(), words);
}

TEST_F(StateFolderTest, GivesBackWhatWasSavedAndDropsAnInterruptedWrite) {
  SaveTwoTasksAndEraseOne();
  ASSERT_TRUE(WriteFile(path_ / "tasks/a.new", "half").ok());
  const SavedState state = Open().value()->Load("second").value();
  EXPECT_EQ(state.instance.instance_id(), "first");
  ASSERT_EQ(state.tasks.size(), 1U);
  EXPECT_EQ(state.tasks[0].definition().container_definitions(0).name(), "main");
  EXPECT_FALSE(fs::exists(path_ / "tasks/a.new"));
}

TEST_F(StateFolderTest, ErasesATaskOnlyOnceItsOutcomeIsInTheLedger) {
  SaveTwoTasksAndEraseOne();
  const auto folder = Open().value();
  folder->RetireTask("a", "lost");
  EXPECT_TRUE(Says(folder->Flush(), "cannot append to"));
  EXPECT_EQ(folder->Load("second").value().tasks.size(), 1U);

  folder->ReplaceLedger("header,");
  folder->RetireTask("a", "outcome");
  EXPECT_TRUE(folder->Flush().ok());
  const SavedState state = folder->Load("second").value();
  EXPECT_EQ(state.ledger, "header,outcome");
  EXPECT_TRUE(state.tasks.empty());
}

TEST_F(StateFolderTest, IsForOneAgentAtATime) {
  auto first = Open();
  EXPECT_TRUE(StateFolder::IsInUse(path_));
  EXPECT_TRUE(Says(Open().status(), "in use by another agent"));
  first->reset();
  EXPECT_FALSE(StateFolder::IsInUse(path_));
  EXPECT_TRUE(Open().ok());
}

TEST_F(StateFolderTest, RefusesWhatItCannotReadRatherThanStartAfresh) {
  SaveTwoTasksAndEraseOne();
  fs::remove(path_ / "instance");
  EXPECT_TRUE(Says(Open().value()->Load("second").status(), "instance is missing or damaged"));
  fs::resize_file(path_ / "tasks/a", 0);
  EXPECT_TRUE(Says(Open().value()->Load("second").status(), "tasks/a is damaged"));
  ASSERT_TRUE(WriteFile(path_ / "format", "berth-agent 2\n").ok());
  EXPECT_TRUE(Says(Open().status(), "run the newer Berth"));
}

TEST(Subprocess, PassesStreamsAndVariablesAndEndsAProgramThatHangs) {
  const CommandResult result =
      RunCommand({.arguments = {"/bin/sh", "-c", "cat; echo $HOME >&2; exit 3"},
                  .environment = {"HOME=there"},
                  .input = "in"},
                 {})
          .value();
  EXPECT_FALSE(result.succeeded);
  EXPECT_EQ(result.output, "in");
  EXPECT_EQ(result.errors, "there\n");
  EXPECT_FALSE(
      RunCommand({.arguments = {"/bin/sleep", "1000"}, .timeout = absl::Milliseconds(10)}, {})
          .ok());
}

TEST(Subnet, HasAGatewayThatNoTaskGetsAndRefusesAStrangeAddress) {
  const auto subnet_of = [](const std::string& cidr, const std::string& address) {
    return SubnetOf(Parse<v1::Interface>("cidr: '" + cidr + "' address: '" + address + "'"));
  };
  EXPECT_EQ(subnet_of("10.80.16.0/20", "10.80.31.9").value().gateway, "10.80.16.3");
  EXPECT_EQ(subnet_of("10.80.16.0/20", "10.80.31.9").value().task_address, "10.80.31.9/20");
  EXPECT_FALSE(subnet_of("10.80.16.0/20", "10.80.32.9").ok());
  EXPECT_FALSE(subnet_of("10.80.16.0/0", "10.80.16.9").ok());
  EXPECT_FALSE(subnet_of("-F/20", "10.80.16.9").ok());
}

TEST(Registration, SaysOfMixedGpusOnlyWhatIsTrueOfAll) {
  const auto big = Parse<v1::Gpu>("model: 'H100' memory_mib: 81559");
  const auto small = Parse<v1::Gpu>("model: 'T4' memory_mib: 15360");
  EXPECT_EQ(BasicHello({}, {big, big}).attributes().at("berth.gpu-model"), "H100");
  const v1::Hello mixed = BasicHello({}, {big, small});
  EXPECT_FALSE(mixed.attributes().contains("berth.gpu-model"));
  EXPECT_EQ(mixed.attributes().at("berth.gpu-memory-mib"), "15360");
}

// One device, which acts out a list of rounds.
class ScriptedGpu final : public GpuDriver {
 public:
  struct Round {
    uint64_t xid = 0;
    bool answers = true;
  };

  static std::vector<std::string> FaultsOf(std::vector<Round> rounds) {
    ScriptedGpu driver;
    driver.rounds_ = std::move(rounds);
    std::vector<std::string> reasons;
    WatchGpus(driver, driver.end_.get_token(),
              [&](const v1::GpuFault& fault) { reasons.push_back(fault.reason()); });
    return reasons;
  }

  const std::vector<v1::Gpu>& devices() const override { return devices_; }
  absl::Status Probe(size_t, const std::stop_token&) override {
    return now_.answers ? absl::OkStatus() : absl::UnknownError("lost");
  }
  std::optional<Xid> AwaitXid(const std::stop_token&) override {
    if (played_ == rounds_.size()) end_.request_stop();
    now_ = end_.stop_requested() ? Round() : rounds_[played_++];
    return now_.xid == 0 ? std::nullopt : std::optional(Xid{.code = now_.xid});
  }

 private:
  const std::vector<v1::Gpu> devices_{1};
  std::vector<Round> rounds_;
  size_t played_ = 0;
  Round now_;
  std::stop_source end_;
};

TEST(GpuWatch, ReportsEachFailureOfTheHardwareOnce) {
  using Reasons = std::vector<std::string>;
  const ScriptedGpu::Round gone{.answers = false};
  const std::string vanished = "the device has vanished: lost";
  EXPECT_EQ(ScriptedGpu::FaultsOf({{.xid = 13}, {.xid = 31}, gone, {}, gone}), Reasons());
  EXPECT_EQ(ScriptedGpu::FaultsOf({{.xid = 79, .answers = false}, gone, gone, gone}),
            Reasons{"Xid 79: the GPU has fallen off the bus"});
  EXPECT_EQ(ScriptedGpu::FaultsOf({gone, gone, gone, {}, gone, gone}),
            (Reasons{vanished, vanished}));
}

}  // namespace
}  // namespace berth::agent
