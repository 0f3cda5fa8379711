#pragma once

namespace berth {
class Registry;
}

// Log groups, and the engine's part in storing and reading containers' output. The log store itself
// is in server/logs.
namespace berth::logs {

void Register(Registry& registry);
void RegisterGroupCalls(Registry& registry);

}  // namespace berth::logs
