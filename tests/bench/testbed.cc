#include "tests/bench/testbed.h"

#include <csignal>
#include <filesystem>
#include <fstream>
#include <set>
#include <utility>

#include "berth/v1/access_key.pb.h"
#include "tests/bench/require.h"

namespace berth::bench {
namespace {

constexpr int kTaskCpu = kInstanceCpu / Testbed::kTasksPerInstance;
constexpr int kTaskMemoryMib = 2048;
constexpr int kBulkCalls = 10;
constexpr size_t kTasksPerDescribe = 100;
constexpr size_t kTasksPerStop = 10'000;
constexpr size_t kTasksPerCheck = 10'000;
constexpr int kInstancesPerFleet = 10'000;
// Long enough for the agent's report of one task to be committed before the next call.
constexpr absl::Duration kIdlePause = absl::Milliseconds(5);
constexpr char kFamily[] = "job";

std::string FieldOf(const std::string& log_line, const std::string& name) {
  const size_t start = log_line.find(name + "=") + name.size() + 1;
  return log_line.substr(start, log_line.find(' ', start) - start);
}

template <typename Request>
std::vector<Request> Naming(std::span<const std::string> tasks, size_t per_request) {
  std::vector<Request> requests((tasks.size() + per_request - 1) / per_request);
  for (size_t i = 0; i < tasks.size(); ++i) requests[i / per_request].add_tasks(tasks[i]);
  return requests;
}

}  // namespace

Testbed::Folder::Folder(const std::string& parent) : path(parent + "/bench-XXXXXX") {
  Require(mkdtemp(path.data()) != nullptr, "cannot make a folder in ", parent);
}

Testbed::Folder::~Folder() { std::filesystem::remove_all(path); }

v1::RunTaskRequest Testbed::Task() {
  v1::RunTaskRequest request;
  request.set_task_definition(kFamily);
  request.set_count(1);
  return request;
}

v1::RunTaskRequest Testbed::TaskLike(const packing::Request& shape) {
  v1::RunTaskRequest call = Task();
  v1::ContainerOverride& container = *call.mutable_overrides()->add_container_overrides();
  container.set_name("main");
  container.set_cpu(shape.cpu);
  container.set_memory(shape.memory_mib);
  if (shape.gpu_milli > 0) {
    v1::ResourceRequirement& gpus = *container.add_resource_requirements();
    gpus.set_type("GPU");
    gpus.set_value(shape.GpuValue());
  }
  if (!shape.models.empty()) {
    v1::PlacementConstraint& constraint = *call.add_placement_constraints();
    constraint.set_type("memberOf");
    constraint.set_expression(shape.Expression());
  }
  return call;
}

std::vector<v1::RunTaskRequest> Testbed::InBulk(int tasks, v1::RunTaskRequest request) {
  request.set_count(tasks / kBulkCalls);
  return std::vector(kBulkCalls, request);
}

std::vector<v1::RunTaskRequest> Testbed::Singly(int tasks) { return std::vector(tasks, Task()); }

std::vector<v1::DescribeTasksRequest> Testbed::Describing(std::span<const std::string> tasks) {
  return Naming<v1::DescribeTasksRequest>(tasks, kTasksPerDescribe);
}

void Testbed::StartServer(const std::string& grpc_address, const std::string& http_address) {
  server_.emplace(std::vector<std::string>{berth_, "server", "--data-dir", folder_.path + "/data",
                                           "--config", folder_.path + "/config.yaml", "--grpc-addr",
                                           grpc_address, "--http-addr", http_address},
                  folder_.path + "/server.log");
  const std::string ready = server_->AwaitLog("msg=ready");
  grpc_address_ = FieldOf(ready, "grpc");
  http_address_ = FieldOf(ready, "http");
}

void Testbed::Restart() {
  // Real agents dial from their own machines. These would take the server's cores to do it.
  for (const Process& fleet : fleets_) fleet.Signal(SIGSTOP);
  server_.reset();
  StartServer(std::string(grpc_address_), std::string(http_address_));
  for (const Process& fleet : fleets_) fleet.Signal(SIGCONT);
  client_ = Client::OverGrpc(grpc_address_, 1, admin_);
  // Every agent dials at once.
  client_->patient = true;
}

void Testbed::Secure() {
  const std::string keys = folder_.path + "/data/keys/";
  Process init({"/bin/sh", "-c", R"(exec "$0" init --data-dir "$1" --host localhost >&2)", berth_,
                folder_.path + "/data"},
               folder_.path + "/init.log");
  init.AwaitLastWords("AWS_CA_BUNDLE");
  admin_.ca_file = keys + "ca.crt";
  std::string skipped;
  std::ifstream(keys + "admin.credentials") >> skipped >> skipped >> skipped >> admin_.key_id >>
      skipped >> skipped >> admin_.secret;
  fleet_environment_ = {"BERTH_CA_FILE=" + admin_.ca_file,
                        "BERTH_CREDENTIALS=" + keys + "admin.credentials"};
}

Credentials Testbed::MakeDeployerKey() {
  v1::CreateAccessKeyRequest request;
  request.set_name("bench");
  request.set_role("deployer");
  request.add_clusters("default");
  const auto made = client_->Call<v1::CreateAccessKeyResponse>(request);
  return {admin_.ca_file, made.key().id(), made.secret()};
}

Testbed::Testbed(const Plan& plan, const std::string& config, bool secured)
    : berth_(plan.berth), folder_(plan.folder) {
  std::ofstream(folder_.path + "/config.yaml") << config;
  if (secured) Secure();
  StartServer("127.0.0.1:0", "127.0.0.1:0");
  client_ = Client::OverGrpc(grpc_address_, 1, admin_);

  v1::RegisterTaskDefinitionRequest definition;
  definition.set_family(kFamily);
  if (secured) {
    v1::Tag& shared = *definition.add_tags();
    shared.set_key("berth:clusters");
    shared.set_value("default");
  }
  v1::ContainerDefinition& container = *definition.add_container_definitions();
  container.set_name("main");
  container.set_image("busybox");
  container.set_cpu(kTaskCpu);
  container.set_memory(kTaskMemoryMib);
  // A server on etcd opens its ports before it leads.
  client_->persistent = true;
  client_->Call<v1::RegisterTaskDefinitionResponse>(definition);
  client_->persistent = false;
}

void Testbed::AddInstances(int count, const std::string& zone) {
  for (; count > 0; count -= kInstancesPerFleet) {
    AddFleet(std::min(count, kInstancesPerFleet),
             {"--zone=" + zone, absl::StrCat("--cpu=", kInstanceCpu),
              absl::StrCat("--memory=", kInstanceMemoryMib)});
  }
}

void Testbed::AddFleet(int count, std::vector<std::string> options, const std::string& cluster) {
  const int expected = Summary(cluster).connected_instances() + count;
  std::string servers = grpc_address_;
  for (const std::string& other : other_servers) absl::StrAppend(&servers, ",", other);
  options.insert(options.begin(), {berth_, "fleet", "--server=" + servers, "--cluster=" + cluster,
                                   absl::StrCat("--count=", count)});
  const std::string log_path = absl::StrCat(folder_.path, "/fleet-", fleets_.size(), ".log");
  fleets_.emplace_back(std::move(options), log_path, fleet_environment_).AwaitLog("fleet ready");
  Await("instances to connect", [&] { return Summary(cluster).connected_instances() == expected; });
}

void Testbed::RunCli(std::vector<std::string> words) const {
  words.insert(words.begin(), berth_);
  Process(std::move(words), folder_.path + "/cli.log", {"BERTH_SERVER=" + grpc_address_})
      .AwaitEnd();
}

v1::SummarizeClusterResponse Testbed::Summary(const std::string& cluster) {
  v1::SummarizeClusterRequest request;
  request.set_cluster(cluster);
  return client_->Call<v1::SummarizeClusterResponse>(request);
}

absl::Duration Testbed::fleet_cpu_time() const {
  absl::Duration time;
  for (const Process& fleet : fleets_) time += fleet.cpu_time();
  return time;
}

double Testbed::store_mib() const {
  double bytes = 0;
  for (const auto& file : std::filesystem::recursive_directory_iterator(folder_.path + "/data")) {
    // Compaction deletes files meanwhile.
    std::error_code gone;
    const uintmax_t size = file.file_size(gone);
    if (!gone) bytes += static_cast<double>(size);
  }
  return bytes / (1 << 20);
}

// Unlike Summary, this costs the server the same however many tasks wait.
v1::Cluster Testbed::DescribeCluster() {
  return client_->Call<v1::DescribeClustersResponse>(v1::DescribeClustersRequest()).clusters(0);
}

int64_t Testbed::LiveTasks() {
  const v1::Cluster cluster = DescribeCluster();
  return cluster.running_tasks_count() + cluster.pending_tasks_count() - other_tasks;
}

void Testbed::AwaitRunning(size_t tasks) {
  Await(absl::StrCat(tasks, " tasks to run"), [&] {
    return std::cmp_equal(DescribeCluster().running_tasks_count() - other_tasks, tasks);
  });
}

Samples Testbed::IdleCalls(const std::vector<v1::RunTaskRequest>& requests) {
  Samples millis;
  std::vector<std::string> tasks;
  for (const v1::RunTaskRequest& request : requests) {
    absl::SleepFor(kIdlePause);
    const auto [responses, took] = client_->CallAll<v1::RunTaskResponse>(std::vector{request});
    Require(responses[0].tasks_size() == 1, "a task was not placed");
    tasks.push_back(responses[0].tasks(0).task_arn());
    millis.push_back(absl::ToDoubleMilliseconds(took));
  }
  CheckAndStop(tasks);
  return millis;
}

Round Testbed::Run(Client& client, const std::vector<v1::RunTaskRequest>& requests) {
  const absl::Duration cpu_before = server_->cpu_time();
  auto [responses, took] = client.CallAll<v1::RunTaskResponse>(requests);
  std::vector<std::string> tasks;
  for (size_t i = 0; i < requests.size(); ++i) {
    Require(responses[i].tasks_size() == requests[i].count(),
            "not every task was placed: ", responses[i].explanation().summary());
    for (const v1::Task& task : responses[i].tasks()) {
      Require(!task.container_instance_arn().empty(), task.task_arn(), " has no instance");
      tasks.push_back(task.task_arn());
    }
  }
  AwaitRunning(tasks.size());
  const absl::Duration cpu = server_->cpu_time() - cpu_before;
  const double peak_memory_mib = server_->peak_memory_mib();
  Round round = CheckAndStop(tasks);
  round.peak_memory_mib = peak_memory_mib;
  round.replies = std::move(responses);
  round.per_second = static_cast<double>(tasks.size()) / absl::ToDoubleSeconds(took);
  round.cpu_micros = absl::ToDoubleMicroseconds(cpu) / static_cast<double>(tasks.size());
  return round;
}

Round Testbed::Check(const std::vector<std::string>& tasks) {
  AwaitRunning(tasks.size());
  Round round;
  std::map<std::string, Capacity> free;
  for (std::span<const std::string> rest = tasks; !rest.empty();) {
    const std::span<const std::string> some = rest.first(std::min(rest.size(), kTasksPerCheck));
    rest = rest.subspan(some.size());
    const auto described = client_->CallAll<v1::DescribeTasksResponse>(Describing(some));
    for (const v1::DescribeTasksResponse& response : described.responses) {
      Require(response.failures().empty(), "a task is missing");
      for (const v1::Task& task : response.tasks()) {
        const std::string& instance = task.container_instance_arn();
        Require(task.last_status() == "RUNNING", task.task_arn(), " does not run");
        ++round.tasks_by_zone[task.availability_zone()];
        ++round.tasks_by_instance[instance];
        Capacity& left = free.try_emplace(instance, capacity).first->second;
        left.cpu -= std::stoi(task.cpu());
        left.memory_mib -= std::stoi(task.memory());
        Require(left.cpu >= 0 && left.memory_mib >= 0, instance, " is over its capacity");
      }
    }
  }
  Require(std::set<absl::string_view>(tasks.begin(), tasks.end()).size() == tasks.size(),
          "a task was given twice");
  return round;
}

Round Testbed::CheckAndStop(const std::vector<std::string>& tasks) {
  Round round = Check(tasks);
  client_->CallAll<v1::StopTasksResponse>(Naming<v1::StopTasksRequest>(tasks, kTasksPerStop));
  AwaitEmpty();
  return round;
}

void Testbed::AwaitEmpty() {
  Await("tasks to stop", [&] {
    const v1::SummarizeClusterResponse summary = Summary();
    return summary.pending_tasks() + summary.running_tasks() + summary.stopping_tasks() ==
           other_tasks;
  });
}

}  // namespace berth::bench
