#pragma once

namespace berth {
class Registry;
}

// What tasks really use: keeps the agents' latest samples, and ranks and sums them for readers.
namespace berth::usage {

void Register(Registry& registry);

}  // namespace berth::usage
