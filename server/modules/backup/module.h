#pragma once

namespace berth {
class Registry;
}

// Streams backups of the store, and reports when the last one was taken.
namespace berth::backup {

void Register(Registry& registry);

}  // namespace berth::backup
