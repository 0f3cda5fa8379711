#pragma once

namespace berth {
class Registry;
}

// Security groups: EC2's calls that manage them, and the rules and addresses that each host needs
// to enforce them.
namespace berth::networking {

void Register(Registry& registry);

// The parts of Register that add the methods.
void RegisterGroupCalls(Registry& registry);
void RegisterRuleCalls(Registry& registry);
void RegisterNetworkCalls(Registry& registry);

}  // namespace berth::networking
