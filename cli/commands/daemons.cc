// The commands that run until they are signalled: server, agent, fleet and dev.

#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <thread>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "agent/host/notices.h"
#include "agent/run.h"
#include "base/log.h"
#include "cli/commands/commands.h"
#include "cli/demo/demo.h"
#include "cli/join_flags.h"
#include "cli/session.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "codec/document.h"
#include "server/server.h"

namespace berth::cli {
namespace {

using Parameters = std::vector<Parameter>;

constexpr int32_t kMaxSimulatedInstances = 100'000;
constexpr int32_t kMaxPullAttempts = 100;
// What EC2 gives a Spot Instance.
constexpr absl::Duration kUsualNotice = absl::Minutes(2);

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// systemd gives a service of root's no $HOME.
std::string Home() {
  const std::string home = Variable("HOME");
  return home.empty() && geteuid() == 0 ? "/root" : home;
}

std::string StateFolder(absl::string_view name) {
  if (geteuid() == 0) return absl::StrCat("/var/lib/berth/", name);
  const std::string state = Variable("XDG_STATE_HOME");
  return absl::StrCat(state.empty() ? Home() + "/.local/state" : state, "/berth/", name);
}

Parameters DaemonParameters(std::initializer_list<Parameters> groups) {
  Parameters all;
  for (const Parameters& group : groups) all.insert(all.end(), group.begin(), group.end());
  all.push_back({.name = "--log-level",
                 .value = "LEVEL",
                 .help = "The least that is logged",
                 .choices = {"debug", "info", "warning", "error"},
                 .fallback = "info"});
  all.push_back({.name = "--log-format",
                 .value = "FORMAT",
                 .help = "How logs are written to standard error",
                 .choices = {"logfmt", "json"},
                 .fallback = "logfmt"});
  return all;
}

// Prepares the process for a long life, and returns the token that ends it.
std::stop_token BecomeDaemon(const Arguments& arguments) {
  const std::string level = arguments.Text("--log-level");
  ConfigureLog(level == "debug"     ? LogLevel::kDebug
               : level == "info"    ? LogLevel::kInfo
               : level == "warning" ? LogLevel::kWarning
                                    : LogLevel::kError,
               arguments.Text("--log-format") == "json" ? LogFormat::kJson : LogFormat::kLogfmt);
  // Each agent is a connection, and the usual soft limit is 1,024.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  SurviveBrokenPipes();
  return StopOnSignal();
}

Parameters ServerFlags() {
  const ServerOptions defaults;
  return {
      {.name = "--grpc-addr",
       .value = "ADDR",
       .help = "Where agents and this program connect; port 0 picks a free one",
       .fallback = defaults.grpc_address},
      {.name = "--http-addr",
       .value = "ADDR",
       .help = "Where the console, the ECS API, /metrics, /healthz and /readyz are served",
       .fallback = defaults.http_address},
      {.name = "--dns-addr",
       .value = "ADDR",
       .help = "Where to serve DNS for services' registries, over UDP and TCP; off by default"},
      {.name = "--insecure", .help = "Allow addresses beyond loopback without TLS and access keys"},
      {.name = "--discard-sealed",
       .help = "If the master key is lost, give up the access keys and secrets that it sealed"},
      {.name = "--config", .value = "FILE", .help = "Settings, as YAML or JSON"}};
}

absl::StatusOr<ServerOptions> ServerOptionsFor(const Arguments& arguments,
                                               const std::string& subfolder) {
  if (arguments.Text("--data-dir").empty()) {
    return absl::InvalidArgumentError("--data-dir: \"\" is not a folder");
  }
  ServerOptions options{.data_dir = arguments.Text("--data-dir") + subfolder,
                        .grpc_address = arguments.Text("--grpc-addr"),
                        .http_address = arguments.Text("--http-addr"),
                        .dns_address = arguments.Text("--dns-addr"),
                        .insecure = arguments.Has("--insecure"),
                        .discard_sealed = arguments.Has("--discard-sealed")};
  if (arguments.Has("--config")) {
    RETURN_IF_ERROR(ReadDocument(arguments.Text("--config"), options.config));
  }
  return options;
}

absl::StatusOr<std::unique_ptr<Server>> StartServer(const Arguments& arguments,
                                                    const std::string& subfolder) {
  ASSIGN_OR_RETURN(const ServerOptions options, ServerOptionsFor(arguments, subfolder));
  return Server::Start(options);
}

// `enis_variable` stands in for --enis.
Parameters IdentityFlags(std::string enis_variable = "") {
  return {{.name = "--host-id",
           .value = "NAME",
           .help = "What to call this host, if not its host name",
           .variable = "BERTH_INSTANCE_ID"},
          {.name = "--zone",
           .value = "ZONE",
           .help = "The availability zone",
           .variable = "BERTH_ZONE"},
          {.name = "--instance-type",
           .value = "TYPE",
           .help = "The attribute ecs.instance-type",
           .variable = "BERTH_INSTANCE_TYPE"},
          {.name = "--attribute",
           .value = "KEY=VALUE",
           .help = "A fact that placement constraints can test",
           .kind = ValueKind::kPair,
           .repeated = true},
          {.name = "--enis",
           .value = "N",
           .help = "How many tasks in awsvpc mode a host can hold",
           .kind = ValueKind::kInteger,
           .variable = std::move(enis_variable)}};
}

agent::JoinOptions Identity(const Arguments& arguments) {
  agent::JoinOptions join{.host_id = arguments.Text("--host-id"), .zone = arguments.Text("--zone")};
  join.take_notice = [signalled = WatchUserSignal()] {
    return signalled() ? std::optional(absl::Now() + kUsualNotice) : std::nullopt;
  };
  if (arguments.Has("--instance-type")) {
    join.attributes["ecs.instance-type"] = arguments.Text("--instance-type");
  }
  for (const auto& [key, value] : arguments.Pairs("--attribute")) join.attributes[key] = value;
  return join;
}

Parameters HostFlags() {
  const agent::HostOptions defaults;
  return {
      {.name = "--docker-socket",
       .value = "PATH",
       .help = "The Docker engine's Unix socket",
       .variable = "DOCKER_HOST",
       .fallback = defaults.docker_socket},
      {.name = "--advertise-address",
       .value = "IP",
       .help = "Where load balancers reach this host, if not on its default route's interface"},
      {.name = "--metadata-address",
       .value = "IP[:PORT]",
       .help = "Where tasks read their metadata, if not on the engine's bridge; or \"off\""},
      {.name = "--reserved-cpu",
       .value = "UNITS",
       .help = "CPU to keep from tasks; 1024 is one vCPU",
       .kind = ValueKind::kInteger,
       .fallback = absl::StrCat(defaults.reserved_cpu)},
      {.name = "--reserved-memory",
       .value = "MIB",
       .help = "Memory to keep from tasks",
       .kind = ValueKind::kInteger,
       .fallback = absl::StrCat(defaults.reserved_memory_mib)},
      {.name = "--pull",
       .value = "POLICY",
       .help = "When images are pulled; by default a failed pull falls back on the host's copy",
       .choices = {"default", "always", "prefer-cached"},
       .fallback = "default"},
      {.name = "--pull-attempts",
       .value = "N",
       .help = "How often a pull is tried, if what is wrong may pass",
       .kind = ValueKind::kInteger,
       .min = 1,
       .max = kMaxPullAttempts,
       .fallback = absl::StrCat(defaults.images.pull_attempts)},
      {.name = "--registry-auth",
       .value = "FILE",
       .help = "The config.json with the host's logins and credential helpers, if not Docker's"},
      {.name = "--keep-images",
       .value = "DURATION",
       .help = "How long an image that Berth pulled is kept while nothing uses it",
       .kind = ValueKind::kDuration,
       .fallback = absl::FormatDuration(defaults.images.keep_unused)},
      {.name = "--min-free-disk",
       .value = "MIB",
       .help = "With less on the engine's disk, clean up and take no new work; 0 for no limit",
       .kind = ValueKind::kInteger,
       .fallback = absl::StrCat(defaults.min_free_disk_mib)},
      {.name = "--keep-stopped",
       .value = "DURATION",
       .help = "How long a stopped task keeps its containers and their output",
       .kind = ValueKind::kDuration,
       .fallback = ShortDuration(absl::Seconds(defaults.keep_stopped_seconds))},
      {.name = "--keep-stopped-tasks",
       .value = "N",
       .help = "The most stopped tasks that keep them",
       .kind = ValueKind::kInteger,
       .fallback = absl::StrCat(defaults.keep_stopped_tasks)},
      {.name = "--cni-plugin-dir",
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

agent::ImageOptions Images(const Arguments& arguments) {
  agent::ImageOptions images{.pull_attempts = arguments.Integer("--pull-attempts"),
                             .registry_auth_file = arguments.Text("--registry-auth"),
                             .keep_unused = absl::Seconds(arguments.Seconds("--keep-images"))};
  const std::string pull = arguments.Text("--pull");
  if (pull == "always") images.pull_policy = agent::PullPolicy::kAlways;
  if (pull == "prefer-cached") images.pull_policy = agent::PullPolicy::kPreferCached;
  if (images.registry_auth_file.empty()) {
    const std::string folder = Variable("DOCKER_CONFIG");
    images.registry_auth_file = (folder.empty() ? Home() + "/.docker" : folder) + "/config.json";
    images.auth_file_may_be_missing = true;
  }
  return images;
}

absl::StatusOr<agent::HostOptions> Host(const Arguments& arguments, std::string state_dir) {
  const std::string engine = arguments.Text("--docker-socket");
  const std::string socket(absl::StripPrefix(engine, "unix://"));
  if (socket.empty() || absl::StrContains(socket, "://")) {
    return absl::InvalidArgumentError(
        absl::StrCat("--docker-socket or $DOCKER_HOST: ", Quote(engine),
                     " is not a Unix socket; an agent needs the engine of its own host"));
  }
  agent::HostOptions options;
  options.join = Identity(arguments);
  options.state_dir = std::move(state_dir);
  options.docker_socket = socket;
  options.advertise_address = arguments.Text("--advertise-address");
  options.reserved_cpu = arguments.Integer("--reserved-cpu");
  options.reserved_memory_mib = arguments.Integer("--reserved-memory");
  if (arguments.Has("--enis")) options.enis = arguments.Integer("--enis");
  options.metadata_address = arguments.Text("--metadata-address");
  options.images = Images(arguments);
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

Outcome Serve(const Arguments& arguments) {
  const std::stop_token stop = BecomeDaemon(arguments);
  ASSIGN_OR_RETURN(const auto server, StartServer(arguments, ""));
  RETURN_IF_ERROR(server->Wait(stop));
  return kSuccess;
}

Outcome RunAgent(const Arguments& arguments) {
  ASSIGN_OR_RETURN(agent::HostOptions options, Host(arguments, arguments.Text("--state-dir")));
  const std::stop_token stop = BecomeDaemon(arguments);
  RETURN_IF_ERROR(ChooseServer(arguments, options.join));
  RETURN_IF_ERROR(agent::RunHostAgent(options, stop));
  return kSuccess;
}

Outcome Interrupt(const Arguments& arguments) {
  const absl::Duration left = absl::Seconds(arguments.Seconds("--in"));
  RETURN_IF_ERROR(agent::GiveNotice(arguments.Text("--state-dir"), absl::Now() + left));
  Print(absl::StrCat("The agent has taken the notice: this host goes away in ", ShortDuration(left),
                     ".\n"));
  return kSuccess;
}

Outcome Simulate(const Arguments& arguments) {
  agent::FleetOptions options{.join = Identity(arguments),
                              .count = arguments.Integer("--count"),
                              .cpu = arguments.Integer("--cpu"),
                              .memory_mib = arguments.Integer("--memory"),
                              .gpus = arguments.Integer("--gpus"),
                              .enis = arguments.Integer("--enis"),
                              .gpu_model = arguments.Text("--gpu-model")};
  if (arguments.Has("--architecture")) {
    options.join.attributes.emplace("ecs.cpu-architecture", arguments.Text("--architecture"));
  }
  const std::stop_token stop = BecomeDaemon(arguments);
  RETURN_IF_ERROR(ChooseServer(arguments, options.join));
  RETURN_IF_ERROR(agent::RunFleet(options, stop));
  return kSuccess;
}

Outcome Demonstrate(const Arguments& arguments) {
  // A folder of its own, since the demo must never meet real hosts.
  ASSIGN_OR_RETURN(ServerOptions options, ServerOptionsFor(arguments, "/demo"));
  if (!arguments.Given("--data-dir")) options.data_dir.clear();
  const std::stop_token stop = BecomeDaemon(arguments);
  if (!arguments.Given("--log-level") && !arguments.Given("--log-format")) {
    ConfigureLog(LogLevel::kWarning, LogFormat::kLogfmt);
  }
  RETURN_IF_ERROR(RunDemo(std::move(options), stop));
  return kSuccess;
}

Outcome Develop(const Arguments& arguments) {
  if (arguments.Has("--demo")) return Demonstrate(arguments);
  // Either half ends the other.
  std::stop_source stop;
  const std::stop_callback on_signal(BecomeDaemon(arguments), [&stop] { stop.request_stop(); });
  ASSIGN_OR_RETURN(agent::HostOptions host,
                   Host(arguments, arguments.Text("--data-dir") + "/agent"));
  ASSIGN_OR_RETURN(const auto server, StartServer(arguments, "/server"));
  host.join.server = absl::StrReplaceAll(server->grpc_address(),
                                         {{"0.0.0.0:", "127.0.0.1:"}, {"[::]:", "[::1]:"}});
  host.join.join_token = server->own_host_token();
  host.join.security.server_name = Variable("BERTH_TLS_SERVER_NAME");

  absl::Status agent_status;
  std::thread agent([&] {
    agent_status = agent::RunHostAgent(host, stop.get_token());
    stop.request_stop();
  });
  const absl::Status server_status = server->Wait(stop.get_token());
  stop.request_stop();
  agent.join();
  RETURN_IF_ERROR(server_status);
  RETURN_IF_ERROR(agent_status);
  return kSuccess;
}

Parameter SizeFlag(std::string name, std::string value, std::string help, std::string variable) {
  return {.name = std::move(name),
          .value = std::move(value),
          .help = std::move(help),
          .kind = ValueKind::kInteger,
          .min = 1,
          .variable = std::move(variable),
          .required = true};
}

}  // namespace

Command ServerCommand() {
  const Parameter data_dir{.name = "--data-dir",
                           .value = "DIR",
                           .help = "Where the state is kept; made if it is missing",
                           .required = true};
  return {.name = "server",
          .summary = "Run the control plane",
          .details = "SIGTERM or SIGINT stops it cleanly. Tasks keep running while it is away.",
          .parameters = DaemonParameters({{data_dir}, ServerFlags()}),
          .examples = {"berth server --data-dir /var/lib/berth/server",
                       "berth server --data-dir data --config berth.yaml --log-format json"},
          .run = Serve,
          .is_daemon = true};
}

Command AgentCommand() {
  const Parameter state_dir{.name = "--state-dir",
                            .value = "DIR",
                            .help = "Where the agent keeps its identity and its tasks' state",
                            .fallback = StateFolder("agent")};
  const Command interrupt{
      .name = "interrupt",
      .summary = "Tell this host's agent that the host is about to be taken away",
      .details =
          "The server drains the host, stops what remains in time, and asks for a replacement. "
          "SIGUSR1 to the agent gives a notice of two minutes.",
      .parameters = {{.name = "--in",
                      .value = "DURATION",
                      .help = "How long the host has left",
                      .kind = ValueKind::kDelay,
                      .fallback = ShortDuration(kUsualNotice)},
                     state_dir},
      .examples = {"berth agent interrupt", "berth agent interrupt --in 30s"},
      .run = Interrupt};
  return {.name = "agent",
          .summary = "Run a cluster's tasks on this host, with Docker",
          .details = "Stopping the agent leaves its containers running, and it adopts them again.",
          .parameters = DaemonParameters({JoinFlags(), {state_dir}, HostFlags(), IdentityFlags()}),
          .examples = {"berth agent --server 10.0.0.2:7400",
                       "berth agent --cluster gpu --zone a --attribute rack=12"},
          .run = RunAgent,
          .is_daemon = true,
          .subcommands = {interrupt}};
}

Command FleetCommand() {
  const Parameters sizes = {
      {.name = "--count",
       .value = "N",
       .help = "How many instances",
       .kind = ValueKind::kInteger,
       .min = 1,
       .max = kMaxSimulatedInstances,
       .fallback = "1"},
      SizeFlag("--cpu", "UNITS", "Each one's CPU; 1024 is one vCPU", "BERTH_CPU"),
      SizeFlag("--memory", "MIB", "Each one's memory", "BERTH_MEMORY"),
      {.name = "--gpus",
       .value = "N",
       .help = "Each one's GPUs",
       .kind = ValueKind::kInteger,
       .variable = "BERTH_GPUS"},
      {.name = "--gpu-model",
       .value = "MODEL",
       .help = "The attribute berth.gpu-model",
       .variable = "BERTH_GPU_MODEL",
       .fallback = agent::FleetOptions().gpu_model},
      {.name = "--architecture",
       .value = "NAME",
       .help = "The attribute ecs.cpu-architecture, if not this host's",
       .choices = {"x86_64", "arm64"},
       .variable = "BERTH_ARCHITECTURE"}};
  return {.name = "fleet",
          .summary = "Run simulated instances, which start no containers",
          .details =
              "They use the real agent's logic and protocol. A container whose command is "
              "`sleep N` exits 0 after N seconds, `false` exits 1, and any other runs until it is "
              "stopped. BERTH_SIM_STOP_SECONDS in its environment slows its stop, and "
              "BERTH_SIM_OUTPUT is what it prints. SIGUSR1 gives "
              "every instance an interruption notice of two minutes.",
          .parameters = DaemonParameters({sizes, JoinFlags(), IdentityFlags("BERTH_ENIS")}),
          .examples = {"berth fleet --count 1000 --cpu 4096 --memory 16384",
                       "berth fleet --count 4 --cpu 8192 --memory 65536 --gpus 8 --zone b"},
          .run = Simulate,
          .is_daemon = true};
}

Command DevCommand() {
  const Parameter data_dir{.name = "--data-dir",
                           .value = "DIR",
                           .help = "Where the server and the agent keep their state",
                           .fallback = StateFolder("dev")};
  Parameter demo{.name = "--demo",
                 .help =
                     "Run busy simulated clusters instead, with no Docker or root; their state is "
                     "temporary unless --data-dir is given",
                 .excludes = {"--config"}};
  for (const Parameters& flags : {HostFlags(), IdentityFlags()}) {
    for (const Parameter& flag : flags) demo.excludes.push_back(flag.name);
  }
  return {.name = "dev",
          .summary = "Run a server and an agent together, as a cluster of this one host",
          .parameters =
              DaemonParameters({{demo, data_dir}, ServerFlags(), HostFlags(), IdentityFlags()}),
          .examples = {"berth dev", "berth dev --demo",
                       "berth dev --data-dir /tmp/berth --grpc-addr 127.0.0.1:7500"},
          .run = Develop,
          .is_daemon = true};
}

}  // namespace berth::cli
