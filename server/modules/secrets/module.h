#pragma once

namespace berth {
class Registry;
}

// Stores secrets, and puts their values in the assignments of the tasks that name them.
namespace berth::secrets {

void Register(Registry& registry);

}  // namespace berth::secrets
