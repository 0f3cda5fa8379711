#include "agent/runtime/simulated/simulated_runtime.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "agent/runtime/simulated/simulated_output.h"
#include "agent/runtime/simulated/simulated_usage.h"

namespace berth::agent {
namespace {

using State = ContainerSnapshot::State;

constexpr int32_t kExitOnSigterm = 143;
constexpr int32_t kExitOnSigkill = 137;
constexpr uint32_t kFirstDynamicPort = 32768;
constexpr uint32_t kDynamicPorts = 28232;
constexpr double kMaxSeconds = 1e9;

std::optional<absl::Duration> ParseSeconds(absl::string_view text) {
  double seconds = 0;
  if (!absl::SimpleAtod(text, &seconds) || std::isnan(seconds) || seconds < 0) return std::nullopt;
  return absl::Seconds(std::min(seconds, kMaxSeconds));
}

std::string VariableOf(const ContainerDefinition& container, absl::string_view name) {
  for (const auto& variable : container.environment()) {
    if (variable.name() == name) return variable.value();
  }
  return "";
}

absl::Duration TimeToStop(const ContainerDefinition& container) {
  return ParseSeconds(VariableOf(container, "BERTH_SIM_STOP_SECONDS"))
      .value_or(absl::ZeroDuration());
}

absl::Duration TimeToAnswer(const ContainerDefinition& container) {
  const std::string seconds = VariableOf(container, "BERTH_SIM_ANSWER_SECONDS");
  if (seconds == "never") return absl::InfiniteDuration();
  return ParseSeconds(seconds).value_or(absl::ZeroDuration());
}

std::string OutputOf(const ContainerDefinition& container) {
  return VariableOf(container, "BERTH_SIM_OUTPUT");
}

v1::Health HealthOf(const ContainerDefinition& container) {
  const auto& words = container.health_check().command();
  if (words.empty()) return v1::HEALTH_UNSPECIFIED;
  const std::string check = absl::StrJoin(words.begin() + 1, words.end(), " ");
  return check == "false" || check == "exit 1" ? v1::HEALTH_UNHEALTHY : v1::HEALTH_HEALTHY;
}

uint64_t CountIn(const ContainerDefinition& container, absl::string_view variable) {
  uint64_t count = 0;
  return absl::SimpleAtoi(VariableOf(container, variable), &count) ? count : 0;
}

SimulatedOutput AllOutputOf(const ContainerDefinition& container) {
  return {OutputOf(container), CountIn(container, "BERTH_SIM_OUTPUT_LINES"),
          CountIn(container, "BERTH_SIM_LINES_PER_SECOND")};
}

class SimulatedSandbox final : public Sandbox {
 public:
  SimulatedSandbox(Clock& clock, uint32_t& ports_chosen, std::shared_ptr<const TaskSpec> spec,
                   Observer& observer)
      : clock_(clock),
        ports_chosen_(ports_chosen),
        spec_(std::move(spec)),
        observer_(observer),
        usage_(SimulatedUsage::For(*spec_, clock, [this](UsageReading reading) {
          observer_.OnUsage(std::move(reading));
        })) {
    runs_.reserve(spec_->container_count());
    for (int index = 0; index < spec_->container_count(); ++index) {
      runs_.push_back({.exit = Timer(clock), .answer = Timer(clock)});
    }
  }

  void Prepare() override { observer_.OnPrepared(absl::OkStatus()); }
  void Pull(int index, const v1::ImagePin*) override { observer_.OnPulled(index, PulledImage()); }
  void Create(int index) override {
    observer_.OnCreated(index, absl::StrCat(kSimulatedContainerPrefix, index));
  }
  void Adopt(int index, const std::string&) override {
    observer_.OnSnapshot(index, {.state = State::kGone});
  }

  void Start(int index, int64_t) override {
    const ContainerDefinition& container = spec_->container(index);
    runs_[index].started_at = clock_.NowMicros();
    if (usage_ != nullptr) usage_->OnStarted(index);
    ContainerSnapshot snapshot{.state = State::kRunning,
                               .started_at = runs_[index].started_at,
                               .health = HealthOf(container),
                               .bindings = RequestedBindings(*spec_, index)};
    for (NetworkBinding& binding : snapshot.bindings) {
      if (binding.host_port() != 0) continue;
      binding.set_host_port(
          static_cast<int32_t>(kFirstDynamicPort + ports_chosen_++ % kDynamicPorts));
    }
    if (snapshot.health == v1::HEALTH_UNHEALTHY) snapshot.health_output = OutputOf(container);
    observer_.OnSnapshot(index, snapshot);
    if (!spec_->ProbesOf(index).empty()) AnswerAfter(TimeToAnswer(container), index);

    const std::string command = absl::StrJoin(container.command(), " ");
    absl::string_view argument = command;
    if (command == "false") {
      ExitAfter(absl::ZeroDuration(), index, 1);
    } else if (absl::ConsumePrefix(&argument, "sleep ")) {
      if (const auto lifetime = ParseSeconds(argument)) ExitAfter(*lifetime, index, 0);
    }
  }

  void Stop(int index, absl::Duration grace) override {
    const absl::Duration needed = TimeToStop(spec_->container(index));
    ExitAfter(std::min(needed, grace), index, needed > grace ? kExitOnSigkill : kExitOnSigterm);
  }

  void Release() override {
    if (usage_ != nullptr) usage_->Finish();
    observer_.OnReleased();
  }

  void Abandon() override { observer_.OnReleased(); }
  void Remove() override { observer_.OnRemoved(); }

  bool HasOutput(int index) const override {
    const SimulatedOutput output = AllOutputOf(spec_->container(index));
    return !output.text.empty() || output.lines > 0;
  }

  std::unique_ptr<OutputReader> ReadOutput(int index, const std::string&,
                                           const OutputRequest& request,
                                           std::function<void()> on_ready) override {
    return ReadSimulatedOutput(clock_, AllOutputOf(spec_->container(index)), request,
                               std::move(on_ready));
  }

 private:
  struct Run {
    int64_t started_at = 0;
    Timer exit;
    Timer answer;
  };

  void AnswerAfter(absl::Duration delay, int index) {
    if (delay == absl::ZeroDuration()) return observer_.OnProbed(index, {});
    const absl::Duration wait = std::min(delay, kProbeFailureTime);
    runs_[index].answer.Set(wait, [this, index, left = delay - wait] {
      if (left == absl::ZeroDuration()) return observer_.OnProbed(index, {});
      const int port = spec_->ProbesOf(index).front().port();
      observer_.OnProbed(index, {.kind = ProbeVerdict::Kind::kFails,
                                 .failure = absl::StrCat("port ", port, ": connection refused")});
      if (left == absl::InfiniteDuration()) return;
      runs_[index].answer.Set(left, [this, index] { observer_.OnProbed(index, {}); });
    });
  }

  // An exit without delay is immediate, so that it shares a report with what led to it.
  void ExitAfter(absl::Duration delay, int index, int32_t code) {
    if (delay > absl::ZeroDuration()) {
      return runs_[index].exit.Set(delay, [this, index, code] { ExitAfter({}, index, code); });
    }
    runs_[index].exit.Cancel();
    runs_[index].answer.Cancel();
    if (usage_ != nullptr) usage_->OnExited(index);
    observer_.OnSnapshot(index, {.state = State::kExited,
                                 .started_at = runs_[index].started_at,
                                 .finished_at = clock_.NowMicros(),
                                 .exit_code = code,
                                 .last_output = OutputOf(spec_->container(index))});
  }

  Clock& clock_;
  uint32_t& ports_chosen_;
  const std::shared_ptr<const TaskSpec> spec_;
  Observer& observer_;
  const std::unique_ptr<SimulatedUsage> usage_;
  std::vector<Run> runs_;
};

}  // namespace

std::unique_ptr<Sandbox> SimulatedRuntime::Open(std::shared_ptr<const TaskSpec> spec,
                                                Sandbox::Observer& observer) {
  return std::make_unique<SimulatedSandbox>(clock_, ports_chosen_, std::move(spec), observer);
}

}  // namespace berth::agent
