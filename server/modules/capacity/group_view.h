#pragma once

#include "berth/v1/instance_group.pb.h"
#include "server/rpc/call.h"

// Converts instance groups and their machines to the API's messages.
namespace berth::capacity {

// A group that has left the config disappears from the API once it has no machines.
inline bool IsVisible(const Group& group) { return group.spec || !group.machines.empty(); }

// Returns the end of a message about an unknown group: the known groups, or how to declare one.
std::string KnownGroups(const State& state);

void ShowPool(const Call& call, const Provider& provider, v1::MachinePool& out);
void ShowGroup(const Call& call, const Group& group, v1::InstanceGroup& out);
void ShowMachine(const Call& call, const Machine& machine, v1::GroupMachine& out);

}  // namespace berth::capacity
