#include "tests/engine/world/host.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "protocol/agent_features.h"
#include "protocol/overrides.h"
#include "tests/engine/world/world.h"

namespace berth {

void RecordingPeer::Send(const google::protobuf::Message& message) {
  if (!closed) received.push_back(message.SerializeAsString());
}

Host::Host(World& world, const HostSpec& spec, int number) : world_(world) {
  hello.set_cluster(spec.cluster);
  hello.set_instance_id(absl::StrFormat("%032x", number));
  hello.set_host_id(absl::StrCat("host-", number));
  hello.set_cpu(spec.cpu);
  hello.set_memory_mib(spec.memory_mib);
  hello.set_enis(spec.enis);
  hello.add_reserved_tcp_ports(22);
  hello.add_features(std::string(kOverridesFeature));
  for (int gpu = 0; gpu < spec.gpus; ++gpu) hello.add_gpus()->set_id(absl::StrCat("GPU-", gpu));
  auto& attributes = *hello.mutable_attributes();
  attributes["ecs.availability-zone"] = spec.zone;
  attributes["ecs.cpu-architecture"] = "x86_64";
  for (const auto& [name, value] : spec.attributes) attributes[name] = value;
}

void Host::PowerOff() {
  off_ = true;
  Disconnect();
}

void Host::Connect() {
  if (off_) return;
  peer_ = std::make_shared<RecordingPeer>();
  generation_ = 0;
  silent_ = false;
  agent::v1::AgentMessage message;
  *message.mutable_hello() = hello;
  Send(message);
}

void Host::Disconnect() {
  if (peer_ != nullptr) world_.Deliver({FindStream("Connect"), StreamEvent::kClosed, peer_});
  peer_ = nullptr;
}

void Host::Send(agent::v1::AgentMessage message) {
  if (peer_ == nullptr || silent_ || (generation_ == 0 && !message.has_hello())) return;
  if (message.generation() == 0) message.set_generation(generation_);
  const bool is_heartbeat = message.has_heartbeat();
  StreamEvent event{FindStream("Connect"), StreamEvent::kMessage, peer_,
                    std::make_unique<agent::v1::AgentMessage>(std::move(message))};
  is_heartbeat ? world_.DeliverHeartbeat(std::move(event)) : world_.Deliver(std::move(event));
}

bool Host::Poll() {
  if (peer_ == nullptr || silent_ || peer_->received.empty()) return false;
  for (const std::string& bytes : std::exchange(peer_->received, {})) {
    agent::v1::ServerMessage message;
    BERTH_CHECK(message.ParseFromString(bytes));
    last_commit_ = message.commit();
    if (message.has_heartbeat()) continue;
    heard.push_back(message);
    if (on_message) on_message(message);
    if (message.has_assignments()) Assign(message.assignments());
    if (message.has_inventory_request() && answers_inventory_requests) SendInventory(Inventory());
    if (!message.has_welcome()) continue;
    generation_ = message.generation();
    Heartbeat(peer_, absl::Milliseconds(message.welcome().heartbeat_millis()));
    for (const auto& [id, task] : tasks_) Report(task.status);
  }
  if (peer_->closed) Disconnect();
  return true;
}

std::vector<agent::v1::HeldTask> Host::Inventory() const {
  std::vector<agent::v1::HeldTask> all;
  for (const auto& [id, task] : tasks_) {
    agent::v1::HeldTask& held = all.emplace_back();
    *held.mutable_status() = task.status;
    *held.mutable_outline() = task.definition;
    *held.mutable_gpus() = task.assignment.gpus();
    *held.mutable_interface() = task.assignment.interface();
    held.set_service_name(task.assignment.service_name());
    *held.mutable_membership() = task.assignment.membership();
  }
  return all;
}

void Host::SendInventory(const std::vector<agent::v1::HeldTask>& tasks) {
  agent::v1::AgentMessage message;
  message.mutable_inventory()->mutable_tasks()->Add(tasks.begin(), tasks.end());
  message.mutable_inventory()->set_last(true);
  message.mutable_inventory()->set_complete_since(0);
  Send(message);
}

void Host::Heartbeat(const std::shared_ptr<RecordingPeer>& peer, absl::Duration interval) {
  world_.After(interval, [this, peer, interval] {
    if (peer != peer_) return;
    agent::v1::AgentMessage message;
    *message.mutable_heartbeat() = heartbeat;
    Send(message);
    Heartbeat(peer, interval);
  });
}

void Host::Assign(const agent::v1::Assignments& assignments) {
  for (const agent::v1::Assignment& assignment : assignments.tasks()) {
    const std::string& id = assignment.task_id();
    if (!assignment.stop()) {
      if (!tasks_.contains(id))
        Accept(assignment, ApplyOverrides(assignments.definitions(assignment.definition()),
                                          assignment.overrides()));
      continue;
    }
    Running& task = tasks_[id];
    task.status.set_task_id(id);
    if (task.status.phase() >= agent::v1::PHASE_STOPPING) continue;
    task.stop_ordered_at = world_.now();
    task.environment.try_emplace("STOP", "0");
    Advance(id, agent::v1::PHASE_STOPPING);
    After(id, "STOP", [this, id] { Advance(id, agent::v1::PHASE_STOPPED); });
  }
  if (!assignments.more() || !asks_for_more) return;
  agent::v1::AgentMessage message;
  message.mutable_more_assignments();
  Send(message);
}

void Host::Accept(const agent::v1::Assignment& assignment, const v1::TaskDefinition& definition) {
  const std::string& id = assignment.task_id();
  Running& task = tasks_[id];
  task.assignment = assignment;
  task.definition = definition;
  task.environment = environment;
  for (const v1::KeyValuePair& variable : definition.container_definitions(0).environment()) {
    task.environment.try_emplace(variable.name(), variable.value());
  }
  for (const char* name : {"START", "HEALTHY", "ANSWER", "EXIT"}) {
    task.environment.try_emplace(name, "0");
  }
  if (!has_devices && !definition.container_definitions(0).linux_parameters().devices().empty()) {
    task.environment["FAIL"] = "1";
    task.environment["FAIL_REASON"] = "CannotStartContainerError: no such device";
  }
  task.status.set_task_id(id);
  for (int i = 0; i < definition.container_definitions_size(); ++i) task.status.add_containers();
  After(id, "START", [this, id] { Start(id); });
}

void Host::Start(const std::string& id) {
  Running& task = tasks_.at(id);
  if (task.status.phase() >= agent::v1::PHASE_STOPPING) return;
  if (task.environment.contains("FAIL")) return FailToStart(id);
  task.status.set_started_at(absl::ToUnixMicros(world_.now()));
  const auto& containers = task.definition.container_definitions();
  for (int i = 0; i < containers.size(); ++i) {
    task.status.mutable_containers(i)->set_image_digest(DigestOf(containers[i].image()));
    task.status.mutable_containers(i)->set_image_from_cache(task.environment.contains("CACHED"));
  }
  for (const v1::PortMapping& port : containers[0].port_mappings()) {
    v1::NetworkBinding& binding = *task.status.mutable_containers(0)->add_bindings();
    binding.set_container_port(port.container_port());
    binding.set_host_port(port.host_port() != 0 ? port.host_port() : 32768 + starts());
    binding.set_protocol(port.protocol());
  }
  const bool answers_at_once = task.environment["ANSWER"] == "0";
  SetProbeState(
      task, answers_at_once ? agent::v1::PROBE_STATE_ANSWERING : agent::v1::PROBE_STATE_WAITING);
  Advance(id, agent::v1::PHASE_RUNNING);
  if (!answers_at_once) After(id, "ANSWER", [this, id] { SetAnswering(id, true); });
  After(id, "HANG", [this, id] { SetAnswering(id, false); });
  if (containers[0].has_health_check()) After(id, "HEALTHY", [this, id] { SetHealth(id, true); });
  After(id, "RUN", [this, id, &task] { Exit(id, std::stoi(task.environment["EXIT"])); });
}

void Host::FailToStart(const std::string& id) {
  Running& task = tasks_.at(id);
  const std::string& kind = task.environment["FAIL"];
  task.environment.try_emplace("FAIL_REASON", "CannotPullContainerError: no such image");
  task.status.set_stop_cause(kind == "engine" ? agent::v1::STOP_CAUSE_ENGINE_UNAVAILABLE
                                              : agent::v1::STOP_CAUSE_FAILED_TO_START);
  task.status.set_stop_reason(task.environment["FAIL_REASON"]);
  task.status.mutable_containers(0)->set_cannot_start_anywhere(kind == "anywhere");
  task.status.mutable_containers(0)->set_pull_failed(kind == "pull");
  Advance(id, agent::v1::PHASE_STOPPED);
}

std::string Host::DigestOf(const std::string& image) const {
  if (const size_t at = image.find('@'); at != std::string::npos) return image.substr(at + 1);
  const auto found = digests.find(image);
  return found == digests.end() ? "" : found->second;
}

void Host::SetProbeState(Running& task, agent::v1::ProbeState state) {
  if (!runs_probes) return;
  const auto& containers = task.definition.container_definitions();
  for (const agent::v1::Probe& probe : task.assignment.probes()) {
    for (int i = 0; i < containers.size(); ++i) {
      if (containers[i].name() != probe.container()) continue;
      agent::v1::ContainerStatus& container = *task.status.mutable_containers(i);
      container.set_probe(state);
      container.set_probe_failure(
          state == agent::v1::PROBE_STATE_ANSWERING
              ? ""
              : absl::StrCat("port ", probe.port(), ": connection refused"));
    }
  }
}

void Host::SetAnswering(const std::string& task, bool answering) {
  Running& running = tasks_.at(task);
  if (running.status.phase() != agent::v1::PHASE_RUNNING) return;
  SetProbeState(running,
                answering ? agent::v1::PROBE_STATE_ANSWERING : agent::v1::PROBE_STATE_FAILING);
  Report(running.status);
}

void Host::SetEngineProblem(const std::string& problem) {
  hello.set_engine_problem(problem);
  agent::v1::AgentMessage message;
  message.mutable_report()->set_engine_problem(problem);
  Send(message);
}

void Host::After(const std::string& task, const std::string& variable,
                 std::function<void()> action) {
  const auto& variables = tasks_.at(task).environment;
  const auto seconds = variables.find(variable);
  if (seconds == variables.end() || seconds->second == "never") return;
  world_.After(absl::Seconds(std::stoi(seconds->second)), std::move(action));
}

void Host::Exit(const std::string& task, int32_t code, const std::string& reason) {
  agent::v1::TaskStatus& status = tasks_.at(task).status;
  if (status.phase() >= agent::v1::PHASE_STOPPING) return;
  status.mutable_containers(0)->set_exit_code(code);
  status.mutable_containers(0)->set_reason(reason);
  if (code != 0) {
    status.mutable_containers(0)->set_last_line(tasks_.at(task).environment["LAST_LINE"]);
  }
  status.set_stop_cause(agent::v1::STOP_CAUSE_ESSENTIAL_EXITED);
  status.set_stop_reason("Essential container in task exited");
  Advance(task, agent::v1::PHASE_STOPPED);
}

void Host::SetHealth(const std::string& task, bool healthy) {
  agent::v1::TaskStatus& status = tasks_.at(task).status;
  status.mutable_containers(0)->set_health(healthy ? agent::v1::HEALTH_HEALTHY
                                                   : agent::v1::HEALTH_UNHEALTHY);
  status.mutable_containers(0)->set_health_output(
      healthy ? "" : tasks_.at(task).environment["HEALTH_OUTPUT"]);
  Report(status);
}

void Host::FailGpu(int index, const std::string& reason) {
  agent::v1::AgentMessage message;
  agent::v1::GpuFault& fault = *message.mutable_report()->add_gpu_faults();
  fault.set_gpu_id(hello.gpus(index).id());
  fault.set_reason(reason);
  Send(message);
}

void Host::Advance(const std::string& task, agent::v1::Phase phase) {
  agent::v1::TaskStatus& status = tasks_.at(task).status;
  status.set_phase(phase);
  if (phase == agent::v1::PHASE_STOPPED)
    status.set_execution_stopped_at(absl::ToUnixMicros(world_.now()));
  if (phase == agent::v1::PHASE_STOPPED && usage) *status.mutable_usage() = *usage;
  if (phase != agent::v1::PHASE_STOPPING) {
    for (auto& container : *status.mutable_containers()) container.set_phase(phase);
  }
  Report(status);
}

void Host::Report(const agent::v1::TaskStatus& status) {
  agent::v1::AgentMessage message;
  *message.mutable_report()->add_tasks() = status;
  Send(message);
}

bool Host::Runs(const std::string& task) const {
  return tasks_.contains(task) && tasks_.at(task).status.phase() != agent::v1::PHASE_STOPPED;
}

const agent::v1::Assignment& Host::AssignmentOf(const std::string& task) const {
  return tasks_.at(task).assignment;
}

const v1::TaskDefinition& Host::DefinitionOf(const std::string& task) const {
  return tasks_.at(task).definition;
}

absl::Time Host::StopOrderedAt(const std::string& task) const {
  return tasks_.at(task).stop_ordered_at;
}

}  // namespace berth
