#include "cli/flags/host_flags.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/flags/join_flags.h"
#include "cli/framework/signals.h"

namespace berth::cli {
namespace {

constexpr int32_t kMaxPullAttempts = 100;

// systemd does not set $HOME for a service that runs as root.
std::string Home() {
  const std::string home = GetEnv("HOME");
  return home.empty() && geteuid() == 0 ? "/root" : home;
}

agent::ImageOptions ImageOptionsFrom(const Arguments& arguments) {
  agent::ImageOptions images{.pull_attempts = arguments.Integer("--pull-attempts"),
                             .registry_auth_file = arguments.Text("--registry-auth"),
                             .keep_unused = absl::Seconds(arguments.Seconds("--keep-images"))};
  const std::string pull = arguments.Text("--pull");
  if (pull == "always") images.pull_policy = agent::PullPolicy::kAlways;
  if (pull == "prefer-cached") images.pull_policy = agent::PullPolicy::kPreferCached;
  if (images.registry_auth_file.empty()) {
    const std::string folder = GetEnv("DOCKER_CONFIG");
    images.registry_auth_file = (folder.empty() ? Home() + "/.docker" : folder) + "/config.json";
    images.auth_file_may_be_missing = true;
  }
  return images;
}

Parameters TaskNetworkFlags() {
  return {{.name = "--cni-plugin-dir",
           .value = "DIR",
           .help = "Where the CNI plugins are, if not in one of the usual places",
           .repeated = true},
          {.name = "--cni-config-dir",
           .value = "DIR",
           .help = "SUBNET_ID.conflist or default.conflist there replaces the built-in network"},
          {.name = "--uplink",
           .value = "INTERFACE",
           .help = "How tasks in awsvpc mode reach other hosts, if not by the routing table"},
          {.name = "--task-dns",
           .value = "ADDRESS",
           .help = "A DNS server for tasks in awsvpc mode, in place of the engine's",
           .repeated = true}};
}

absl::Status SetReservedPorts(const std::string& list, agent::JoinOptions& join) {
  join.reserved_tcp_ports.clear();
  if (list == "none") return absl::OkStatus();
  for (const absl::string_view entry : absl::StrSplit(list, ',')) {
    absl::string_view number = absl::StripSuffix(entry, "/tcp");
    const bool is_udp = absl::ConsumeSuffix(&number, "/udp");
    int32_t port = 0;
    if (!absl::SimpleAtoi(number, &port) || port < 1 || port > UINT16_MAX) {
      return absl::InvalidArgumentError(
          absl::StrCat("--reserved-ports: ", Quote(entry),
                       " is not a port; give a list such as 22,53/udp, or \"none\""));
    }
    (is_udp ? join.reserved_udp_ports : join.reserved_tcp_ports).push_back(port);
  }
  return absl::OkStatus();
}

}  // namespace

std::string GetEnv(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string StateFolder(absl::string_view name) {
  if (geteuid() == 0) return absl::StrCat("/var/lib/berth/", name);
  const std::string state = GetEnv("XDG_STATE_HOME");
  return absl::StrCat(state.empty() ? Home() + "/.local/state" : state, "/berth/", name);
}

Parameters WithLogFlags(std::initializer_list<Parameters> groups) {
  Parameters all;
  for (const Parameters& group : groups) all.insert(all.end(), group.begin(), group.end());
  all.push_back({.name = "--log-level",
                 .value = "LEVEL",
                 .help = "The lowest severity that is logged",
                 .choices = {"debug", "info", "warning", "error"},
                 .default_value = "info"});
  all.push_back({.name = "--log-format",
                 .value = "FORMAT",
                 .help = "How logs are written to standard error",
                 .choices = {"logfmt", "json"},
                 .default_value = "logfmt"});
  return all;
}

Parameter StateDirFlag() {
  return {.name = "--state-dir",
          .value = "DIR",
          .help = "Where the agent keeps its identity and its tasks' state",
          .default_value = StateFolder("agent")};
}

Parameters IdentityFlags(std::string enis_variable) {
  return {{.name = "--host-id",
           .value = "NAME",
           .help = "What to call this host, if not its host name",
           .env_name = "BERTH_INSTANCE_ID"},
          {.name = "--zone",
           .value = "ZONE",
           .help = "The availability zone",
           .env_name = "BERTH_ZONE"},
          {.name = "--instance-type",
           .value = "TYPE",
           .help = "The attribute ecs.instance-type",
           .env_name = "BERTH_INSTANCE_TYPE"},
          {.name = "--attribute",
           .value = "KEY=VALUE",
           .help = "An attribute that placement constraints can test",
           .kind = ValueKind::kPair,
           .repeated = true},
          {.name = "--enis",
           .value = "N",
           .help = "How many tasks in awsvpc mode a host can hold",
           .kind = ValueKind::kInteger,
           .env_name = std::move(enis_variable)}};
}

agent::JoinOptions JoinOptionsFrom(const Arguments& arguments) {
  agent::JoinOptions join{.host_id = arguments.Text("--host-id"), .zone = arguments.Text("--zone")};
  join.take_notice = [signalled = WatchUserSignal()] {
    return signalled() ? std::optional(absl::Now() + kDefaultInterruptionNotice) : std::nullopt;
  };
  if (arguments.Has("--instance-type")) {
    join.attributes["ecs.instance-type"] = arguments.Text("--instance-type");
  }
  for (const auto& [key, value] : arguments.Pairs("--attribute")) join.attributes[key] = value;
  return join;
}

Parameters HostFlags() {
  const agent::HostOptions defaults;
  Parameters flags{
      {.name = "--docker-socket",
       .value = "PATH",
       .help = "The Docker engine's Unix socket",
       .env_name = "DOCKER_HOST",
       .default_value = defaults.docker_socket},
      {.name = "--advertise-address",
       .value = "IP",
       .help = "Where load balancers reach this host, if not on its default route's interface"},
      {.name = "--metadata-address",
       .value = "IP[:PORT]",
       .help = "Where tasks read their metadata, if not on the engine's bridge; or \"off\""},
      {.name = "--reserved-cpu",
       .value = "UNITS",
       .help = "CPU to reserve for the host itself; 1024 is one vCPU",
       .kind = ValueKind::kInteger,
       .default_value = absl::StrCat(defaults.reserved_cpu)},
      {.name = "--reserved-memory",
       .value = "MIB",
       .help = "Memory to reserve for the host itself",
       .kind = ValueKind::kInteger,
       .default_value = absl::StrCat(defaults.reserved_memory_mib)},
      {.name = "--reserved-ports",
       .value = "LIST",
       .help = "Host ports that tasks cannot have, such as 22,53/udp; or \"none\"",
       .default_value = absl::StrJoin(defaults.join.reserved_tcp_ports, ",")},
      {.name = "--max-task-processes",
       .value = "N",
       .help = "Processes and threads of one task; by default a quarter of the kernel's limit, and "
               "at most 65536; 0 for no limit",
       .kind = ValueKind::kInteger},
      {.name = "--allow-instance-metadata",
       .help = "Let every container reach the cloud's instance metadata, and so the host's role"},
      {.name = "--pull",
       .value = "POLICY",
       .help = "When images are pulled; by default a failed pull falls back on the host's copy",
       .choices = {"default", "always", "prefer-cached"},
       .default_value = "default"},
      {.name = "--pull-attempts",
       .value = "N",
       .help = "How many times a pull is tried, if its error may be temporary",
       .kind = ValueKind::kInteger,
       .min = 1,
       .max = kMaxPullAttempts,
       .default_value = absl::StrCat(defaults.images.pull_attempts)},
      {.name = "--registry-auth",
       .value = "FILE",
       .help = "The config.json with the host's logins and credential helpers, if not Docker's"},
      {.name = "--keep-images",
       .value = "DURATION",
       .help = "How long an image that Berth pulled is kept while nothing uses it",
       .kind = ValueKind::kDuration,
       .default_value = absl::FormatDuration(defaults.images.keep_unused)},
      {.name = "--min-free-disk",
       .value = "MIB",
       .help = "With less free on Docker's disk, clean up and take no new tasks; 0 for no limit",
       .kind = ValueKind::kInteger,
       .default_value = absl::StrCat(defaults.min_free_disk_mib)},
      {.name = "--keep-stopped",
       .value = "DURATION",
       .help = "How long a stopped task keeps its containers and their output",
       .kind = ValueKind::kDuration,
       .default_value = ShortDuration(absl::Seconds(defaults.keep_stopped_seconds))},
      {.name = "--keep-stopped-tasks",
       .value = "N",
       .help = "How many stopped tasks may keep their containers",
       .kind = ValueKind::kInteger,
       .default_value = absl::StrCat(defaults.keep_stopped_tasks)}};
  std::ranges::move(TaskNetworkFlags(), std::back_inserter(flags));
  return flags;
}

absl::StatusOr<agent::HostOptions> HostOptionsFrom(const Arguments& arguments,
                                                   std::string state_dir) {
  const std::string engine = arguments.Text("--docker-socket");
  const std::string socket(absl::StripPrefix(engine, "unix://"));
  if (socket.empty() || absl::StrContains(socket, "://")) {
    return absl::InvalidArgumentError(
        absl::StrCat("--docker-socket or $DOCKER_HOST: ", Quote(engine),
                     " is not a Unix socket; an agent needs the engine of its own host"));
  }
  agent::HostOptions options;
  options.join = JoinOptionsFrom(arguments);
  RETURN_IF_ERROR(SetReservedPorts(arguments.Text("--reserved-ports"), options.join));
  options.state_dir = std::move(state_dir);
  options.docker_socket = socket;
  options.advertise_address = arguments.Text("--advertise-address");
  options.reserved_cpu = arguments.Integer("--reserved-cpu");
  options.reserved_memory_mib = arguments.Integer("--reserved-memory");
  if (arguments.Has("--enis")) options.enis = arguments.Integer("--enis");
  if (arguments.Has("--max-task-processes")) {
    options.max_task_processes = arguments.Integer("--max-task-processes");
  }
  options.allow_instance_metadata = arguments.Has("--allow-instance-metadata");
  options.metadata_address = arguments.Text("--metadata-address");
  options.images = ImageOptionsFrom(arguments);
  options.min_free_disk_mib = arguments.Integer("--min-free-disk");
  options.keep_stopped_seconds = arguments.Seconds("--keep-stopped");
  options.keep_stopped_tasks = arguments.Integer("--keep-stopped-tasks");
  if (arguments.Has("--cni-plugin-dir")) {
    options.network.cni_plugin_dirs = arguments.List("--cni-plugin-dir");
  }
  options.network.cni_config_dir = arguments.Text("--cni-config-dir");
  options.network.uplink = arguments.Text("--uplink");
  options.network.dns_servers = arguments.List("--task-dns");
  return options;
}

Parameters AgentFlags() {
  return WithLogFlags({JoinFlags(), {StateDirFlag()}, HostFlags(), IdentityFlags()});
}

}  // namespace berth::cli
