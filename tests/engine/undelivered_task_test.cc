// A job's task that was on its way to a host when the backup was taken.

#include <string>
#include <vector>

#include "tests/engine/world/batch.h"
#include "tests/engine/world/restore_world.h"

namespace berth::restore_test {
namespace {

// The server is restored, and the task's host has connected but not yet sent its inventory.
class UndeliveredTask : public testing::Test {
 protected:
  UndeliveredTask() {
    Host& before = world.AddHost();
    world.Advance(absl::Hours(1));
    before.GoSilent();
    placed_at = world.now();
    job = batch.Submit(Behaves("RUN=1"));
    world.Advance(absl::Seconds(4));
    untraced.set_task_id(world.state().tasks().begin()->first.ToString());
    untraced.set_phase(agent::v1::PHASE_STOPPED);
    untraced.set_stop_cause(agent::v1::STOP_CAUSE_HOST_FAILURE);
    world.BackUp();
    host = &world.Forgetful(before);
    host->heard = before.heard;
    world.RestoreAlone();
    world.Dial(*host);
    host->environment.clear();
  }

  // Returns the job's status after the host has sent these tasks, and a ledger that begins this
  // long before the task was placed.
  std::string StatusAfter(absl::Duration ledger_lead, const std::vector<HeldTask>& tasks = {}) {
    agent::v1::AgentMessage message;
    agent::v1::Inventory& inventory = *message.mutable_inventory();
    inventory.mutable_tasks()->Add(tasks.begin(), tasks.end());
    inventory.set_last(true);
    inventory.set_now(absl::ToUnixMicros(world.now()));
    inventory.set_complete_since(absl::ToUnixMicros(placed_at - ledger_lead));
    host->Send(message);
    world.Advance(absl::Minutes(1));
    return batch.StatusOf(job);
  }

  HeldTask UntracedEntry(bool from_ledger) const {
    HeldTask held;
    *held.mutable_status() = untraced;
    held.set_from_ledger(from_ledger);
    return held;
  }

  RestoreWorld world;
  Batches batch{world};
  Host* host = nullptr;
  absl::Time placed_at;
  std::string job;
  agent::v1::TaskStatus untraced;  // What an agent says of the task once a restored server asks.
};

TEST_F(UndeliveredTask, ItsJobRunsIfTheLedgerShowsThatItNeverArrived) {
  EXPECT_EQ(StatusAfter(absl::Minutes(1)), "SUCCEEDED");
}

TEST_F(UndeliveredTask, ItsJobFailsIfTheLedgerBeginsAfterItWasPlaced) {
  EXPECT_EQ(StatusAfter(absl::Seconds(-2), {UntracedEntry(/*from_ledger=*/false)}), "FAILED");
}

TEST_F(UndeliveredTask, ItsJobRunsIfTheLedgerHasItOnlyFromAnEarlierRestore) {
  EXPECT_EQ(StatusAfter(absl::Minutes(1), {UntracedEntry(/*from_ledger=*/true)}), "SUCCEEDED");
}

TEST_F(UndeliveredTask, ItsJobRunsIfAReportOfItComesBeforeTheInventory) {
  agent::v1::AgentMessage message;
  *message.mutable_report()->add_tasks() = untraced;
  host->Send(message);
  world.Settle();
  EXPECT_EQ(StatusAfter(absl::Minutes(1), {UntracedEntry(/*from_ledger=*/false)}), "SUCCEEDED");
}

}  // namespace
}  // namespace berth::restore_test
