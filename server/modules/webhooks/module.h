#pragma once

namespace berth {
class Registry;
}

// Posts events to the webhooks of the config.
namespace berth::webhooks {

void Register(Registry& registry);

}  // namespace berth::webhooks
