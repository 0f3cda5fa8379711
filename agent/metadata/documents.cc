#include "agent/metadata/documents.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "agent/core/task_arns.h"
#include "agent/host/json.h"
#include "agent/network/host_routing.h"
#include "agent/runtime/docker/container_config.h"
#include "agent/runtime/docker/leftovers.h"
#include "agent/runtime/docker/work_labels.h"
#include "protocol/cpu_units.h"

namespace berth::agent {
namespace {

TaskArns ArnsOf(const TaskSnapshot& task) { return {task.instance_arn, task.spec.id()}; }

// ECS leaves out what is empty.
void SetIfAny(Json& object, const char* key, const Json& value) {
  const bool empty =
      value.is_string() ? value.get_ref<const std::string&>().empty() : value.empty();
  if (!empty) object[key] = value;
}

void SetTime(Json& object, const char* key, int64_t micros) {
  if (micros == 0) return;
  object[key] =
      absl::FormatTime("%Y-%m-%dT%H:%M:%E*SZ", absl::FromUnixMicros(micros), absl::UTCTimeZone());
}

// Docker writes the year 1 for a time that has not happened.
void CopyTime(Json& object, const char* key, const Json& time) {
  if (!TextOf(time).starts_with("0001")) SetIfAny(object, key, time);
}

const char* DesiredStatus(const TaskSnapshot& task) {
  return task.status.phase() >= v1::PHASE_STOPPING ? "STOPPED" : "RUNNING";
}

// A container can ask before the agent has heard that it runs, so Docker's state counts too.
const char* KnownStatus(const v1::ContainerStatus& status, const Json& state) {
  if (status.phase() == v1::PHASE_STOPPED) return "STOPPED";
  if (status.phase() == v1::PHASE_RUNNING || IsTrue(Member(state, "Running"))) return "RUNNING";
  if (!status.runtime_id().empty()) return "CREATED";
  return status.image_digest().empty() ? "NONE" : "PULLED";
}

Json Labels(const TaskSnapshot& task, int index, const Json& inspection) {
  const Json& own = Member(Member(inspection, "Config"), "Labels");
  Json labels = own.is_object() ? own : Json::object();
  labels.erase(kOwnerLabel);
  // A container that has yet to be created is shown with the labels that it will have.
  labels.update(Json(WorkLabels(task.spec, task.spec.container(index).name(), task.instance_arn)));
  return labels;
}

Json Networks(const TaskSpec& spec, const Json& inspection) {
  Json networks = Json::array();
  if (HasOwnNetwork(spec)) {
    const v1::Interface& interface = spec.assignment.interface();
    Json network = {{"NetworkMode", "awsvpc"},
                    {"IPv4Addresses", Json::array({interface.address()})},
                    {"AttachmentIndex", 0},
                    {"MACAddress", interface.mac_address()},
                    {"IPv4SubnetCIDRBlock", interface.cidr()}};
    if (const absl::StatusOr<Subnet> subnet = SubnetOf(interface); subnet.ok()) {
      network["SubnetGatewayIpv4Address"] =
          subnet->gateway + interface.cidr().substr(interface.cidr().find('/'));
    }
    networks.push_back(std::move(network));
    return networks;
  }
  for (const auto& [mode, network] :
       Member(Member(inspection, "NetworkSettings"), "Networks").items()) {
    networks.push_back({{"NetworkMode", mode},
                        {"IPv4Addresses", Json::array({TextOf(Member(network, "IPAddress"))})}});
  }
  return networks;
}

Json Ports(const TaskSnapshot& task, int index) {
  Json ports = Json::array();
  const auto add = [&](int container_port, int host_port, const std::string& protocol) -> Json& {
    return ports.emplace_back(Json{{"ContainerPort", container_port},
                                   {"HostPort", host_port},
                                   {"Protocol", protocol.empty() ? "tcp" : protocol}});
  };
  for (const NetworkBinding& binding : task.status.containers(index).bindings()) {
    Json& port = add(binding.container_port(), binding.host_port(), binding.protocol());
    SetIfAny(port, "HostIp", binding.bind_ip());
  }
  if (!HasOwnNetwork(task.spec)) return ports;
  for (const auto& mapping : task.spec.container(index).port_mappings()) {
    if (mapping.container_port() == 0) continue;
    add(mapping.container_port(), mapping.container_port(), mapping.protocol());
  }
  return ports;
}

Json Volumes(const Json& inspection) {
  Json volumes = Json::array();
  for (const Json& mount : Member(inspection, "Mounts")) {
    Json& volume = volumes.emplace_back(Json::object());
    SetIfAny(volume, "DockerName", Member(mount, "Name"));
    SetIfAny(volume, "Source", Member(mount, "Source"));
    SetIfAny(volume, "Destination", Member(mount, "Destination"));
  }
  return volumes;
}

Json Health(v1::Health health, const Json& state) {
  Json shown = {{"status", health == v1::HEALTH_HEALTHY     ? "HEALTHY"
                           : health == v1::HEALTH_UNHEALTHY ? "UNHEALTHY"
                                                            : "UNKNOWN"}};
  const Json& checks = Member(Member(state, "Health"), "Log");
  if (!checks.is_array() || checks.empty()) return shown;
  if (const int code = NumberOf(Member(checks.back(), "ExitCode"))) shown["exitCode"] = code;
  SetIfAny(shown, "output", Member(checks.back(), "Output"));
  return shown;
}

Json Container(const TaskSnapshot& task, int index) {
  const ContainerDefinition& definition = task.spec.container(index);
  const v1::ContainerStatus& status = task.status.containers(index);
  const Json inspection = ParseJson(task.inspections[index]);
  const Json& state = Member(inspection, "State");
  Json container = {{"DockerId", status.runtime_id()},
                    {"Name", definition.name()},
                    {"DockerName", ContainerName(task.spec, index)},
                    {"Image", definition.image()},
                    {"ImageID", TextOf(Member(inspection, "Image"))},
                    {"Labels", Labels(task, index, inspection)},
                    {"DesiredStatus", DesiredStatus(task)},
                    {"KnownStatus", KnownStatus(status, state)},
                    {"Limits", {{"CPU", definition.cpu()}, {"Memory", definition.memory()}}},
                    {"Type", "NORMAL"},
                    {"ContainerARN", ArnsOf(task).ContainerArn(index)}};
  CopyTime(container, "CreatedAt", Member(inspection, "Created"));
  CopyTime(container, "StartedAt", Member(state, "StartedAt"));
  if (status.has_exit_code()) {
    container["ExitCode"] = status.exit_code();
    CopyTime(container, "FinishedAt", Member(state, "FinishedAt"));
  }
  if (definition.has_health_check()) container["Health"] = Health(status.health(), state);
  if (definition.restart_policy().enabled()) container["RestartCount"] = status.restart_count();
  SetIfAny(container, "Networks", Networks(task.spec, inspection));
  SetIfAny(container, "Ports", Ports(task, index));
  SetIfAny(container, "Volumes", Volumes(inspection));
  // These come from the definition, because Docker's copy includes the values of secretOptions.
  SetIfAny(container, "LogDriver", definition.log_configuration().log_driver());
  for (const auto& option : definition.log_configuration().options()) {
    container["LogOptions"][option.first] = option.second;
  }
  return container;
}

Json TaskJson(const TaskSnapshot& task) {
  const TaskDefinition& definition = *task.spec.definition;
  const TaskArns names = ArnsOf(task);
  // A task that is being stopped is still RUNNING to ECS's agent, and one that is starting is NONE.
  Json whole = {{"Cluster", names.cluster()},
                {"TaskARN", names.TaskArn()},
                {"Family", definition.family()},
                {"Revision", absl::StrCat(definition.revision())},
                {"DesiredStatus", DesiredStatus(task)},
                {"KnownStatus", task.status.started_at() != 0 ? "RUNNING" : "NONE"},
                {"LaunchType", "EC2"}};
  if (int32_t cpu = 0; absl::SimpleAtoi(definition.cpu(), &cpu) && cpu > 0) {
    whole["Limits"]["CPU"] = static_cast<double>(cpu) / kCpuUnitsPerVcpu;
  }
  if (int32_t memory_mib = 0;
      absl::SimpleAtoi(definition.memory(), &memory_mib) && memory_mib > 0) {
    whole["Limits"]["Memory"] = memory_mib;
  }
  SetIfAny(whole, "ServiceName", task.spec.assignment.service_name());
  SetIfAny(whole, "AvailabilityZone", task.zone);
  SetTime(whole, "PullStartedAt", task.status.pull_started_at());
  SetTime(whole, "PullStoppedAt", task.status.pull_stopped_at());
  SetTime(whole, "ExecutionStoppedAt", task.status.execution_stopped_at());
  for (int index = 0; index < task.spec.container_count(); ++index) {
    whole["Containers"].push_back(Container(task, index));
  }
  return whole;
}

}  // namespace

std::string ContainerDocument(const TaskSnapshot& task, int index) {
  return ToText(Container(task, index));
}

std::string TaskDocument(const TaskSnapshot& task) { return ToText(TaskJson(task)); }

std::string TaskDocumentWithTags(const TaskSnapshot& task, const v1::TagsAnswer& tags) {
  Json whole = TaskJson(task);
  const auto add = [&](const char* field, const auto& list, const std::string& arn) {
    for (const ::berth::v1::Tag& tag : list) whole[field][tag.key()] = tag.value();
    if (tags.found()) return;
    whole["Errors"].push_back({{"ErrorField", field},
                               {"ErrorCode", "ServerException"},
                               {"ErrorMessage", "the agent could not get them from the server"},
                               {"StatusCode", 503},
                               {"ResourceARN", arn}});
  };
  add("ContainerInstanceTags", tags.instance_tags(), task.instance_arn);
  add("TaskTags", tags.task_tags(), ArnsOf(task).TaskArn());
  return ToText(whole);
}

std::string ErrorDocument(absl::string_view message) { return ToText(std::string(message)); }

}  // namespace berth::agent
