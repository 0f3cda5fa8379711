#pragma once

namespace berth {
class Registry;
}

// Runs a command in a running container, over the link to its agent.
namespace berth::exec {

void Register(Registry& registry);

}  // namespace berth::exec
