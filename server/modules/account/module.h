#pragma once

namespace berth {
class Registry;
}

// ECS's account settings.
namespace berth::account {

void Register(Registry& registry);

}  // namespace berth::account
