#include "absl/strings/match.h"
#include "model/job_state.h"
#include "scheduler/scheduler.h"
#include "server/lookup/lookup.h"
#include "tests/sim/checks.h"

namespace berth::sim {
namespace {

using absl::StrCat;

constexpr int kOmissionsOfTheVanished = 2;

bool HasTombstone(const Group& group, const std::string& id) {
  return std::ranges::any_of(
      group.record.tombstones(),
      [&](const store::v1::MachineTombstone& tombstone) { return tombstone.machine().id() == id; });
}

// Berth adopts a machine only when its agent joins, if a group made it by itself or if it had
// not joined in a backup that has been restored.
bool IsAdoptedOnJoining(SimCluster& sim, const Group& group, const std::string& id) {
  return group.spec->picks_machines || sim.backups.ForgotMachine(id);
}

bool GangWaits(const State& state) {
  return std::ranges::any_of(state.jobs().jobs(), [](const auto& entry) {
    return entry.second->status() == JobStatus::kRunnable && entry.second->needs->record.gang();
  });
}

}  // namespace

MachineCheck::MachineCheck(SimCluster& sim) : sim_(sim), context_(sim.context) {
  sim.cloud.on_terminate = [this](const std::string& id) {
    context_.Cover(CoveragePoint::kMachineTerminated);
    Host* host = sim_.fleet.Find(id);
    if (host == nullptr) return;
    for (const auto& [task, container] : host->Running()) {
      if (container.daemon) continue;
      if (sim_.backups.LeftNoTrace(*host->history.Find(task))) {
        context_.Cover(CoveragePoint::kUnseenWorkTerminated);
        continue;
      }
      const bool excused =
          unstoppable_.contains(container.instance) || sim_.workload.GaveUp(container.instance);
      killed_.push_back({task, id, excused, last_ordinal_, sim_.backups.restores()});
    }
  };
}

void MachineCheck::OnCommit(const State& state) {
  last_ordinal_ = state.meta().last_task_ordinal();
  for (const auto& [id, machine] : state.machines()) {
    const Instance* instance = state.InstanceOf(machine);
    if (instance == nullptr) continue;
    const bool ending = machine.phase() == Machine::PHASE_TERMINATING;
    if (instance->lost() || !instance->engine_problem.empty()) {
      unstoppable_.insert(instance->id);
    } else if (!ending) {
      unstoppable_.erase(instance->id);
    }
    for (const auto& [ordinal, task] : instance->tasks) {
      if (!ending || !task->wanted() || task->task_template->daemon()) continue;
      context_.Fail(Invariant::kMachines, id, " is to be terminated, but has task ",
                    task->id.Short());
    }
  }
}

// Berth cannot stop the tasks of a host that is lost or whose engine hangs. It may therefore
// terminate the machine while it runs tasks that were already given up, and it gives up the other
// tasks if two listings lack a lost machine.
void MachineCheck::Audit(Call& call) {
  for (const KilledTask& killed : std::exchange(killed_, {})) {
    const TaskPtr task = FindTask(call, killed.task).value();
    // A restore takes away the record of the task's having been given up.
    if (task == nullptr || (killed.excused && killed.restores < sim_.backups.restores())) continue;
    const bool vanished = task->stop_cause.kind == StopCause::kMachineVanished;
    if (killed.excused && !task->wanted() && task->stop_ordinal <= killed.last_ordinal &&
        (!vanished || sim_.cloud.omissions(killed.machine) >= kOmissionsOfTheVanished)) {
      context_.Cover(CoveragePoint::kLostWorkTerminated);
      continue;
    }
    context_.Fail(Invariant::kMachines, killed.machine, " was terminated while it ran task ",
                  task->id.Short());
  }
  for (const auto& [id, server] : sim_.cloud.servers) {
    const Group& group = *call.state.FindGroup(server.group);
    if (IsAdoptedOnJoining(sim_, group, id) || group.machines.contains(id) ||
        HasTombstone(group, id))
      continue;
    context_.Fail(Invariant::kMachines, "Berth launched ", id, ", and has no record of it");
  }
}

std::string MachineCheck::Leak(Call& call, bool final) {
  const State& state = call.state;
  for (const auto& [id, server] : sim_.cloud.servers) {
    if (state.FindMachine(id) != nullptr) continue;
    const Group& group = *state.FindGroup(server.group);
    // A host that is gone was an earlier machine of this name, which a restore has launched again.
    const Host* host = sim_.fleet.Find(id);
    if (!IsAdoptedOnJoining(sim_, group, id) || (host != nullptr && !host->gone()) ||
        HasTombstone(group, id) ||
        std::ranges::count(call.scheduler.scaler().StatusOf(group).strays, id) == 0) {
      return StrCat(id, " runs without a record");
    }
    if (final) context_.Cover(CoveragePoint::kStrayLeft);
  }
  for (const auto& [id, machine] : state.machines()) {
    if (!sim_.cloud.servers.contains(id)) return StrCat(id, " is on record, but does not exist");
    const Instance* instance = state.InstanceOf(machine);
    // The drain of a machine that was set aside waits for its work, however long that runs.
    if (machine.phase() == Machine::PHASE_RETIRING && instance != nullptr && instance->HasWork() &&
        !sim_.fleet.AlwaysSound(instance->id)) {
      continue;
    }
    if (machine.phase() != Machine::PHASE_READY || instance == nullptr)
      return StrCat(id, " is ", NameOf(machine.phase()), " for ever");
    if (instance->HasWork() || instance->cordoned || GangWaits(state)) continue;
    const Group& group = *state.FindGroup(machine.group());
    const auto open = std::ranges::count_if(group.machines, [&](const auto& entry) {
      const Instance* other = state.InstanceOf(*entry.second);
      return other != nullptr && !other->closed();
    });
    if (instance->drain || open > group.spec->min) return StrCat(id, " stays, with no work");
  }
  return "";
}

}  // namespace berth::sim
