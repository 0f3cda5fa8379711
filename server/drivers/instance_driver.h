#pragma once

#include "scheduler/scaling/driver_call.h"

namespace berth {

// The engine starts driver calls through this interface, and only after the state that led to a
// call is durable.
class InstanceDriver {
 public:
  virtual ~InstanceDriver() = default;

  // Runs on the engine's thread, and must not block. Each call gets exactly one result, passed to
  // Scaler::OnResult: one that takes too long is ended, and fails.
  virtual void Start(DriverCall call) = 0;
};

}  // namespace berth
