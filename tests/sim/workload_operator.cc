// The members of Workload that do what only an operator can.

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "model/held_work.h"
#include "model/job_state.h"
#include "model/restore.h"
#include "tests/sim/fleet.h"
#include "tests/sim/server.h"
#include "tests/sim/workload.h"

namespace berth::sim {
namespace {

bool CanNeverServe(const v1::ContainerDefinition& container) {
  return container.image() == "missing" ||
         std::ranges::any_of(container.environment(), [](const v1::KeyValuePair& variable) {
           return variable.name() == "ANSWER" && variable.value() == "-1";
         });
}

bool AsksForTakeover(const Host* host) {
  return absl::StrContains(host->complaint(), "`berth store resume`");
}

}  // namespace

void Workload::RepairAsOperator() {
  if (!server_.up()) return;
  RepairServices();
  DeregisterGoneHosts();
  FollowUpRestore();
}

void Workload::RepairServices() {
  for (const auto& [name, service] : server_.state().FindCluster("default")->services) {
    if (service->active() &&
        (CanNeverServe(service->task_template->definition->container_definitions(0)) ||
         service->primary().rollout() == Deployment::ROLLOUT_FAILED)) {
      Deploy(name, /*broken=*/false);
    }
  }
}

void Workload::DeregisterGoneHosts() {
  const State& state = server_.state();
  for (const auto& [id, instance] : state.instances()) {
    if (!instance->lost()) continue;
    // Berth gives up a lost machine by itself, unless the group's listing is empty.
    const Machine* machine = state.FindMachine(instance->machine);
    const auto is_alive = [&](const auto& entry) {
      const Host* host = fleet_.Find(entry.first);
      return host != nullptr && !host->gone();
    };
    if (machine != nullptr &&
        std::ranges::any_of(state.FindGroup(machine->group())->machines, is_alive))
      continue;
    if (fleet_.Find(instance->host_id)->instance() != id) Deregister(*instance);
  }
}

void Workload::Deregister(const Instance& instance) {
  const InstanceId id = instance.id;
  given_up_.insert(id);
  for (Host& host : fleet_.all()) host.history.Abandon(id);
  client_.Send({"deregister " + id.Short(), "DeregisterContainerInstance",
                "force: true, containerInstance: '" + id.ToString() + "'",
                [id](const google::protobuf::Message&) {
                  return [id](Call& call) { return call.state.FindInstance(id) == nullptr; };
                }});
}

void Workload::FollowUpRestore() {
  if (!server_.up()) return;
  const State& state = server_.state();
  const bool is_asked = state.scheduling_paused()
                            ? state.meta().restore().manual()
                            : std::ranges::any_of(fleet_.Present(), AsksForTakeover);
  if (IsOutranked(state) || is_asked) client_.Send({"resume", "ResumeScheduling", ""});
  if (state.scheduling_paused()) return;
  StopUnknownTasks();
  SettleHeldWork();
}

void Workload::SettleHeldWork() {
  const State& state = server_.state();
  if (state.FindCluster("default")->record.recovery().held_through() == 0) return;
  std::vector<std::string> held;
  std::vector<std::string> live;
  const auto note = [&](const std::string& id, bool is_held) {
    live.push_back(id);
    if (is_held) held.push_back(id);
  };
  for (const auto& [id, task] : state.tasks()) note(id.ToString(), IsHeld(state, *task));
  for (const auto& [id, job] : state.jobs().jobs()) {
    for (int32_t index = 0; index < job->size(); ++index)
      note(job->RefTo(index).ToString(), IsHeld(state, *job, index));
  }
  if (held.empty()) return;
  context_.Cover(CoveragePoint::kWorkHeld);
  // The operator is slow, so that hosts can often show first that the work has not run.
  if (!rng_.OneIn(3)) return;
  const bool all = rng_.OneIn(4);
  const bool cancels = rng_.OneIn(2);
  held.resize(1 + rng_.Below(held.size()));
  for (const std::string& id : all ? live : held) (cancels ? ended_jobs_ : released_).insert(id);
  client_.Send({"held work", "SettleHeldWork",
                absl::StrCat(all ? "all: true" : "ids: ['" + absl::StrJoin(held, "', '") + "']",
                             cancels ? ", cancel: true" : "")});
}

void Workload::StopUnknownTasks() {
  for (const auto& [id, instance] : server_.state().instances()) {
    const auto is_left_alone = [](const auto& entry) { return !entry.second.stop(); };
    if (std::ranges::none_of(instance->unknown_tasks, is_left_alone) || rng_.OneIn(2)) continue;
    fleet_.Find(instance->host_id)->history.Disturb();
    client_.Send({"unknown " + id.Short(), "StopUnknownTasks",
                  "all: true, containerInstance: '" + id.ToString() + "'"});
  }
}

}  // namespace berth::sim
