// Random jobs under random faults. Whatever happens, every job ends, and none runs out of turn.

#include "absl/strings/str_join.h"
#include "tests/engine/world/batch.h"
#include "tests/support/audit.h"

namespace berth {
namespace {

class JobStorm {
 public:
  explicit JobStorm(uint64_t seed)
      : random_(seed),
        world_(
            "agentLostSeconds: 60, jobLostGraceSeconds: 60, instanceGroups: [{name: gpu, driver: "
            "exec, "
            "command: [driver], max: 2, idleSeconds: 60, instanceType: g4dn.xlarge}]",
            seed) {
    batch_.Manage("gpu");
    batch_.AddQueue("both", "priority: 5", {"site", "gpu"});
    batch_.AddFairQueue();
    batch_.DefineNodes(2, Behaves("RUN=90 STOP=5"));
    for (const HostSpec& spec : {kS, kG1, kG1}) world_.AddHost(spec);
  }

  void Step() {
    const int roll = Below(20);
    Host& host = world_.hosts()[Below(3)];
    if (roll < 9 || jobs_.empty()) {
      Submit();
    } else if (roll < 11) {
      const std::string& job = Any();
      const std::string target =
          sizes_[job] > 0 && Below(2) == 0 ? absl::StrCat(job, ":", Below(sizes_[job])) : job;
      // The server may die before it has heard, or before it has finished.
      world_.Submit(roll == 9 ? "CancelJob" : "TerminateJob", "jobId: '" + target + "'");
      world_.Turn();
      if (Below(2) == 0) world_.disk.Sync();
      if (Below(2) == 0) world_.Restart();
    } else if (roll < 13) {
      host.connected() ? host.Disconnect() : host.Connect();
    } else if (roll == 13) {
      world_.Call<v1::UpdateContainerInstancesStateResponse>(
          "containerInstances: ['" + host.id() + "'], status: " +
          (Below(2) == 0 ? "ACTIVE" : "DRAINING, deadlineSeconds: 10, onDeadline: force"));
    } else if (roll == 14) {
      world_.Restart(absl::Seconds(Below(100)));
    } else {
      world_.Advance(absl::Seconds(Below(150)));
    }
    world_.Settle();
    world_.CheckInvariants();
    EXPECT_NE(world_.Explain(Any()).verdict(), "FITS") << "it waits, though it fits";
  }

  void Finish() {
    for (int index = 0; index < 3; ++index) {
      Host& host = world_.hosts()[index];
      if (!host.connected()) host.Connect();
      world_.Call<v1::UpdateContainerInstancesStateResponse>(
          "status: ACTIVE, containerInstances: ['" + host.id() + "']");
    }
    for (int round = 0; round < 100 && batch_.LiveJobs() > 0; ++round)
      world_.Advance(absl::Minutes(5));
    world_.Advance(absl::Minutes(5));
    EXPECT_EQ(batch_.LiveJobs(), 0);
    EXPECT_THAT(world_.state().tasks(), IsEmpty());
    EXPECT_EQ(world_.cloud.size(), 0);
    for (const std::string& job : jobs_) {
      EXPECT_THAT(batch_.StatusOf(job), ::testing::AnyOf("SUCCEEDED", "FAILED"))
          << world_.Explain(job).summary();
      for (int child = 0; child < sizes_[job]; ++child) CheckOrder(absl::StrCat(job, ":", child));
      CheckOrder(job);
    }
  }

 private:
  int Below(size_t limit) { return static_cast<int>(random_() % limit); }
  const std::string& Any() { return jobs_[Below(jobs_.size())]; }

  void Submit() {
    const Ids queues{"main", "both", "gpu", "fair, shareIdentifier: a", "fair, shareIdentifier: b"};
    Ids fields{"jobQueue: " + queues[Below(queues.size())], Tries(1 + Below(3))};
    const int kind = Below(6);
    const int size = kind < 2 ? 3 : 0;
    if (size > 0) fields.push_back(ArrayOf(size));
    if (kind == 2) fields.push_back("jobDefinition: nodes");
    if (Below(3) == 0) fields.push_back(TimeLimit(30 + Below(300)));
    if (kind == 0 && Below(2) == 0) {
      fields.push_back(DependsOn("", "SEQUENTIAL"));
    } else if (!jobs_.empty() && Below(3) == 0) {
      const std::string& other = Any();
      fields.push_back(DependsOn(other, size > 0 && sizes_[other] > 0 ? "N_TO_N" : ""));
    }
    const std::string container =
        Needs(absl::StrCat("VCPU=", 1 + Below(4), " GPU=", Below(2))) + ", " +
        Behaves(absl::StrCat("START=", Below(10), " RUN=", Below(200), " STOP=", Below(20),
                             " EXIT=", Below(5) / 4));
    jobs_.push_back(batch_.Submit(kind == 2 ? "" : container, absl::StrJoin(fields, ", ")));
    sizes_[jobs_.back()] = size;
  }

  void CheckOrder(const std::string& id) {
    EXPECT_EQ(CheckJobOrder(id, [&](const std::string& job) { return batch_.Describe(job); }),
              absl::OkStatus());
  }

  Random random_;
  World world_;
  Batches batch_{world_};
  Ids jobs_;
  std::map<std::string, int> sizes_;
};

TEST(JobProperty, EveryJobEndsThroughRestartsLostHostsDrainsAndCancellations) {
  for (uint64_t seed = 1; seed <= 30 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    JobStorm storm(seed);
    for (int step = 0; step < 80; ++step) storm.Step();
    storm.Finish();
  }
}

}  // namespace
}  // namespace berth
