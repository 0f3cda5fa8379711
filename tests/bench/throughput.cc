// How fast plain tasks are placed: on an idle server, in bulk, and singly on each wire.

#include <random>

#include "absl/strings/str_cat.h"
#include "tests/bench/testbed.h"

namespace berth::bench {
namespace {

// The tokens are in no order, like the UUIDs that SDKs send.
std::vector<v1::RunTaskRequest> WithTokens(std::vector<v1::RunTaskRequest> requests, int seed) {
  std::mt19937_64 random(seed);
  for (v1::RunTaskRequest& request : requests) {
    request.set_client_token(absl::StrCat(absl::Hex(random()), "-", absl::Hex(random())));
  }
  return requests;
}

struct Series {
  void Add(const Round& round) {
    per_second.push_back(round.per_second);
    cpu_micros.push_back(round.cpu_micros);
  }

  void AddTo(Report& report, const std::string& name, Target target = {}) const {
    report.Add(name, per_second, "tasks/s", target);
    report.Add("  server CPU for a task", cpu_micros, "us");
  }

  Samples per_second;
  Samples cpu_micros;
};

}  // namespace

void MeasureThroughput(const Plan& plan, Report& report) {
  Testbed testbed(plan);
  testbed.AddInstances(plan.instances);
  const double idle_mib = testbed.server().peak_memory_mib();
  const Samples millis = testbed.IdleCalls(Testbed::Singly(plan.idle_calls));
  report.Add("Idle RunTask, p50", {Percentile(millis, 50)}, "ms", AtMost(3));
  report.Add("Idle RunTask, p99", {Percentile(millis, 99)}, "ms");

  const auto grpc = Client::OverGrpc(testbed.grpc_address(), kConnections);
  const std::vector<v1::RunTaskRequest> singles = Testbed::Singly(plan.tasks);
  Series bulk, single, tokens, json;
  Samples json_to_grpc;
  for (int round = 0; round < plan.rounds; ++round) {
    bulk.Add(testbed.Run(testbed.client(), Testbed::InBulk(plan.tasks)));
    tokens.Add(testbed.Run(*grpc, WithTokens(singles, round)));
    single.Add(testbed.Run(*grpc, singles));
    // The server closes HTTP connections that stay idle.
    json.Add(testbed.Run(*Client::OverJson(testbed.http_address(), kConnections), singles));
    json_to_grpc.push_back(json.per_second.back() / single.per_second.back());
  }
  bulk.AddTo(report, "Bulk", AtLeast(20'000));
  single.AddTo(report, "Single calls, gRPC", AtLeast(5000));
  tokens.AddTo(report, "Single calls, gRPC, client tokens", AtLeast(5000));
  json.AddTo(report, "Single calls, JSON");
  report.Add("JSON's rate against gRPC's", json_to_grpc, "x", AtLeast(0.5));
  report.Add("Server memory, with no tasks", {idle_mib}, "MiB");
  report.Add("Server memory, peak of all rounds", {testbed.server().peak_memory_mib()}, "MiB");
}

void MeasureSecured(const Plan& plan, Report& report) {
  Testbed open(plan);
  Testbed secured(plan, "{}", /*secured=*/true);
  open.AddInstances(plan.instances);
  secured.AddInstances(plan.instances);
  const Credentials deployer = secured.MakeDeployerKey();
  const std::vector<v1::RunTaskRequest> singles = Testbed::Singly(plan.tasks);
  for (const bool grpc : {true, false}) {
    const auto run = [&](Testbed& testbed, const Credentials& credentials) {
      const auto client = grpc
                              ? Client::OverGrpc(testbed.grpc_address(), kConnections, credentials)
                              : Client::OverJson(testbed.http_address(), kConnections, credentials);
      return testbed.Run(*client, singles);
    };
    Series without, with;
    Samples kept;
    for (int round = 0; round < plan.rounds; ++round) {
      without.Add(run(open, {}));
      with.Add(run(secured, deployer));
      kept.push_back(100 * with.per_second.back() / without.per_second.back());
    }
    const std::string wire = grpc ? "gRPC" : "JSON";
    without.AddTo(report, "Single calls, " + wire + ", open");
    with.AddTo(report, "Single calls, " + wire + ", TLS and keys");
    report.Add("Rate kept with TLS and keys, " + wire, kept, "%", AtLeast(70));
  }
}

}  // namespace berth::bench
