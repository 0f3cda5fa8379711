// The commands that run until they are signalled: server, agent, fleet and dev.

#include <sys/resource.h>

#include <filesystem>
#include <system_error>
#include <thread>

#include "absl/time/clock.h"
#include "agent/host/interruption_notices.h"
#include "agent/main/run.h"
#include "base/log.h"
#include "base/status.h"
#include "cli/commands/commands.h"
#include "cli/commands/demo/demo.h"
#include "cli/commands/install/install.h"
#include "cli/flags/host_flags.h"
#include "cli/flags/join_flags.h"
#include "cli/framework/signals.h"
#include "cli/output/terminal.h"
#include "codec/document.h"
#include "server/config/listen_address.h"
#include "server/main/server.h"

namespace berth::cli {
namespace {

constexpr int32_t kMaxSimulatedInstances = 100'000;

// Sets up logging, the limit on open files and signal handling. Returns the token that SIGINT and
// SIGTERM stop.
std::stop_token PrepareLongRunning(const Arguments& arguments) {
  const std::string level = arguments.Text("--log-level");
  ConfigureLog(level == "debug"     ? LogLevel::kDebug
               : level == "info"    ? LogLevel::kInfo
               : level == "warning" ? LogLevel::kWarning
                                    : LogLevel::kError,
               arguments.Text("--log-format") == "json" ? LogFormat::kJson : LogFormat::kLogfmt);
  // Each agent holds a connection, and the usual soft limit is only 1,024 open files.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  SurviveBrokenPipes();
  CatchHangUps();
  return StopOnSignal();
}

// This is for a process whose settings are all flags.
std::jthread IgnoreHangUps() {
  return OnHangUp([] {
    Log(LogLevel::kWarning, "SIGHUP has nothing to reload here; a new flag needs a restart");
  });
}

std::jthread ReloadOnHangUp(const Arguments& arguments, Server& server) {
  const std::string file = arguments.Text("--config");
  std::error_code ignored;
  // A pipe has been read to its end, and would now be taken for an empty config.
  if (!std::filesystem::is_regular_file(file, ignored)) return IgnoreHangUps();
  return OnHangUp([file, &server] {
    config::v1::ServerConfig config;
    const absl::Status read = ReadDocument(file, config);
    read.ok() ? server.Reload(config) : server.Reload(read);
  });
}

Parameters ServerFlags() {
  const ServerOptions defaults;
  return {
      {.name = "--grpc-addr",
       .value = "ADDR",
       .help = "Where agents and this program connect; port 0 picks a free one",
       .default_value = defaults.grpc_address},
      {.name = "--http-addr",
       .value = "ADDR",
       .help = "Where the console, the ECS API, /metrics, /healthz and /readyz are served",
       .default_value = defaults.http_address},
      {.name = "--dns-addr",
       .value = "ADDR",
       .help = "Where to serve DNS for services' registries, over UDP and TCP; off by default"},
      {.name = "--insecure", .help = "Allow addresses beyond loopback without TLS and access keys"},
      {.name = "--discard-sealed",
       .help = "If the master key is lost, give up the access keys and secrets that it sealed"},
      {.name = "--reset-clock",
       .help = "If the server's time is far ahead of the system clock, set it back"},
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
                        .discard_sealed = arguments.Has("--discard-sealed"),
                        .reset_clock = arguments.Has("--reset-clock")};
  if (arguments.Has("--config")) {
    RETURN_IF_ERROR(ReadDocument(arguments.Text("--config"), options.config));
  }
  return options;
}

CommandResult RunServer(const Arguments& arguments) {
  const std::stop_token stop = PrepareLongRunning(arguments);
  ASSIGN_OR_RETURN(ServerOptions options, ServerOptionsFor(arguments, ""));
  options.peer_address = arguments.Text("--peer-addr");
  ASSIGN_OR_RETURN(const auto server, Server::Start(options));
  const std::jthread reloader = ReloadOnHangUp(arguments, *server);
  RETURN_IF_ERROR(server->Wait(stop));
  return kSuccess;
}

CommandResult RunAgent(const Arguments& arguments) {
  ASSIGN_OR_RETURN(agent::HostOptions options,
                   HostOptionsFrom(arguments, arguments.Text("--state-dir")));
  const std::stop_token stop = PrepareLongRunning(arguments);
  const std::jthread hang_ups = IgnoreHangUps();
  RETURN_IF_ERROR(SetServerOptions(arguments, options.join));
  RETURN_IF_ERROR(agent::RunHostAgent(options, stop));
  return kSuccess;
}

CommandResult InterruptAgent(const Arguments& arguments) {
  const absl::Duration left = absl::Seconds(arguments.Seconds("--in"));
  RETURN_IF_ERROR(agent::SendInterruptionNotice(arguments.Text("--state-dir"), absl::Now() + left));
  Print(absl::StrCat("The agent has received the notice: this host goes away in ",
                     ShortDuration(left), ".\n"));
  return kSuccess;
}

CommandResult RunSimulatedFleet(const Arguments& arguments) {
  agent::FleetOptions options{.join = JoinOptionsFrom(arguments),
                              .count = arguments.Integer("--count"),
                              .cpu = arguments.Integer("--cpu"),
                              .memory_mib = arguments.Integer("--memory"),
                              .gpus = arguments.Integer("--gpus"),
                              .enis = arguments.Integer("--enis"),
                              .gpu_model = arguments.Text("--gpu-model")};
  if (arguments.Has("--architecture")) {
    options.join.attributes.emplace("ecs.cpu-architecture", arguments.Text("--architecture"));
  }
  const std::stop_token stop = PrepareLongRunning(arguments);
  const std::jthread hang_ups = IgnoreHangUps();
  RETURN_IF_ERROR(SetServerOptions(arguments, options.join));
  RETURN_IF_ERROR(agent::RunFleet(options, stop));
  return kSuccess;
}

CommandResult RunDevDemo(const Arguments& arguments) {
  // The demo has its own data folder, so that its simulated hosts never mix with real ones.
  ASSIGN_OR_RETURN(ServerOptions options, ServerOptionsFor(arguments, "/demo"));
  if (!arguments.Given("--data-dir")) options.data_dir.clear();
  const std::stop_token stop = PrepareLongRunning(arguments);
  if (!arguments.Given("--log-level") && !arguments.Given("--log-format")) {
    ConfigureLog(LogLevel::kWarning, LogFormat::kLogfmt);
  }
  const std::jthread hang_ups = IgnoreHangUps();
  RETURN_IF_ERROR(RunDemo(std::move(options), stop));
  return kSuccess;
}

CommandResult RunDev(const Arguments& arguments) {
  if (arguments.Has("--demo")) return RunDevDemo(arguments);
  // When the server or the agent ends, it stops the other.
  std::stop_source stop;
  const std::stop_callback on_signal(PrepareLongRunning(arguments),
                                     [&stop] { stop.request_stop(); });
  ASSIGN_OR_RETURN(agent::HostOptions host,
                   HostOptionsFrom(arguments, arguments.Text("--data-dir") + "/agent"));
  ASSIGN_OR_RETURN(const ServerOptions options, ServerOptionsFor(arguments, "/server"));
  if (options.config.has_etcd()) {
    return absl::InvalidArgumentError(
        "etcd: `berth dev` runs a single server; remove it from the config, or run `berth server`");
  }
  ASSIGN_OR_RETURN(const auto server, Server::Start(options));
  const std::jthread reloader = ReloadOnHangUp(arguments, *server);
  host.join.servers = {FromThisMachine(server->grpc_address())};
  host.join.join_token = server->own_host_token();
  host.join.security.server_name = GetEnv("BERTH_TLS_SERVER_NAME");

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
          .env_name = std::move(variable),
          .required = true};
}

}  // namespace

Parameters AllServerFlags() {
  const Parameter data_dir{.name = "--data-dir",
                           .value = "DIR",
                           .help = "Where the state is kept; made if it is missing",
                           .required = true};
  const Parameter peer_address{.name = "--peer-addr",
                               .value = "ADDR",
                               .help =
                                   "With etcd, where the other servers reach this one's gRPC port; "
                                   "by default --grpc-addr, with this host's name for a wildcard",
                               .env_name = "BERTH_PEER_ADDR"};
  return WithLogFlags({{data_dir}, ServerFlags(), {peer_address}});
}

Command ServerCommand() {
  return {.name = "server",
          .summary = "Run the control plane",
          .details =
              "SIGTERM or SIGINT stops it cleanly. Tasks keep running while it is down. "
              "SIGHUP reloads the subnets, the volumes, the instance groups and the history's "
              "limits from --config.",
          .parameters = AllServerFlags(),
          .examples = {"berth server --data-dir /var/lib/berth/server",
                       "berth server --data-dir data --config berth.yaml --log-format json"},
          .run = RunServer,
          .is_long_running = true,
          .subcommands = {ServerInstallCommand(), ServerUninstallCommand()}};
}

Command AgentCommand() {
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
                      .default_value = ShortDuration(kDefaultInterruptionNotice)},
                     StateDirFlag()},
      .examples = {"berth agent interrupt", "berth agent interrupt --in 30s"},
      .run = InterruptAgent};
  return {.name = "agent",
          .summary = "Run a cluster's tasks on this host, with Docker",
          .details =
              "Stopping the agent leaves its containers running. It takes them over again when it "
              "restarts.",
          .parameters = AgentFlags(),
          .examples = {"berth agent --server 10.0.0.2:7400",
                       "berth agent --cluster gpu --zone a --attribute rack=12"},
          .run = RunAgent,
          .is_long_running = true,
          .subcommands = {interrupt, AgentInstallCommand(), AgentUninstallCommand()}};
}

Command FleetCommand() {
  const Parameters sizes = {
      {.name = "--count",
       .value = "N",
       .help = "How many instances",
       .kind = ValueKind::kInteger,
       .min = 1,
       .max = kMaxSimulatedInstances,
       .default_value = "1"},
      SizeFlag("--cpu", "UNITS", "Each one's CPU; 1024 is one vCPU", "BERTH_CPU"),
      SizeFlag("--memory", "MIB", "Each one's memory", "BERTH_MEMORY"),
      {.name = "--gpus",
       .value = "N",
       .help = "Each one's GPUs",
       .kind = ValueKind::kInteger,
       .env_name = "BERTH_GPUS"},
      {.name = "--gpu-model",
       .value = "MODEL",
       .help = "The attribute berth.gpu-model",
       .env_name = "BERTH_GPU_MODEL",
       .default_value = agent::FleetOptions().gpu_model},
      {.name = "--architecture",
       .value = "NAME",
       .help = "The attribute ecs.cpu-architecture, if not this host's",
       .choices = {"x86_64", "arm64"},
       .env_name = "BERTH_ARCHITECTURE"}};
  return {.name = "fleet",
          .summary = "Run simulated instances, which start no containers",
          .details =
              "They use the real agent's logic and protocol. A container whose command is "
              "`sleep N` exits 0 after N seconds, `false` exits 1, and any other runs until it is "
              "stopped. BERTH_SIM_STOP_SECONDS in its environment slows its stop, "
              "BERTH_SIM_ANSWER_SECONDS delays its answer to probes, and "
              "BERTH_SIM_OUTPUT is what it prints. BERTH_SIM_CPU_UNITS, BERTH_SIM_MEMORY_MIB, "
              "BERTH_SIM_NETWORK_BYTES, BERTH_SIM_GPU_PERCENT and BERTH_SIM_GPU_MEMORY_MIB are "
              "what it uses. SIGUSR1 gives "
              "every instance an interruption notice of two minutes.",
          .parameters = WithLogFlags({sizes, JoinFlags(), IdentityFlags("BERTH_ENIS")}),
          .examples = {"berth fleet --count 1000 --cpu 4096 --memory 16384",
                       "berth fleet --count 4 --cpu 8192 --memory 65536 --gpus 8 --zone b"},
          .run = RunSimulatedFleet,
          .is_long_running = true};
}

Command DevCommand() {
  const Parameter data_dir{.name = "--data-dir",
                           .value = "DIR",
                           .help = "Where the server and the agent keep their state",
                           .default_value = StateFolder("dev")};
  Parameter demo{.name = "--demo",
                 .help =
                     "Run busy simulated clusters instead, with no Docker or root; their state is "
                     "temporary unless --data-dir is given",
                 .excludes = {"--config"}};
  for (const Parameters& flags : {HostFlags(), IdentityFlags()}) {
    for (const Parameter& flag : flags) demo.excludes.push_back(flag.name);
  }
  return {
      .name = "dev",
      .summary = "Run a server and an agent together, as a cluster of this one host",
      .parameters = WithLogFlags({{demo, data_dir}, ServerFlags(), HostFlags(), IdentityFlags()}),
      .examples = {"berth dev", "berth dev --demo",
                   "berth dev --data-dir /tmp/berth --grpc-addr 127.0.0.1:7500"},
      .run = RunDev,
      .is_long_running = true};
}

}  // namespace berth::cli
