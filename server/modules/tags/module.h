#pragma once

namespace berth {
class Registry;
}

// Reads and changes the tags of ECS's and Batch's resources.
namespace berth::tags {

void Register(Registry& registry);

}  // namespace berth::tags
