#include <algorithm>
#include <deque>

#include "absl/strings/str_cat.h"
#include "agent/core/agent.h"
#include "agent/host/interruption_notices.h"
#include "agent/main/run.h"
#include "agent/registration/hello.h"
#include "agent/runtime/simulated/simulated_runtime.h"
#include "agent/transport/event_loop.h"
#include "agent/transport/server_trust.h"
#include "base/crypto.h"
#include "base/log.h"
#include "base/text.h"
#include "protocol/agent_features.h"
#include "protocol/join_token.h"

namespace berth::agent {
namespace {

constexpr int kStreamsPerConnection = 2000;
// At most this many instances join at once, so that the last do not time out while they wait.
constexpr int kMaxJoining = 512;
constexpr absl::Duration kFleetWarningInterval = absl::Seconds(10);
constexpr int32_t kGpuMemoryMib = 16384;
// The instances' ledgers are in memory, so they share this many outcomes, within these bounds.
constexpr int kFleetOutcomes = 200'000;
constexpr int kMinOutcomes = 8;
constexpr int kMaxOutcomes = Retention().outcomes;

Retention RetentionFor(int instances) {
  const int outcomes = std::clamp(kFleetOutcomes / instances, kMinOutcomes, kMaxOutcomes);
  return {.tasks = 0, .outcomes = static_cast<size_t>(outcomes)};
}

v1::Hello SharedHello(const FleetOptions& options) {
  v1::Gpu gpu;
  gpu.set_model(Printable(options.gpu_model));
  gpu.set_memory_mib(kGpuMemoryMib);
  v1::Hello hello = BasicHello(options.join, std::vector<v1::Gpu>(options.gpus, gpu));
  hello.set_cpu(options.cpu);
  hello.set_memory_mib(options.memory_mib);
  hello.set_enis(options.enis);
  hello.add_features(std::string(kSecurityGroupsFeature));
  hello.set_runtime_version("simulated");
  return hello;
}

// Returns an address in 240.0.0.0/5, which is reserved, so that nothing sent to it reaches a real
// host. A fleet's addresses are consecutive, and start at a hash of its name.
std::string FakeAddress(const std::string& fleet, int number) {
  const size_t host = std::hash<std::string>()(fleet) + number;
  return absl::StrCat(240 + (host >> 24 & 7), ".", host >> 16 & 255, ".", host >> 8 & 255, ".",
                      host & 255);
}

class Fleet {
 public:
  Fleet(const FleetOptions& options, const ChannelSecurity& security)
      : count_(options.count),
        name_(options.join.host_id.empty() ? "sim-" + NewInstanceId().substr(0, 6)
                                           : Printable(options.join.host_id)),
        numbered_(options.count > 1 || options.join.host_id.empty()),
        hello_(SharedHello(options)),
        loop_(EventLoop::Create(options.join.servers, security,
                                1 + options.count / kStreamsPerConnection)),
        runtime_(*loop_),
        take_notice_(options.join.take_notice),
        notice_timer_(*loop_) {}

  absl::Status Run(std::stop_token stop) {
    for (int joining = 0; joining < kMaxJoining; ++joining) AddInstance();
    if (take_notice_) PollForNotice();
    loop_->Run(std::move(stop));
    return result_;
  }

 private:
  class Instance final : public Agent::Observer {
   public:
    Instance(Fleet& fleet, int number, const std::string& id)
        : fleet_(fleet),
          link_(fleet.loop_->NewLink()),
          agent_({*fleet.loop_, *link_, fleet.runtime_, fleet.store_, *this},
                 {.describe_host = [&fleet, number](auto& hello) { fleet.Describe(number, hello); },
                  .retention = RetentionFor(fleet.count_),
                  .seed = std::hash<std::string>()(id)},
                 NewState(id)) {
      agent_.GoOnline();
    }

    Agent& agent() { return agent_; }

    void OnWelcomed(const v1::Welcome&) override {
      if (!std::exchange(joined_, true)) fleet_.OnJoined();
    }
    void OnDisconnected(const absl::Status& why) override { fleet_.Warn(why); }
    void OnReported(const v1::TaskStatus&) override {}
    void OnFinished(const absl::Status& result) override { fleet_.OnFinished(result); }

   private:
    static SavedState NewState(const std::string& id) {
      SavedState state;
      state.instance.set_instance_id(id);
      state.instance.set_host_key(RandomBytes(kHostKeyBytes));
      return state;
    }

    Fleet& fleet_;
    const std::unique_ptr<Link> link_;
    Agent agent_;
    bool joined_ = false;
  };

  void AddInstance() {
    const int number = static_cast<int>(instances_.size()) + 1;
    if (number <= count_) instances_.emplace_back(*this, number, NewInstanceId());
  }

  void PollForNotice() {
    if (const std::optional<absl::Time> time = take_notice_()) {
      Log(LogLevel::kWarning, "every instance has an interruption notice");
      for (Instance& instance : instances_) instance.agent().ReportInterruption(*time);
    }
    notice_timer_.Set(kNoticePollInterval, [this] { PollForNotice(); });
  }

  void Describe(int number, v1::Hello& hello) const {
    hello = hello_;
    hello.set_host_id(numbered_ ? absl::StrCat(name_, "-", number) : name_);
    hello.set_address(FakeAddress(name_, number));
    const absl::Hex host(std::hash<std::string>()(hello.host_id()), absl::kZeroPad16);
    for (int index = 0; index < hello.gpus_size(); ++index) {
      hello.mutable_gpus(index)->set_id(absl::StrCat("GPU-", host, "-", index));
    }
  }

  void OnJoined() {
    AddInstance();
    if (++joined_ == count_) Log(LogLevel::kInfo, "fleet ready", {{"instances", count_}});
  }

  void Warn(const absl::Status& why) {
    if (loop_->Now() < next_warning_) return;
    next_warning_ = loop_->Now() + kFleetWarningInterval;
    Log(LogLevel::kWarning, "instances are not connected, and keep trying",
        {{"error", why.message()}});
  }

  void OnFinished(const absl::Status& result) {
    result_.Update(result);
    if (result.ok() && ++deregistered_ < count_) return;
    if (result.ok()) Log(LogLevel::kInfo, "every instance was deregistered");
    loop_->Quit();
  }

  const int count_;
  const std::string name_;
  const bool numbered_;
  const v1::Hello hello_;
  const std::unique_ptr<EventLoop> loop_;
  SimulatedRuntime runtime_;
  const decltype(JoinOptions::take_notice) take_notice_;
  Timer notice_timer_;
  NullStore store_;
  std::deque<Instance> instances_;
  int joined_ = 0;
  int deregistered_ = 0;
  absl::Time next_warning_ = absl::InfinitePast();
  absl::Status result_;
};

}  // namespace

absl::Status RunFleet(const FleetOptions& options, std::stop_token stop) {
  if (options.count < 1 || options.gpus < 0) {
    return absl::InvalidArgumentError("a fleet needs a count of 1 or more, and 0 or more GPUs");
  }
  const absl::StatusOr<ChannelSecurity> security = SecurityFor(options.join, {}, stop);
  if (!security.ok()) return stop.stop_requested() ? absl::OkStatus() : security.status();
  return Fleet(options, *security).Run(std::move(stop));
}

}  // namespace berth::agent
