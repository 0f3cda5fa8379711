#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "agent/core/clock.h"
#include "agent/core/runtime.h"

namespace berth::agent {

// Reads the output of a simulated container, which is `text` and then `lines` lines of 100 bytes.
// Those look like a training job's, and compress about as well.
std::unique_ptr<OutputReader> ReadSimulatedOutput(const Clock& clock, std::string text,
                                                  uint64_t lines, const OutputRequest& request);

}  // namespace berth::agent
