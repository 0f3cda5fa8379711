// A host's failure uses up no attempt, and a job with one attempt still never runs twice.

#include <string>

#include "tests/engine/world/batch.h"

namespace berth {
namespace {

using absl::Minutes;
using absl::Seconds;

// Three equal hosts, of which ties choose the first.
class HostFaultAttempt : public ::testing::Test {
 protected:
  HostFaultAttempt() {
    for (int added = 0; added < 3; ++added) world.AddHost();
  }
  Host& host(size_t index) { return world.hosts()[index]; }
  std::string SubmitTwoNodes(const std::string& behaviour, const std::string& more = "") {
    batch.DefineNodes(2, Behaves(behaviour));
    return batch.Submit("", "jobDefinition: nodes, " + more);
  }

  World world;
  Batches batch{world};
};

TEST_F(HostFaultAttempt, TheOnlyAttemptIsKeptThroughStartsThatHostsFail) {
  host(0).environment = {{"FAIL", "1"}};
  host(1).environment = {{"FAIL", "engine"}};
  const std::string job = batch.Submit(Behaves("RUN=5"));
  world.Advance(Minutes(1));
  EXPECT_EQ(batch.StatusOf(job), "SUCCEEDED");
  EXPECT_EQ(batch.Describe(job).attempts_size(), 3);
}

TEST_F(HostFaultAttempt, TheOnlyAttemptIsNotRepeatedIfItsHostIsLostWhileItMayRun) {
  const std::string running = batch.Submit();
  const std::string starting = batch.Submit(Behaves("START=10"));
  host(0).PowerOff();
  world.Advance(Minutes(15));
  EXPECT_THAT(batch.StatusesOf({running, starting}), Each("FAILED"));
  EXPECT_EQ(host(1).starts() + host(2).starts(), 0);
}

TEST_F(HostFaultAttempt, NodesWithOneAttemptAreTriedAgainIfNoneHasRun) {
  host(1).environment = {{"FAIL", "1"}, {"START", "1"}};
  host(0).environment = {{"START", "5"}};
  const std::string job = SubmitTwoNodes("RUN=5");
  world.Advance(Minutes(1));
  EXPECT_EQ(batch.StatusOf(job), "SUCCEEDED");
}

TEST_F(HostFaultAttempt, NodesWithOneAttemptAreNotTriedAgainIfOneHasRun) {
  host(1).environment = {{"FAIL", "1"}, {"START", "5"}};
  const std::string job = SubmitTwoNodes("RUN=20");
  world.Advance(Minutes(1));
  EXPECT_EQ(batch.StatusOf(job), "FAILED");
  EXPECT_EQ(host(0).starts() + host(2).starts(), 1);
}

TEST_F(HostFaultAttempt, NodesWithOneAttemptAreNotTriedAgainIfOneIsLost) {
  host(1).environment = {{"FAIL", "1"}, {"START", "5"}};
  host(0).environment = {{"START", "2"}};
  const std::string job = SubmitTwoNodes("RUN=20");
  world.AddHost();
  host(0).PowerOff();
  world.Advance(Minutes(15));
  EXPECT_EQ(batch.StatusOf(job), "FAILED");
  EXPECT_EQ(host(2).starts(), 0);
}

TEST_F(HostFaultAttempt, ATimeoutInWaitingForANodeThatNeverStartedUsesUpNoAttempt) {
  host(0).environment = {{"START", "60"}};
  host(1).environment = {{"RUN", "100"}};
  const std::string job = SubmitTwoNodes("EXIT=0", Tries(2) + ", " + TimeLimit(10));
  host(0).environment = host(1).environment = host(2).environment = {{"RUN", "5"}};
  world.Advance(Minutes(1));
  const v1::JobDetail detail = batch.Describe(job);
  EXPECT_EQ(detail.status(), "SUCCEEDED");
  EXPECT_THAT(detail.attempts(0).status_reason(), HasSubstr("did not start before the timeout"));
}

TEST_F(HostFaultAttempt, TheOnlyAttemptIsKeptIfItTimesOutBetweenThePullAndTheStart) {
  host(0).environment = {{"START", "60"}};
  const std::string job = batch.Submit(Behaves("RUN=5"), TimeLimit(10));
  agent::v1::AgentMessage pulled;
  agent::v1::TaskStatus& status = *pulled.mutable_report()->add_tasks();
  status.set_task_id(batch.TaskOf(job));
  status.set_phase(agent::v1::PHASE_PENDING);
  status.set_pull_stopped_at(absl::ToUnixMicros(world.now()));
  host(0).Send(pulled);
  world.Advance(Seconds(20));
  EXPECT_EQ(batch.StatusOf(job), "SUCCEEDED");
  EXPECT_EQ(batch.Describe(job).attempts_size(), 2);
}

}  // namespace
}  // namespace berth
