#pragma once

namespace berth {
class Registry;
}

// What follows a restore, or the loss of an agent's records: finding out what each host really
// runs, and letting an operator stop what the store does not know.
namespace berth::recovery {

void Register(Registry& registry);

}  // namespace berth::recovery
