#include "agent/firelens/router_config.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "agent/core/task_arns.h"
#include "protocol/firelens.h"

namespace berth::agent {
namespace {

using ::berth::firelens::RouterType;

constexpr char kForwardPort[] = "24224";
constexpr char kLoopback[] = "127.0.0.1";
constexpr int32_t kDefaultInputBufferMb = 25;

// Where one container's records go.
struct LogRoute {
  std::string tag_prefix;
  // Each of these three is empty if the container's options do not give it.
  std::string include_pattern;
  std::string exclude_pattern;
  std::string plugin;
  std::map<std::string, std::string> settings;
  std::map<std::string, std::string> secret_settings;  // The values are names of variables.
};

// What a router is to do, in neither router's format.
struct RouterPlan {
  std::string socket;
  std::string tcp_address;  // Empty if it is not to listen on TCP.
  int32_t input_buffer_mb = 0;
  std::map<std::string, std::string> metadata;
  std::string included_file;
  std::vector<LogRoute> routes;
};

const ContainerDefinition& RouterIn(const TaskSpec& spec) {
  return spec.container(firelens::RouterOf(*spec.definition).value());
}

RouterType RouterTypeOf(const TaskSpec& spec) {
  return firelens::TypeOf(RouterIn(spec).firelens_configuration());
}

bool IsSender(const TaskSpec& spec, int index) {
  return firelens::SendsToRouter(spec.container(index).log_configuration());
}

std::string OptionIn(const google::protobuf::Map<std::string, std::string>& options,
                     const std::string& name) {
  const auto found = options.find(name);
  return found == options.end() ? "" : found->second;
}

std::string TagPrefixOf(const ContainerDefinition& container) {
  return container.name() + "-firelens";
}

// Two containers may each have a secret option of one name.
std::string SecretVariable(const std::string& option, int index) {
  return absl::StrCat(option, "_", index);
}

// In host mode the port would be the host's own, which two tasks cannot share.
std::string TcpAddressOf(const TaskSpec& spec) {
  const std::string& mode = spec.definition->network_mode();
  if (mode == "awsvpc") return kLoopback;
  return mode.empty() || mode == "bridge" ? "0.0.0.0" : "";
}

// Fluent Bit takes about twice the memory that its inputs hold.
int32_t InputBufferMbOf(const ContainerDefinition& router) {
  const int32_t memory_mib =
      router.memory_reservation() > 0 ? router.memory_reservation() : router.memory();
  return memory_mib > 0 ? std::max(memory_mib / 2, 1) : kDefaultInputBufferMb;
}

LogRoute LogRouteOf(const TaskSpec& spec, int index) {
  const RouterType type = RouterTypeOf(spec);
  const auto& logs = spec.container(index).log_configuration();
  LogRoute route{.tag_prefix = TagPrefixOf(spec.container(index)),
                 .include_pattern = OptionIn(logs.options(), firelens::kIncludeOption),
                 .exclude_pattern = OptionIn(logs.options(), firelens::kExcludeOption),
                 .plugin = OptionIn(logs.options(), firelens::PluginOption(type))};
  for (const auto& option : logs.options()) {
    if (firelens::IsPluginSetting(type, option.first)) route.settings[option.first] = option.second;
  }
  for (const auto& secret : logs.secret_options()) {
    route.settings.erase(secret.name());
    route.secret_settings[secret.name()] = SecretVariable(secret.name(), index);
  }
  return route;
}

RouterPlan PlanRouter(const TaskSpec& spec, const TaskArns& arns, const std::string& host_id) {
  const auto& options = RouterIn(spec).firelens_configuration().options();
  RouterPlan plan{.socket = absl::StrCat(kRouterRunFolder, "/", kRouterSocketName),
                  .tcp_address = TcpAddressOf(spec),
                  .input_buffer_mb = InputBufferMbOf(RouterIn(spec)),
                  .included_file = OptionIn(options, firelens::kFileOption)};
  if (OptionIn(options, firelens::kMetadataOption) != "false") {
    plan.metadata = {{"ec2_instance_id", host_id},
                     {"ecs_cluster", arns.cluster()},
                     {"ecs_task_arn", arns.TaskArn()},
                     {"ecs_task_definition",
                      absl::StrCat(spec.definition->family(), ":", spec.definition->revision())}};
  }
  for (int index = 0; index < spec.container_count(); ++index) {
    if (IsSender(spec, index)) plan.routes.push_back(LogRouteOf(spec, index));
  }
  return plan;
}

using ConfigLines = std::vector<std::string>;

// Returns the lines, each indented and ended.
std::string Indented(const ConfigLines& lines) {
  std::string text;
  for (const std::string& line : lines) absl::StrAppend(&text, "    ", line, "\n");
  return text;
}

// A value is the rest of its line, whatever it holds.
std::string InFluentBitFormat(const RouterPlan& plan) {
  std::string text;
  const auto add = [&](absl::string_view section, const ConfigLines& lines) {
    absl::StrAppend(&text, "[", section, "]\n", Indented(lines), "\n");
  };
  add("INPUT", {"Name forward", absl::StrCat("Mem_Buf_Limit ", plan.input_buffer_mb, "MB"),
                "unix_path " + plan.socket});
  if (!plan.tcp_address.empty()) {
    add("INPUT",
        {"Name forward", "Listen " + plan.tcp_address, absl::StrCat("Port ", kForwardPort)});
    // Many published definitions have a health check that writes to this port.
    add("INPUT", {"Name tcp", "Tag firelens-healthcheck", "Listen 127.0.0.1", "Port 8877"});
  }
  for (const LogRoute& route : plan.routes) {
    const auto filter = [&](absl::string_view rule, const std::string& pattern) {
      if (pattern.empty()) return;
      add("FILTER",
          {"Name grep", "Match " + route.tag_prefix + "*", absl::StrCat(rule, " log ", pattern)});
    };
    filter("Regex", route.include_pattern);
    filter("Exclude", route.exclude_pattern);
  }
  if (!plan.metadata.empty()) {
    ConfigLines lines = {"Name record_modifier", "Match *"};
    for (const auto& [key, value] : plan.metadata) {
      lines.push_back(absl::StrCat("Record ", key, " ", value));
    }
    add("FILTER", lines);
  }
  if (!plan.included_file.empty()) absl::StrAppend(&text, "@INCLUDE ", plan.included_file, "\n\n");
  if (!plan.tcp_address.empty()) add("OUTPUT", {"Name null", "Match firelens-healthcheck"});
  for (const LogRoute& route : plan.routes) {
    if (route.plugin.empty()) continue;
    ConfigLines lines = {"Name " + route.plugin, "Match " + route.tag_prefix + "*"};
    for (const auto& [name, value] : route.settings) {
      lines.push_back(absl::StrCat(name, " ", value));
    }
    for (const auto& [name, variable] : route.secret_settings) {
      lines.push_back(absl::StrCat(name, " ${", variable, "}"));
    }
    add("OUTPUT", lines);
  }
  return text;
}

// Fluentd ends a bare value at a comment, and runs the Ruby code in a double-quoted one.
std::string FluentdSetting(absl::string_view name, absl::string_view value) {
  return absl::StrCat(name, " '", absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"'", "\\'"}}), "'");
}

std::string InFluentdFormat(const RouterPlan& plan) {
  std::string text;
  const auto add = [&](absl::string_view directive, const std::string& tags,
                       const ConfigLines& lines) {
    absl::StrAppend(&text, "<", directive, tags.empty() ? "" : " ", tags, ">\n", Indented(lines),
                    "</", directive, ">\n\n");
  };
  add("source", "", {"@type unix", "path " + plan.socket});
  if (!plan.tcp_address.empty()) {
    add("source", "",
        {"@type forward", "bind " + plan.tcp_address, absl::StrCat("port ", kForwardPort)});
  }
  for (const LogRoute& route : plan.routes) {
    const auto filter = [&](const std::string& rule, const std::string& pattern) {
      if (pattern.empty()) return;
      add("filter", route.tag_prefix + "**",
          {"@type grep", absl::StrCat("<", rule, ">"), "    key log",
           FluentdSetting("    pattern", absl::StrCat("/", pattern, "/")),
           absl::StrCat("</", rule, ">")});
    };
    filter("regexp", route.include_pattern);
    filter("exclude", route.exclude_pattern);
  }
  if (!plan.metadata.empty()) {
    ConfigLines lines = {"@type record_transformer", "<record>"};
    for (const auto& [key, value] : plan.metadata) {
      lines.push_back(FluentdSetting("    " + key, value));
    }
    lines.emplace_back("</record>");
    add("filter", "**", lines);
  }
  if (!plan.included_file.empty()) {
    absl::StrAppend(&text, FluentdSetting("@include", plan.included_file), "\n\n");
  }
  for (const LogRoute& route : plan.routes) {
    if (route.plugin.empty()) continue;
    ConfigLines lines = {FluentdSetting("@type", route.plugin)};
    for (const auto& [name, value] : route.settings) lines.push_back(FluentdSetting(name, value));
    for (const auto& [name, variable] : route.secret_settings) {
      lines.push_back(absl::StrCat(name, " \"#{ENV['", variable, "']}\""));
    }
    add("match", route.tag_prefix + "**", lines);
  }
  return text;
}

}  // namespace

const char* RouterConfigPath(const TaskSpec& spec) {
  return RouterTypeOf(spec) == RouterType::kFluentd ? "/fluentd/etc/fluent.conf"
                                                    : "/fluent-bit/etc/fluent-bit.conf";
}

std::string RouterConfig(const TaskSpec& spec, const std::string& instance_arn,
                         const std::string& host_id) {
  const RouterPlan plan = PlanRouter(spec, TaskArns(instance_arn, spec.id()), host_id);
  return RouterTypeOf(spec) == RouterType::kFluentd ? InFluentdFormat(plan)
                                                    : InFluentBitFormat(plan);
}

std::string RecordTag(const TaskSpec& spec, int index) {
  return absl::StrCat(TagPrefixOf(spec.container(index)), "-", spec.id());
}

absl::Status CheckRouterSecrets(const TaskSpec& spec) {
  for (int index = 0; index < spec.container_count(); ++index) {
    const int wanted = spec.container(index).log_configuration().secret_options_size();
    if (IsSender(spec, index) && spec.SecretsOf(index).log_options_size() < wanted) {
      return absl::InvalidArgumentError(
          "the server sent no values for the secretOptions of awsfirelens; upgrade the server");
    }
  }
  return absl::OkStatus();
}

std::map<std::string, std::string> FirelensVariables(const TaskSpec& spec, int index,
                                                     const std::string& router_address) {
  std::map<std::string, std::string> variables;
  if (firelens::RouterOf(*spec.definition) == index) {
    for (int sender = 0; sender < spec.container_count(); ++sender) {
      if (!IsSender(spec, sender)) continue;
      for (const v1::SecretValue& secret : spec.SecretsOf(sender).log_options()) {
        variables[SecretVariable(secret.name(), sender)] = secret.value();
      }
    }
  }
  const std::string host = TcpAddressOf(spec) == kLoopback ? kLoopback : router_address;
  if (IsSender(spec, index) && !host.empty()) {
    variables["FLUENT_HOST"] = host;
    variables["FLUENT_PORT"] = kForwardPort;
  }
  return variables;
}

}  // namespace berth::agent
