// The speed cases again, with the GPU trace's shapes, constraints, spreading and daemons, so that
// no path that serves only identical tasks can flatter them.

#include <iostream>
#include <random>
#include <set>

#include "berth/v1/service.pb.h"
#include "tests/bench/require.h"
#include "tests/bench/testbed.h"
#include "tests/packing/gpu_trace.h"

namespace berth::bench {
namespace {

// Hosts that are large enough for all of a round's tasks to fit.
constexpr int kGpus = 16;
constexpr Capacity kLargeHost{.cpu = 256'000, .memory_mib = 1'048'576};
constexpr int kDaemons = 2;
constexpr int kTasksInBulkCall = 50;

struct Load {
  std::vector<packing::Request> shapes;
  std::vector<v1::RunTaskRequest> calls;
};

void AddHosts(const Plan& plan, const packing::Scenario& trace, Testbed& testbed) {
  std::set<std::string> models;
  for (const packing::HostType& host : trace.hosts) models.insert(host.model);
  testbed.capacity = kLargeHost;
  for (const std::string& model : models) {
    for (const char* zone : {"a", "b"}) {
      testbed.AddFleet(plan.instances / (2 * static_cast<int>(models.size())) + 2,
                       {absl::StrCat("--host-id=", model, "-", zone), "--attribute=model=" + model,
                        absl::StrCat("--zone=", zone), absl::StrCat("--gpus=", kGpus),
                        absl::StrCat("--cpu=", kLargeHost.cpu),
                        absl::StrCat("--memory=", kLargeHost.memory_mib)});
    }
  }
  for (int daemon = 0; daemon < kDaemons; ++daemon) {
    v1::CreateServiceRequest service;
    service.set_service_name(absl::StrCat("daemon-", daemon));
    service.set_task_definition(Testbed::Task().task_definition());
    service.set_scheduling_strategy("DAEMON");
    testbed.client().Call<v1::CreateServiceResponse>(service);
  }
  testbed.other_tasks = kDaemons * testbed.Summary().connected_instances();
  testbed.AwaitRunning(0);
}

// A third of the shapes have a constraint from the trace, and a third of the calls spread by zone.
Load Draw(const packing::Scenario& trace, int tasks, int per_call, std::mt19937_64& random) {
  Load load;
  for (int call = 0; call < tasks / per_call; ++call) {
    const packing::Request& shape =
        load.shapes.emplace_back(trace.requests[random() % trace.requests.size()]);
    v1::RunTaskRequest& request = load.calls.emplace_back(Testbed::TaskLike(shape));
    request.set_count(per_call);
    if (call % 3 != 0) continue;
    v1::PlacementStrategy& strategy = *request.add_placement_strategy();
    strategy.set_type("spread");
    strategy.set_field("attribute:ecs.availability-zone");
  }
  return load;
}

// The control: tasks that are as easy to place as any, but that wake as many agents as a mix does.
std::vector<v1::RunTaskRequest> IdenticalButScattered(int tasks, int per_call) {
  v1::RunTaskRequest request = Testbed::Task();
  request.set_count(per_call);
  v1::PlacementStrategy& strategy = *request.add_placement_strategy();
  strategy.set_type("spread");
  strategy.set_field("instanceId");
  return std::vector(tasks / per_call, request);
}

void CheckGpus(const Load& load, const std::vector<v1::RunTaskResponse>& replies) {
  std::map<std::string, int> booked;
  for (size_t call = 0; call < replies.size(); ++call) {
    const packing::Request& shape = load.shapes[call];
    const int share = std::min(shape.gpu_milli, packing::kDeviceMilli);
    for (const v1::Task& task : replies[call].tasks()) {
      const std::string& host = task.ec2_instance_id();
      Require(shape.models.empty() ||
                  std::ranges::count(shape.models, host.substr(0, host.find('-'))) > 0,
              task.task_arn(), " breaks its constraint");
      Require(task.containers(0).gpu_ids_size() * share == shape.gpu_milli, task.task_arn(),
              " lacks GPUs");
      for (const std::string& gpu : task.containers(0).gpu_ids()) {
        Require((booked[gpu] += share) <= packing::kDeviceMilli, gpu, " is overbooked");
      }
    }
  }
}

}  // namespace

void MeasureMixed(const Plan& plan, Report& report) {
  const absl::StatusOr<packing::Scenario> trace = packing::ReadGpuTrace("gpuspec33");
  if (absl::IsNotFound(trace.status())) {
    std::cerr << "  skipped: " << trace.status().message() << '\n';
    return;
  }
  Require(trace.ok(), trace.status().message());
  Testbed testbed(plan);
  AddHosts(plan, *trace, testbed);
  std::mt19937_64 random(1);
  const Samples idle = testbed.IdleCalls(Draw(*trace, plan.idle_calls, 1, random).calls);
  const std::unique_ptr<Client> client = Client::OverGrpc(testbed.grpc_address(), kConnections);
  const int tasks = plan.tasks / 2;
  for (const int per_call : {std::min(kTasksInBulkCall, plan.instances), 1}) {
    Samples rate, cpu, control_rate, control_cpu;
    for (int round = 0; round < plan.rounds; ++round) {
      const Load load = Draw(*trace, tasks, per_call, random);
      const Round mixed = testbed.Run(*client, load.calls);
      CheckGpus(load, mixed.replies);
      rate.push_back(mixed.per_second);
      cpu.push_back(mixed.cpu_micros);
      const Round control = testbed.Run(*client, IdenticalButScattered(tasks, per_call));
      control_rate.push_back(control.per_second);
      control_cpu.push_back(control.cpu_micros);
    }
    report.Add(per_call > 1 ? "Mixed workload: bulk" : "Mixed workload: single calls", rate,
               "tasks/s");
    per_call > 1 ? report.CompareBulk(rate) : report.CompareSingles(rate);
    report.Add("  server CPU for a task", cpu, "us");
    report.Add("  identical tasks, each on another host", control_rate, "tasks/s");
    report.Add("  server CPU for one of those", control_cpu, "us");
  }
  report.Add("Mixed workload: one task when idle, p50", {Percentile(idle, 50)}, "ms");
  report.CompareIdle({Percentile(idle, 50)});
}

}  // namespace berth::bench
