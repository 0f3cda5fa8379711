#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <future>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "server/drivers/driver_pool.h"

namespace berth {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

bool Eventually(const std::function<bool()>& condition) {
  const absl::Time deadline = absl::Now() + absl::Seconds(30);
  while (!condition()) {
    if (absl::Now() > deadline) return false;
    absl::SleepFor(absl::Milliseconds(5));
  }
  return true;
}

// Real drivers. Each group's command is a bash script, in which $0 is a scratch folder.
class ExecDriver : public ::testing::Test {
 protected:
  ExecDriver() { fs::create_directory(folder_); }
  ~ExecDriver() override {
    drivers_.reset();
    fs::remove_all(folder_);
  }

  void Declare(const std::string& name, const std::string& script, int timeout_seconds = 60) {
    config::v1::InstanceGroup& group = *config_.add_instance_groups();
    group.set_name(name);
    group.set_driver("exec");
    for (const std::string& word :
         {std::string("bash"), std::string("-c"), script, folder_.string()}) {
      group.add_command(word);
    }
    group.set_driver_timeout_seconds(timeout_seconds);
    drivers_ = DriverPool::Create(config_, "us-east-1", [this](DriverResult result) {
                 results_.at(result.call).set_value(result);
               }).value();
    drivers_->Open("127.0.0.1:7400");
  }

  std::future<DriverResult> Start(DriverCall call) {
    call.id = calls_++;
    std::future<DriverResult> result = results_.at(call.id).get_future();
    drivers_->Start(std::move(call));
    return result;
  }

  DriverResult Run(const std::string& script, DriverCall call = {}, int timeout_seconds = 60) {
    call.group = absl::StrCat("g", calls_);
    Declare(call.group, script, timeout_seconds);
    return Start(std::move(call)).get();
  }

  std::string Failure(const std::string& script, DriverCall call = {}, int timeout_seconds = 60) {
    const DriverResult result = Run(script, std::move(call), timeout_seconds);
    EXPECT_THAT(result.members, IsEmpty());
    return std::string(result.status.message());
  }

  std::vector<std::string> Listed(const std::string& script) {
    const DriverResult result = Run(script);
    EXPECT_EQ(result.status, absl::OkStatus());
    std::vector<std::string> ids;
    for (const ListedMachine& member : result.members) ids.push_back(member.id);
    return ids;
  }

  std::string Contents(const std::string& name) const {
    return {std::istreambuf_iterator<char>(std::ifstream(folder_ / name).rdbuf()), {}};
  }

  bool Appears(const std::string& name) const {
    return Eventually([&] { return fs::exists(folder_ / name); });
  }

  const DriverCall launch_{.verb = DriverCall::kLaunch, .machines = {"i-1"}};
  const fs::path folder_ = fs::temp_directory_path() / absl::StrCat("berth-drivers-", getpid());
  config::v1::ServerConfig config_;
  std::array<std::promise<DriverResult>, 64> results_;
  uint64_t calls_ = 0;
  std::unique_ptr<DriverPool> drivers_;
};

TEST_F(ExecDriver, GivesALaunchItsVariablesAsTheyAre) {
  config_.set_advertise_address("berth.example:7400");
  const DriverResult result =
      Run("(echo $1; env | grep -E '^BERTH_(CL|SE|IN|ZO|JO|CP|ME|GP|EN|AR|GR)' | LC_ALL=C sort) "
          ">$0/seen",
          {.verb = DriverCall::kLaunch,
           .cluster = "prod",
           .machines = {"i-1"},
           .zone = "$(a) b",
           .join_token = "secret",
           .type = {"g5.xlarge", {{4096, 15000, kWholeGpu, 3}}, "NVIDIA A10G"}});
  EXPECT_EQ(result.status, absl::OkStatus());
  EXPECT_EQ(Contents("seen"),
            "launch\nBERTH_ARCHITECTURE=x86_64\nBERTH_CLUSTER=prod\nBERTH_CPU=4096\nBERTH_ENIS=3\n"
            "BERTH_GPUS=1\nBERTH_GPU_MODEL=NVIDIA A10G\nBERTH_GROUP=g0\nBERTH_INSTANCE_ID=i-1\n"
            "BERTH_INSTANCE_TYPE=g5.xlarge\nBERTH_JOIN_TOKEN=secret\nBERTH_MEMORY=15000\n"
            "BERTH_SERVER=berth.example:7400\nBERTH_ZONE=$(a) b\n");
}

TEST_F(ExecDriver, AListingHasNoMachineEvenIfTheServerHasOne) {
  setenv("BERTH_INSTANCE_ID", "the-servers-own", 1);
  EXPECT_THAT(Listed("echo $1 ${BERTH_INSTANCE_ID-unset} | tr ' ' '\\n'"),
              ElementsAre("list", "unset"));
  unsetenv("BERTH_INSTANCE_ID");
}

TEST_F(ExecDriver, ReadsListingsAsProgramsPrintThem) {
  EXPECT_THAT(Listed(R"(printf 'i-1\r\n\r\n  i-2 \ni-1\nnode.rack/3')"),
              ElementsAre("i-1", "i-2", "node.rack/3"));
  EXPECT_THAT(Listed("echo a >/dev/stdout; echo b >/dev/stdout"), ElementsAre("a", "b"));
  EXPECT_THAT(Listed("exec > >(sleep 0.2; sort); echo b; echo a"), ElementsAre("a", "b"));
  EXPECT_THAT(Listed("echo note >&2"), IsEmpty());
  EXPECT_EQ(Listed("seq 100000").size(), 100'000U);
}

TEST_F(ExecDriver, AListingThatMayBeShortIsAFailure) {
  EXPECT_THAT(Failure("echo i-1; echo Error: no such host"),
              HasSubstr("printed \"Error: no such host\" on line 2, which is not an id"));
  EXPECT_THAT(Failure("echo '[]'"), HasSubstr("is not an id"));
  EXPECT_EQ(Failure("echo i-1; exit 3"), "`list` exited with 3");
  EXPECT_EQ(Failure("echo i-1; kill -9 $$"), "`list` was killed by signal 9");
  EXPECT_THAT(Failure("yes i-1"), HasSubstr("printed more than 16 MiB"));
  EXPECT_THAT(Failure("echo i-1; while [[ -d $0 ]]; do sleep 0.1; done &"),
              HasSubstr("left a process holding its standard output"));
}

TEST_F(ExecDriver, AFailureHasTheEndOfStandardErrorAsPlainText) {
  EXPECT_EQ(Failure(R"(printf 'no room\r\n\nin \e[31mrack\n' >&2; exit 1)", launch_),
            R"(`launch` exited with 1: no room; in \x1b[31mrack)");
  const std::string reason = Failure("seq 1000000 >&2; echo out of quota >&2; exit 1", launch_);
  EXPECT_THAT(reason, EndsWith("1000000; out of quota"));
  EXPECT_LT(reason.size(), 500U);
}

TEST_F(ExecDriver, ATimeoutKillsTheWholeProcessGroup) {
  EXPECT_EQ(Failure("sleep 60 & echo -n $! >$0/pid; echo waiting >&2; wait", launch_, 1),
            "`launch` did not finish within 1s (driverTimeoutSeconds), and was killed: waiting");
  const std::string process = "/proc/" + Contents("pid") + "/cmdline";
  EXPECT_TRUE(Eventually([&] { return std::ifstream(process).peek() == EOF; }));
}

TEST_F(ExecDriver, AMachineThatKeepsTheStreamsNeitherHoldsUpTheCallNorNeedsTheServer) {
  const DriverResult result =
      Run("(until [[ -e $0/go || ! -d $0 ]]; do sleep 0.01; done; seq 100000 && seq 100000 >&2 && "
          "touch $0/alive) &",
          launch_);
  EXPECT_EQ(result.status, absl::OkStatus());
  drivers_.reset();
  std::ofstream(folder_ / "go").put('\n');
  EXPECT_TRUE(Appears("alive"));
}

TEST_F(ExecDriver, AServerThatStopsLeavesALaunchToFinish) {
  Declare("g",
          "touch $0/begun; until [[ -e $0/go || ! -d $0 ]]; do sleep 0.01; done; "
          "echo nearly >&2; touch $0/done");
  Start({.verb = DriverCall::kLaunch, .group = "g", .machines = {"i-1"}});
  ASSERT_TRUE(Appears("begun"));
  drivers_.reset();
  std::ofstream(folder_ / "go").put('\n');
  EXPECT_TRUE(Appears("done"));
}

TEST_F(ExecDriver, HungLaunchesHoldUpNeitherTheirOwnListingNorAnotherGroup) {
  Declare("hung", "while [[ $1 == launch && -d $0 ]]; do sleep 1; done; echo i-1");
  Declare("well", "echo i-2");
  std::future<DriverResult> hung;
  for (int i = 0; i < 32; ++i) {
    hung = Start({.verb = DriverCall::kLaunch, .group = "hung", .machines = {"i-1"}});
  }
  EXPECT_EQ(Start({.group = "hung"}).get().members.at(0).id, "i-1");
  EXPECT_EQ(Start({.group = "well"}).get().members.at(0).id, "i-2");
  EXPECT_EQ(hung.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
}

TEST_F(ExecDriver, LeaksNoDescriptorEitherWay) {
  const auto open_files = [] {
    return std::distance(fs::directory_iterator("/proc/self/fd"), fs::directory_iterator());
  };
  const std::ifstream inheritable("/dev/null");
  const auto before = open_files();
  EXPECT_THAT(Listed("ls /proc/$$/fd; true"), ElementsAre("0", "1", "2"));
  Run("sleep 1 &", launch_);
  Run("exit 1", launch_);
  EXPECT_EQ(open_files(), before);
}

}  // namespace
}  // namespace berth
