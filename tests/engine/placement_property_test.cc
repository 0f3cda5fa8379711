// Random fleets and workloads, checked against a placer that looks at every instance and shares no
// code with the real one.

#include <cmath>

#include "absl/strings/str_join.h"
#include "scheduler/placement/explain/wording.h"
#include "tests/engine/world/services.h"
#include "tests/engine/world/world.h"
#include "tests/support/placement_oracle.h"
#include "tests/support/seeded_random.h"

namespace berth {
namespace {

using absl::StrCat;

constexpr int kSeeds = 25;
constexpr char kSubnetInEachZone[] =
    "subnets: [{id: a, zone: a, cidr: 10.0.0.0/24}, {id: b, zone: b, cidr: 10.1.0.0/24}]";
constexpr const char* kSubnetConfig =
    "subnets: [{id: a, zone: a, cidr: 10.0.0.0/28}, {id: b, zone: b, cidr: 10.1.0.0/24}]";

struct Job : Requirements {
  Ids strategies;
  std::string definition;
};

HostSpec RandomHost(SeededRandom& rng) {
  return {.cpu = rng.OneOf({1024, 2048, 8192}),
          .memory_mib = rng.OneOf({2048, 4096, 16384}),
          .gpus = rng.OneOf({0, 0, 1, 4}),
          .enis = rng.OneOf({0, 2, 8}),
          .zone = rng.OneOf({"a", "b", "c"}),
          .attributes = {{"rack", rng.OneOf({"r1", "r2", "r3"})}}};
}

Job RandomJob(World& world, SeededRandom& rng) {
  Job job{{.cpu = rng.OneOf({0, 128, 512, 3000}),
           .memory = rng.OneOf({64, 256, 1000, 5000}),
           .gpu_milli = rng.OneOf({0, 0, 0, 0, 300, 500, 1000, 2000}),
           .port = rng.Below(6) == 0,
           .distinct = rng.Below(6) == 0,
           .subnet = rng.OneOf({"", "", "", "a", "b"}),
           .rack = rng.OneOf({"", "", "r1", "r2"}),
           .group = rng.OneOf({"x", "y"})}};
  for (int n = rng.Below(4); n > 0; --n) {
    job.strategies.push_back(rng.OneOf({"cpu", "memory", "host", "zone", "rack", "random"}));
  }
  job.port &= job.subnet.empty();
  job.definition =
      world.Define("job",
                   StrCat("cpu: ", job.cpu, ", memory: ", job.memory,
                          job.gpu_milli > 0 ? ", " + Gpus(StrCat(job.gpu_milli / 1000.0)) : "",
                          job.port ? ", portMappings: [{containerPort: 80, hostPort: 80}]" : ""),
                   job.subnet.empty() ? "" : "networkMode: awsvpc");
  return job;
}

std::string LaunchOf(const Job& job) {
  const std::map<std::string, std::string> spelling = {
      {"cpu", "binpack, field: cpu"},
      {"memory", "binpack, field: memory"},
      {"host", "spread, field: host"},
      {"zone", "spread, field: 'attribute:ecs.availability-zone'"},
      {"rack", "spread, field: 'attribute:rack'"},
      {"random", "random"}};
  Ids strategies;
  for (const std::string& name : job.strategies)
    strategies.push_back("{type: " + spelling.at(name) + "}");
  Ids constraints;
  if (job.distinct) constraints.emplace_back("{type: distinctInstance}");
  if (!job.rack.empty())
    constraints.push_back("{type: memberOf, expression: 'attribute:rack == " + job.rack + "'}");
  return StrCat("group: ", job.group, ", placementStrategy: [", absl::StrJoin(strategies, ", "),
                "], placementConstraints: [", absl::StrJoin(constraints, ", "), "]",
                job.subnet.empty() ? "" : ", " + InSubnets(job.subnet));
}

class BruteForce : public PlacementOracle {
 public:
  BruteForce(const State& state, const Job& job) : PlacementOracle(state, job), job_(job) {
    for (const auto& [id, host] : hosts()) {
      group_by_value_[host.zone] += host.wanted_in_group;
      group_by_value_[host.rack] += host.wanted_in_group;
    }
  }

  // The ids of the instances that fit and that no other that fits is preferred to. Between grades,
  // GPU packing chooses by what it has learned, so the best of each is allowed.
  Ids Best() const {
    std::map<Grade, std::map<std::vector<int>, Ids>> by_grade;
    for (const auto& [id, host] : hosts()) {
      if (Failures(host).empty()) by_grade[GradeOf(host)][Rank(host)].push_back(id);
    }
    Ids best;
    for (const auto& [grade, by_rank] : by_grade) {
      const Ids& its_best = by_rank.begin()->second;
      best.insert(best.end(), its_best.begin(), its_best.end());
      if (!grade) break;
    }
    return best;
  }

 private:
  // None where packing has no say, which is preferred. The rack is in it since jobs ask for racks.
  using Grade = std::optional<std::tuple<int, int, std::string>>;

  static int FreeGpu(const HostCapacity& host) {
    int free = 0;
    for (const auto& [id, milli] : host.gpus) free += milli;
    return free;
  }

  Grade GradeOf(const HostCapacity& host) const {
    if (!job_.strategies.empty() || FreeGpu(host) == 0) return std::nullopt;
    const auto doublings = [&](int amount) {
      return std::ilogb(std::max(amount * 1000.0 / std::max(FreeGpu(host), 1000), 0.5));
    };
    return std::tuple(doublings(host.cpu), doublings(host.memory), host.rack);
  }

  std::vector<int> Rank(const HostCapacity& host) const {
    const auto in_group = [&](const std::string& value) {
      return group_by_value_.contains(value) ? group_by_value_.at(value) : 0;
    };
    const std::map<std::string, int> amounts = {{"cpu", host.cpu},
                                                {"memory", host.memory},
                                                {"host", host.wanted_in_group},
                                                {"zone", in_group(host.zone)},
                                                {"rack", in_group(host.rack)}};
    std::vector<int> rank;
    for (const std::string& strategy : job_.strategies) {
      if (strategy == "random") return rank;
      rank.push_back(amounts.at(strategy));
    }
    if (job_.gpu_milli == 0) rank.push_back(!host.gpus.empty());
    if (job_.gpu_milli > 0 || job_.strategies.empty()) rank.push_back(FreeGpu(host));
    rank.insert(rank.end(), {host.memory, host.cpu});
    return rank;
  }

  const Job& job_;

  std::map<std::string, int> group_by_value_;
};

void Disturb(World& world, SeededRandom& rng) {
  Host& host = world.hosts()[rng.Below(static_cast<int>(world.hosts().size()))];
  const int action = rng.Below(10);
  if (action == 0) {
    host.connected() ? host.Disconnect() : host.Connect();
  } else if (action == 1) {
    world
        .Try("PutAttributes", StrCat("attributes: [{name: rack, value: r", 1 + rng.Below(3),
                                     ", targetId: '", host.id(), "'}]"))
        .IgnoreError();
  } else if (action == 2) {
    world.Try("DeregisterContainerInstance", "force: true, containerInstance: '" + host.id() + "'")
        .IgnoreError();
    world.AddHost(RandomHost(rng));
  } else if (const auto& tasks = world.state().tasks(); !tasks.empty()) {
    world.Stop(
        std::next(tasks.begin(), rng.Below(static_cast<int>(tasks.size())))->first.ToString());
  }
  world.Settle();
}

std::vector<Job> Populate(World& world, SeededRandom& rng, int hosts) {
  for (int i = 0; i < hosts; ++i) world.AddHost(RandomHost(rng));
  std::vector<Job> jobs(6);
  for (Job& job : jobs) job = RandomJob(world, rng);
  return jobs;
}

TEST(PlacementProperty, TheIndexAgreesWithBruteForceAndCountsEveryFailedCheck) {
  int placed = 0;
  int refused = 0;
  for (uint64_t seed = 1; seed <= kSeeds; ++seed) {
    SCOPED_TRACE(StrCat("seed ", seed));
    SeededRandom rng(seed);
    World world(kSubnetConfig, seed);
    const std::vector<Job> jobs = Populate(world, rng, 3 + rng.Below(25));
    for (int step = 0; step < 200; ++step) {
      if (rng.Below(3) == 0) Disturb(world, rng);
      const Job& job = jobs[rng.Below(6)];
      const BruteForce oracle(world.state(), job);
      const auto reply = world.Call<v1::RunTaskResponse>("taskDefinition: '" + job.definition +
                                                         "', " + LaunchOf(job));
      if (reply.tasks().empty()) {
        ++refused;
        ASSERT_THAT(oracle.Best(), IsEmpty()) << LaunchOf(job);
        std::map<std::string, int> counts;
        for (const auto& failed : reply.explanation().failed_checks())
          counts[failed.check()] = failed.instances();
        ASSERT_EQ(counts, oracle.Failing());
      } else {
        ++placed;
        ASSERT_THAT(oracle.Best(), testing::Contains(IdIn(reply.tasks(0).container_instance_arn())))
            << LaunchOf(job);
      }
    }
  }
  EXPECT_GT(placed, 1000);
  EXPECT_GT(refused, 1000);
}

TEST(PlacementProperty, NothingWaitsThatFitsUnlessItsRoomIsHeldForATaskAhead) {
  int held = 0;
  for (uint64_t seed = 1; seed <= kSeeds; ++seed) {
    SCOPED_TRACE(StrCat("seed ", seed));
    SeededRandom rng(seed);
    World world(kSubnetConfig, seed);
    const std::vector<Job> jobs = Populate(world, rng, 2 + rng.Below(6));
    std::map<std::string, const Job*> job_of;
    for (int step = 0; step < 60; ++step) {
      const Job& job = jobs[rng.Below(6)];
      job_of[world.Run(job.definition,
                       StrCat(LaunchOf(job), ", wait: {priority: ", rng.Below(3), "}"))[0]] = &job;
      Disturb(world, rng);
      if (rng.Below(20) == 0) world.Restart();
      if (rng.Below(10) == 0) world.Advance(absl::Seconds(70));
      for (const auto& [id, its_job] : job_of) {
        const Task* task = world.state().FindTask(*TaskId::Parse(id));
        if (task == nullptr || !task->waiting() ||
            BruteForce(world.state(), *its_job).Best().empty())
          continue;
        ++held;
        ASSERT_THAT(world.Explain(id).summary(),
                    HasSubstr("its free capacity is reserved for task"));
      }
    }
  }
  EXPECT_GT(held, 10);
}

// Does exactly what the nearest miss says, to a host like the nearest.
void AddWhatIsLacking(World& world, const Job& job, const Host& nearest,
                      const v1::NearestMiss& miss) {
  const Instance& like = *world.state().FindInstance(*InstanceId::Parse(nearest.id()));
  HostSpec spec{like.capacity.cpu(),
                like.capacity.memory_mib(),
                static_cast<int32_t>(like.gpus.size()),
                like.capacity.enis(),
                like.facts->zone,
                {{"rack", std::string(*like.attributes->Find("rack"))}}};
  for (const v1::Shortfall& lack : miss.shortfalls()) {
    const auto needed = static_cast<int32_t>(std::ceil(lack.needed()));
    if (lack.check() == "CPU") spec.cpu = std::max(spec.cpu, needed);
    if (lack.check() == "MEMORY") spec.memory_mib = std::max(spec.memory_mib, needed);
    if (lack.check() == "GPU") spec.gpus = std::max(spec.gpus, needed);
    if (lack.check() == "ENI") spec.enis = std::max(spec.enis, needed);
    if (lack.check() == "SUBNET") spec.zone = job.subnet;
    if (lack.check() == "CONSTRAINT") spec.attributes["rack"] = job.rack;
  }
  world.AddHost(spec);
}

// The census may leave out nothing that Fit reads.
TEST(PlacementProperty, AnExplanationIsThatOfAScanOfEveryInstance) {
  for (uint64_t seed = 1; seed <= 2 * kSeeds; ++seed) {
    SCOPED_TRACE(StrCat("seed ", seed));
    SeededRandom rng(seed);
    World world(kSubnetInEachZone, seed);
    const std::vector<Job> jobs = Populate(world, rng, 0);
    for (const HostSpec& type : {RandomHost(rng), RandomHost(rng)}) {
      for (int copy = 0; copy < 6; ++copy) world.AddHost(type);
    }
    ClusterPlacer& placer = world.scheduler().placers().For("default");
    for (int step = 0; step < 12; ++step) {
      const Job& job = jobs[rng.Below(6)];
      const Ids tasks = world.Run(job.definition, "count: 5, wait: {}, " + LaunchOf(job));
      Host& host = world.hosts()[rng.Below(12)];
      if (rng.Below(4) == 0) host.Disconnect();
      if (rng.Below(4) == 0) SetState(world, host, "DRAINING");
      world.Stop(tasks[0]);

      const auto shape = world.scheduler().placers().ShapeOf(
          *world.state().FindTask(*TaskId::Parse(tasks[1]))->task_template);
      std::vector<AlikeSites> sites;
      for (const auto& [id, instance] : world.state().instances())
        sites.push_back({placer.SiteAt(*instance, QueuePosition::Last(0))});
      const Diagnosis scanned = Diagnose(*shape, sites);
      const Diagnosis grouped = placer.Explain(*shape, QueuePosition::Last(0));
      ASSERT_EQ(grouped.failing, scanned.failing);
      ASSERT_EQ(SummaryOf(grouped), SummaryOf(scanned));
    }
  }
}

TEST(PlacementProperty, AnExplanationsRemedyGetsTheTaskPlaced) {
  std::map<std::string, int> verdicts;
  for (uint64_t seed = 1; seed <= 8 * kSeeds; ++seed) {
    SCOPED_TRACE(StrCat("seed ", seed));
    SeededRandom rng(seed);
    World world(kSubnetInEachZone, seed);
    const std::vector<Job> jobs = Populate(world, rng, 1 + rng.Below(5));
    for (const Job& job : jobs) world.Run(job.definition, "count: 12, " + LaunchOf(job));
    if (rng.Below(3) == 0) world.hosts()[0].Disconnect();
    const Job& job = jobs[rng.Below(6)];
    const std::string task = world.Run(job.definition, "wait: {}, " + LaunchOf(job))[0];
    if (world.StatusOf(task) != "PROVISIONING") continue;

    const v1::Explanation why = world.Explain(task);
    ++verdicts[why.verdict()];
    Host& nearest =
        *std::ranges::find(world.hosts(), why.nearest_miss().ec2_instance_id(), &Host::name);
    if (why.verdict() == "HELD") nearest.Connect();
    const bool never = why.verdict() == "NEVER_FITS";
    for (const std::string& other :
         world.List(never ? "" : "containerInstance: '" + nearest.id() + "'")) {
      if (other != task) world.Stop(other);
    }
    if (never) {
      if (!world.hosts()[0].connected()) world.hosts()[0].Connect();
      ASSERT_EQ(world.StatusOf(task), "PROVISIONING")
          << "it fitted an empty fleet: " << why.summary();
      AddWhatIsLacking(world, job, nearest, why.nearest_miss());
    }
    ASSERT_EQ(world.StatusOf(task), "RUNNING") << why.summary();
  }
  EXPECT_THAT(verdicts, ElementsAre(testing::Pair("FULL", testing::Gt(20)),
                                    testing::Pair("HELD", testing::Gt(3)),
                                    testing::Pair("NEVER_FITS", testing::Gt(20))));
}

}  // namespace
}  // namespace berth
