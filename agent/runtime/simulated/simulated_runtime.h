#pragma once

#include <cstdint>

#include "agent/core/clock.h"
#include "agent/core/runtime.h"
#include "agent/core/store.h"

namespace berth::agent {

// A runtime that starts nothing and answers at once. A container whose command is `sleep N` exits
// with 0 after N seconds, `false` exits with 1, and any other runs until it is stopped, which takes
// the BERTH_SIM_STOP_SECONDS of its environment. A health check passes unless it is `false` or
// `exit 1`. Its ports answer after BERTH_SIM_ANSWER_SECONDS, which may be "never", and its output
// is BERTH_SIM_OUTPUT, and then BERTH_SIM_OUTPUT_LINES made-up lines, at
// BERTH_SIM_LINES_PER_SECOND. simulated_usage.h has the variables that say what it uses. Containers
// last only as long as their agent. One runtime can serve many agents on one thread.
class SimulatedRuntime final : public Runtime {
 public:
  explicit SimulatedRuntime(Clock& clock) : clock_(clock) {}

  std::unique_ptr<Sandbox> Open(std::shared_ptr<const TaskSpec> spec,
                                Sandbox::Observer& observer) override;

 private:
  Clock& clock_;
  uint32_t ports_chosen_ = 0;
};

// A store that saves nothing, for an agent that is never restarted.
class NullStore final : public Store {
 public:
  void SaveInstance(const v1::SavedInstance&) override {}
  void SaveTask(const TaskSpec&, const v1::TaskProgress&,
                std::function<void(const absl::Status&)> done) override {
    done(absl::OkStatus());
  }
  void EraseTask(const std::string&) override {}
  void EraseInstance() override {}
};

}  // namespace berth::agent
