#pragma once

namespace berth {
class Registry;
}

// Access keys, and the authorizer that holds every request to its rule.
namespace berth::keys {

void Register(Registry& registry);

}  // namespace berth::keys
