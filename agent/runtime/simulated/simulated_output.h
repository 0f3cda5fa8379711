#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "agent/core/clock.h"
#include "agent/core/runtime.h"

namespace berth::agent {

// What a simulated container writes: its text, and then made-up lines of 100 bytes, which look like
// a training job's and compress about as well.
struct SimulatedOutput {
  std::string text;
  uint64_t lines = 0;
  uint64_t lines_per_second = 0;  // If this is 0, they are all there at once.
};

std::unique_ptr<OutputReader> ReadSimulatedOutput(Clock& clock, SimulatedOutput output,
                                                  const OutputRequest& request,
                                                  std::function<void()> on_ready);

}  // namespace berth::agent
