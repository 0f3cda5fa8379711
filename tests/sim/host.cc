#include "tests/sim/host.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"

namespace berth::sim {
namespace {

constexpr absl::Duration kSupervisorDelay = absl::Seconds(5);
constexpr agent::Retention kRetention{.time = absl::Minutes(1), .tasks = 2};

std::optional<int> Variable(const agent::TaskSpec& spec, absl::string_view name) {
  for (const v1::KeyValuePair& variable : spec.container(0).environment()) {
    int value = 0;
    if (variable.name() == name && absl::SimpleAtoi(variable.value(), &value)) return value;
  }
  return std::nullopt;
}

}  // namespace

Host::Host(Context& context, Server& server, std::string name, Hardware hardware)
    : clock(context),
      link(context, server, name),
      context_(context),
      name_(std::move(name)),
      hardware_(std::move(hardware)) {
  store_.instance.Clear();
  runtime_.on_start = [this](const agent::TaskSpec& spec, const std::string& container) {
    OnStart(spec, container);
  };
  runtime_.time_to_stop = [](const agent::TaskSpec& spec) {
    return absl::Seconds(Variable(spec, "STOP").value_or(0));
  };
  StartAgent();
}

void Host::StartAgent() {
  if (store_.instance.instance_id().empty()) {
    store_.instance.set_instance_id(InstanceId{context_.rng.Seed(), 0}.ToString());
  }
  context_.Note(name_, "its agent starts");
  agent::Agent::Observer& observer = *this;
  agent_.emplace(
      agent::Agent::Environment{clock, link, runtime_, store_, observer},
      agent::Agent::Settings{.describe_host = [this](agent::v1::Hello& hello) { Describe(hello); },
                             .boot_id = absl::StrCat(boots_),
                             .retention = kRetention,
                             .seed = context_.rng.Seed()},
      store_.Load());
  agent_->GoOnline();
}

void Host::Describe(agent::v1::Hello& hello) const {
  hello.set_cluster("default");
  hello.set_host_id(name_);
  hello.set_cpu(hardware_.cpu);
  hello.set_memory_mib(hardware_.memory_mib);
  hello.set_enis(hardware_.enis);
  hello.set_join_token(hardware_.join_token);
  for (int gpu = 0; gpu < hardware_.gpus; ++gpu)
    hello.add_gpus()->set_id(absl::StrCat("GPU-", gpu));
  auto& attributes = *hello.mutable_attributes();
  attributes["ecs.availability-zone"] = hardware_.zone;
  attributes["ecs.cpu-architecture"] = "x86_64";
  attributes["rack"] = hardware_.rack;
}

void Host::KillAgent() {
  supervisor_.Cancel();
  link.Close();
  agent_.reset();
  store_.writes.Forget();
}

void Host::RestartAgent(absl::Duration downtime) {
  if (gone_) return;
  KillAgent();
  supervisor_.Set(downtime, [this] { StartAgent(); });
}

void Host::Reboot(absl::Duration downtime, bool wipe) {
  if (gone_) return;
  link.Vanish();
  RestartAgent(downtime);
  ++boots_;
  for (const auto& [task, container] : Running()) runtime_.Exit(container.name, 255);
  if (!wipe) return;
  runtime_.containers.clear();
  store_.instance.Clear();
  store_.tasks.clear();
}

void Host::PowerOff() {
  context_.Note(name_, "is switched off");
  Reboot(absl::ZeroDuration(), /*wipe=*/true);
  supervisor_.Cancel();
  gone_ = true;
}

void Host::OnDisconnected(const absl::Status& why) {
  if (absl::StartsWith(why.message(), "another agent connected"))
    context_.Cover(CoveragePoint::kLateHello);
}

void Host::OnFinished(const absl::Status& result) {
  context_.Note(name_, "its agent exits: ", result.ToString());
  if (!result.ok()) context_.Fail(Invariant::kConvergence, name_, " gave up: ", result.message());
  // The delay lets the agent flush its last writes.
  supervisor_.Set(absl::Milliseconds(10), [this] { RestartAgent(kSupervisorDelay); });
}

void Host::OnStart(const agent::TaskSpec& spec, const std::string& container) {
  const TaskId task = TaskId::Parse(spec.id()).value();
  const std::optional<int> run = Variable(spec, "RUN");
  containers_[task] = {container, instance(), absl::StartsWith(spec.container(0).image(), "daemon"),
                       run.has_value()};
  context_.Note(name_, "starts task ", task.Short());
  on_start(task);
  if (run) {
    context_.After(absl::Seconds(*run),
                   [this, container, code = Variable(spec, "EXIT").value_or(0)] {
                     runtime_.Exit(container, code);
                   });
  }
  if (!spec.container(0).has_health_check()) return;
  context_.After(absl::Seconds(Variable(spec, "HEALTHY").value_or(0)), [this, container] {
    if (runtime_.IsRunning(container)) runtime_.SetHealth(container, agent::v1::HEALTH_HEALTHY);
  });
}

const std::map<TaskId, Host::Container>& Host::Running() {
  std::erase_if(containers_,
                [&](const auto& entry) { return !runtime_.IsRunning(entry.second.name); });
  return containers_;
}

void Host::MakeUnhealthy(const Container& container) {
  runtime_.SetHealth(container.name, agent::v1::HEALTH_UNHEALTHY);
}

void Host::FailGpu(int index) {
  agent::v1::GpuFault fault;
  fault.set_gpu_id(absl::StrCat("GPU-", index));
  fault.set_reason("Xid 79");
  if (agent_) agent_->ReportGpuFault(std::move(fault));
}

void Host::NotifyInterruption(absl::Duration notice) {
  if (agent_) agent_->ReportInterruption(clock.Now() + notice);
}

Host& Fleet::Add(const std::string& name, const Hardware& hardware) {
  context_.Note(name, "has ", hardware.cpu, " CPU units, ", hardware.memory_mib, " MiB, ",
                hardware.gpus, " GPUs and ", hardware.enis, " ENIs, in zone ", hardware.zone,
                " and rack ", hardware.rack);
  Host& host = hosts_.emplace_back(context_, server_, name, hardware);
  host.on_start = on_start;
  return host;
}

Host* Fleet::Find(absl::string_view name) {
  const auto found = std::ranges::find(hosts_.rbegin(), hosts_.rend(), name, &Host::name);
  return found == hosts_.rend() ? nullptr : &*found;
}

std::vector<Host*> Fleet::Present() {
  std::vector<Host*> present;
  for (Host& host : hosts_) {
    if (!host.gone()) present.push_back(&host);
  }
  return present;
}

}  // namespace berth::sim
