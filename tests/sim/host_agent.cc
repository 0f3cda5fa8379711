// The members of Host that start and end its agent, as the agent's process and its supervisor do.

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "agent/core/inventory.h"
#include "protocol/agent_features.h"
#include "tests/sim/host.h"

namespace berth::sim {
namespace {

constexpr absl::Duration kSupervisorDelay = absl::Seconds(5);
constexpr absl::Duration kLeftoverPollInterval = absl::Seconds(2);

}  // namespace

void Host::StartAgent() {
  const auto new_id = [this] { return InstanceId{context_.rng.Seed(), 0}.ToString(); };
  if (store_.instance.instance_id().empty()) store_.instance.set_instance_id(new_id());
  agent::SavedState saved = store_.Load();
  agent::Surroundings here = LookAround();
  const std::string fresh = new_id();
  const agent::Identity identity =
      agent::Identify(here, {.instance_id = fresh, .recovery_key = fresh}, store_, saved);
  if (identity == agent::Identity::kTakeover) context_.Cover(CoveragePoint::kTakeover);
  if (identity == agent::Identity::kCopy) context_.Cover(CoveragePoint::kCopyNoticed);
  // The process waits for these writes before it goes on.
  store_.writes.Forget();
  store_.instance = saved.instance;
  store_.ledger = saved.ledger;
  if (saved.tasks.empty()) store_.tasks.clear();

  instances_.insert(instance());
  context_.Note(name_, "its agent starts, as ", instance().Short());
  agent::Agent::Observer& observer = *this;
  agent_.emplace(agent::Agent::Environment{clock, link, runtime_, store_, observer},
                 agent::Agent::Settings{
                     .describe_host = [this](agent::v1::Hello& hello) { Describe(hello); },
                     .boot_id = here.home.boot_id(),
                     .retention = {.time = absl::Minutes(1), .tasks = 2, .outcomes = ledger_size_},
                     .seed = context_.rng.Seed(),
                     .found = std::move(here.tasks)},
                 std::move(saved));
  agent_->ReportEngineProblem(runtime_.engine_problem());
  WatchLeftovers(/*reported=*/0);
  agent_->GoOnline();
}

void Host::WatchLeftovers(size_t reported) {
  std::vector<agent::v1::HeldTask> leftovers;
  for (const auto& [task, container] : Running()) {
    if (container.instance == instance()) continue;
    agent::FoundTask found = labels_.at(container.name);
    found.containers.push_back({"app", container.name, agent::ContainerSnapshot::State::kRunning});
    leftovers.push_back(agent::InventoryEntryOf(found));
    leftovers.back().set_leftover(true);
  }
  const size_t count = leftovers.size();
  if (count != reported) agent_->SetLeftovers(std::move(leftovers));
  if (count > 0)
    leftover_watch_.Set(kLeftoverPollInterval, [this, count] { WatchLeftovers(count); });
}

agent::Surroundings Host::LookAround() const {
  agent::Surroundings here;
  here.home.set_hardware(hardware_.firmware_id);
  here.home.set_boot_id(absl::StrCat(name_, "/", boots_));
  here.home.set_engine(hardware_.firmware_id);
  here.home.set_path("/var/lib/berth/agent");
  here.home.set_inode(absl::StrCat(folders_));
  for (const auto& [name, container] : runtime_.containers) {
    agent::FoundTask& task = here.tasks.emplace_back(labels_.at(name));
    task.containers.push_back({name.substr(name.find('/') + 1), name, container.snapshot.state});
  }
  return here;
}

// Only a later agent reads labels, so the containers that an agent has created get theirs when it
// ends. It has saved a task before it creates a container, unless it has abandoned the task.
void Host::LabelContainers() {
  for (const auto& [name, container] : runtime_.containers) {
    const auto [label, is_new] = labels_.try_emplace(name);
    if (!is_new) continue;
    agent::FoundTask& task = label->second;
    task.id = name.substr(0, name.find('/'));
    task.instance_id = instance().ToString();
    *task.owner.mutable_home() = store_.instance.home();
    task.owner.set_recovery_key(store_.instance.recovery_key());
    task.created_at = clock.NowMicros();
    const auto saved = store_.tasks.find(task.id);
    if (saved == store_.tasks.end()) continue;
    agent::TaskSpec spec;
    spec.assignment = saved->second.assignment();
    spec.definition = std::make_shared<v1::TaskDefinition>(saved->second.definition());
    task.outline = agent::OutlineOf(spec);
  }
}

void Host::Describe(agent::v1::Hello& hello) const {
  hello.set_cluster("default");
  hello.set_host_id(name_);
  hello.set_cpu(hardware_.cpu);
  hello.set_memory_mib(hardware_.memory_mib);
  hello.set_enis(hardware_.enis);
  hello.add_features(std::string(kSecurityGroupsFeature));
  hello.add_features(std::string(kPrefetchFeature));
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
  leftover_watch_.Cancel();
  firewall_watch_.Cancel();
  link.Close();
  LabelContainers();
  agent_.reset();
  store_.writes.Forget();
}

void Host::RestartAgent(absl::Duration downtime) {
  if (gone_) return;
  KillAgent();
  supervisor_.Set(downtime, [this] { StartAgent(); });
}

void Host::EraseStateFolder() {
  ++folders_;
  store_.instance.Clear();
  store_.tasks.clear();
  store_.ledger.clear();
}

void Host::WipeAgent(absl::Duration downtime) {
  RestartAgent(downtime);
  EraseStateFolder();
}

void Host::OnWelcomed(const agent::v1::Welcome& /*welcome*/) {
  complaint_.clear();
  firewall_watch_.Set(absl::ZeroDuration(),
                      [this] { agent_->WatchFirewall(FirewallCopy::Watch()); });
}

void Host::OnDisconnected(const absl::Status& why) {
  complaint_ = std::string(why.message());
  if (absl::StartsWith(why.message(), "another agent connected"))
    context_.Cover(CoveragePoint::kLateHello);
}

void Host::OnFinished(const absl::Status& result) {
  context_.Note(name_, "its agent exits: ", result.ToString());
  if (absl::IsAborted(result)) {
    context_.Cover(CoveragePoint::kAgentDisowned);
  } else if (!result.ok()) {
    context_.Fail(Invariant::kConvergence, name_, " gave up: ", result.message());
  }
  // The delay lets the agent flush its last writes.
  supervisor_.Set(absl::Milliseconds(10), [this] { RestartAgent(kSupervisorDelay); });
}

}  // namespace berth::sim
