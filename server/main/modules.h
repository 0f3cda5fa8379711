#pragma once

#include "server/engine/registry.h"

namespace berth {

// The registry with every module of the server in it. Any thread may call this.
const Registry& AllModules();

}  // namespace berth
