#pragma once

namespace berth {
class Registry;
}

// Streams the events of a cluster to those who watch it.
namespace berth::events {

void Register(Registry& registry);

}  // namespace berth::events
