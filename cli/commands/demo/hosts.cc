#include "cli/commands/demo/hosts.h"

#include <filesystem>

#include "absl/time/clock.h"
#include "agent/main/run.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"
#include "codec/document.h"

namespace berth::cli {
namespace {

constexpr absl::Duration kBootTime = absl::Seconds(8);

constexpr char kConfig[] = R"(
subnets:
  - {id: subnet-a, zone: a, cidr: 10.80.0.0/20}
  - {id: subnet-b, zone: b, cidr: 10.80.16.0/20}
  - {id: subnet-c, zone: c, cidr: 10.80.32.0/20}
instanceGroups:
  - name: gpu-burst
    driver: exec
    command:
      - /bin/sh
      - -c
      - |
        cd "$1" && case $2 in
          launch) printf %s "$BERTH_JOIN_TOKEN" >"$BERTH_INSTANCE_ID" ;;
          terminate) rm -f "$BERTH_INSTANCE_ID" ;;
          list) ls ;;
        esac
      - demo-driver
    max: 4
    zones: [c]
    instanceType: g6.12xlarge
    attributes: {demo: "true"}
    idleSeconds: 15
)";

struct HostType {
  const char* name;
  int32_t vcpus;
  int32_t memory_gib;
  int32_t gpus;
  int32_t enis;
};

constexpr HostType kGeneral{"m6i.2xlarge", 8, 31, 0, 4};
constexpr HostType kHighMemory{"r6i.2xlarge", 8, 62, 0, 4};
constexpr HostType kGpu{"g6.12xlarge", 48, 186, 4, 8};

struct Rack {
  const char* cluster;
  const char* name;
  const char* zone;
  HostType type;
  int32_t count;
};

constexpr Rack kRacks[] = {
    {"default", "app-a", "a", kGeneral, 10},   {"default", "app-b", "b", kGeneral, 10},
    {"default", "app-c", "c", kGeneral, 8},    {"default", "mem-a", "a", kHighMemory, 2},
    {"default", "mem-b", "b", kHighMemory, 2}, {"default", "mem-c", "c", kHighMemory, 2},
    {"default", "gpu-a", "a", kGpu, 2},        {"default", "gpu-b", "b", kGpu, 2},
    {"staging", "stage", "a", kGeneral, 3}};

std::jthread Simulate(const std::string& server, const Rack& rack, std::string join_token = "") {
  agent::FleetOptions options;
  options.join.servers = {server};
  options.join.cluster = rack.cluster;
  options.join.host_id = rack.name;
  options.join.zone = rack.zone;
  options.join.attributes = {{"ecs.instance-type", rack.type.name}, {"demo", "true"}};
  options.join.join_token = std::move(join_token);
  options.count = rack.count;
  options.cpu = rack.type.vcpus * 1024;
  options.memory_mib = rack.type.memory_gib * 1024;
  options.gpus = rack.type.gpus;
  options.enis = rack.type.enis;
  options.gpu_model = "NVIDIA L4";
  return std::jthread([options = std::move(options)](std::stop_token stop) {
    if (const absl::Status status = agent::RunFleet(options, std::move(stop)); !status.ok()) {
      Log(LogLevel::kWarning, "simulated hosts have ended", {{"error", status.message()}});
    }
  });
}

}  // namespace

absl::StatusOr<config::v1::ServerConfig> DemoHosts::Configure(const std::string& folder) {
  RETURN_IF_ERROR(MakePrivateFolder(folder));
  config::v1::ServerConfig config;
  RETURN_IF_ERROR(ParseDocument(kConfig, config));
  config.mutable_instance_groups(0)->add_command(folder);
  return config;
}

std::map<std::string, int> DemoHosts::Start(const std::string& server) {
  server_ = server;
  std::map<std::string, int> counts;
  for (const Rack& rack : kRacks) {
    fleets_.push_back(Simulate(server, rack));
    counts[rack.cluster] += rack.count;
  }
  return counts;
}

void DemoHosts::SyncWithDriver() {
  std::map<std::string, Machine> present;
  std::error_code error;
  for (std::filesystem::directory_iterator file(folder_, error); file != end(file);
       file.increment(error)) {
    const std::string id = file->path().filename();
    present.insert(machines_.extract(id));
    Machine& machine = present.try_emplace(id, Machine{absl::Now() + kBootTime}).first->second;
    if (machine.agent.joinable() || absl::Now() < machine.boots_at) continue;
    machine.agent = Simulate(server_, {"default", id.c_str(), "c", kGpu, 1},
                             ReadFile(file->path()).value_or(""));
  }
  machines_ = std::move(present);
}

}  // namespace berth::cli
