#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "agent/core/clock.h"
#include "agent/core/task_spec.h"
#include "agent/core/usage_reading.h"

namespace berth::agent {

// Makes up the readings of a simulated task from these variables of its containers:
// BERTH_SIM_CPU_UNITS, BERTH_SIM_MEMORY_MIB, BERTH_SIM_NETWORK_BYTES (a second, each way),
// BERTH_SIM_GPU_PERCENT and BERTH_SIM_GPU_MEMORY_MIB. Each is a number, or steps such as
// "100,30:800", which is 100 and then 800 from the container's 30th second on.
class SimulatedUsage {
 public:
  using OnReading = std::function<void(UsageReading)>;

  // Returns null if the task has none of the variables, and so is not measured.
  static std::unique_ptr<SimulatedUsage> For(const TaskSpec& spec, Clock& clock,
                                             OnReading on_reading);

  SimulatedUsage(const TaskSpec& spec, Clock& clock, OnReading on_reading);
  ~SimulatedUsage();

  void OnStarted(int index);
  void OnExited(int index);
  // Gives the last reading.
  void Finish();

 private:
  class Staircase;
  struct Container;

  void ReadLater();
  UsageReading Read() const;

  Clock& clock_;
  const OnReading on_reading_;
  std::vector<Container> containers_;
  Timer timer_;
};

}  // namespace berth::agent
