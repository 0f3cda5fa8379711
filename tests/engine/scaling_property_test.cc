// Random work, faults and restarts. Whatever their order, no machine is terminated under a task
// that is meant to run, and in the end all work has run and no machine is left.

#include "tests/engine/world/scaling.h"

namespace berth {
namespace {

class Storm {
 public:
  explicit Storm(uint64_t seed)
      : random_(seed),
        world_(Groups({ExecGroup("spot",
                                 absl::StrCat(kShapeS,
                                              ", max: 3, idleSeconds: 20, joinTimeoutSeconds: 90")),
                       "{name: asg, driver: aws, instanceType: m5.large, zones: [a], max: 4, "
                       "idleSeconds: 5, "
                       "joinTimeoutSeconds: 90}"}),
               seed) {
    Provide(world_, "spot");
    Provide(world_, "asg");
    TestService::Daemon(world_, "logs", "memory: 64, " + Behaves("START=2 STOP=3"));
    Cloud& cloud = world_.cloud;
    cloud.boot_time = absl::Seconds(15);
    cloud.admit = [this](const DriverCall& call) {
      if (Fault(5)) return absl::UnavailableError("out of order");
      if (call.verb == DriverCall::kTerminate) CheckUnused(call.machines[0]);
      return absl::OkStatus();
    };
    cloud.build = [this](const DriverCall& call, HostSpec&) {
      return call.group == "asg" || !Fault(6);
    };
    cloud.distort = [this](std::vector<ListedMachine>& members) {
      if (Fault(4)) members.resize(members.size() / 2);
    };
  }

  void Step() {
    const uint64_t choice = random_() % 10;
    const std::vector<Host*> hosts = world_.cloud.Hosts();
    if (choice < 4) {
      const std::string container =
          absl::StrCat("memory: ", 500 * (1 + random_() % 7), ", ",
                       Behaves(absl::StrCat("RUN=", 1 + random_() % 120)));
      const char* ordered = random_() % 2 == 0 ? "true" : "false";
      for (std::string& task :
           world_.Run(world_.Define("job", container),
                      absl::StrCat("count: ", 1 + random_() % 3, ", orderedStrategy: ", ordered,
                                   ", ", Strategy({"spot, weight: 1", "asg, weight: 1"})))) {
        tasks_.push_back(std::move(task));
      }
    } else if (choice == 4) {
      world_.Restart(absl::Seconds(random_() % 20));
    } else if (choice == 5 && !hosts.empty()) {
      Host* host = hosts[random_() % hosts.size()];
      host->Disconnect();
      world_.After(absl::Seconds(random_() % 60), [this, host] {
        if (!host->connected()) world_.ConnectWhenUp(*host);
      });
    }
    world_.cloud.call_time = absl::Seconds(random_() % 4);
    world_.Advance(absl::Milliseconds(random_() % 20'000));
  }

  void CheckConvergence() {
    calm_ = true;
    world_.Advance(absl::Hours(2));
    for (const std::string& task : tasks_) {
      EXPECT_EQ(world_.Describe(task).stop_code(), "EssentialContainerExited")
          << world_.Explain(task).summary();
    }
    EXPECT_THAT(world_.state().machines(), IsEmpty());
    EXPECT_THAT(world_.state().instances(), IsEmpty());
    EXPECT_THAT(world_.cloud.servers, IsEmpty());
  }

 private:
  bool Fault(uint64_t one_in) { return !calm_ && random_() % one_in == 0; }

  void CheckUnused(const std::string& machine) {
    for (const Host* host : world_.cloud.Hosts()) {
      if (host->name() != machine) continue;
      for (const std::string& task : tasks_) EXPECT_FALSE(host->Runs(task)) << machine;
    }
  }

  Random random_;
  bool calm_ = false;
  Ids tasks_;
  World world_;
};

TEST(ScalingProperty, NoWorkIsKilledAndNoMachineLeaked) {
  for (uint64_t seed = 1; seed <= 40 && !HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    Storm storm(seed);
    for (int step = 0; step < 60; ++step) storm.Step();
    storm.CheckConvergence();
  }
}

}  // namespace
}  // namespace berth
