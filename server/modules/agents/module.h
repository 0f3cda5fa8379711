#pragma once

namespace berth {
class Registry;
}

// The links to agents: who is connected, what each must run, and what each reports.
namespace berth::agents {

void Register(Registry& registry);

}  // namespace berth::agents
