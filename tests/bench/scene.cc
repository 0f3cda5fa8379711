#include "tests/bench/scene.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/waiting.h"

namespace berth::bench {
namespace {

constexpr absl::Duration kBystanderPause = absl::Milliseconds(4);

// The group's driver does nothing, so no machine joins.
constexpr char kConfig[] = R"(
subnets: [{id: small, cidr: 10.80.0.0/24}]
instanceGroups:
  - {name: pool, driver: exec, command: [/bin/true], max: 100000, shape: {cpu: 32768, memory: 131072}}
  - {name: spare, driver: exec, command: [/bin/true], max: 10, shape: {cpu: 1024, memory: 1024}}
)";

}  // namespace

void Fill(Message& request, const std::string& yaml) {
  const absl::Status status =
      yaml.empty() ? absl::OkStatus() : ParseDocument("{" + yaml + "}", request);
  Require(status.ok(), request.GetTypeName(), ": ", status.message());
}

std::unique_ptr<Message> Call(Client& client, absl::string_view name, const std::string& yaml) {
  const Method& method = MethodNamed(name);
  const std::unique_ptr<Message> request = NewMessage(*method.input_type());
  Fill(*request, yaml);
  std::unique_ptr<Message> response = NewMessage(*method.output_type());
  client.Call(method, *request, *response);
  return response;
}

Bystander::Bystander(Testbed& testbed) {
  Call(testbed.client(), "CreateCluster", "clusterName: quiet");
  Call(testbed.client(), "RegisterTaskDefinition",
       "family: brief, containerDefinitions: [{name: main, image: busybox, memory: 8, command: "
       "[sleep, '0']}]");
  testbed.AddFleet(2, {"--cpu=1024", "--memory=1048576"}, "quiet");
  thread_ = std::jthread([this, address = testbed.grpc_address()](const std::stop_token& stop) {
    const std::unique_ptr<Client> client = Client::OverGrpc(address, 1);
    const std::vector request{Make<v1::RunTaskRequest>("cluster: quiet, taskDefinition: brief")};
    while (Sleep(kBystanderPause, stop)) {
      const MutexLock lock(mutex_);
      const auto [responses, took] = client->CallAll<v1::RunTaskResponse>(request);
      Require(responses[0].tasks_size() == 1, "the bystander's task was not placed");
      millis_.push_back(absl::ToDoubleMilliseconds(took));
    }
  });
}

Samples Bystander::Take() {
  const MutexLock lock(mutex_);
  return std::exchange(millis_, {});
}

Scene::Scene(const Plan& plan, int hosts, int tasks)
    : hosts(hosts), tasks(tasks), testbed(plan, kConfig) {}

void Scene::Measure(const std::string& name, absl::FunctionRef<absl::Duration()> operation) {
  bystander.Take();
  Cost& cost = costs[name];
  cost.millis.push_back(absl::ToDoubleMilliseconds(operation()));
  for (const double millis : bystander.Take())
    cost.stall_millis = std::max(cost.stall_millis, millis);
}

void Scene::Time(const std::string& name, absl::FunctionRef<void()> operation) {
  Measure(name, [&] {
    const auto start = std::chrono::steady_clock::now();
    operation();
    return absl::FromChrono(std::chrono::steady_clock::now() - start);
  });
}

void Scene::AwaitRunning(int count) {
  Await(absl::StrCat(count, " tasks to run"), [&] {
    const v1::Cluster cluster = testbed.DescribeCluster();
    return cluster.running_tasks_count() == count;
  });
}

void AddJobQueue(Client& client) {
  Call(client, "CreateComputeEnvironment",
       "computeEnvironmentName: site, type: UNMANAGED, tags: {'berth:cluster': default}");
  Call(client, "CreateJobQueue",
       "jobQueueName: main, computeEnvironmentOrder: [{computeEnvironment: site}]");
  Call(client, "RegisterJobDefinition",
       "jobDefinitionName: work, type: container, containerProperties: {image: busybox, vcpus: 1, "
       "memory: 2048, command: [process, 'Ref::Input']}");
}

}  // namespace berth::bench
