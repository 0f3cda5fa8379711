#include "absl/strings/str_join.h"
#include "tests/engine/world/world.h"
#include "tests/packing/replay.h"

namespace berth {
namespace {

constexpr int kCore = 1024;

HostSpec GpuHost(int gpus, int cores, const std::string& model = "any") {
  return {.cpu = cores * kCore,
          .memory_mib = 1'000'000,
          .gpus = gpus,
          .attributes = {{"model", model}}};
}

std::string GpuJob(World& world, const std::string& gpus, int cores) {
  return world.Define("job", absl::StrCat("memory: 9, cpu: ", cores * kCore,
                                          gpus.empty() ? "" : ", " + Gpus(gpus)));
}

std::string OnModel(const std::string& model) {
  return "placementConstraints: [{type: memberOf, expression: 'attribute:model == " + model + "'}]";
}

// Runs tasks only so that the cluster sees their shape.
void Teach(World& world, const std::string& job, int times, const std::string& launch = "") {
  for (int time = 0; time < times; ++time) world.Stop(world.Run(job, launch).at(0));
}

// The host that the job would get now.
std::string HostFor(World& world, const std::string& job, const std::string& launch = "") {
  const std::string task = world.Run(job, launch).at(0);
  std::string name = world.HostOf(task).name();
  world.Stop(task);
  return name;
}

TEST(GpuPacking, ATaskKeepsOffAHostWhereItWouldLeaveGpusWithoutCpu) {
  World world;
  world.AddHost(GpuHost(2, 16));
  world.AddHost(GpuHost(4, 96));
  const std::string heavy = GpuJob(world, "1", 16);
  Teach(world, GpuJob(world, "1", 4), 10);
  EXPECT_EQ(HostFor(world, heavy), "host-2");
  EXPECT_EQ(HostFor(world, heavy, "placementStrategy: [{type: spread, field: host}]"), "host-1");
}

TEST(GpuPacking, ALightTaskLeavesTheHostsThatHeavyTasksNeed) {
  World world;
  world.AddHost(GpuHost(1, 32));
  world.AddHost(GpuHost(4, 16));
  const std::string light = GpuJob(world, "1", 2);
  EXPECT_EQ(HostFor(world, light), "host-1");
  Teach(world, GpuJob(world, "1", 24), 10);
  EXPECT_EQ(HostFor(world, light), "host-2");
}

TEST(GpuPacking, WorkWithoutGpusTakesTheCpuThatGpuTasksWillNotMiss) {
  World world;
  world.AddHost(GpuHost(2, 16));
  world.AddHost(GpuHost(4, 96));
  Teach(world, GpuJob(world, "1", 8), 10);
  const std::string plain = GpuJob(world, "", 8);
  EXPECT_EQ(HostFor(world, plain), "host-2");
  world.Run(GpuJob(world, "2", 1));
  EXPECT_EQ(HostFor(world, plain), "host-1");
  world.AddHost(GpuHost(0, 200));
  EXPECT_EQ(HostFor(world, plain), "host-3");
}

TEST(GpuPacking, AShareFillsAGapBeforeItBreaksIntoAWholeDevice) {
  World world;
  world.AddHost(GpuHost(1, 8, "a"));
  world.AddHost(GpuHost(4, 256, "b"));
  Teach(world, GpuJob(world, "1", 1), 10);
  const std::string first = world.Run(GpuJob(world, "0.7", 1), OnModel("b")).at(0);
  const std::string second = world.Run(GpuJob(world, "0.3", 1)).at(0);
  EXPECT_EQ(world.HostOf(second).name(), "host-2");
  EXPECT_EQ(world.Describe(second).containers(0).gpu_ids(0),
            world.Describe(first).containers(0).gpu_ids(0));
}

TEST(GpuPacking, ATaskThatTakesAnyModelLeavesTheOneThatOthersAskFor) {
  for (const auto& [wanted, other] : {std::pair("a", "host-2"), std::pair("b", "host-1")}) {
    World world;
    world.AddHost(GpuHost(4, 64, "a"));
    world.AddHost(GpuHost(4, 64, "b"));
    const std::string job = GpuJob(world, "1", 1);
    Teach(world, job, 10, OnModel(wanted));
    EXPECT_EQ(HostFor(world, job), other);
  }
}

TEST(GpuPacking, ARequestForAllDevicesKeepsAnUntouchedHostWhole) {
  World world;
  world.AddHost(GpuHost(2, 8, "a"));
  world.AddHost(GpuHost(8, 256, "b"));
  const std::string one = GpuJob(world, "1", 1);
  world.Run(one, OnModel("b"));
  EXPECT_EQ(HostFor(world, one), "host-1");
  Teach(world, GpuJob(world, "ALL", 1), 5);
  EXPECT_EQ(HostFor(world, one), "host-2");
}

TEST(GpuPacking, ARefusedRequestWeighsMoreThanOneThatWasPlaced) {
  for (const bool refused : {false, true}) {
    World world;
    world.AddHost(GpuHost(1, 32));
    world.AddHost(GpuHost(4, 16));
    const std::string light = GpuJob(world, "1", 2);
    const std::string heavy = GpuJob(world, "1", 24);
    Teach(world, light, 60);
    if (refused) {
      world.hosts()[0].Disconnect();
      world.Refused(heavy);
      world.hosts()[0].Connect();
    } else {
      Teach(world, heavy, 1);
    }
    EXPECT_EQ(HostFor(world, light), refused ? "host-2" : "host-1");
  }
}

TEST(GpuPacking, AShapeThatIsNoLongerAskedForIsForgotten) {
  World world;
  world.AddHost(GpuHost(1, 32));
  world.AddHost(GpuHost(4, 16));
  const std::string light = GpuJob(world, "1", 2);
  Teach(world, GpuJob(world, "1", 24), 200);
  EXPECT_EQ(HostFor(world, light), "host-2");
  world.AddHost(GpuHost(8, 1, "other"));
  const std::string tiny = GpuJob(world, "0.001", 0);
  for (int round = 0; round < 16; ++round) {
    const Ids tasks = world.Run(tiny, "count: 1000, " + OnModel("other"));
    world.Call<v1::StopTasksResponse>("tasks: ['" + absl::StrJoin(tasks, "', '") + "']");
  }
  EXPECT_EQ(HostFor(world, light), "host-1");
}

TEST(GpuPacking, ARestartLearnsAgainFromTheTasksThatRun) {
  World world;
  world.AddHost(GpuHost(4, 96));
  world.Run(GpuJob(world, "1", 24), "count: 4");
  world.AddHost(GpuHost(1, 32));
  world.AddHost(GpuHost(4, 16));
  world.Restart();
  EXPECT_EQ(HostFor(world, GpuJob(world, "1", 2)), "host-3");
}

class InWorld final : public packing::Policy {
 public:
  explicit InWorld(const std::vector<packing::HostType>& hosts) {
    for (const auto& [gpus, cpu, memory_mib, model] : hosts) {
      world_.AddHost({.cpu = cpu, .memory_mib = memory_mib, .gpus = gpus});
    }
  }

  std::optional<packing::Assignment> Place(
      const packing::Request& request,
      const std::vector<packing::FreeResources>& /*fleet*/) override {
    std::string& definition = definitions_[request];
    if (definition.empty()) {
      definition = world_.Define(
          "job", absl::StrCat("cpu: ", request.cpu, ", memory: ", request.memory_mib,
                              request.gpu_milli > 0 ? ", " + Gpus(request.GpuValue()) : ""));
    }
    const auto reply = world_.Call<v1::RunTaskResponse>("taskDefinition: '" + definition + "'");
    tasks_.push_back(reply.tasks().empty() ? "" : reply.task_ids(0));
    if (reply.tasks().empty()) return std::nullopt;
    const auto number_in = [](const std::string& name) {
      return std::stoi(name.substr(name.find('-') + 1));
    };
    packing::Assignment seat{number_in(reply.tasks(0).ec2_instance_id()) - 1};
    for (const std::string& id : reply.tasks(0).containers(0).gpu_ids()) {
      seat.devices.push_back(number_in(id));
    }
    return seat;
  }

  void Remove(const std::vector<int>& requests) override {
    for (const int number : requests) world_.Stop(tasks_[number]);
  }

 private:
  World world_;
  std::map<packing::Request, std::string> definitions_;
  Ids tasks_;
};

double AllocatedByBerth(const packing::Workload& workload) {
  InWorld berth(workload.hosts);
  const absl::StatusOr<double> allocated = packing::Play(workload, berth);
  EXPECT_TRUE(allocated.ok()) << allocated.status();
  return allocated.value_or(0);
}

class GeneratedGpuWork : public testing::TestWithParam<packing::Kind> {
 protected:
  static packing::Workload Make(int hosts, int seed, packing::JoinOrder order) {
    packing::Workload workload = packing::Generate(GetParam(), hosts, seed);
    packing::Arrange(workload.hosts, order, seed);
    return workload;
  }
};

TEST_P(GeneratedGpuWork, IsPackedAsTightlyAsByFirstFitAndBestFit) {
  constexpr int kRuns = 10;
  double berth = 0;
  double first_fit = 0;
  double best_fit = 0;
  for (int seed = 1; seed <= kRuns; ++seed) {
    const packing::Workload workload = Make(40, seed, packing::JoinOrder::kShuffled);
    berth += AllocatedByBerth(workload) / kRuns;
    first_fit += packing::FirstFit(workload) / kRuns;
    best_fit += packing::BestFit(workload) / kRuns;
  }
  EXPECT_GE(berth, first_fit - 0.2);
  EXPECT_GE(berth, best_fit - 0.2);
}

TEST_P(GeneratedGpuWork, IsPackedAlikeInWhateverOrderHostsJoin) {
  for (int seed = 1; seed <= 2; ++seed) {
    const double shuffled = AllocatedByBerth(Make(30, seed, packing::JoinOrder::kShuffled));
    EXPECT_EQ(AllocatedByBerth(Make(30, seed, packing::JoinOrder::kSmallestFirst)), shuffled);
    EXPECT_EQ(AllocatedByBerth(Make(30, seed, packing::JoinOrder::kLargestFirst)), shuffled);
  }
}

std::string NameOfKind(const testing::TestParamInfo<packing::Kind>& kind) {
  return Ids{"CpuHeavy", "MultiGpu", "SharesOnly", "Departures"}[kind.index];
}

INSTANTIATE_TEST_SUITE_P(GpuPacking, GeneratedGpuWork,
                         testing::Values(packing::Kind::kCpuHeavy, packing::Kind::kMultiGpu,
                                         packing::Kind::kSharesOnly, packing::Kind::kDepartures),
                         NameOfKind);

}  // namespace
}  // namespace berth
