#pragma once

namespace berth {
class Registry;
}

// Stores secrets, and puts their values in the assignments of the tasks that name them.
namespace berth::secrets {

void Register(Registry& registry);

// The parts of Register that add each API's methods.
void RegisterOwnCalls(Registry& registry);
void RegisterSecretsManager(Registry& registry);
void RegisterSsm(Registry& registry);

}  // namespace berth::secrets
