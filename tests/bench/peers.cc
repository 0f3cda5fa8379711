// Berth beside Nomad and Kubernetes, on the same loads in the same run.

#include <filesystem>
#include <iostream>
#include <optional>
#include <sstream>

#include "tests/bench/require.h"
#include "tests/bench/testbed.h"

namespace berth::bench {
namespace {

struct Peer {
  double per_second = 0;
  double idle_millis = 0;
  double memory_mib = 0;
};

Peer MeasurePeer(const Plan& plan, const std::string& name) {
  std::cerr << "  " << name << ", about a minute\n";
  const std::string log = absl::StrCat(plan.folder, "/bench-", name, ".log");
  Process driver(
      {"/usr/bin/python3", "-B", absl::StrCat(BERTH_PEER_DRIVERS, "/", name, ".py"),
       plan.peers + "/bin", plan.folder, absl::StrCat(plan.instances), absl::StrCat(plan.tasks)},
      log);
  Peer peer;
  std::istringstream(driver.AwaitLastWords("figures")) >> peer.per_second >> peer.idle_millis >>
      peer.memory_mib;
  std::filesystem::remove(log);
  return peer;
}

}  // namespace

void MeasurePeers(const Plan& plan, Report& report) {
  if (plan.peers.empty()) {
    std::cerr << "  skipped: Nomad and Kubernetes are not installed\n";
    return;
  }
  const Peer nomad = MeasurePeer(plan, "nomad");
  const Peer kubernetes = MeasurePeer(plan, "kubernetes");
  Samples bulk, grpc, json, idle, memory;
  // As for the peers, each load meets a new server.
  for (int round = 0; round < plan.rounds; ++round) {
    std::cerr << "  Berth, round " << round + 1 << " of " << plan.rounds << '\n';
    std::optional<Testbed> testbed;
    const auto renew = [&] { testbed.emplace(plan).AddInstances(plan.instances); };
    renew();
    idle.push_back(Percentile(testbed->IdleCalls(Testbed::Singly(plan.idle_calls / 5)), 50));
    const std::vector<v1::RunTaskRequest> calls = Testbed::InBulk(plan.tasks);
    const Round in_bulk = testbed->Run(
        *Client::OverGrpc(testbed->grpc_address(), static_cast<int>(calls.size())), calls);
    bulk.push_back(in_bulk.per_second);
    memory.push_back(in_bulk.peak_memory_mib);
    const std::vector<v1::RunTaskRequest> singles = Testbed::Singly(plan.tasks);
    renew();
    grpc.push_back(
        testbed->Run(*Client::OverGrpc(testbed->grpc_address(), kConnections), singles).per_second);
    renew();
    json.push_back(
        testbed->Run(*Client::OverJson(testbed->http_address(), kConnections), singles).per_second);
  }
  report.peers = {.bulk_per_second = nomad.per_second,
                  .singles_per_second = kubernetes.per_second,
                  .idle_millis = std::min(nomad.idle_millis, kubernetes.idle_millis)};
  report.Add("Bulk: Nomad", {nomad.per_second}, "tasks/s");
  report.Add("  Berth", bulk, "tasks/s");
  report.CompareBulk(bulk);
  report.Add("Single calls: Kubernetes", {kubernetes.per_second}, "tasks/s");
  report.Add("  Berth, gRPC", grpc, "tasks/s");
  report.CompareSingles(grpc);
  report.Add("  Berth, JSON", json, "tasks/s");
  report.CompareSingles(json);
  report.Add("One task when idle, p50: Nomad", {nomad.idle_millis}, "ms");
  report.Add("  Kubernetes", {kubernetes.idle_millis}, "ms");
  report.Add("  Berth", idle, "ms");
  report.CompareIdle(idle);
  report.Add("Peak memory after bulk: Nomad", {nomad.memory_mib}, "MiB");
  report.Add("  Berth", memory, "MiB");
  report.Add("  against Nomad", Over(memory, nomad.memory_mib), "x", AtMost(0.15));
}

}  // namespace berth::bench
