#pragma once

namespace berth {
class Registry;
}

// Streams tasks' output from their hosts, and keeps the end of it after a task has stopped.
namespace berth::logs {

void Register(Registry& registry);

}  // namespace berth::logs
