#pragma once

namespace berth {
class Registry;
}

// Publishes the addresses of services' ready tasks, for load balancers, DNS and Prometheus.
namespace berth::discovery {

void Register(Registry& registry);

}  // namespace berth::discovery
