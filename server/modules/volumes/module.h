#pragma once

namespace berth {
class Registry;
}

// Named volumes: asks each host which of them it has, and tells it which ones its tasks mount.
namespace berth::volumes {

void Register(Registry& registry);

}  // namespace berth::volumes
