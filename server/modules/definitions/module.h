#pragma once

namespace berth {
class Registry;
}

// Task definitions: the rules that they must obey, their revisions, and who may change them.
namespace berth::definitions {

void Register(Registry& registry);

}  // namespace berth::definitions
