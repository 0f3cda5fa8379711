#pragma once

namespace berth {
class Registry;
}

// Finds the task, instance or job whose id begins with the digits that a user typed.
namespace berth::ids {

void Register(Registry& registry);

}  // namespace berth::ids
