#pragma once

namespace berth {
class Registry;
}

// Summaries of a whole cluster and its fleet, for the console.
namespace berth::overview {

void Register(Registry& registry);

}  // namespace berth::overview
