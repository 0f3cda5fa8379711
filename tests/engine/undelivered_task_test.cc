// A job's task that was on its way to a host when the backup was taken.

#include <string>

#include "tests/engine/world/batch.h"
#include "tests/engine/world/restore_world.h"

namespace berth::restore_test {
namespace {

// Returns the job's status after the restore, when its host has no trace of the task and a
// ledger that begins this long before the task was placed.
std::string StatusAfterRestore(absl::Duration ledger_lead) {
  RestoreWorld world;
  Batches batch(world);
  Host& host = world.AddHost();
  world.Advance(absl::Hours(1));
  host.GoSilent();
  const absl::Time ledger_start = world.now() - ledger_lead;
  const std::string job = batch.Submit(Behaves("RUN=1"));
  world.Advance(absl::Seconds(4));
  world.BackUp();
  Host& same = world.Forgetful(host);
  same.heard = host.heard;
  world.RestoreAlone();
  world.Dial(same);
  // The real agent answers the request for an inventory before it reads its assignments.
  same.environment.clear();
  agent::v1::AgentMessage message;
  agent::v1::Inventory& inventory = *message.mutable_inventory();
  inventory.set_last(true);
  inventory.set_now(absl::ToUnixMicros(world.now()));
  inventory.set_complete_since(absl::ToUnixMicros(ledger_start));
  same.Send(message);
  world.Advance(absl::Minutes(1));
  return batch.StatusOf(job);
}

TEST(UndeliveredTask, ItsJobRunsIfTheLedgerShowsThatItNeverArrived) {
  EXPECT_EQ(StatusAfterRestore(absl::Minutes(1)), "SUCCEEDED");
}

TEST(UndeliveredTask, ItsJobFailsIfTheLedgerBeginsAfterItWasPlaced) {
  EXPECT_EQ(StatusAfterRestore(absl::Seconds(-2)), "FAILED");
}

}  // namespace
}  // namespace berth::restore_test
