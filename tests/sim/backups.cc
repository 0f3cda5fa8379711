#include "tests/sim/backups.h"

#include <algorithm>
#include <vector>

#include "base/check.h"
#include "server/lookup/lookup.h"
#include "storage/restore.h"
#include "tests/sim/sim_cluster.h"

namespace berth::sim {
namespace {

// A restored server waits at least this long for the hosts that its backup lacks.
constexpr absl::Duration kShortestPause = absl::Seconds(5);
// An agent that can reach a server dials it within this time of its start.
constexpr absl::Duration kLongestRedial = absl::Seconds(2);

// Returns the disk that `berth restore` builds from a backup of `original`.
MemoryDisk RestoredDisk(const MemoryDisk& original, absl::Time taken_at, RestoreEditor editor) {
  store::v1::BackupHeader header;
  header.set_taken_at(absl::ToUnixMicros(taken_at));
  header.set_sequence(original.sequence());
  std::vector<store::v1::BackupRow> rows;
  for (const auto& [key, value] : original.contents().rows()) {
    store::v1::BackupRow& row = rows.emplace_back();
    row.set_key(key);
    row.set_value(value);
    BERTH_CHECK(editor.Inspect(row).ok());
  }
  Batch batch;
  for (store::v1::BackupRow& row : rows) {
    BERTH_CHECK(editor.Revise(header, row).ok());
    batch.push_back({row.key(), row.value()});
  }
  MemoryDisk disk;
  BERTH_CHECK(disk.WriteSynced({&batch, 1}, header.sequence()).ok());
  return disk;
}

}  // namespace

void Backups::MaybeTake() {
  using enum Fault;
  Context& context = sim_.context;
  if (!context.Allows(kRestore) && !context.Allows(kRestoreWithHold) &&
      !context.Allows(kFolderPutBack)) {
    return;
  }
  if (!sim_.server.up() || !context.rng.OneIn(latest_ ? 10 : 3)) return;
  context.Note("server", "is backed up");
  latest_ = {sim_.server.CopyDisk(), sim_.server.clocks().wall, context.elapsed(),
             sim_.client.memory(), sim_.workload.jobs()};
}

void Backups::Restore(Fault fault, absl::Duration downtime) {
  if (!latest_ || !sim_.server.up()) return;
  sim_.context.Inject(fault, "server");
  sim_.server.ShutDown();
  sim_.context.After(downtime, [this, fault] { StartWhenDriversAreDone(fault); });
}

// No server can allow for a termination that is under way, and of which it has no record.
void Backups::StartWhenDriversAreDone(Fault fault) {
  if (sim_.cloud.has_open_calls()) {
    sim_.context.After(absl::Seconds(1), [this, fault] { StartWhenDriversAreDone(fault); });
    return;
  }
  restores_.push_back(
      {sim_.context.elapsed(), fault == Fault::kFolderPutBack, latest_->copy.disk.sequence()});
  sim_.client.GoBackTo(latest_->answers);
  sim_.workload.GoBackTo(latest_->jobs);
  sim_.server.CorrectClock();
  restores_.back().clock_was_set_back =
      sim_.server.clocks().wall - latest_->taken_at + absl::Seconds(1) <
      sim_.context.elapsed() - latest_->elapsed;
  Server::Copy copy = latest_->copy;
  if (fault != Fault::kFolderPutBack) {
    copy.disk = RestoredDisk(copy.disk, latest_->taken_at,
                             {sim_.server.clocks().wall, fault == Fault::kRestoreWithHold});
  }
  sim_.server.StartFrom(std::move(copy));
  if (sim_.server.up()) NoteWhatWasForgotten(sim_.server.engine().call());
}

void Backups::OnCommit(const State& state) {
  if (restores_.empty()) return;
  for (const auto& [id, machine] : state.machines()) {
    if (machine.adopted() && machine.instance().empty()) forgotten_machines_.insert(id);
  }
}

void Backups::NoteWhatWasForgotten(Call& call) {
  for (const auto& [id, instance] : call.state.instances()) {
    restores_.back().instances.insert(id);
    if (!instance->lost()) restores_.back().awaited.insert(id);
  }
  for (const auto& [id, server] : sim_.cloud.servers) {
    if (call.state.FindMachine(id) == nullptr) forgotten_machines_.insert(id);
  }
  for (Host& host : sim_.fleet.all()) {
    for (auto& [id, execution] : host.history.executions()) {
      const TaskPtr task = FindTask(call, id).value();
      execution.forgotten |=
          task == nullptr || !task->placement || task->placement->instance != execution.instance;
    }
  }
}

// A copy that has the execution may still lack its end, which the lost server acknowledged.
bool Backups::LeftNoTrace(const Execution& execution) const {
  return (execution.forgotten || execution.acknowledged) &&
         std::ranges::any_of(restores_, [&](const PastRestore& restore) {
           return execution.assigned_at <= restore.at && LeftNoTrace(execution, restore);
         });
}

// There are three such cases. The server's clock makes the backup look younger than a ledger that
// has lost outcomes. The first host to reach a folder that was put back by hand has heard nothing
// since the copy, and none of the copy's hosts that has heard more can reach it at its start. Or
// the backup lacks the execution's host, and those that come during the pause were not told that it
// had joined.
bool Backups::LeftNoTrace(const Execution& execution, const PastRestore& restore) const {
  if (execution.forgotten && restore.clock_was_set_back && execution.host->may_drop_outcomes())
    return true;
  const Greeting* first = nullptr;
  bool shown_in_time = false;
  uint64_t hosts_joined = 0;
  for (const Host& host : sim_.fleet.all()) {
    for (const Greeting& greeting : host.history.greetings()) {
      if (greeting.at < restore.at) continue;
      if (first == nullptr || greeting.at < first->at) first = &greeting;
      shown_in_time |= greeting.commit > restore.commit &&
                       greeting.at <= restore.at + kLongestRedial &&
                       restore.awaited.contains(greeting.instance);
      if (greeting.at <= restore.at + kShortestPause ||
          restore.instances.contains(greeting.instance))
        hosts_joined = std::max(hosts_joined, greeting.hosts_joined);
    }
  }
  if (restore.by_hand && !shown_in_time && (first == nullptr || first->commit <= restore.commit))
    return true;
  return execution.forgotten && hosts_joined > 0 &&
         !restore.instances.contains(execution.instance) &&
         execution.host->history.JoinNumberOf(execution.instance) > hosts_joined;
}

}  // namespace berth::sim
