#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "berth/v1/cluster.pb.h"
#include "berth/v1/task.pb.h"
#include "tests/bench/client.h"
#include "tests/bench/plan.h"
#include "tests/bench/process.h"
#include "tests/packing/workload.h"

namespace berth::bench {

inline constexpr int kInstanceCpu = 32 * 1024;
inline constexpr int kInstanceMemoryMib = 128 * 1024;

// How many connections single calls are spread over.
inline constexpr int kConnections = 16;

struct Capacity {
  int cpu = kInstanceCpu;
  int memory_mib = kInstanceMemoryMib;
};

// What placing one set of tasks took, and where they went.
struct Round {
  double per_second = 0;       // Up to the last reply.
  double cpu_micros = 0;       // The server's, for each task, until all of them are RUNNING.
  double peak_memory_mib = 0;  // The server's, until then.
  std::vector<v1::RunTaskResponse> replies;
  std::map<std::string, int> tasks_by_instance;
  std::map<std::string, int> tasks_by_zone;
};

// A real server on a new folder, with simulated instances.
class Testbed {
 public:
  static constexpr int kTasksPerInstance = 32;

  // Removes its folder, after the programs that use it have gone.
  struct Folder {
    explicit Folder(const std::string& parent);
    ~Folder();
    std::string path;
  };

  // A request for one task of 1 core and 2 GiB, or of another shape.
  static v1::RunTaskRequest Task();
  static v1::RunTaskRequest TaskLike(const packing::Request& shape);
  // The request, repeated to ask for `tasks` in ten calls, or in a call each.
  static std::vector<v1::RunTaskRequest> InBulk(int tasks, v1::RunTaskRequest request = Task());
  static std::vector<v1::RunTaskRequest> Singly(int tasks);
  static std::vector<v1::DescribeTasksRequest> Describing(std::span<const std::string> tasks);

  // A `secured` server has TLS and keys, and the fleet and client() use its admin's.
  explicit Testbed(const Plan& plan, const std::string& config = "{}", bool secured = false);

  // A deployer's that is confined to the cluster and is not privileged, so that each check runs.
  Credentials MakeDeployerKey();

  // Kills the server, and returns when another is ready on the same folder and ports.
  void Restart();

  // Returns when all have connected.
  void AddInstances(int count, const std::string& zone = "a");
  // The same for instances that these options of `berth fleet` describe.
  void AddFleet(int count, std::vector<std::string> options,
                const std::string& cluster = "default");
  // Kills the fleet that was added last.
  void KillLastFleet() { fleets_.pop_back(); }
  // Runs the CLI against the server until it ends.
  void RunCli(std::vector<std::string> words) const;
  const std::string& folder() const { return folder_.path; }

  const Process& server() const { return *server_; }
  absl::Duration fleet_cpu_time() const;
  double store_mib() const;
  const std::string& grpc_address() const { return grpc_address_; }
  const std::string& http_address() const { return http_address_; }
  // One gRPC connection.
  Client& client() { return *client_; }

  v1::SummarizeClusterResponse Summary(const std::string& cluster = "default");

  // Those that are placed, and have not been told to stop or ended.
  int64_t LiveTasks();
  v1::Cluster DescribeCluster();

  // The milliseconds of each call, with a pause before it. It checks and stops their tasks.
  Samples IdleCalls(const std::vector<v1::RunTaskRequest>& requests);

  // Times the calls on an empty fleet, then checks and stops their tasks.
  Round Run(Client& client, const std::vector<v1::RunTaskRequest>& requests);

  // Requires that these tasks, and no others, come to run, and that no instance is over its
  // capacity. Returns where they are.
  Round Check(const std::vector<std::string>& tasks);
  // The same, but then stops them, and waits until the fleet is empty.
  Round CheckAndStop(const std::vector<std::string>& tasks);
  void AwaitRunning(size_t tasks);
  void AwaitEmpty();

  Capacity capacity;    // Of each instance.
  int other_tasks = 0;  // Daemons, which run throughout and are left out of the counts.
  std::vector<std::string> other_servers;  // Those that new instances are also given.

 private:
  void StartServer(const std::string& grpc_address, const std::string& http_address);
  void Secure();

  const std::string berth_;
  const Folder folder_;
  std::optional<Process> server_;
  std::deque<Process> fleets_;
  std::string grpc_address_;
  std::string http_address_;
  Credentials admin_;
  std::vector<std::string> fleet_environment_;
  std::unique_ptr<Client> client_;
};

}  // namespace berth::bench
