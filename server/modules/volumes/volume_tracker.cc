#include "server/modules/volumes/volume_tracker.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "base/text.h"

namespace berth::volumes {
namespace {

using agent::v1::VolumeState;

constexpr size_t kMaxVolumeProblemBytes = 500;

void Show(const NamedVolume& volume, agent::v1::HostVolume& out) {
  out.set_name(volume.name);
  out.set_host_path(volume.host_path);
  out.set_read_only(volume.read_only);
}

}  // namespace

VolumeTracker::VolumeTracker(Transaction& transaction, agents::AgentHub& hub,
                             agents::AssignmentSender& sender)
    : transaction_(transaction), state_(transaction.state()), hub_(hub) {
  using agent::v1::AgentMessage;
  transaction.changes().config.Connect(this, &VolumeTracker::OnConfigChanged);
  hub.changes().connected.Connect(this, &VolumeTracker::OnConnected);
  hub.OnMessage(AgentMessage::kVolumeReport, [this](const Instance& from, AgentMessage& message) {
    const auto& states = message.volume_report().volumes();
    Keep(from, {states.begin(), states.end()});
  });
  sender.AddDecorator(
      [this](InstanceId, agent::v1::Assignments& assignments) { AddMounts(assignments); });
}

void VolumeTracker::OnConnected(const Instance& instance, const agent::v1::Hello& /*hello*/) {
  SendList(instance);
}

void VolumeTracker::BeforeScheduling() {
  if (!std::exchange(config_changed_, false)) return;
  for (const auto& [name, cluster] : state_.clusters()) {
    for (const auto& [ordinal, instance] : cluster->instances) {
      Keep(*instance, instance->volumes);
      if (hub_.GenerationOf(instance->id) != 0) SendList(*instance);
    }
  }
}

void VolumeTracker::SendList(const Instance& instance) {
  agent::v1::ServerMessage message;
  for (const NamedVolume& volume : state_.host_access().volumes) {
    if (volume.Serves(instance.cluster))
      Show(volume, *message.mutable_volume_list()->add_volumes());
  }
  if (message.has_volume_list()) hub_.Send(instance.id, std::move(message));
}

void VolumeTracker::Keep(const Instance& instance, std::vector<VolumeState> states) {
  absl::flat_hash_set<const NamedVolume*> seen;
  std::erase_if(states, [&](const VolumeState& state) {
    const NamedVolume* volume = state_.host_access().FindVolume(state.name());
    return volume == nullptr || !volume->Serves(instance.cluster) ||
           volume->host_path != state.host_path() || !seen.insert(volume).second;
  });
  for (VolumeState& state : states)
    state.set_problem(Excerpt(state.problem(), kMaxVolumeProblemBytes));
  if (std::ranges::equal(states, instance.volumes, {}, &VolumeState::SerializeAsString,
                         &VolumeState::SerializeAsString))
    return;
  transaction_.UpdateInstance(instance,
                              [&](Instance& changed) { changed.volumes = std::move(states); });
}

void VolumeTracker::AddMounts(agent::v1::Assignments& assignments) const {
  for (agent::v1::Assignment& assignment : *assignments.mutable_tasks()) {
    if (assignment.stop() ||
        assignments.definitions(static_cast<int>(assignment.definition())).volumes().empty())
      continue;
    const Task& task = *state_.FindTask(*TaskId::Parse(assignment.task_id()));
    for (const store::v1::VolumeBinding& binding : task.task_template->record.volumes()) {
      agent::v1::VolumeMount& mount = *assignment.add_volumes();
      mount.set_volume(binding.volume());
      const NamedVolume* volume = state_.host_access().FindVolume(binding.named_volume());
      if (volume != nullptr && volume->Serves(task.cluster()))
        Show(*volume, *mount.mutable_source());
    }
  }
}

}  // namespace berth::volumes
