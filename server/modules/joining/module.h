#pragma once

namespace berth {
class Registry;
}

// How a host becomes an instance: join tokens, host credentials and registration.
namespace berth::joining {

void Register(Registry& registry);

}  // namespace berth::joining
