#include "agent/runtime/simulated/simulated_usage.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "protocol/cpu_units.h"

namespace berth::agent {
namespace {

constexpr absl::string_view kCpuVariable = "BERTH_SIM_CPU_UNITS";
constexpr absl::string_view kMemoryVariable = "BERTH_SIM_MEMORY_MIB";
constexpr absl::string_view kNetworkVariable = "BERTH_SIM_NETWORK_BYTES";
constexpr absl::string_view kGpuVariable = "BERTH_SIM_GPU_PERCENT";
constexpr absl::string_view kGpuMemoryVariable = "BERTH_SIM_GPU_MEMORY_MIB";
constexpr std::array kUsageVariables{kCpuVariable, kMemoryVariable, kNetworkVariable, kGpuVariable,
                                     kGpuMemoryVariable};

}  // namespace

// An amount that changes in steps with a container's age. It is 0 before its first step.
class SimulatedUsage::Staircase {
 public:
  // It ignores a step that is malformed, negative or out of order.
  Staircase(const ContainerDefinition& container, absl::string_view variable) {
    for (const auto& pair : container.environment()) {
      if (pair.name() != variable) continue;
      for (const absl::string_view step : absl::StrSplit(pair.value(), ',')) Add(step);
    }
  }

  int32_t At(absl::Duration age) const {
    int32_t amount = 0;
    for (const Step& step : steps_) amount = step.from <= age ? step.amount : amount;
    return amount;
  }

  int32_t PeakUntil(absl::Duration age) const {
    int32_t peak = 0;
    for (const Step& step : steps_) peak = std::max(peak, step.from <= age ? step.amount : 0);
    return peak;
  }

  // Returns the amount times the seconds for which it held.
  double SumUntil(absl::Duration age) const {
    double sum = 0;
    for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
      if (step->from >= age) continue;
      sum += step->amount * absl::ToDoubleSeconds(age - step->from);
      age = step->from;
    }
    return sum;
  }

 private:
  struct Step {
    absl::Duration from;
    int32_t amount = 0;
  };

  void Add(absl::string_view text) {
    const std::vector<absl::string_view> parts = absl::StrSplit(text, absl::MaxSplits(':', 1));
    int32_t seconds = 0;
    int32_t amount = 0;
    if (parts.size() == 2 && !absl::SimpleAtoi(parts.front(), &seconds)) return;
    if (!absl::SimpleAtoi(parts.back(), &amount) || amount < 0 || seconds < 0) return;
    if (!steps_.empty() && absl::Seconds(seconds) <= steps_.back().from) return;
    steps_.push_back({.from = absl::Seconds(seconds), .amount = amount});
  }

  std::vector<Step> steps_;
};

struct SimulatedUsage::Container {
  Staircase cpu;
  Staircase memory_mib;
  Staircase network_bytes;
  Staircase gpu_percent;
  Staircase gpu_memory_mib;
  std::vector<std::string> gpu_ids;
  std::optional<absl::Time> started_at;
  std::optional<absl::Time> exited_at;
};

std::unique_ptr<SimulatedUsage> SimulatedUsage::For(const TaskSpec& spec, Clock& clock,
                                                    OnReading on_reading) {
  for (const ContainerDefinition& container : spec.definition->container_definitions()) {
    for (const auto& variable : container.environment()) {
      if (std::ranges::count(kUsageVariables, absl::string_view(variable.name())) == 0) continue;
      return std::make_unique<SimulatedUsage>(spec, clock, std::move(on_reading));
    }
  }
  return nullptr;
}

SimulatedUsage::SimulatedUsage(const TaskSpec& spec, Clock& clock, OnReading on_reading)
    : clock_(clock), on_reading_(std::move(on_reading)), timer_(clock) {
  for (const ContainerDefinition& container : spec.definition->container_definitions()) {
    containers_.push_back({.cpu = Staircase(container, kCpuVariable),
                           .memory_mib = Staircase(container, kMemoryVariable),
                           .network_bytes = Staircase(container, kNetworkVariable),
                           .gpu_percent = Staircase(container, kGpuVariable),
                           .gpu_memory_mib = Staircase(container, kGpuMemoryVariable)});
  }
  for (const v1::GpuAssignment& held : spec.assignment.gpus()) {
    if (const std::optional<int> index = spec.IndexOf(held.container())) {
      containers_[*index].gpu_ids.assign(held.gpu_ids().begin(), held.gpu_ids().end());
    }
  }
}

SimulatedUsage::~SimulatedUsage() = default;

void SimulatedUsage::OnStarted(int index) {
  const auto has_started = [](const Container& one) { return one.started_at.has_value(); };
  if (std::ranges::none_of(containers_, has_started)) ReadLater();
  containers_[index].started_at = clock_.Now();
  containers_[index].exited_at.reset();
}

void SimulatedUsage::OnExited(int index) { containers_[index].exited_at = clock_.Now(); }

void SimulatedUsage::Finish() {
  timer_.Cancel();
  on_reading_(Read());
}

void SimulatedUsage::ReadLater() {
  timer_.Set(kUsageInterval, [this] {
    on_reading_(Read());
    ReadLater();
  });
}

UsageReading SimulatedUsage::Read() const {
  constexpr int kMibShift = 20;
  constexpr double kMicrosPerUnitSecond = 1e6 / kCpuUnitsPerVcpu;
  const absl::Time now = clock_.Now();
  UsageReading reading{.at = now - absl::UnixEpoch()};
  int64_t bytes = 0;
  for (const Container& container : containers_) {
    if (!container.started_at) continue;
    const absl::Duration age = container.exited_at.value_or(now) - *container.started_at;
    reading.cpu_micros += std::llround(container.cpu.SumUntil(age) * kMicrosPerUnitSecond);
    reading.high_water_bytes += int64_t{container.memory_mib.PeakUntil(age)} << kMibShift;
    bytes += std::llround(container.network_bytes.SumUntil(age));
    if (container.exited_at) continue;
    reading.working_set_bytes += int64_t{container.memory_mib.At(age)} << kMibShift;
    for (const std::string& id : container.gpu_ids) {
      reading.gpus.push_back({.id = id,
                              .percent = std::min(container.gpu_percent.At(age), 100),
                              .memory_mib = container.gpu_memory_mib.At(age)});
    }
  }
  reading.traffic = {.received_bytes = bytes, .sent_bytes = bytes};
  return reading;
}

}  // namespace berth::agent
